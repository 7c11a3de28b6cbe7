"""`view.slots` and `view.free`, kept up to date from the cell's log of changes.

Slots depend on the container, so a row of them is kept for each of the latest few kinds. A kind
that has no row, or whose row is far behind, takes one pass over the cell in vector instructions.
"""

import numpy as np

from conflict_sched.cluster.cell import (
    ANYWHERE,
    Cell,
    behind,
    changed,
    fits,
    permits,
    slots_in_room,
)
from conflict_sched.cluster.neighbours import PLAIN, rules_of
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import FloatGrid, Floats, IntGrid, Ints, State
from conflict_sched.schedulers.decision import Decision
from conflict_sched.schedulers.placement.index import Index, next_with_room, update

_KINDS = 8
#: The row after those of the kinds holds an answer that is good for one reading only.
_SCRATCH = _KINDS
_NEVER = -1
#: To follow one change costs about as much as to pass over this many machines.
_MACHINES_PER_CHANGE = 16
#: Stands for the reciprocal of a need of nothing.
_ENDLESS = 1e30


class Slots(State):
    cell: Cell
    #: By resource and machine, what is free and half a unit more. With that half, a product with
    #: the reciprocal of a need rounds down to the exact quotient, for amounts below 2**50.
    amounts: FloatGrid
    amounts_seen: int
    rows: IntGrid
    # For each kind:
    shape: IntGrid
    constraint: Ints
    seen: Ints
    last_read: Ints
    readings: int


class Free(State):
    cell: Cell
    scale: Floats
    amounts: FloatGrid  # by machine and resource, in the workload's units
    seen: int


class Search(State):
    decision: Decision
    index: Index


def build_slots(cell: Cell) -> Slots:
    machines, resources = len(cell.free), cell.total.size
    return Slots(
        cell=cell,
        amounts=np.empty((resources, machines)),
        amounts_seen=_NEVER,
        rows=np.empty((_KINDS + 1, machines), np.int64),
        shape=np.zeros((_KINDS, resources)),
        constraint=np.full(_KINDS, _NEVER),
        seen=np.zeros(_KINDS),
        last_read=np.zeros(_KINDS),
    )


def build_free(cell: Cell, *scale: float) -> Free:
    amounts = np.empty((len(cell.free), len(scale)))
    return Free(cell=cell, scale=scale, amounts=amounts, seen=_NEVER)


@kernel
def update_free(free: Free) -> None:
    cell, everything = free.cell, behind(free.cell, free.seen)
    for step in range(cell.free.shape[0] if everything else cell.changes - free.seen):
        machine = step if everything else changed(cell, free.seen + step)
        for resource, scale in enumerate(free.scale):
            free.amounts[machine, resource] = max(cell.free[machine, resource], 0) / scale
    free.seen = cell.changes


@kernel
def find_slots(slots: Slots, decision: Decision, has_taken: bool) -> int:
    """The row that now holds the slots of the job being decided, less any in `decision.taken`."""
    cell, constraint = slots.cell, decision.jobs.constraint[decision.job]
    row = _current_row(slots, decision.plan.shape, constraint)
    has_rules = rules_of(cell.neighbours, constraint) != PLAIN
    if not (has_taken or has_rules):
        return row
    # Neither the plan nor the neighbours are in the log of changes.
    counts, left, taken = slots.rows[row], slots.rows[_SCRATCH], decision.taken
    for machine in range(left.size):
        left[machine] = max(counts[machine] - taken[machine], 0)
    if has_rules:
        for machine in range(left.size):
            if left[machine] > 0 and not permits(cell, constraint, machine):
                left[machine] = 0
    return _SCRATCH


@kernel
def _row_of(slots: Slots, shape: Ints, constraint: int) -> int:
    """A new kind takes the row that has gone unread for longest."""
    slots.readings += 1
    oldest = 0
    for row in range(_KINDS):
        is_same = slots.constraint[row] == constraint
        for resource in range(shape.size):
            is_same &= slots.shape[row, resource] == shape[resource]
        if is_same:
            slots.last_read[row] = slots.readings
            return row
        if slots.last_read[row] < slots.last_read[oldest]:
            oldest = row
    for resource in range(shape.size):
        slots.shape[oldest, resource] = shape[resource]
    slots.constraint[oldest], slots.seen[oldest] = constraint, _NEVER
    slots.last_read[oldest] = slots.readings
    return oldest


@kernel
def _current_row(slots: Slots, shape: Ints, constraint: int) -> int:
    cell, row = slots.cell, _row_of(slots, shape, constraint)
    counts, seen = slots.rows[row], slots.seen[row]
    far = counts.size if _needs_devices(cell, shape) else counts.size // _MACHINES_PER_CHANGE
    if seen == _NEVER or cell.changes - seen > far:
        _count_all(slots, counts, shape, constraint)
    else:
        for change in range(seen, cell.changes):
            machine = changed(cell, change)
            counts[machine] = _count_one(cell, machine, shape, constraint)
    slots.seen[row] = cell.changes
    return row


@inline
def _needs_devices(cell: Cell, shape: Ints) -> bool:
    return cell.device > 0 and shape[cell.gpu] > 0


@inline
def _count_one(cell: Cell, machine: int, shape: Ints, constraint: int) -> int:
    """As `slots_on`, whatever the neighbours."""
    if not (cell.allowed[constraint, machine] and fits(cell, machine, shape, 1)):
        return 0
    return int(min(slots_in_room(cell, cell.free, machine, shape), cell.most[constraint]))


@kernel
def _update_amounts(slots: Slots) -> None:
    cell, seen, amounts = slots.cell, slots.amounts_seen, slots.amounts
    everything = behind(cell, seen)
    for step in range(cell.free.shape[0] if everything else cell.changes - seen):
        machine = step if everything else changed(cell, seen + step)
        for resource in range(amounts.shape[0]):
            amounts[resource, machine] = cell.free[machine, resource] + 0.5
    slots.amounts_seen = cell.changes


@kernel
def _count_all(slots: Slots, counts: Ints, shape: Ints, constraint: int) -> None:
    """`_count_one` of every machine. With divisions it would take twenty times as long."""
    _update_amounts(slots)
    cell, most = slots.cell, float(slots.cell.most[constraint])
    # Every cell has at least two resources, and those take one pass.
    these, per_this = slots.amounts[0], _reciprocal(shape[0])
    those, per_that = slots.amounts[1], _reciprocal(shape[1])
    for machine in range(counts.size):
        fitting = _lesser(these[machine] * per_this, those[machine] * per_that)
        counts[machine] = _whole(fitting, most)
    for resource in range(2, shape.size):
        these, per_this = slots.amounts[resource], _reciprocal(shape[resource])
        for machine in range(counts.size):
            counts[machine] = min(counts[machine], _whole(these[machine] * per_this, most))
    if constraint != ANYWHERE:
        allowed = cell.allowed[constraint]
        for machine in range(counts.size):
            counts[machine] *= allowed[machine]
    if _needs_devices(cell, shape):
        for machine in range(counts.size):
            if counts[machine] > 0:
                counts[machine] = _count_one(cell, machine, shape, constraint)


@inline
def _reciprocal(need: int) -> float:
    return 1 / need if need > 0 else _ENDLESS


@inline
def _lesser(first: float, second: float) -> float:
    """Unlike `min`, this is one instruction, since it need not mind NaN."""
    return first if first < second else second


@inline
def _whole(fitting: float, most: float) -> int:
    """AVX2 converts floats only to 32 bits."""
    fitting = _lesser(fitting, most)
    return np.int32(fitting if fitting > 0.0 else 0.0)  # type: ignore[return-value]


def first_with_room(search: Search, start: int) -> int:
    update(search.index)
    return next_with_room(search.index, search.decision, max(start, 0))
