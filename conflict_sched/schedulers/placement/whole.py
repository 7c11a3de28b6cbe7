"""The `matching` placement: each container has a machine to itself.

Its jobs ask for all of a machine's tenancy, so the commit layer keeps everyone else off.
"""

from conflict_sched.compiled.kernels import Hook, hook
from conflict_sched.compiled.state import State
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, complete, is_in_time, take
from conflict_sched.schedulers.placement.index import (
    NONE,
    Index,
    build_index,
    next_with_room,
    update,
)


class _Matching(State):
    decision: Decision
    index: Index


def matching(context: Context) -> Hook:
    return hook(_match, _Matching(decision=context.decision, index=context.shared(build_index)))


def _match(state: _Matching, job: int) -> int:
    decision = state.decision
    update(state.index)
    machine = NONE
    while not complete(decision):
        machine = next_with_room(state.index, decision, machine + 1)
        if machine == NONE:
            break
        if is_in_time(decision, machine):
            take(decision, machine)
    return 0
