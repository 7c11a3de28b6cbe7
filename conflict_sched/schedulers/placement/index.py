"""Finds the machines with room for a container without looking at all those that have none."""

import numpy as np

from conflict_sched.cluster.cell import Cell, behind, changed
from conflict_sched.cluster.fit import DOWN, fits_in
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import IntGrid, State
from conflict_sched.schedulers.decision import Decision, has_room

NONE = -1
# Machines under a leaf. Reading a few neighbours is cheaper than more levels of tree.
_BLOCK = 16


class Index(State):
    """A binary tree over the machines in order. Node 1 is the root; n has children 2n and 2n+1."""

    cell: Cell
    most: IntGrid  # the most that any machine under a node has free, of each resource
    leaves: int
    seen: int


def build_index(cell: Cell) -> Index:
    machines, resources = len(cell.free), cell.total.size
    leaves = 1 << ((machines - 1) // _BLOCK).bit_length()
    return Index(cell=cell, most=np.full((2 * leaves, resources), DOWN), leaves=leaves, seen=-1)


@kernel
def update(index: Index) -> None:
    """Catch up with the cell. A policy that seldom needs the index seldom pays for it."""
    cell = index.cell
    blocks = (cell.free.shape[0] + _BLOCK - 1) // _BLOCK
    if behind(cell, index.seen) or cell.changes - index.seen > 2 * blocks:
        _update_all(index, blocks)
    else:
        last = NONE
        for change in range(index.seen, cell.changes):
            block = changed(cell, change) // _BLOCK
            if block != last:
                _update_path(index, block)
            last = block
    index.seen = cell.changes


@kernel
def _update_all(index: Index, blocks: int) -> None:
    for block in range(blocks):
        _read_block(index, block)
    for node in range(index.leaves - 1, 0, -1):
        _join(index.most, node)


@inline
def _update_path(index: Index, block: int) -> None:
    _read_block(index, block)
    node = (index.leaves + block) >> 1
    while node > 0 and _join(index.most, node):
        node >>= 1


@inline
def _read_block(index: Index, block: int) -> None:
    free = index.cell.free
    for resource in range(index.most.shape[1]):
        most = DOWN
        for machine in range(block * _BLOCK, min((block + 1) * _BLOCK, free.shape[0])):
            most = max(most, free[machine, resource])
        index.most[index.leaves + block, resource] = most


@inline
def _join(most: IntGrid, node: int) -> bool:
    """Returns whether the node changed."""
    differs = False
    for resource in range(most.shape[1]):
        value = max(most[2 * node, resource], most[2 * node + 1, resource])
        differs |= value != most[node, resource]
        most[node, resource] = value
    return differs


@kernel
def next_with_room(index: Index, decision: Decision, start: int) -> int:
    """The first machine from `start` on that has room, or NONE."""
    most, shape, machines = index.most, decision.plan.shape, decision.taken.size
    node = index.leaves + start // _BLOCK if start > 0 else 1
    while start < machines:
        if fits_in(most, node, shape, 1):
            if node < index.leaves:
                node *= 2
                continue
            first = (node - index.leaves) * _BLOCK
            for machine in range(max(first, start), min(first + _BLOCK, machines)):
                if has_room(decision, machine):
                    return machine
        while node & 1:
            node >>= 1
        if node == 0:
            break
        node += 1
    return NONE
