"""A backfill pass's reservations. As in Slurm each is of whole machines, for a stretch of time.

The future is cut into slices, each with a set of the machines that are reserved throughout it. A
set is a row of bits, since a job's search compares many of them.
"""

import math

import numpy as np

from conflict_sched.cluster.requests import slots_on
from conflict_sched.compiled.heap import Heap, pop, push
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Floats, Int32s, IntGrid, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.scenario.tables.slurm import SlurmSettings
from conflict_sched.simulation.core.claims import gather_held
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.queues.reservation import expected_end

_BITS = 62


class _Slices(Table):
    begin: Floats  # it lasts until the next one's
    machines: IntGrid


class _Gains(Table):
    """The slots for one kind of container that machines have now, and get as jobs end."""

    time: Floats
    machine: Int32s
    slots: Ints
    # What they were found for:
    job: int
    changes: int  # of the cell
    most: int  # slots that one machine has in the end


class Plan(State):
    run: Run
    window: float
    resolution: float
    slices: _Slices  # with the machines that are reserved
    #: For each machine, when its first reservation begins.
    free_until: Floats
    is_marked: bool  # whether that is finite for any
    gains: _Gains
    ready: _Slices  # with the machines that have gained any slot
    # Scratch:
    ends: Heap
    future: IntGrid
    closed: Ints  # the machines that are of no use for the stretch of time in hand
    chosen: Ints


def empty_plan(run: Run, settings: SlurmSettings) -> Plan:
    machines = len(run.cell.free)
    words = machines // _BITS + 1
    return Plan(
        run=run,
        window=settings.bf_window,
        resolution=settings.bf_resolution,
        slices=_Slices(room=4, machines=np.empty((0, words))),
        free_until=np.full(machines, np.inf),
        gains=_Gains(room=4),
        ready=_Slices(room=4, machines=np.empty((0, words))),
        ends=Heap(room=4),
        future=np.empty_like(run.cell.free),
        closed=np.zeros(words),
        chosen=np.zeros(words),
    )


@kernel
def clear(plan: Plan) -> None:
    slices = plan.slices
    slices.count, slices.begin[0], slices.machines[0, :] = 1, -math.inf, 0
    if plan.is_marked:
        plan.free_until[:] = math.inf
    plan.is_marked, plan.gains.job = False, NONE


@kernel
def reserve(plan: Plan, job: int, length: float) -> None:
    """At the earliest time that enough machines have room and no other reservation, if any."""
    run, slices, start = plan.run, plan.slices, plan.run.now
    _find_gains(plan, job)
    needed, first, ready = run.smallest.together[job], 0, 0
    while start <= run.now + plan.window:
        while first + 1 < slices.count and slices.begin[first + 1] <= start:
            first += 1
        later = slices.begin[first + 1] if first + 1 < slices.count else math.inf
        while ready + 1 < plan.ready.count and plan.ready.begin[ready + 1] < later:
            ready += 1
        is_open = _close_machines(plan, ready, first, start + length, needed)
        time = _ready_at(plan, needed) if is_open else math.inf
        if time <= start:
            _add(plan, start, start + length, needed)
            return
        start = min(time, later)


@kernel
def _find_gains(plan: Plan, job: int) -> None:
    run, gains, future, ends = plan.run, plan.gains, plan.future, plan.ends
    if gains.job != NONE and gains.changes == run.cell.changes and _are_alike(run, job, gains.job):
        return
    gains.count, gains.most, gains.job, gains.changes = 0, 0, job, run.cell.changes
    for machine in range(future.shape[0]):
        for resource in range(future.shape[1]):
            future[machine, resource] = run.cell.free[machine, resource]
        _add_gain(plan, run.now, machine, 0)
    for holder in run.progress.holders[: run.progress.holding]:
        push(ends, expected_end(run, holder), holder, holder)
    while ends.count > 0 and ends.time[0] <= run.now + plan.window:
        time, holder = ends.time[0], pop(ends)
        held, first = gather_held(run, holder), 0
        for index in range(1, held + 1):  # a machine's containers are usually consecutive
            machine = int(run.claims.machine[run.gathered[first]])
            if index == held or run.claims.machine[run.gathered[index]] != machine:
                before = _slots(plan, machine)
                for resource in range(future.shape[1]):
                    future[machine, resource] += (index - first) * run.progress.shape[
                        holder, resource
                    ]
                _add_gain(plan, time, machine, before)
                first = index
    ends.count = 0
    _note_ready(plan)


@inline
def _note_ready(plan: Plan) -> None:
    gains, ready = plan.gains, plan.ready
    ready.count, ready.begin[0], ready.machines[0, :] = 1, plan.run.now, 0
    for row in range(gains.count):
        last, machine = _cut(ready, gains.time[row]), int(gains.machine[row])
        ready.machines[last, machine // _BITS] |= 1 << machine % _BITS


@inline
def _are_alike(run: Run, job: int, other: int) -> bool:
    is_same = run.smallest.constraint[job] == run.smallest.constraint[other]
    for resource in range(run.smallest.shape.shape[1]):
        is_same &= run.smallest.shape[job, resource] == run.smallest.shape[other, resource]
    return bool(is_same)


@inline
def _slots(plan: Plan, machine: int) -> int:
    needs, job = plan.run.smallest, plan.gains.job
    return slots_on(plan.run.cell, plan.future, machine, needs.shape[job], needs.constraint[job])


@inline
def _add_gain(plan: Plan, time: float, machine: int, before: int) -> None:
    gains, slots = plan.gains, _slots(plan, machine)
    if slots > before:
        row, gains.most = append(gains, 1), max(gains.most, slots)
        gains.time[row], gains.machine[row], gains.slots[row] = time, machine, slots - before


@inline
def _close_machines(plan: Plan, ready: int, first: int, end: float, needed: int) -> bool:
    """Fill in `closed`. Returns False as soon as the others cannot have enough slots."""
    slices, closed = plan.slices, plan.closed
    for word in range(closed.size):
        closed[word] = ~plan.ready.machines[ready, word] & ((1 << _BITS) - 1)
    row = first
    while row < slices.count and slices.begin[row] <= end:
        left = closed.size * _BITS
        for word in range(closed.size):
            closed[word] |= slices.machines[row, word]
            left -= _count_bits(closed[word])
        if left * plan.gains.most < needed:
            return False
        row += 1
    return True


@inline
def _count_bits(word: int) -> int:
    word -= word >> 1 & 0x5555555555555555
    word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333)
    word = (word + (word >> 4)) & 0x0F0F0F0F0F0F0F0F
    word += word >> 8
    word += word >> 16
    return (word + (word >> 32)) & 0x7F


@inline
def _is_closed(plan: Plan, machine: int) -> bool:
    return bool(plan.closed[machine // _BITS] >> machine % _BITS & 1)


@inline
def _ready_at(plan: Plan, needed: int) -> float:
    gains = plan.gains
    for row in range(gains.count):
        if not _is_closed(plan, int(gains.machine[row])):
            needed -= gains.slots[row]
            if needed <= 0:
                return float(gains.time[row])
    return math.inf


@kernel
def _add(plan: Plan, start: float, end: float, needed: int) -> None:
    """Reserve the machines that are ready first."""
    gains, slices, chosen, step = plan.gains, plan.slices, plan.chosen, plan.resolution
    if step > 0:
        start = np.floor(start / step) * step
        end = max(np.floor(end / step) * step, start + step)
    chosen[:], row, plan.is_marked = 0, 0, True
    while needed > 0:
        machine = int(gains.machine[row])
        if not _is_closed(plan, machine):
            chosen[machine // _BITS] |= 1 << machine % _BITS
            plan.free_until[machine] = min(plan.free_until[machine], start)
            needed -= gains.slots[row]
        row += 1
    for row in range(_cut(slices, start), _cut(slices, end)):
        for word in range(chosen.size):
            slices.machines[row, word] |= chosen[word]


@kernel
def _cut(slices: _Slices, time: float) -> int:
    """The slice that begins at a time, which is split off if need be."""
    row = slices.count - 1
    while slices.begin[row] > time:
        row -= 1
    if slices.begin[row] == time:
        return row
    for later in range(append(slices, 1), row, -1):
        slices.begin[later] = slices.begin[later - 1]
        for word in range(slices.machines.shape[1]):
            slices.machines[later, word] = slices.machines[later - 1, word]
    slices.begin[row + 1] = time
    return row + 1
