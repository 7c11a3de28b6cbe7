"""When the passes run. As in Slurm, none runs unless something has changed since the last.

Slurm's controller looks once a tick whether a main pass is due, and another thread does the same
for backfilling. Nothing ties the two together, so here they are half a tick apart.

They start at the first arrival. A main pass is due at the next tick that is `batch_sched_delay`
after the last, or at the next multiple of `sched_interval` if that is sooner. If it stops at its
depth, the next multiple has a pass over the whole queue.
"""

import math

import numpy as np

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Floats, State
from conflict_sched.scenario.tables.slurm import SlurmSettings
from conflict_sched.simulation.core.events import PASS, schedule
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.queues.slurm.passes import BACKFILL, FULL, MAIN, NO_PASS


class Timers(State):
    run: Run
    scheduler: int
    origin: float  # when the controller started, which is taken to be the first arrival
    tick: float
    sched_interval: float
    batch_sched_delay: float
    bf_interval: float
    cleanup: float
    due: Floats  # for each kind of pass, or infinity
    last_main: float
    last_backfill: float


def new_timers(run: Run, scheduler: int, settings: SlurmSettings) -> Timers:
    keys = {"tick", "sched_interval", "batch_sched_delay", "bf_interval", "cleanup"}
    return Timers(
        run=run,
        scheduler=scheduler,
        origin=run.now,
        due=np.full(BACKFILL + 1, np.inf),
        last_main=-np.inf,
        last_backfill=run.now if settings.bf_max_job_test else np.inf,
        **settings.model_dump(include=keys),
    )


@inline
def _set(timers: Timers, kind: int, time: float) -> None:
    if time < timers.due[kind]:
        timers.due[kind] = time
        schedule(timers.run, time, PASS, timers.scheduler, 0, timers.scheduler)


@inline
def _next_step(time: float, first: float, step: float) -> float:
    return time if step == 0 else max(first + np.ceil((time - first) / step) * step, time)


@inline
def _next_full_pass(timers: Timers, time: float) -> float:
    first, interval = timers.origin + timers.tick / 2, timers.sched_interval
    return _next_step(_next_step(time, first, interval), first, timers.tick)


@kernel
def note_change(timers: Timers, time: float) -> None:
    """From a time on, a pass would see a new job or new room."""
    delayed = max(time, timers.last_main + timers.batch_sched_delay)
    on_tick = _next_step(delayed, timers.origin + timers.tick / 2, timers.tick)
    _set(timers, MAIN, min(on_tick, _next_full_pass(timers, time)))
    rested = max(time, timers.last_backfill + timers.bf_interval)
    _set(timers, BACKFILL, _next_step(rested, timers.origin, timers.tick))


@kernel
def note_cut_short(timers: Timers) -> None:
    """A full pass can start more than the others only if one of them stopped at its depth."""
    _set(timers, FULL, _next_full_pass(timers, timers.run.now))


@kernel
def take_due(timers: Timers) -> int:
    """The kind of pass to run now, if any."""
    due, now = timers.due, timers.run.now
    if min(due[MAIN], due[FULL]) <= now:
        kind, timers.last_main = FULL if due[FULL] <= now else MAIN, now
        due[kind] = due[MAIN] = math.inf
        return kind
    if due[BACKFILL] <= now:
        due[BACKFILL], timers.last_backfill = math.inf, now
        return BACKFILL
    return NO_PASS
