"""Could this job start here? Arrivals, waking, backfilling, preemption, probes and quotas all ask.

The room is any grid of amounts by machine and resource: a cell's `free` for now, its `capacity`
for an empty cell, or one that the caller has worked out for a later time or for after evictions.
"""

from conflict_sched.cluster.cell import Cell, fits_room, has_enough, permits, slots_in_room
from conflict_sched.cluster.fit import DOWN
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Int32s, IntGrid, Ints, State


class Requests(State):
    """A row for each job: the smallest request with which it could start."""

    shape: IntGrid
    together: Ints  # containers: all of a gang's, and otherwise one
    constraint: Ints  # a row of `Cell.allowed`


@inline
def fits_on(cell: Cell, room: IntGrid, machine: int, shape: Ints, constraint: int) -> bool:
    """Whether one container fits a machine that it may use."""
    return fits_room(cell, room, machine, shape, 1) and permits(cell, constraint, machine)


@inline
def slots_on(cell: Cell, room: IntGrid, machine: int, shape: Ints, constraint: int) -> int:
    """How many containers do."""
    if not fits_on(cell, room, machine, shape, constraint):
        return 0
    return _slots(cell, room, machine, shape, constraint)


@inline
def _slots(cell: Cell, room: IntGrid, machine: int, shape: Ints, constraint: int) -> int:
    return int(min(slots_in_room(cell, room, machine, shape), cell.most[constraint]))


@inline
def could_fit_on(cell: Cell, machine: int, shape: Ints, constraint: int) -> bool:
    """Whether a machine is up, and would hold one container if it were empty."""
    is_up = cell.free[machine, 0] != DOWN
    return is_up and fits_on(cell, cell.capacity, machine, shape, constraint)


@kernel
def count_slots(
    cell: Cell, room: IntGrid, machines: Int32s, shape: Ints, constraint: int, enough: int
) -> int:
    """The containers that some machines hold between them, counted only as far as `enough`."""
    found = 0
    for machine in machines:
        if fits_on(cell, room, machine, shape, constraint):
            is_last = found + 1 == enough  # which spares the divisions
            found += 1 if is_last else _slots(cell, room, machine, shape, constraint)
            if found >= enough:
                return enough
    return found


@inline
def could_start(requests: Requests, job: int, cell: Cell, room: IntGrid, machines: Int32s) -> bool:
    shape, constraint, together = (
        requests.shape[job],
        requests.constraint[job],
        requests.together[job],
    )
    return count_slots(cell, room, machines, shape, constraint, together) == together


@kernel
def could_start_in(requests: Requests, job: int, cell: Cell) -> bool:
    """In what a cell has free."""
    return has_enough(cell, requests.shape[job], requests.together[job]) and could_start(
        requests, job, cell, cell.free, cell.machines
    )
