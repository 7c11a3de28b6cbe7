"""The `slurm` placement: the best fit among runs of consecutive machines, as cons_tres chooses."""

from conflict_sched.cluster.requests import slots_on
from conflict_sched.compiled.kernels import Hook, hook, inline, kernel
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, complete, fill, has_room, take

_NONE = -1


def slurm(context: Context) -> Hook:
    return hook(_place, context.decision)


def _place(decision: Decision, job: int) -> int:
    while not complete(decision):
        first = _best_run(decision)
        if first == _NONE:
            break
        _take_from(decision, first)
    return 0


@kernel
def _best_run(decision: Decision) -> int:
    """The first machine of the least run that holds all that is left, or else of the largest.

    Runs are measured in free CPU, and ties go to the first.
    """
    cell, left = decision.cell, decision.wanted - decision.plan.count
    constraint, best, least = decision.jobs.constraint[decision.job], _NONE, (2, 0)
    first, cpu, slots = 0, 0, 0
    for machine in range(cell.machines.size + 1):
        if machine < cell.machines.size and has_room(decision, machine):
            cpu += cell.free[machine, 0]
            if slots < left:
                slots += slots_on(cell, cell.free, machine, decision.plan.shape, constraint)
            continue
        order = (0, cpu) if slots >= left else (1, -cpu)
        if slots > 0 and order < least:
            best, least = first, order
        first, cpu, slots = machine + 1, 0, 0
    return best


@inline
def _take_from(decision: Decision, first: int) -> None:
    """From the run's start. A last container alone goes where the least CPU is free."""
    free, machine, tightest = decision.cell.free, first, first
    is_last = decision.wanted - decision.plan.count == 1
    while machine < free.shape[0] and has_room(decision, machine) and not complete(decision):
        tightest = machine if free[machine, 0] < free[tightest, 0] else tightest
        if not is_last:
            fill(decision, machine)
        machine += 1
    if is_last:
        take(decision, tightest)
