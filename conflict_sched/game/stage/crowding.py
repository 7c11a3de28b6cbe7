"""What the containers that a player holds cost the jobs that have yet to arrive.

docs/game.md derives both terms. Room is counted in slots for the later jobs' typical container.
"""

import math

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import FloatGrid, Floats
from conflict_sched.game.conflicts.quick import measure
from conflict_sched.game.stage.arrivals import DURATION, HELD, REQUEST, ROOTS, SIZE, UNIT, WORK
from conflict_sched.game.stage.curves import HORIZONS, POINTS, flow, value_at
from conflict_sched.game.stage.state import Later, Stage

#: The holding time is integrated over this many spans, each a quarter as far ahead as the last.
_SPANS = 4


@kernel
def foresee(stage: Stage, arrivals: FloatGrid, part: float) -> None:
    """Expect this part of the last `history` seconds' arrivals again. Play must be open."""
    later, shape = stage.later, stage.later.room.shape
    rate = part / stage.history if stage.history > 0 else 0.0
    later.slots_load = later.request = longest = 0.0
    for point in range(POINTS):
        later.released[point], later.retaken[point] = math.inf, 0.0
    for resource in range(shape.size):
        sums = arrivals[resource]
        work = sums[WORK]
        size = shape[resource] = sums[SIZE] / work if work > 0 else 0.0
        if size <= 0:
            continue
        later.unit[resource], later.load[resource] = sums[UNIT], rate * work
        later.slots_load = max(later.slots_load, rate * work / size)
        later.request = max(later.request, sums[REQUEST] / work / size)
        longest = max(longest, sums[DURATION] / work)
        flow(sums[HELD:], stage.history, False, later.scratch)
        for point in range(POINTS):
            later.roots[resource, point] = rate * sums[ROOTS + point]
            released = stage.released[resource, point] / size
            later.released[point] = min(later.released[point], released)
            later.retaken[point] = max(later.retaken[point], part * later.scratch[point] / size)
    later.horizon = stage.history + longest
    measure(stage.sample, later.room)
    for player in range(stage.players):
        participant = stage.participants[player]
        participant.footprint = _in_slots(shape, participant.contest.own.shape)


@inline
def _in_slots(shape: Floats, amounts: Floats) -> float:
    most = 0.0
    for resource in range(shape.size):
        if shape[resource] > 0:
            most = max(most, amounts[resource] / shape[resource])
    return most


@kernel
def crowding(stage: Stage, player: int, held: float, seconds: float) -> float:
    """The cost of holding this many containers for this long."""
    participant, later = stage.participants[player], stage.later
    if later.slots_load <= 0:
        return 0.0
    free = _left_by_rivals(stage, player)
    # How long arrivals go on like this is unknown. This is the expected overlap with them.
    overlap = seconds * later.horizon / (seconds + later.horizon)
    price = 0.0
    for resource in range(later.load.size):
        size = later.room.shape[resource]
        if size > 0:
            supply = free * size + value_at(stage.released[resource], later.horizon)
            less = supply - held * participant.contest.own.shape[resource] * overlap / later.horizon
            added = _overload(later, resource, max(less, size))
            if added > 0:
                price = max(price, added - _overload(later, resource, max(supply, size)))
    squeeze = _squeeze(later, free, held * participant.footprint, overlap)
    # Its own later jobs count in full. Its rivals' count by half, since they pass a shortage on.
    return (1 + participant.share) / 2 * (later.slots_load * squeeze + price * later.horizon**2)


@inline
def _left_by_rivals(stage: Stage, player: int) -> float:
    """The room that is left once each rival that is deciding now has taken its share of it."""
    free = room = max(stage.later.room.slots, 1.0)
    for other in range(stage.players):
        rival = stage.participants[other]
        if other != player and not rival.idle:
            taken = min(float(rival.size), rival.contest.own.slots) * rival.footprint
            free *= max(1 - taken / room, 0.0)
    return free


@inline
def _squeeze(later: Later, free: float, taken: float, seconds: float) -> float:
    """The delay to the jobs that arrive in these seconds and find less room, per slot of load."""
    delay, end = 0.0, seconds
    for span in range(_SPANS):
        start = end / 4 if span < _SPANS - 1 else 0.0
        middle = (start + end) / 2
        room = free + value_at(later.released, middle)
        # Those that come first take a share of what there is, never the whole.
        left = (free + 1) / (free + 1 + value_at(later.retaken, middle))
        added = _stretch(later, (room - taken) * left) - _stretch(later, room * left)
        delay, end = delay + (end - start) * added, start
    return delay


@inline
def _stretch(later: Later, room: float) -> float:
    """A later job's delay for each slot-second of its work, if it finds this much room.

    The reciprocal of `found` is that of the room while there is some, and then the shortfall:
    a request that is still open takes what is released, before any later job can.
    """
    root = math.sqrt(room * room + 4)
    found = (room + root) / 2 if room > 0 else 2 / (root - room)
    return later.request / (found * (found + later.request))


@kernel
def _overload(later: Later, resource: int, supply: float) -> float:
    """The least delay, over the horizon squared, at which the later jobs make do with a supply.

    The largest jobs share what the others leave, in proportion to the roots of their work.
    """
    unit = later.unit[resource]
    left = (supply - later.load[resource]) / unit
    if left >= 0:
        return 0.0
    roots = jobs = 0.0
    for point in range(POINTS - 1, 0, -1):
        root, more = HORIZONS[point], later.roots[resource, point]
        if left > root * roots:
            break
        left, roots, jobs = left + more * root, roots + more, jobs + more / root
    return roots * roots / left - jobs if left > 0 else 0.0
