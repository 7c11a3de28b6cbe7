"""Events. Simultaneous ones run in order of kind, then scheduler, then job."""

from conflict_sched.compiled.heap import push
from conflict_sched.compiled.kernels import Hook, inline, kernel
from conflict_sched.simulation.state import Rules, Run

# Room is freed before it is claimed, and a decision sees all else that happens at its instant.
KINDS = 9
WORK_END, MACHINE, TIMER, COLLECT, COMMIT, ENQUEUE, REVIEW, ALLOCATE, DECIDE = range(KINDS)
KIND_SHIFT, _SCHEDULER_SHIFT = 56, 32
_RULES_SHIFT = 56


def handle(run: Run, kind: int, handler: Hook) -> None:
    run.handlers = [handler if index == kind else old for index, old in enumerate(run.handlers)]


@inline
def schedule(run: Run, time: float, kind: int, scheduler: int, job: int, value: int) -> None:
    push(run.events, time, kind << KIND_SHIFT | scheduler << _SCHEDULER_SHIFT | job, value)


@inline
def job_of(key: int) -> int:
    return key & ((1 << _SCHEDULER_SHIFT) - 1)


@kernel
def set_timer(run: Run, rules: int, time: float, value: int) -> None:
    """Have `run.rules[rules].timer` called with a value from 0 to 2**56 - 1, at a later time.

    Until then the run goes on, and no job is given up for lack of room.
    """
    run.timers += 1
    schedule(run, time, TIMER, 0, 0, rules << _RULES_SHIFT | value)


@inline
def timer_of(run: Run, value: int) -> tuple[Rules, int]:
    return run.rules[value >> _RULES_SHIFT], value & ((1 << _RULES_SHIFT) - 1)
