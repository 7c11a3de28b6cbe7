"""Waiting jobs, arranged so that the first that could start is found without asking the others.

The jobs are the leaves of a binary tree that splits them by kind and then by size, so that like
requests lie together. Each fork knows the least that any job under it needs. If that could not
start, none of them could.
"""

import math

import numpy as np

from conflict_sched.cluster.cell import ANYWHERE
from conflict_sched.cluster.requests import Requests
from conflict_sched.compiled.kernels import FloatHook, Hook, call, inline, kernel
from conflict_sched.compiled.state import Floats, IntGrid, Ints, State
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.ranks import JobHeap, Ranks, pop_job, precedes, push_job

#: The kind of a fork whose jobs are of several.
MIXED = -1
#: The containers that a job is said to need at once, so that every search passes it over.
BARRED = 1 << 62
# A key is three words: kind and containers, the interleaved bits of the needs, and the job.
_WORDS, _WORD_BITS = 3, 62
_OCTAVES = 16.0


class JobTrees(State):
    """Several trees, of which a job is in one at most. A node is a job, or a fork after those."""

    ranks: Ranks
    roots: Ints
    largest: Ints  # capacity of any machine, by resource
    #: (job, 0) returns what to add to its rank now. Jobs of one kind must get the same.
    share: FloatHook
    keys: IntGrid  # of each job

    # For each node:
    needs: Requests
    length: Floats  # seconds, where that matters
    kind: Ints  # jobs of one kind differ only in the above
    first: Ints  # the job that is ahead of all others under it
    parent: Ints  # or of an unused fork, the next such
    children: IntGrid
    bit: Ints  # the first in which the keys under a fork differ
    unused: int  # a fork that has been used before, or NONE
    nodes: int

    searches: int
    frontier: JobHeap  # of a search: the `first` of each node that is yet to be looked at
    node_of: Ints


def empty_trees(ranks: Ranks, count: int, capacity: IntGrid, kinds: Ints) -> JobTrees:
    jobs, resources = len(kinds), capacity.shape[1]

    def nodes(*width: int) -> Ints:
        return np.empty((2 * jobs, *width), np.int64)

    bounds = Ranks(tier=ranks.tier, rank=np.empty(jobs), tie=ranks.tie)
    left, right = np.empty(jobs, np.int32), np.empty(jobs, np.int32)
    trees = JobTrees(
        ranks=ranks,
        roots=np.full(count, NONE),
        largest=np.maximum(capacity.max(axis=0), 1),
        keys=np.empty((jobs, _WORDS), np.int64),
        needs=Requests(shape=nodes(resources), together=nodes(), constraint=nodes()),
        length=np.empty(2 * jobs),
        **{name: nodes() for name in ("kind", "first", "parent", "bit")},
        children=nodes(2),
        unused=NONE,
        nodes=jobs,
        frontier=JobHeap(ranks=bounds, top=NONE, left=left, right=right),
        node_of=np.empty(jobs, np.int64),
    )
    trees.kind[:jobs] = kinds
    return trees


@inline
def is_job(trees: JobTrees, node: int) -> bool:
    return node < trees.node_of.size


@kernel
def insert(trees: JobTrees, tree: int, job: int, smallest: Requests, length: float) -> None:
    """Its rank must not change while it is in the tree."""
    needs, children = trees.needs, trees.children
    for resource in range(trees.largest.size):
        needs.shape[job, resource] = smallest.shape[job, resource]
    needs.together[job], needs.constraint[job] = smallest.together[job], smallest.constraint[job]
    trees.length[job], trees.first[job] = length, job
    _make_key(trees, job)
    node = trees.roots[tree]
    if node == NONE:
        trees.roots[tree], trees.parent[job] = job, NONE
        return
    while not is_job(trees, node):
        node = children[node, _side(trees, job, trees.bit[node])]
    bit = _first_difference(trees, job, node)
    while trees.parent[node] != NONE and trees.bit[trees.parent[node]] > bit:
        node = trees.parent[node]
    fork, side = _new_fork(trees), _side(trees, job, bit)
    _replace(trees, tree, node, fork)
    trees.bit[fork], children[fork, side], children[fork, 1 - side] = bit, job, node
    trees.parent[job] = trees.parent[node] = fork
    _update_from(trees, fork)


@kernel
def remove(trees: JobTrees, tree: int, job: int) -> None:
    fork = trees.parent[job]
    if fork == NONE:
        trees.roots[tree] = NONE
        return
    sibling = trees.children[fork, int(trees.children[fork, 0] == job)]
    _replace(trees, tree, fork, sibling)
    trees.parent[fork], trees.unused = trees.unused, fork
    _update_from(trees, trees.parent[sibling])


@kernel
def set_together(trees: JobTrees, job: int, containers: int) -> None:
    """Of a job in a tree, which keeps its place there."""
    trees.needs.together[job] = containers
    _update_from(trees, trees.parent[job])


@inline
def first_in(trees: JobTrees, tree: int) -> int:
    return NONE if trees.roots[tree] == NONE else trees.first[trees.roots[tree]]


@kernel
def first_passing(trees: JobTrees, tree: int, test: Hook) -> int:
    """The first job in order that passes a test, or NONE.

    The test takes a node. A fork must pass if any job under it would.
    """
    frontier = trees.frontier
    trees.searches += 1
    frontier.top, frontier.count = NONE, 0
    if trees.roots[tree] != NONE:
        _look_later(trees, trees.roots[tree])
    while frontier.count > 0:
        job = pop_job(frontier)
        node = trees.node_of[job]
        while call(test, node):
            if is_job(trees, node):
                return job
            side = int(trees.first[trees.children[node, 0]] != job)
            ahead = trees.children[node, side]
            _look_later(trees, trees.children[node, 1 - side])
            if trees.kind[node] == MIXED and trees.share.function:
                _look_later(trees, ahead)  # its share may only now be known
                break
            node = ahead
    return NONE


@inline
def _look_later(trees: JobTrees, node: int) -> None:
    job = trees.first[node]
    share = 0.0 if trees.kind[node] == MIXED else call(trees.share, job, 0)
    trees.frontier.ranks.rank[job], trees.node_of[job] = trees.ranks.rank[job] + share, node
    push_job(trees.frontier, job)


@kernel
def _make_key(trees: JobTrees, job: int) -> None:
    resources = trees.largest.size
    bits, key = _WORD_BITS // (resources + 1), 0
    for column in range(resources + 1):
        if column < resources:
            part = trees.needs.shape[job, column] / trees.largest[column]
        else:
            part = math.log2(1 + trees.length[job]) / _OCTAVES
        level = int(min(part, 1.0) * ((1 << bits) - 1))
        for bit in range(bits):
            key |= (level >> bit & 1) << (bit * (resources + 1) + column)
    trees.keys[job, 0] = trees.kind[job] << (_WORD_BITS // 2) | trees.needs.together[job]
    trees.keys[job, 1], trees.keys[job, 2] = key, job


@inline
def _side(trees: JobTrees, job: int, bit: int) -> int:
    return trees.keys[job, bit >> 6] >> (63 - (bit & 63)) & 1


@inline
def _first_difference(trees: JobTrees, job: int, other: int) -> int:
    word = 0
    while trees.keys[job, word] == trees.keys[other, word]:
        word += 1
    differs, highest = trees.keys[job, word] ^ trees.keys[other, word], 0
    for step in (32, 16, 8, 4, 2, 1):
        highest += step * (differs >> (highest + step) != 0)
    return 64 * word + 63 - highest


@inline
def _new_fork(trees: JobTrees) -> int:
    fork = trees.unused
    if fork == NONE:
        trees.nodes += 1
        return trees.nodes - 1
    trees.unused = trees.parent[fork]
    return fork


@inline
def _replace(trees: JobTrees, tree: int, node: int, other: int) -> None:
    """Hang another node where this one is."""
    parent = trees.parent[other] = trees.parent[node]
    if parent == NONE:
        trees.roots[tree] = other
    else:
        trees.children[parent, int(trees.children[parent, 1] == node)] = other


@kernel
def _update_from(trees: JobTrees, fork: int) -> None:
    needs, first, kind = trees.needs, trees.first, trees.kind
    shape, together, constraint = needs.shape, needs.together, needs.constraint
    while fork != NONE:
        one, other = trees.children[fork, 0], trees.children[fork, 1]
        for resource in range(shape.shape[1]):
            shape[fork, resource] = min(shape[one, resource], shape[other, resource])
        together[fork] = min(together[one], together[other])
        trees.length[fork] = min(trees.length[one], trees.length[other])
        constraint[fork] = constraint[one] if constraint[one] == constraint[other] else ANYWHERE
        kind[fork] = kind[one] if kind[one] == kind[other] else MIXED
        first[fork] = first[one if precedes(trees.ranks, first[one], first[other]) else other]
        fork = trees.parent[fork]
