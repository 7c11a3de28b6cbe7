"""Elastic jobs: queues a running job to be sized again when room appears or runs short."""

from typing import Any

import numpy as np

from conflict_sched.cluster.cell import utilisation
from conflict_sched.commit.transaction import NOT_HELD
from conflict_sched.compiled.kernels import hook, inline
from conflict_sched.compiled.state import Flags, Floats, Ints, State
from conflict_sched.result.record import Tables
from conflict_sched.scenario.tables.simulation import FIRST_DELAY, LONGEST_DELAY
from conflict_sched.schedulers.jobs import OPEN
from conflict_sched.simulation.events import RESIZE, handle, schedule
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.jobs.life import is_elastic, outdate, ungiven
from conflict_sched.simulation.jobs.retry import requeue
from conflict_sched.simulation.setup import Draft, Setup
from conflict_sched.simulation.state import Run, listen

#: A job is sized again once the cell's free share has grown or shrunk by this factor since its last
#: attempt. The floor is added to both, or every release in a full cell would count.
_CHANGE, _FLOOR = 1.25, 0.01


class _Watch(State):
    run: Run
    due: bool
    shortage: bool  # some job has found no room to start in, since the last look
    watched: Ints  # the first `count` are the running jobs that may still have tasks to give out
    count: int
    # For each job:
    is_watched: Flags
    free: Floats
    time: Floats
    resizes: Ints


def extend(draft: Draft) -> Extension | None:
    return _Elastic() if draft.scenario.jobs.elastic else None


class _Elastic(Extension):
    def install(self, run: Run, setup: Setup) -> None:
        names = ("watched", "is_watched", "free", "time", "resizes")
        self._watch = _Watch(run=run, **{name: np.zeros(len(run.jobs.submit)) for name in names})
        handle(run, RESIZE, hook(_look, self._watch))
        listen(run, concluded=hook(_concluded, self._watch), released=hook(_released, self._watch))

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        jobs = tables["jobs"] = tables["jobs"].assign(resizes=self._watch.resizes)
        summary["resizes"] = int(jobs["resizes"][jobs["measured"]].sum())


def _concluded(watch: _Watch, scheduler: int) -> int:
    run, receipt = watch.run, watch.run.layer.receipt
    job = run.schedulers[scheduler].decision.job
    if run.progress.fixed[job] and is_elastic(run, job):
        watch.free[job], watch.time[job] = _free(run), run.now
        if not watch.is_watched[job] and ungiven(run, job) > 0:
            watch.is_watched[job], watch.watched[watch.count] = True, job
            watch.count += 1
    has_none = run.progress.held[job] == 0 and receipt.claims == 0 and receipt.hold == NOT_HELD
    watch.shortage |= has_none and watch.count > 0
    return _look_soon(watch)


def _released(watch: _Watch, job: int, machine: int) -> int:
    return _look_soon(watch)


@inline
def _free(run: Run) -> float:
    return 1 - utilisation(run.cell) + _FLOOR


@inline
def _look_soon(watch: _Watch) -> int:
    if watch.count > 0 and not watch.due:
        watch.due = True
        schedule(watch.run, watch.run.now + FIRST_DELAY, RESIZE, 0, 0, 0)
    return 0


def _look(watch: _Watch, _: int) -> int:
    run, free, kept = watch.run, _free(watch.run), 0
    for job in watch.watched[: watch.count]:
        watch.is_watched[job] = run.progress.status[job] == OPEN and ungiven(run, job) > 0
        watch.watched[kept], kept = job, kept + watch.is_watched[job]
        has_moved = not 1 / _CHANGE < free / watch.free[job] < _CHANGE
        is_pressed = watch.shortage and run.now >= watch.time[job] + LONGEST_DELAY
        if watch.is_watched[job] and (has_moved or is_pressed) and not run.retries.pending[job]:
            watch.resizes[job] += 1
            run.retries.since_start[job] = 0
            outdate(run, job)
            requeue(run, job, 0.0)
    watch.count, watch.due, watch.shortage = kept, False, False
    return 0
