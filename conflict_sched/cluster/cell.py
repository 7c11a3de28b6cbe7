"""What is free on each machine, in integer units so that claims and releases never drift."""

from typing import Any

import numpy as np

from conflict_sched.cluster.devices import add_to_devices, device_slots, with_devices
from conflict_sched.cluster.fit import DOWN, MAX_SLOTS, fits_in, slots_in
from conflict_sched.cluster.neighbours import PLAIN, Neighbours, admits, rules_of
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import FlagGrid, Int32s, IntGrid, Ints, State

#: The row of `Cell.allowed` for a job that may use every machine.
ANYWHERE = 0


class Cell(State):
    """The live cell, or a scheduler's copy of it."""

    capacity: IntGrid  # (machines, resources and then any devices), after the background
    free: IntGrid
    device: int  # the units of one GPU, or 0 if devices have no columns. See `devices`
    gpu: int  # the resource that they add up to
    total: Ints  # of each resource, the capacity of the machines that are up
    used: Ints
    machines: Int32s  # all their numbers
    allowed: FlagGrid  # (constraints, machines)
    most: Ints  # for each constraint, the containers of one job that a machine may hold
    neighbours: Neighbours  # which all views share. A cell that stands for an empty one has none
    #: A ring of the machines last changed. Copies and indexes catch up from it, each at its pace.
    log: Int32s
    changes: int


def empty_cell(
    capacity: IntGrid,
    allowed: FlagGrid | None = None,
    most: Ints | None = None,
    neighbours: Neighbours | None = None,
    gpu: int = 0,
    device: int = 0,
) -> Cell:
    machines, resources = capacity.shape
    room = with_devices(capacity, gpu, device)
    return Cell(
        capacity=room,
        free=room.copy(),
        device=device,
        gpu=gpu,
        total=capacity.sum(axis=0),
        used=np.zeros(resources),
        machines=np.arange(machines, dtype=np.int32),
        allowed=np.ones((1, machines)) if allowed is None else allowed,
        most=np.full(1 if allowed is None else len(allowed), MAX_SLOTS) if most is None else most,
        neighbours=neighbours or Neighbours(),
        log=np.zeros(1 << machines.bit_length()),
    )


def by_resource(cell: Cell) -> IntGrid:
    """The machines' capacities, without their devices."""
    return cell.capacity[:, : cell.total.size]


@inline
def device_columns(cell: Cell) -> slice:
    return slice(cell.total.size, cell.free.shape[1])


@kernel
def slots_on_devices(cell: Cell, room: IntGrid, place: int, shape: Ints) -> int:
    if shape[cell.gpu] == 0:
        return MAX_SLOTS
    return device_slots(room[place, device_columns(cell)], shape[cell.gpu], cell.device)


@inline
def fits_room(cell: Cell, room: IntGrid, place: int, shape: Ints, count: int) -> bool:
    """Whether so many containers fit a row of any grid of room, devices and all."""
    fitted = fits_in(room, place, shape, count)
    if cell.device == 0:
        return fitted
    return fitted and slots_on_devices(cell, room, place + 0, shape) >= count


@inline
def slots_in_room(cell: Cell, room: IntGrid, place: int, shape: Ints) -> int:
    count = slots_in(room, place, shape)
    if cell.device == 0:
        return count
    return min(count, slots_on_devices(cell, room, place + 0, shape))


@inline
def fits(cell: Cell, machine: int, shape: Ints, count: int) -> bool:
    return fits_room(cell, cell.free, machine, shape, count)


@inline
def has_enough(cell: Cell, shape: Ints, count: int) -> bool:
    """Whether so many containers would fit if all the free room were on one machine."""
    for resource in range(shape.size):
        free = cell.total[resource] - cell.used[resource]
        if float(shape[resource]) * count > free * (1 + 1e-12):
            return False
    return True


@inline
def permits(cell: Cell, constraint: int, machine: int) -> bool:
    if constraint == ANYWHERE:
        return True
    kind = rules_of(cell.neighbours, constraint)
    is_allowed = cell.allowed[constraint, machine]
    return is_allowed and (kind == PLAIN or admits(cell.neighbours, kind, machine + 0))


@inline
def slots(cell: Cell, machine: int, shape: Ints) -> int:
    return slots_in_room(cell, cell.free, machine, shape)


@inline
def part_of(machine: Any, machines: int, parts: int) -> Any:
    """Views that are refreshed in parts cut the cell into runs of consecutive machines."""
    return machine * parts // machines


@inline
def machines_of(part: int, machines: int, parts: int) -> range:
    return range(-(-part * machines // parts), -(-(part + 1) * machines // parts))


@inline
def touch(cell: Cell, machine: int) -> None:
    cell.log[cell.changes & (cell.log.size - 1)] = machine
    cell.changes += 1


@inline
def touch_all(cell: Cell) -> None:
    """Leave every reader of the log `behind`."""
    cell.changes += cell.free.shape[0] + 1


@inline
def adjust(cell: Cell, machine: int, shape: Ints, containers: int) -> None:
    """Claim containers on a machine, or release them if the number is negative."""
    _adjust_one(cell, machine, 0, shape[0] * containers)
    if shape.size > 1:  # as in `fits_in`, the usual two resources are quicker with no loop
        _adjust_one(cell, machine, 1, shape[1] * containers)
    for resource in range(2, shape.size):
        _adjust_one(cell, machine, resource, shape[resource] * containers)
    touch(cell, machine)


@kernel
def adjust_devices(cell: Cell, machine: int, shape: Ints, devices: int, containers: int) -> None:
    """It goes with `adjust`, in a cell that has devices."""
    free = cell.free[machine, device_columns(cell)]
    add_to_devices(free, shape[cell.gpu], cell.device, devices, -containers)


@inline
def _adjust_one(cell: Cell, machine: int, resource: int, amount: int) -> None:
    cell.free[machine, resource] -= amount
    cell.used[resource] += amount


@kernel
def switch(cell: Cell, machine: int, up: bool) -> None:
    """Take down a machine that holds nothing, or bring it back."""
    for column in range(cell.free.shape[1]):
        cell.free[machine, column] = cell.capacity[machine, column] if up else DOWN
    for resource in range(cell.total.size):
        capacity = cell.capacity[machine, resource]
        cell.total[resource] += capacity if up else -capacity
    touch(cell, machine)


@inline
def behind(cell: Cell, seen: int) -> bool:
    """Whether a reader who has seen this many changes is better off reading every machine."""
    return seen < 0 or cell.changes - seen > cell.free.shape[0]


@inline
def changed(cell: Cell, change: int) -> int:
    """The machine of a change that the log still holds."""
    return int(cell.log[change & (cell.log.size - 1)])


@kernel
def copy_machine(view: Cell, cell: Cell, machine: int) -> None:
    for resource in range(cell.free.shape[1]):
        view.free[machine, resource] = cell.free[machine, resource]
    touch(view, machine)


@kernel
def catch_up(view: Cell, cell: Cell, seen: int) -> int:
    """Bring a copy up to date, given how many changes it has seen. Returns the new number."""
    if behind(cell, seen):
        for machine in range(cell.free.shape[0]):
            copy_machine(view, cell, machine)
    else:
        for change in range(seen, cell.changes):
            copy_machine(view, cell, changed(cell, change))
    for resource in range(cell.used.size):
        view.used[resource], view.total[resource] = cell.used[resource], cell.total[resource]
    return cell.changes


@kernel
def dominant_share(cell: Cell, amounts: Ints) -> float:
    """The largest share of any resource that these amounts are."""
    share = 0.0
    for resource in range(cell.total.size):
        if cell.total[resource] > 0:
            share = max(share, amounts[resource] / cell.total[resource])
    return share


@inline
def utilisation(cell: Cell) -> float:
    """The share in use of the fullest resource."""
    return dominant_share(cell, cell.used)
