"""`ahp`, `ahpg` and `topsis` for ordinary jobs. Each decision ranks every machine that is up."""

import numpy as np

from conflict_sched.cluster.cell import DOWN
from conflict_sched.compiled.kernels import Hook, entry, python_hook
from conflict_sched.schedulers.ranking.hosts import host_scorer
from conflict_sched.schedulers.ranking.picking import (
    list_machines_with_room,
    placement,
    shortlist_for,
)
from conflict_sched.schedulers.ranking.rows import numbers
from conflict_sched.schedulers.ranking.usage import (
    ABSENT,
    CPU,
    HELD,
    MEMORY,
    check_resources,
    counts,
    resource,
)
from conflict_sched.schedulers.site import Site


def ahp(site: Site) -> Hook:
    return _build(site, "ahp")


def ahpg(site: Site) -> Hook:
    return _build(site, "ahpg")


def topsis(site: Site) -> Hook:
    return _build(site, "topsis")


def _build(site: Site, method: str) -> Hook:
    check_resources(site)
    scorer = host_scorer(method, site.scenario.ranking, site.scenario.read)
    list_machines = entry(list_machines_with_room)
    decision, shortlist, containers = site.decision, shortlist_for(site), counts(site, HELD)
    claimed, rated = (
        resource(site.workload.resources, "bandwidth"),
        numbers(site.machines, "bandwidth"),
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

    return placement(site, python_hook(score))
