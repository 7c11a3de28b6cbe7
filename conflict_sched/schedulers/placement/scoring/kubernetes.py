"""The `kubernetes` placements: kube-scheduler's default profile, as of release 1.34.

Its filters are the cell's constraints, which hold under every placement. This adds its sample of
nodes, its plugins' integer scores and its random ties.
"""

import numpy as np
import pandas as pd

from conflict_sched.cluster.labels.preferences import preferences
from conflict_sched.cluster.rows import distinct, parse_labels
from conflict_sched.compiled.kernels import Hook, hook, inline, kernel
from conflict_sched.compiled.random import Random, stream, uniform
from conflict_sched.compiled.state import Floats, Int32Grid, Int32s, IntGrid, Ints, State
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, has_room
from conflict_sched.schedulers.placement.scoring.picking import Shortlist, placement, shortlist_for
from conflict_sched.schedulers.placement.scoring.usage import (
    ABSENT,
    CPU,
    MEMORY,
    STAND_INS,
    installed,
    resource,
)

#: Columns of `Profile.plugins`, which hold weighted scores.
PLUGINS = ("NodeResourcesFit", "NodeResourcesBalancedAllocation", "TaintToleration", "NodeAffinity")
_FIT, _BALANCE, _TAINTS, _AFFINITY = range(4)
_TAINT_WEIGHT, _AFFINITY_WEIGHT = 3, 2
_ZONE = "topology.kubernetes.io/zone"


class _Nodes(State):
    installed: IntGrid
    order: Int32s  # in which they are examined
    #: A row for each kind of job and a column for each machine, and each job's row:
    taints: Int32Grid
    taint_row: Ints
    weights: Int32Grid
    weight_row: Ints
    #: For CPU and memory: the resource that holds `STAND_INS`, and what one of its units is worth.
    stand_in: Ints
    worth: Floats


class Profile(State):
    decision: Decision
    nodes: _Nodes
    shortlist: Shortlist
    plugins: IntGrid  # for each place of the shortlist
    packs: bool  # MostAllocated, and not LeastAllocated
    sample: int
    start: int  # the place in `order` where the last search ended
    random: Random


def least_allocated(context: Context) -> Hook:
    return placement(context, hook(score_sample, profile(context, False)), afresh=True)


def most_allocated(context: Context) -> Hook:
    return placement(context, hook(score_sample, profile(context, True)), afresh=True)


def sample_size(machines: int) -> int:
    """The feasible nodes after which a search stops."""
    return min(max(100, machines * max(5, 50 - machines // 125) // 100), machines)


def profile(context: Context, packs: bool) -> Profile:
    if _Nodes not in context.common:
        context.common[_Nodes] = _nodes(context)
    sample = sample_size(len(context.machines))
    return Profile(
        decision=context.decision,
        nodes=context.common[_Nodes],
        shortlist=shortlist_for(context),
        plugins=np.zeros((sample, len(PLUGINS)), np.int64),
        packs=packs,
        sample=sample,
        random=stream(context.scenario.seed, "placement", context.decision.scheduler),
    )


def _nodes(context: Context) -> _Nodes:
    taints, taint_row, weights, weight_row = preferences(context.jobs, context.machines)
    stand_in = [resource(context.resources, one.name) for one in STAND_INS]
    units = np.array([one.unit for one in STAND_INS])
    whole = installed(context)
    return _Nodes(
        installed=whole,
        order=_zone_by_zone(context.machines),
        taints=taints,
        taint_row=taint_row,
        weights=weights,
        weight_row=weight_row,
        stand_in=stand_in,
        worth=units * context.scale[:2] / context.scale[stand_in],
    )


def _zone_by_zone(machines: pd.DataFrame) -> Ints:
    """One node of each zone in turn, so that a sample has all the zones."""
    texts, text = distinct(machines, "labels")
    zone = pd.Series(
        pd.factorize(np.array([parse_labels(t).get(_ZONE, "") for t in texts]))[0][text]
    )
    return np.lexsort([zone, zone.groupby(zone).cumcount()])


def score_sample(state: Profile, _length: int) -> int:
    _find_feasible(state)
    shortlist, plugins = state.shortlist, state.plugins
    for place in range(shortlist.count):
        _score_resources(state, place)
    _score_preferences(state)
    for place in range(shortlist.count):
        total = plugins[place, _FIT] + plugins[place, _BALANCE]
        total += plugins[place, _TAINTS] + plugins[place, _AFFINITY]
        shortlist.scores[place] = total + uniform(state.random) / 2  # which settles only ties
    return 0


@kernel
def _find_feasible(state: Profile) -> None:
    order, machines, place, count = state.nodes.order, state.shortlist.machines, state.start, 0
    for _ in range(order.size):
        machines[count] = order[place]
        count += has_room(state.decision, order[place] + 0)
        place = place + 1 if place + 1 < order.size else 0
        if count == state.sample:
            break
    state.start, state.shortlist.count = place, count


@inline
def _score_resources(state: Profile, place: int) -> None:
    """A resource that the node lacks counts in neither score."""
    nodes, decision, machine = state.nodes, state.decision, state.shortlist.machines[place] + 0
    fit, counted, gap = 0, 0, 0.0
    for which in range(MEMORY + 1):
        whole = nodes.installed[machine, which]
        if whole > 0:
            used = whole + _over(decision, machine, which)
            gap = min(used / whole, 1.0) - gap
            extra = nodes.stand_in[which]
            if extra != ABSENT:
                amount = decision.cell.capacity[machine, extra] + _over(decision, machine, extra)
                used += int(amount * nodes.worth[which] + 0.5)
            fit += (min(used, whole) if state.packs else max(whole - used, 0)) * 100 // whole
            counted += 1
    asks = decision.plan.shape[CPU] + decision.plan.shape[MEMORY] > 0
    state.plugins[place, _FIT] = fit // 2 if counted == 2 else fit
    state.plugins[place, _BALANCE] = int((1 - abs(gap / 2) * (counted == 2)) * 100) * asks


@inline
def _over(decision: Decision, machine: int, which: int) -> int:
    """What the plan would take of a resource with one more container, less what is free."""
    asked = decision.plan.shape[which] * (decision.taken[machine] + 1)
    return int(asked - decision.cell.free[machine, which])


@kernel
def _score_preferences(state: Profile) -> None:
    """Each is scaled by the most that any node of the sample has."""
    nodes, job, plugins = state.nodes, state.decision.job, state.plugins
    machines = state.shortlist.machines[: state.shortlist.count]
    taints, weights = nodes.taints[nodes.taint_row[job]], nodes.weights[nodes.weight_row[job]]
    most_taints = most_weight = 0
    for machine in machines:
        most_taints = max(most_taints, taints[machine])
        most_weight = max(most_weight, weights[machine])
    for place in range(machines.size):
        tainted = 100 * taints[machines[place]] // most_taints if most_taints else 0
        liked = 100 * weights[machines[place]] // most_weight if most_weight else 0
        plugins[place, _TAINTS] = _TAINT_WEIGHT * (100 - tainted)
        plugins[place, _AFFINITY] = _AFFINITY_WEIGHT * liked
