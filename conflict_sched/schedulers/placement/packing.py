"""The `best-fit` and `worst-fit` placements. Ties go to the lowest-numbered machine."""

from conflict_sched.compiled.heap import Heap, earlier, pop, push
from conflict_sched.compiled.kernels import Hook, hook
from conflict_sched.compiled.state import State
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, complete, fill, has_room, take
from conflict_sched.schedulers.placement.index import NONE
from conflict_sched.schedulers.placement.ordered import (
    Ordered,
    begin_walk,
    build_ordered,
    score,
    walk,
)


class _Packing(State):
    decision: Decision
    order: Ordered
    used: Heap  # machines in the plan that have room for more, by their new scores


def best_fit(context: Context) -> Hook:
    order = context.shared(build_ordered, 1.0)
    return hook(_best_fit, _Packing(decision=context.decision, order=order, used=Heap(room=1)))


def worst_fit(context: Context) -> Hook:
    order = context.shared(build_ordered, -1.0)
    return hook(_worst_fit, _Packing(decision=context.decision, order=order, used=Heap()))


def _best_fit(packing: _Packing, job: int) -> int:
    decision, order = packing.decision, packing.order
    begin_walk(order, decision.plan.shape)
    machine = walk(order, decision)
    # Each container makes its machine a better fit still.
    while machine != NONE and not fill(decision, machine):
        machine = walk(order, decision)
    return 0


def _worst_fit(packing: _Packing, job: int) -> int:
    decision, order, used = packing.decision, packing.order, packing.used
    shape = decision.plan.shape
    begin_walk(order, shape)
    used.count, unused = 0, walk(order, decision)
    while not complete(decision) and (unused != NONE or used.count > 0):
        if unused == NONE or (
            used.count > 0 and earlier(used.time[0], used.key[0], order.score[unused], unused)
        ):
            machine = pop(used)
        else:
            machine, unused = unused, walk(order, decision)
        take(decision, machine)
        if has_room(decision, machine):
            push(used, score(order, machine, shape, decision.taken[machine]), machine, machine)
    return 0
