"""`dics` and `kcss`: TOPSIS over the machines that are large enough, full or not.

A call to NumPy takes longer than a whole decision may, so `closeness` takes the steps of
`topsis.py` in a kernel.

ScheduleSimPy draws the weights of `dics` at random, and the power and transfer time of `kcss` too.
Here they are read, and `kcss` treats those two and the containers as costs.
"""

import numpy as np

from conflict_sched.cluster.affinity import Affinity, transfer_time
from conflict_sched.cluster.cell import Cell, permits
from conflict_sched.cluster.fit import DOWN, fits_in
from conflict_sched.cluster.rows import numbers
from conflict_sched.compiled.kernels import Hook, hook, kernel
from conflict_sched.compiled.state import Flags, FloatGrid, Floats, IntGrid, Ints, State
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, has_room
from conflict_sched.schedulers.placement.scoring.picking import Shortlist, placement, shortlist_for
from conflict_sched.schedulers.placement.scoring.topsis import (
    ideals,
    normaliser,
    relative_closeness,
)
from conflict_sched.schedulers.placement.scoring.usage import (
    CPU,
    HELD,
    MEMORY,
    affinity_for,
    in_use,
    installed,
    resource,
)

EPSILON = 1e-6
#: ScheduleSimPy's nodes start with this many, which tempers the weight of the first few.
_IDLE_CONTAINERS = 5
_CRITERIA = 6


class Matrix(State):
    """A column for each of the first `count` candidates, and room to work in."""

    values: FloatGrid
    count: int
    near: Floats
    far: Floats


class _Criteria(State):
    decision: Decision
    shortlist: Shortlist
    matrix: Matrix
    weights: Floats
    benefit: Flags
    installed: IntGrid
    disk: int
    containers: Ints
    rating: Floats  # bandwidth or power
    affinity: Affinity


def dics(context: Context) -> Hook:
    weights = context.scenario.ranking.dics_weights
    return _build(context, "bandwidth", weights, [True, True, True, False, True])


def kcss(context: Context) -> Hook:
    return _build(context, "power", (1 / 6,) * 6, [True, True, True, False, False, False])


def _build(context: Context, rating: str, weights: tuple[float, ...], benefit: list[bool]) -> Hook:
    criteria = _Criteria(
        decision=context.decision,
        shortlist=shortlist_for(context),
        matrix=context.shared(_empty_matrix),
        weights=weights,
        benefit=benefit,
        installed=installed(context),
        disk=resource(context.workload.resources, "disk"),
        containers=context.published[HELD],
        rating=numbers(context.machines, rating),
        affinity=affinity_for(context),
    )
    return placement(context, hook(_score, criteria))


def _empty_matrix(cell: Cell) -> Matrix:
    size = len(cell.free)
    return Matrix(values=np.zeros((_CRITERIA, size)), near=np.zeros(size), far=np.zeros(size))


def _score(criteria: _Criteria, length: int) -> int:
    shortlist = criteria.shortlist
    machines, scores = shortlist.machines, shortlist.scores
    _fill(criteria)
    closeness(criteria.matrix, criteria.weights, criteria.benefit, scores)
    count = 0
    for place in range(criteria.matrix.count):
        machines[count], scores[count] = machines[place], scores[place]
        count += has_room(criteria.decision, int(machines[place]))
    shortlist.count = count
    return 0


@kernel
def _fill(criteria: _Criteria) -> None:
    decision, whole, values = criteria.decision, criteria.installed, criteria.matrix.values
    cell, shape, job = decision.cell, decision.plan.shape, decision.job
    free, constraint, count = cell.free, decision.jobs.constraint[job], 0
    for machine in range(free.shape[0]):
        usable = free[machine, CPU] != DOWN and permits(cell, constraint, machine)
        if usable and fits_in(whole, machine, shape[: MEMORY + 1], 1):
            values[0, count] = 100 * in_use(whole, free, machine, CPU, 0)
            values[1, count] = 100 * in_use(whole, free, machine, MEMORY, 0)
            values[2, count] = 100 * in_use(whole, free, machine, criteria.disk, 0)
            values[3, count] = _IDLE_CONTAINERS + criteria.containers[machine]
            values[4, count] = criteria.rating[machine]
            values[5, count] = transfer_time(criteria.affinity, job, machine)
            criteria.shortlist.machines[count] = machine
            count += 1
    criteria.matrix.count = count


@kernel
def closeness(matrix: Matrix, weights: Floats, benefit: Flags, scores: Floats) -> None:
    """Write each candidate's TOPSIS score, over as many criteria as there are weights."""
    values, near, far, count = matrix.values, matrix.near, matrix.far, matrix.count
    for place in range(count):
        near[place] = far[place] = 0.0
    for row in range(weights.size):
        squares, low, high = 0.0, np.inf, -np.inf
        for place in range(count):
            value = values[row, place]
            squares, low, high = squares + value * value, min(low, value), max(high, value)
        factor = normaliser(weights[row], squares, EPSILON)
        best, worst = ideals(low, high, benefit[row])
        for place in range(count):
            near[place] += (factor * (values[row, place] - best)) ** 2
            far[place] += (factor * (values[row, place] - worst)) ** 2
    for place in range(count):
        scores[place] = relative_closeness(near[place], far[place], EPSILON)
