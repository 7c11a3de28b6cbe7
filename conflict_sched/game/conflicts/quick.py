"""The conflict model that is quick enough to run at every decision, and takes unequal shapes.

Random placement fills machines like rain: each with room gets a Poisson number of containers, up
to its slots, at the one rate that places the whole request. A container in a machine's x-th slot
is rejected if the rivals' containers leave fewer than x. So the expected conflicts are a sum over
the slots that each further rival container takes away, weighted by the chance of both.

Slots are counted in layers of depth, one slot thick at first and wider further down, so that the
work does not grow with the size of a machine.
"""

import math

import numpy as np

from conflict_sched.cluster.fit import MAX_SLOTS
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import FloatGrid, Floats, Ints, State

#: Layer l holds a machine's slots EDGES[l] + 1 to EDGES[l + 1].
EDGES = np.concatenate((np.arange(8.0), np.outer(2.0 ** np.arange(28), (8, 12)).ravel()))
LAYERS = EDGES.size - 1
_LAYER_OF = (np.searchsorted(EDGES, np.arange(512), side="right") - 1).astype(np.int8)
#: Both sums share one integer, since adding to them is the hottest step of `nash`.
_ONE_MACHINE = 1 << 48
_NEGLIGIBLE = 1e-4
#: Above this rate the Poisson distribution is taken as normal.
_NORMAL = 40.0


class Sample(State):
    """Some of a snapshot's machines, each of which stands for `weight` of them."""

    free: FloatGrid  # (resources, machines), of which the first `count` are in use
    count: int
    weight: float
    # Scratch space.
    mine: Floats
    theirs: Floats
    ending: Ints  # for each layer, the machines whose last slot is in it, and all their slots


class Room(State):
    """The slots for one shape, and how likely a request is to use each."""

    shape: Floats
    layers: Floats  # slots in each
    depth: int  # layers with any
    slots: float
    use: Floats  # the chance that a slot in each layer is drawn
    reach: int  # layers where that is not negligible


class Contest(State):
    """One scheduler's room, and what its rivals' containers would take from it."""

    own: Room
    rival: Room
    #: Row j: the own slots in each layer that are left once EDGES[j] rival containers have come to
    #: every machine with room for them. Only the first `known` rows are filled in.
    left: FloatGrid
    known: int
    by_sequence: bool  # any rival container takes the whole machine


def empty_sample(resources: int, machines: int) -> Sample:
    return Sample(
        free=np.zeros((resources, machines)),
        mine=np.zeros(machines),
        theirs=np.zeros(machines),
        ending=np.zeros(LAYERS),
    )


def empty_room(resources: int) -> Room:
    return Room(shape=np.zeros(resources), layers=np.zeros(LAYERS), use=np.zeros(LAYERS))


def empty_contest(resources: int, by_sequence: bool) -> Contest:
    own, rival = empty_room(resources), empty_room(resources)
    left = np.zeros((LAYERS + 1, LAYERS))
    return Contest(own=own, rival=rival, left=left, by_sequence=by_sequence)


@kernel
def measure(sample: Sample, room: Room) -> None:
    """Count the slots for the room's shape."""
    _count_slots(sample, room.shape, room.shape, 0.0, sample.mine)
    room.depth = _stack(sample, sample.mine, room.layers, LAYERS)
    room.slots = 0.0
    for layer in range(room.depth):
        room.slots += room.layers[layer]


@kernel
def expected_losses(sample: Sample, contest: Contest, claims: float, rivals: float) -> float:
    """How many claims are rejected if this many rival containers are committed first.

    The own room must have been measured, and `known` set to 0 whenever a shape has changed.
    """
    own, rival, left = contest.own, contest.rival, contest.left
    if claims <= 0 or rivals <= 0 or own.slots <= 0:
        return 0.0
    if contest.known == 0:
        measure(sample, rival)
        for layer in range(own.depth):
            left[0, layer] = own.layers[layer]
        contest.known = 1
    _spread(own, claims)
    _spread(rival, rivals)
    lost = 0.0
    for step in range(rival.reach):
        if step + 1 == contest.known:
            _take_away(sample, contest)
        for layer in range(own.reach):
            lost += rival.use[step] * own.use[layer] * (left[step, layer] - left[step + 1, layer])
    return lost


@kernel
def _take_away(sample: Sample, contest: Contest) -> None:
    """Fill in the next row of `left`."""
    mine, theirs, shape = sample.mine, sample.theirs, contest.rival.shape
    _count_slots(sample, shape, shape, 0.0, theirs)
    _count_slots(sample, contest.own.shape, shape, EDGES[contest.known], mine)
    if contest.by_sequence:
        for machine in range(sample.count):
            mine[machine] *= theirs[machine] < 1
    _stack(sample, mine, contest.left[contest.known], contest.own.depth)
    contest.known += 1


@kernel
def _count_slots(sample: Sample, shape: Floats, other: Floats, others: float, out: Floats) -> None:
    """Each machine's slots, after `others` of the other shape or as many as `theirs` allows."""
    free, theirs = sample.free, sample.theirs
    for machine in range(sample.count):
        out[machine] = MAX_SLOTS
    for resource in range(shape.size):
        if shape[resource] > 0:
            # Rounding must not cost a machine the slot that fits it exactly.
            scale, size = (1 + 1e-13) / shape[resource], other[resource]
            for machine in range(sample.count):
                rest = free[resource, machine] - min(theirs[machine], others) * size
                out[machine] = min(out[machine], np.floor(max(rest, 0.0) * scale))


@kernel
def _stack(sample: Sample, slots: Floats, layers: Floats, clear: int) -> int:
    """Add up the machines' slots by layer. Returns the number of layers with any."""
    ending, top, last = sample.ending, 0, _LAYER_OF.size - 1
    for machine in range(sample.count):
        count = int(slots[machine])
        layer = int(_LAYER_OF[np.uint64(min(count, last))])
        while count > last and count >= EDGES[layer + 1]:
            layer += 1
        ending[np.uint64(layer)] += _ONE_MACHINE + count
        top = max(top, layer)
    layers[top + 1 : clear] = 0.0
    depth, deeper = top, 0
    for layer in range(top, -1, -1):
        machines = ending[layer] // _ONE_MACHINE
        partly = ending[layer] % _ONE_MACHINE - machines * EDGES[layer]
        depth += layer == top and partly > 0
        layers[layer] = (partly + deeper * _width(layer)) * sample.weight
        deeper, ending[layer] = deeper + machines, 0
    return depth


@inline
def _width(layer: int) -> float:
    return EDGES[layer + 1] - EDGES[layer]


@kernel
def _spread(room: Room, containers: float) -> None:
    """Set `use` for a request of this size."""
    if containers >= room.slots * (1 - _NEGLIGIBLE):
        room.reach = room.depth
        for layer in range(room.depth):
            room.use[layer] = 1.0
        return
    # What is placed is concave in the rate, so Newton's method climbs to it from below.
    rate = containers / room.layers[0]
    for _ in range(40):
        placed, slope = _rain(room, rate)
        if placed >= containers * (1 - _NEGLIGIBLE):
            return
        rate += (containers - placed) / slope


@kernel
def _rain(room: Room, rate: float) -> tuple[float, float]:
    """Set `use` for this rate. Returns the containers placed, and its derivative by the rate."""
    placed = slope = 0.0
    count, chance = 0.0, math.exp(-rate)
    more = -math.expm1(-rate)  # the chance of more than `count`
    for layer in range(room.depth):
        used = growth = 0.0
        if rate > _NORMAL:
            over, more = _normal_excess(rate, EDGES[layer])
            over_next, more_next = _normal_excess(rate, EDGES[layer + 1])
            used, growth, more = over - over_next, more - more_next, more_next
        else:
            while count < EDGES[layer + 1]:
                used, growth, count = used + more, growth + chance, count + 1
                chance *= rate / count
                more -= chance
        room.use[layer], room.reach = used / _width(layer), layer + 1
        placed += room.layers[layer] * room.use[layer]
        slope += room.layers[layer] * growth / _width(layer)
        if more < 0.1 * _NEGLIGIBLE * min(rate, 1.0):
            break
    return placed, slope


@inline
def _normal_excess(rate: float, level: float) -> tuple[float, float]:
    """By how much a Poisson count is expected to exceed a level, and the chance that it does."""
    z = (level - rate) / math.sqrt(2 * rate)
    chance = 0.5 * math.erfc(z)
    return math.sqrt(rate / (2 * math.pi)) * math.exp(-z * z) + (rate - level) * chance, chance
