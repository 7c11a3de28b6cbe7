"""A backfill pass's reservations. As in Slurm each is of whole machines, for a stretch of time.

The future is cut into slices, each with a set of the machines that are reserved throughout it. A
set is a row of bits, since a job's search compares many of them.

A reservation begins at the earliest time, within `bf_window`, at which enough machines are expected
to have room and no other reservation for the job's length. Its ends are rounded down to
`bf_resolution`, and are at least that far apart.
"""

import math

import numpy as np

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Floats, IntGrid, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.scenario.tables.slurm import SlurmSettings
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.queues.slurm.forecast import (
    Forecast,
    empty_forecast,
    find_gains,
    outdate,
)

_BITS = 62


class _Slices(Table):
    begin: Floats  # it lasts until the next one's
    machines: IntGrid


class Plan(State):
    run: Run
    forecast: Forecast
    resolution: float
    slices: _Slices  # with the machines that are reserved
    #: For each machine, when its first reservation begins.
    free_until: Floats
    is_marked: bool  # whether that is finite for any
    ready: _Slices  # with the machines that have gained any slot
    low: int  # and the words of a set that hold those
    high: int
    # Scratch:
    closed: Ints  # the machines that are of no use for the stretch of time in hand
    chosen: Ints


def empty_plan(run: Run, settings: SlurmSettings) -> Plan:
    machines = len(run.cell.free)
    words = machines // _BITS + 1
    return Plan(
        run=run,
        forecast=empty_forecast(run, settings.bf_window),
        resolution=settings.bf_resolution,
        slices=_Slices(room=4, machines=np.empty((0, words))),
        free_until=np.full(machines, np.inf),
        ready=_Slices(room=4, machines=np.empty((0, words))),
        closed=np.zeros(words),
        chosen=np.zeros(words),
    )


@kernel
def clear(plan: Plan) -> None:
    slices = plan.slices
    slices.count, slices.begin[0], slices.machines[0, :] = 1, -math.inf, 0
    if plan.is_marked:
        plan.free_until[:] = math.inf
    plan.is_marked = False
    outdate(plan.forecast)


@kernel
def reserve(plan: Plan, job: int, length: float) -> None:
    """At the earliest time that enough machines have room and no other reservation, if any."""
    run, slices, start = plan.run, plan.slices, plan.run.now
    if find_gains(plan.forecast, job):
        _note_ready(plan)
    needed, first, ready = run.smallest.together[job], 0, 0
    while start <= run.now + plan.forecast.window:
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


@inline
def _note_ready(plan: Plan) -> None:
    gains, ready = plan.forecast.gains, plan.ready
    ready.count, ready.begin[0], ready.machines[0, :] = 1, plan.run.now, 0
    plan.low, plan.high = plan.closed.size, 0
    for row in range(gains.count):
        last, machine = _cut(ready, gains.time[row]), int(gains.machine[row])
        ready.machines[last, machine // _BITS] |= 1 << machine % _BITS
        plan.low, plan.high = min(plan.low, machine // _BITS), max(plan.high, machine // _BITS + 1)


@inline
def _close_machines(plan: Plan, ready: int, first: int, end: float, needed: int) -> bool:
    """Fill in `closed`. Returns False as soon as the others cannot have enough slots."""
    slices, closed = plan.slices, plan.closed
    words = range(plan.low, plan.high)
    for word in words:
        closed[word] = ~plan.ready.machines[ready, word] & ((1 << _BITS) - 1)
    row = first
    while row < slices.count and slices.begin[row] <= end:
        left = (plan.high - plan.low) * _BITS
        for word in words:
            closed[word] |= slices.machines[row, word]
            left -= _count_bits(closed[word])
        if left * plan.forecast.gains.most < needed:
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
    gains = plan.forecast.gains
    for row in range(gains.count):
        if not _is_closed(plan, int(gains.machine[row])):
            needed -= gains.slots[row]
            if needed <= 0:
                return float(gains.time[row])
    return math.inf


@kernel
def _add(plan: Plan, start: float, end: float, needed: int) -> None:
    """Reserve the machines that are ready first."""
    gains, slices, chosen, step = plan.forecast.gains, plan.slices, plan.chosen, plan.resolution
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
