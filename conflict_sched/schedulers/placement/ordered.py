"""The machines in order of how much they have free: a treap that follows the cell's changes."""

import numpy as np

from conflict_sched.cluster.cell import Cell, behind, by_resource, changed
from conflict_sched.cluster.fit import DOWN, fits_in
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Floats, IntGrid, Ints, State
from conflict_sched.schedulers.decision import Decision, has_room
from conflict_sched.schedulers.placement.index import NONE
from conflict_sched.seeds import generator

_LEFT, _RIGHT, _PARENT, _PRIORITY = range(4)
_ABSENT = DOWN - 1


class Ordered(State):
    """Ascending by score, then by machine. Arrays have a spare last row, which NONE indexes."""

    cell: Cell
    weights: Floats  # of each resource in a score
    score: Floats
    links: IntGrid
    free: IntGrid  # as it was when the machine was filed
    most: IntGrid  # the most free in the machine's subtree, of each resource
    root: int
    seen: int
    path: Ints  # the machines that a walk has yet to visit, each before its right subtree
    depth: int


def build_ordered(cell: Cell, sign: float) -> Ordered:
    """A score adds up the free resources, each as a share of the largest machine's, times sign."""
    machines, resources = by_resource(cell).shape
    links = np.full((machines + 1, 4), NONE)
    links[:, _PRIORITY] = generator(0, "treap").permutation(machines + 1)
    return Ordered(
        cell=cell,
        weights=sign / np.maximum(by_resource(cell).max(axis=0), 1),
        score=np.zeros(machines),
        links=links,
        free=np.full((machines, resources), _ABSENT),
        most=np.full((machines + 1, resources), _ABSENT),
        root=NONE,
        seen=-1,
        path=np.zeros(machines),
    )


@inline
def score(order: Ordered, machine: int, shape: Ints, containers: int) -> float:
    """A machine's score once it has taken so many containers."""
    total = 0.0
    for resource in range(shape.size):
        left = order.cell.free[machine, resource] - shape[resource] * containers
        total += order.weights[resource] * left
    # Rounded, or the last bits of the sum would decide between machines that are equal.
    return np.rint(total * 2.0**36)


@kernel
def begin_walk(order: Ordered, shape: Ints) -> None:
    cell = order.cell
    everything = behind(cell, order.seen)
    for step in range(cell.free.shape[0] if everything else cell.changes - order.seen):
        _refile(order, step if everything else changed(cell, order.seen + step), shape)
    order.seen, order.depth = cell.changes, 0
    _descend(order, order.root, shape)


@kernel
def walk(order: Ordered, decision: Decision) -> int:
    """The next machine that has room, or NONE."""
    while order.depth > 0:
        order.depth -= 1
        machine = order.path[order.depth]
        _descend(order, order.links[machine, _RIGHT], decision.plan.shape)
        if has_room(decision, machine):
            return machine
    return NONE


@inline
def _descend(order: Ordered, node: int, shape: Ints) -> None:
    while fits_in(order.most, node, shape, 1):
        order.path[order.depth] = node
        order.depth += 1
        node = order.links[node, _LEFT]


@kernel
def _refile(order: Ordered, machine: int, shape: Ints) -> None:
    free, differs = order.cell.free, False
    for resource in range(shape.size):
        differs |= order.free[machine, resource] != free[machine, resource]
    if not differs:
        return
    if order.free[machine, 0] != _ABSENT:
        _remove(order, machine)
    for resource in range(shape.size):
        order.most[machine, resource] = order.free[machine, resource] = free[machine, resource]
    order.score[machine] = score(order, machine, shape, 0)
    _insert(order, machine)


@kernel
def _insert(order: Ordered, machine: int) -> None:
    links, most, scores = order.links, order.most, order.score
    parent, node, side = NONE, order.root, 0
    while node != NONE:
        for resource in range(most.shape[1]):
            most[node, resource] = max(most[node, resource], most[machine, resource])
        tied = scores[machine] == scores[node]
        side = int(machine > node if tied else scores[machine] > scores[node])
        parent, node = node, links[node, side]
    links[machine, _LEFT] = links[machine, _RIGHT] = NONE
    _attach(order, parent, side, machine)
    while parent != NONE and links[machine, _PRIORITY] > links[parent, _PRIORITY]:
        _rotate_up(order, machine)
        parent = links[machine, _PARENT]


@kernel
def _remove(order: Ordered, machine: int) -> None:
    links = order.links
    while links[machine, _LEFT] != NONE and links[machine, _RIGHT] != NONE:
        left, right = links[machine, _LEFT], links[machine, _RIGHT]
        _rotate_up(order, left if links[left, _PRIORITY] > links[right, _PRIORITY] else right)
    parent, child = links[machine, _PARENT], max(links[machine, _LEFT], links[machine, _RIGHT])
    _attach(order, parent, int(links[parent, _RIGHT] == machine), child)
    while parent != NONE and _gather(order, parent):
        parent = links[parent, _PARENT]


@kernel
def _rotate_up(order: Ordered, node: int) -> None:
    links = order.links
    parent = links[node, _PARENT]
    above, side = links[parent, _PARENT], int(links[parent, _RIGHT] == node)
    _attach(order, above, int(links[above, _RIGHT] == parent), node)
    _attach(order, parent, side, links[node, 1 - side])
    _attach(order, node, 1 - side, parent)
    _gather(order, parent)
    _gather(order, node)


@inline
def _attach(order: Ordered, parent: int, side: int, child: int) -> None:
    order.links[child, _PARENT] = parent
    order.links[parent, side] = child
    if parent == NONE:
        order.root = child


@inline
def _gather(order: Ordered, node: int) -> bool:
    """Recompute `most` from the children. Returns whether it changed."""
    most, left, right = order.most, order.links[node, _LEFT], order.links[node, _RIGHT]
    differs = False
    for resource in range(most.shape[1]):
        value = max(order.free[node, resource], max(most[left, resource], most[right, resource]))
        differs |= value != most[node, resource]
        most[node, resource] = value
    return differs
