"""When machines are expected to have room for a job, by the estimates of those that run."""

import numpy as np

from conflict_sched.cluster.cell import fits_room, slots_in_room
from conflict_sched.cluster.requests import fits_on
from conflict_sched.cluster.room import add_room, copy_room
from conflict_sched.compiled.heap import Heap, pop, push
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Floats, Int32s, IntGrid, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.simulation.core.claims import gather_held
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.queues.reservation import expected_end


class _Rooms(Table):
    """What each machine has free now, and after each job that ends there, in order of time."""

    time: Floats
    machine: Int32s
    free: IntGrid
    changes: int  # of the cell that they are for, or NONE


class Gains(Table):
    """The slots for one kind of container that machines have now, and get as jobs end."""

    time: Floats
    machine: Int32s
    slots: Ints
    job: int  # that they are for, or NONE
    most: int  # slots that one machine has in the end


class Forecast(State):
    run: Run
    window: float
    rooms: _Rooms
    gains: Gains
    # Scratch:
    ends: Heap
    future: IntGrid
    counted: Ints  # each machine's slots so far


def empty_forecast(run: Run, window: float) -> Forecast:
    return Forecast(
        run=run,
        window=window,
        rooms=_Rooms(room=4, free=run.cell.free[:0]),
        gains=Gains(room=4),
        ends=Heap(room=4),
        future=np.empty_like(run.cell.free),
        counted=np.zeros(len(run.cell.free)),
    )


@inline
def outdate(forecast: Forecast) -> None:
    forecast.rooms.changes = NONE


@kernel
def find_gains(forecast: Forecast, job: int) -> bool:
    """Returns False if those that were found last will do."""
    run, rooms, gains, counted = forecast.run, forecast.rooms, forecast.gains, forecast.counted
    if rooms.changes != run.cell.changes:
        _list_rooms(forecast)
    elif _are_alike(run, job, gains.job):
        return False
    shape, constraint, most = run.smallest.shape[job], run.smallest.constraint[job], _most(run, job)
    for machine in range(counted.size):
        may_use = fits_on(run.cell, run.cell.capacity, machine, shape, constraint)
        counted[machine] = 0 if may_use else most
    gains.count, gains.most, gains.job = 0, 0, job
    for row in range(rooms.count):
        machine = int(rooms.machine[row])
        has_more = fits_room(run.cell, rooms.free, row, shape, counted[machine] + 1)
        if (counted[machine] < most) & has_more:
            slots = 1 if most == 1 else min(slots_in_room(run.cell, rooms.free, row, shape), most)
            gain, gains.most = append(gains, 1), max(gains.most, slots)
            gains.time[gain], gains.machine[gain] = rooms.time[row], machine
            gains.slots[gain], counted[machine] = slots - counted[machine], slots
    return True


@inline
def _most(run: Run, job: int) -> int:
    """The slots on one machine that are worth counting."""
    needs = run.smallest
    return 1 if needs.together[job] == 1 else int(run.cell.most[needs.constraint[job]])


@inline
def _are_alike(run: Run, job: int, other: int) -> bool:
    needs = run.smallest
    is_same = needs.constraint[job] == needs.constraint[other]
    for resource in range(needs.shape.shape[1]):
        is_same &= needs.shape[job, resource] == needs.shape[other, resource]
    return bool(is_same) and _most(run, job) == _most(run, other)


@kernel
def _list_rooms(forecast: Forecast) -> None:
    run, future, ends = forecast.run, forecast.future, forecast.ends
    forecast.rooms.count, forecast.rooms.changes = 0, run.cell.changes
    for machine in range(future.shape[0]):
        copy_room(future, machine, run.cell.free, machine)
        _add_room(forecast, run.now, machine)
    for holder in run.progress.holders[: run.progress.holding]:
        push(ends, expected_end(run, holder), holder, holder)
    while ends.count > 0 and ends.time[0] <= run.now + forecast.window:
        time, holder = ends.time[0], pop(ends)
        held, shape = gather_held(run, holder), run.progress.shape[holder]
        for index in range(held):
            machine = int(run.claims.machine[run.gathered[index]])
            add_room(run.cell, future, machine, shape, run.claims.devices[run.gathered[index]], 1)
            # A machine's containers are usually consecutive, and then need only one row.
            if index + 1 == held or run.claims.machine[run.gathered[index + 1]] != machine:
                _add_room(forecast, time, machine)
    ends.count = 0


@inline
def _add_room(forecast: Forecast, time: float, machine: int) -> None:
    rooms, row = forecast.rooms, append(forecast.rooms, 1)
    rooms.time[row], rooms.machine[row] = time, machine
    copy_room(rooms.free, row, forecast.future, machine)
