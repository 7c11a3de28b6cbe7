"""Reckoning with claims on any grid of room: a cell's, or one for later or for after evictions."""

from conflict_sched.cluster.cell import Cell, device_columns
from conflict_sched.cluster.devices import NO_DEVICES, add_to_devices, tightest
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import IntGrid, Ints


@inline
def copy_room(room: IntGrid, place: int, source: IntGrid, machine: int) -> None:
    for column in range(room.shape[1]):
        room[place, column] = source[machine, column]


@kernel
def add_room(cell: Cell, room: IntGrid, place: int, shape: Ints, devices: int, sign: int) -> None:
    """Add the room of a claim that has these devices, or with a sign of -1 take it away."""
    for resource in range(shape.size):
        room[place, resource] += sign * shape[resource]
    if cell.device > 0:
        add_to_devices(
            room[place, device_columns(cell)], shape[cell.gpu], cell.device, devices, sign
        )


@inline
def tightest_in(cell: Cell, room: IntGrid, place: int, shape: Ints) -> int:
    if cell.device == 0:
        return NO_DEVICES
    return tightest(room[place, device_columns(cell)], shape[cell.gpu], cell.device)


@kernel
def deduct(cell: Cell, room: IntGrid, place: int, shape: Ints, containers: int) -> None:
    """Take away the room of containers that have no devices yet. Each has the tightest."""
    if cell.device > 0 and shape[cell.gpu] > 0:
        for _ in range(containers):
            add_room(cell, room, place, shape, tightest_in(cell, room, place, shape), -1)
    else:
        add_room(cell, room, place, shape, NO_DEVICES, -containers)
