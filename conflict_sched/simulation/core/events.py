"""Events. Simultaneous ones run in order of kind, then scheduler, then job."""

from conflict_sched.compiled.heap import push
from conflict_sched.compiled.kernels import Hook, inline
from conflict_sched.simulation.core.state import Run

# Room is freed before it is claimed, and a decision sees all else that happens at its instant.
KINDS = (
    WORK_END,  # of some of a job's containers
    REPLY,  # tells a machine that a probe's job has no task left
    MACHINE,  # goes down or comes back
    REDEEM,  # pending claims are due to start
    LAND,  # of a transaction in flight
    COMMIT,
    WAKE,  # sleeping jobs hear of room, ahead of those that arrive at that instant
    ENQUEUE,
    RESIZE,  # running jobs are queued to be sized again
    REVIEW,  # an architecture looks over what is waiting
    ALLOCATE,  # and hands out room
    OFFER,  # reaches its scheduler
    PASS,  # of Slurm's scheduler over its queue
    DECIDE,
    EXPIRE,  # jobs wait no longer
) = range(15)
KIND_SHIFT, _SCHEDULER_SHIFT = 56, 32


def handle(run: Run, kind: int, handler: Hook) -> None:
    """Have a hook called with the value of each event of a kind that the loop does not know."""
    run.handlers = [handler if index == kind else old for index, old in enumerate(run.handlers)]


@inline
def schedule(run: Run, time: float, kind: int, scheduler: int, job: int, value: int) -> None:
    push(run.events, time, kind << KIND_SHIFT | scheduler << _SCHEDULER_SHIFT | job, value)


@inline
def job_of(key: int) -> int:
    return key & ((1 << _SCHEDULER_SHIFT) - 1)
