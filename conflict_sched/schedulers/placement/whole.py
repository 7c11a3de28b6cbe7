"""The `matching` placement: each container has a machine to itself.

Its jobs ask for all of a machine's tenancy, so the commit layer keeps everyone else off.
"""

import numpy as np

from conflict_sched.compiled.kernels import Hook, hook
from conflict_sched.compiled.state import Floats, State
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, complete, take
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
    time_limit: Floats  # of each machine, and 0 where there is none


def matching(context: Context) -> Hook:
    limits = context.machines.get("time_limit", np.zeros(len(context.machines)))
    state = _Matching(
        decision=context.decision, index=context.shared(build_index), time_limit=limits
    )
    return hook(_match, state)


def _match(state: _Matching, job: int) -> int:
    decision, jobs = state.decision, state.decision.jobs
    seconds = jobs.estimate[job] * np.ceil(jobs.tasks[job] / decision.containers)
    update(state.index)
    machine = NONE
    while not complete(decision):
        machine = next_with_room(state.index, decision, machine + 1)
        if machine == NONE:
            break
        if not 0 < state.time_limit[machine] < seconds:
            take(decision, machine)
    return 0
