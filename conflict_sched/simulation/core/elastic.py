"""Elastic jobs: queues a running job to be sized again when room appears or runs short."""

from conflict_sched.cluster.cell import utilisation
from conflict_sched.commit.transaction import NOT_HELD
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.scenario.tables.simulation import LONGEST_DELAY
from conflict_sched.simulation.core.freeing import resize_soon
from conflict_sched.simulation.core.jobs import has_ended, is_due, is_elastic, ungiven
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.core.waiting import requeue

#: A job is sized again once the cell's free share has grown or shrunk by this factor since its last
#: attempt. The floor is added to both, or every release in a full cell would count.
_CHANGE, _FLOOR = 1.25, 0.01


@kernel
def note_attempt(run: Run, job: int) -> None:
    resizing, receipt = run.resizing, run.layer.receipt
    if run.progress.fixed[job] and is_elastic(run, job):
        resizing.free[job], resizing.time[job] = _free(run), run.now
        if not resizing.is_watched[job] and ungiven(run, job) > 0:
            resizing.is_watched[job], resizing.watched[resizing.count] = True, job
            resizing.count += 1
    has_none = run.progress.held[job] == 0 and receipt.claims == 0 and receipt.hold == NOT_HELD
    resizing.shortage |= has_none and resizing.count > 0
    resize_soon(run)


@inline
def _free(run: Run) -> float:
    return 1 - utilisation(run.cell) + _FLOOR


def look_over(run: Run, _: int) -> int:
    """The RESIZE event."""
    resizing, free, kept = run.resizing, _free(run), 0
    for job in resizing.watched[: resizing.count]:
        resizing.is_watched[job] = not has_ended(run, job) and ungiven(run, job) > 0
        resizing.watched[kept], kept = job, kept + resizing.is_watched[job]
        has_moved = not 1 / _CHANGE < free / resizing.free[job] < _CHANGE
        is_pressed = resizing.shortage and run.now >= resizing.time[job] + LONGEST_DELAY
        if resizing.is_watched[job] and (has_moved or is_pressed) and not is_due(run, job):
            resizing.resizes[job] += 1
            run.waiting.since_start[job], run.progress.outdated[job] = 0, True
            requeue(run, job, 0.0)
    resizing.count, resizing.due, resizing.shortage = kept, False, False
    return 0
