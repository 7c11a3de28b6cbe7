"""`odcs`: the machine where running, fetching the data and any surcharge cost least.

This is the cost that ScheduleSimPy's notes describe. Its code adds noise in place of that.
"""

from conflict_sched.cluster.affinity import (
    Affinity,
    stretch,
    transfer_time,
)
from conflict_sched.cluster.rows import numbers
from conflict_sched.compiled.kernels import Hook, hook, inline
from conflict_sched.compiled.state import Floats, Ints, State
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision
from conflict_sched.schedulers.placement.scoring.picking import (
    Shortlist,
    list_machines_with_room,
    placement,
    shortlist_for,
)
from conflict_sched.schedulers.placement.scoring.usage import (
    CPU,
    STARTED,
    affinity_for,
    check_resources,
)


class _Costs(State):
    decision: Decision
    shortlist: Shortlist
    affinity: Affinity
    price: Floats  # for one of the cell's units of CPU
    activation: Floats
    started: Ints


def odcs(context: Context) -> Hook:
    check_resources(context)
    costs = _Costs(
        decision=context.decision,
        shortlist=shortlist_for(context),
        affinity=affinity_for(context),
        price=numbers(context.machines, "price") / context.scale[CPU],
        activation=numbers(context.machines, "activation_cost"),
        started=context.published[STARTED],
    )
    return placement(context, hook(_score_all, costs), hook(_score, costs))


def _score_all(costs: _Costs, length: int) -> int:
    list_machines_with_room(costs.decision, costs.shortlist)
    for place in range(costs.shortlist.count):
        _score(costs, place)
    return 0


@inline
def _score(costs: _Costs, place: int) -> int:
    decision, machine = costs.decision, int(costs.shortlist.machines[place])
    job = decision.job
    cost = stretch(costs.affinity, job, machine) * decision.jobs.estimate[job]
    cost += transfer_time(costs.affinity, job, machine)
    cost += costs.price[machine] * decision.plan.shape[CPU]
    idle = (costs.started[machine] + decision.taken[machine]) == 0
    costs.shortlist.scores[place] = -(cost + idle * costs.activation[machine])
    return 0
