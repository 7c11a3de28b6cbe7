"""`rccs`: the smallest class of machines that will do, and in it the best of the right model.

It starts at the first class whose smallest member could hold the container, goes up, and tries the
classes below last. Unlike ScheduleSimPy, it uses its ranking, tries every class, and weighs each
machine's own transfer time.
"""

import numpy as np
from scipy.cluster.vq import kmeans2

from conflict_sched.cluster.affinity import (
    Affinity,
    matches,
    transfer_time,
)
from conflict_sched.cluster.cell import permits, slots_in_room
from conflict_sched.cluster.fit import DOWN, fits_in
from conflict_sched.compiled.kernels import Hook, hook, inline, kernel
from conflict_sched.compiled.state import Int32s, IntGrid, Ints, State
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, has_room
from conflict_sched.schedulers.placement.scoring.picking import Shortlist, placement, shortlist_for
from conflict_sched.schedulers.placement.scoring.usage import (
    CPU,
    MEMORY,
    affinity_for,
    in_use,
    installed,
    resource,
)

#: Of 1 / transfer time, and of the GPU, CPU and memory in use.
_WEIGHTS = (0.5, 0.27, 0.14, 0.09)
_SEED = 42
_INSTANT = 1e-9  # stands in for a transfer time of 0
_STEP = 2.0  # between the scores of one group and the next. Within a group they run from 0 to 1.


class Groups(State):
    """Machines by group, and groups by their smallest member, which is the group's floor."""

    members: Int32s
    starts: Ints  # of each group in `members`, and the end
    floors: Ints


class _Search(State):
    decision: Decision
    shortlist: Shortlist
    groups: Groups
    installed: IntGrid
    gpu: int
    affinity: Affinity
    any_model: bool


def rccs(context: Context) -> Hook:
    if Groups not in context.common:
        context.common[Groups] = group(installed(context), context.scenario.ranking.rccs_groups)
    search = _Search(
        decision=context.decision,
        shortlist=shortlist_for(context),
        groups=context.common[Groups],
        installed=installed(context),
        gpu=resource(context.workload.resources, "gpu"),
        affinity=affinity_for(context),
    )
    return placement(context, hook(_score, search))


def group(capacity: IntGrid, count: int) -> Groups:
    """At most `count` groups, by k-means on CPU and memory, each scaled to run from 0 to 1."""
    sizes = capacity[:, [CPU, MEMORY]]
    points = (sizes - sizes.min(axis=0)) / np.maximum(np.ptp(sizes, axis=0), 1)
    count = min(count, len(np.unique(sizes, axis=0)))
    cluster = kmeans2(points, count, iter=30, minit="++", seed=_SEED)[1]
    ascending = np.lexsort((sizes[:, MEMORY], sizes[:, CPU]))
    floors = ascending[np.sort(np.unique(cluster[ascending], return_index=True)[1])]
    members = [np.flatnonzero(cluster == cluster[floor]) for floor in floors]
    starts = np.cumsum([0, *map(len, members)])
    return Groups(members=np.concatenate(members), starts=starts, floors=floors)


def _score(search: _Search, length: int) -> int:
    search.any_model = False
    _search_groups(search, length)
    if search.shortlist.count < search.decision.wanted and not _worth_waiting(search):
        search.any_model = True
        _search_groups(search, length)
    return 0


@kernel
def _search_groups(search: _Search, length: int) -> None:
    floors, shape, shortlist = search.groups.floors, search.decision.plan.shape, search.shortlist
    start = 0
    while start < floors.size and not fits_in(search.installed, floors[start], shape[:2], 1):
        start += 1
    shortlist.count = 0
    for turn in range(floors.size):
        # The groups below the start come last. Their larger members may still hold the job.
        end = _list_group(search, (start + turn) % floors.size)
        if _any_room(search, end):
            _score_group(search, end, -_STEP * turn)
        if shortlist.count >= length:
            return


@kernel
def _list_group(search: _Search, group: int) -> int:
    """Put a group's candidates, full or not, behind the shortlist. Returns where they end."""
    groups, machines, end = search.groups, search.shortlist.machines, search.shortlist.count
    for machine in groups.members[groups.starts[group] : groups.starts[group + 1]]:
        machines[end] = machine
        end += _acceptable(search, machine)
    return end


@kernel
def _any_room(search: _Search, end: int) -> bool:
    place, machines = search.shortlist.count, search.shortlist.machines
    while place < end and not has_room(search.decision, machines[place]):
        place += 1
    return place < end


@kernel
def _score_group(search: _Search, end: int, base: float) -> None:
    """Scale the criteria over all the candidates, and shortlist those with room."""
    machines, scores, count = (
        search.shortlist.machines,
        search.shortlist.scores,
        search.shortlist.count,
    )
    low, high = (np.inf, np.inf, np.inf, np.inf), (-np.inf, -np.inf, -np.inf, -np.inf)
    for place in range(count, end):
        x = _criteria(search, machines[place])
        low = min(low[0], x[0]), min(low[1], x[1]), min(low[2], x[2]), min(low[3], x[3])
        high = max(high[0], x[0]), max(high[1], x[1]), max(high[2], x[2]), max(high[3], x[3])
    for place in range(count, end):
        if has_room(search.decision, machines[place]):
            x, score = _criteria(search, machines[place]), base
            for column in range(len(_WEIGHTS)):
                if high[column] > low[column]:
                    score += (x[column] - low[column]) * (
                        _WEIGHTS[column] / (high[column] - low[column])
                    )
            machines[count], scores[count] = machines[place], score
            count += 1
    search.shortlist.count = count


@inline
def _criteria(search: _Search, machine: int) -> tuple[float, float, float, float]:
    whole, free = search.installed, search.decision.cell.free
    return (
        1 / max(transfer_time(search.affinity, search.decision.job, machine), _INSTANT),
        in_use(whole, free, machine, search.gpu, 0),
        in_use(whole, free, machine, CPU, 0),
        in_use(whole, free, machine, MEMORY, 0),
    )


@inline
def _acceptable(search: _Search, machine: int) -> bool:
    cell, job = search.decision.cell, search.decision.job
    return (
        (search.any_model | matches(search.affinity, job, machine))
        & (cell.free[machine, CPU] != DOWN)
        & permits(cell, search.decision.jobs.constraint[job], machine)
    )


@kernel
def _worth_waiting(search: _Search) -> bool:
    """Whether the machines of the job's models could hold it once they are empty."""
    decision = search.decision
    missing = decision.wanted if decision.plan.whole else 1
    for machine in range(decision.cell.free.shape[0]):
        if _acceptable(search, machine):
            slots = slots_in_room(
                decision.cell, decision.cell.capacity, machine, decision.plan.shape
            )
            missing -= min(slots, decision.cell.most[decision.jobs.constraint[decision.job]])
            if missing <= 0:
                return True
    return False
