"""The commands of whatever really runs the containers, such as Ray or a cluster's kubelets."""

from conflict_sched.commit.layer import KUBELET, NOBODY, record_conflict, set_aside
from conflict_sched.compiled.kernels import kernel
from conflict_sched.compiled.state import Ints
from conflict_sched.simulation.core.eviction import evict_for, mark
from conflict_sched.simulation.core.freeing import backfill_soon, mark_freed, resize_soon
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.core.tasks import can_lose


@kernel
def prolong(run: Run, job: int, claim: int, until: float) -> None:
    """Whatever really runs a container says that it is at work until then, if not longer.

    The container is neither released nor its job finished any sooner, and if it is lost before
    then its last task starts again. Once the work has really ended, the caller says so with
    `expect_end`.
    """
    run.claims.end[claim] = max(run.claims.end[claim], until)
    run.work.end[job] = max(run.work.end[job], until)
    if can_lose(run.work):
        run.work.task_end[run.claims.task[claim]] = run.claims.end[claim]


@kernel
def postpone(run: Run, job: int, claim: int, seconds: float) -> None:
    """A container has not really begun, so all its tasks start and end so much later.

    As after `prolong`, the caller must ask to hear of the new end with `expect_end`.
    """
    work, task = run.work, run.claims.task[claim] + 0
    while task != NONE:
        work.task_start[task] += seconds
        work.task_end[task] += seconds
        task = work.task_before[task] + 0
    prolong(run, job, claim, run.claims.end[claim] + seconds)


@kernel
def lose(run: Run, claim: int, delay: float) -> None:
    """A running claim's container is gone. Its job asks for another after the delay."""
    mark(run, claim)
    evict_for(run, run.claims.job[claim] + 0, NONE, delay)


@kernel
def turn_away(run: Run, claim: int, attempt: int) -> None:
    """Its machine refuses a claim that the commit layer accepted, which makes it a conflict."""
    record_conflict(run.layer.conflicts, attempt, run.claims.machine[claim], NOBODY, KUBELET, False)
    if run.board.detailed:
        run.board.rejected[run.attempts.scheduler[attempt]] += 1
    lose(run, claim, run.waiting.retry_delay)


@kernel
def change_background(run: Run, machine: int, amounts: Ints) -> None:
    """Work outside the run takes so much more of a machine, or gives back what is negative."""
    set_aside(run.layer, machine, amounts)
    is_freed = False
    for amount in amounts:
        is_freed |= amount < 0
    if is_freed:
        mark_freed(run, machine)
        resize_soon(run)
        backfill_soon(run)
