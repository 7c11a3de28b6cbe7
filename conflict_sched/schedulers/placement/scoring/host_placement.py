"""`ahp`, `ahpg` and `topsis` for ordinary jobs. Each decision ranks every machine that is up."""

import numpy as np

from conflict_sched.cluster.fit import DOWN
from conflict_sched.cluster.rows import numbers
from conflict_sched.compiled.kernels import Hook, entry, python_hook
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.placement.scoring.hosts import host_scorer
from conflict_sched.schedulers.placement.scoring.picking import (
    list_machines_with_room,
    placement,
    shortlist_for,
)
from conflict_sched.schedulers.placement.scoring.usage import (
    ABSENT,
    CPU,
    HELD,
    MEMORY,
    check_resources,
    resource,
)


def ahp(context: Context) -> Hook:
    return _build(context, "ahp")


def ahpg(context: Context) -> Hook:
    return _build(context, "ahpg")


def topsis(context: Context) -> Hook:
    return _build(context, "topsis")


def _build(context: Context, method: str) -> Hook:
    check_resources(context)
    scorer = host_scorer(method, context.scenario.ranking, context.scenario.read)
    list_machines = entry(list_machines_with_room)
    decision, shortlist, containers = (
        context.decision,
        shortlist_for(context),
        context.published[HELD],
    )
    claimed, rated = (
        resource(context.workload.resources, "bandwidth"),
        numbers(context.machines, "bandwidth"),
    )

    def score(length: int) -> int:
        list_machines(decision, shortlist)
        listed = shortlist.machines[: shortlist.count]
        listed[:] = listed[::-1]  # ties go to the later machine
        if len(listed) <= 1:
            shortlist.scores[0] = 0
            return 0
        free = decision.cell.free
        bandwidth = rated if claimed == ABSENT else free[:, claimed]
        columns = np.array([free[:, CPU], free[:, MEMORY], bandwidth, containers], float)
        up = np.flatnonzero(free[:, CPU] != DOWN)
        shortlist.scores[: len(listed)] = scorer(columns[:, up].T)[up.searchsorted(listed)]
        return 0

    return placement(context, python_hook(score))
