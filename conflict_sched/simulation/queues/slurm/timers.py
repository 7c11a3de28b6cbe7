"""When the passes run. As in Slurm, none runs unless something has changed since the last."""

import math

import numpy as np

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Floats, State
from conflict_sched.scenario.tables.slurm import SlurmSettings
from conflict_sched.simulation.core.events import PASS, schedule
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.queues.slurm.passes import BACKFILL, FULL, MAIN, NO_PASS

#: What a pass is due for.
_ARRIVALS, _RELEASES, _WHOLE_QUEUE, _BACKFILLING = range(4)


class Timers(State):
    run: Run
    scheduler: int
    origin: float  # of the clock of full passes
    sched_interval: float
    batch_sched_delay: float
    bf_interval: float
    launch: float
    cleanup: float
    due: Floats  # for each cause, or infinity
    last_for_arrivals: float
    last_backfill: float


def new_timers(run: Run, scheduler: int, settings: SlurmSettings) -> Timers:
    keys = {"sched_interval", "batch_sched_delay", "bf_interval", "launch", "cleanup"}
    return Timers(
        run=run,
        scheduler=scheduler,
        origin=run.now,
        due=np.full(4, np.inf),
        last_for_arrivals=-np.inf,
        last_backfill=run.now if settings.bf_max_job_test else np.inf,
        **settings.model_dump(include=keys),
    )


@inline
def _set(timers: Timers, cause: int, time: float) -> None:
    if time < timers.due[cause]:
        timers.due[cause] = time
        schedule(timers.run, time, PASS, timers.scheduler, 0, timers.scheduler)


@inline
def _next_full_pass(timers: Timers, time: float) -> float:
    step = timers.sched_interval
    if step == 0:
        return time
    return max(timers.origin + math.ceil((time - timers.origin) / step) * step, time)


@kernel
def note_arrival(timers: Timers) -> None:
    soonest = timers.run.now + timers.launch
    delayed = max(soonest, timers.last_for_arrivals + timers.batch_sched_delay)
    _set(timers, _ARRIVALS, min(delayed, _next_full_pass(timers, soonest)))
    _set(timers, _BACKFILLING, max(soonest, timers.last_backfill + timers.bf_interval))


@kernel
def note_release(timers: Timers) -> None:
    soonest = timers.run.now + timers.cleanup
    _set(timers, _RELEASES, soonest)
    _set(timers, _BACKFILLING, max(soonest, timers.last_backfill + timers.bf_interval))


@kernel
def note_cut_short(timers: Timers) -> None:
    """A full pass can start more than the others only if one of them stopped at its depth."""
    _set(timers, _WHOLE_QUEUE, _next_full_pass(timers, timers.run.now))


@kernel
def take_due(timers: Timers) -> int:
    """The kind of pass to run now, if any."""
    due, now, kind = timers.due, timers.run.now, NO_PASS
    for cause in (_ARRIVALS, _RELEASES, _WHOLE_QUEUE):
        if due[cause] <= now:
            due[cause], kind = math.inf, FULL if cause == _WHOLE_QUEUE else MAIN
            timers.last_for_arrivals = timers.last_for_arrivals if cause == _RELEASES else now
    if kind == NO_PASS and due[_BACKFILLING] <= now:
        due[_BACKFILLING], timers.last_backfill, kind = math.inf, now, BACKFILL
    return kind
