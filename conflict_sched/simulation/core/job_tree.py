"""Waiting jobs, arranged so that the first that could start is found without asking the others.

The jobs are the nodes of a treap, in which like requests lie close together. Each node knows the
least that any job under it needs. If that could not start, none of them could.
"""

import math

import numpy as np

from conflict_sched.cluster.cell import ANYWHERE
from conflict_sched.cluster.requests import Requests
from conflict_sched.compiled.kernels import FloatHook, Hook, call, inline, kernel
from conflict_sched.compiled.state import Floats, Int32s, IntGrid, Ints, State
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.ranks import Ranks, is_ahead, precedes

#: The kind of a subtree whose jobs are of several.
MIXED = -1
# A treap of a billion jobs is about 90 deep.
_DEEPEST = 256
_KEY_BITS, _OCTAVES = 60, 24.0


class JobTrees(State):
    """Several trees, of which a job is in one at most."""

    ranks: Ranks
    roots: Ints
    largest: Ints  # capacity of any machine, by resource
    #: (job, 0) returns what to add to its rank now. Jobs of one kind must get the same.
    share: FloatHook

    #: These have a row for each job, and then one for each job's subtree.
    needs: Requests
    length: Floats  # seconds, where that matters
    kind: Ints  # jobs of one kind differ only in the above

    # For each job:
    key: Ints
    parent: Int32s
    children: IntGrid
    first: Int32s  # in its subtree
    failed: Ints  # the last search that it did not pass

    searches: int
    stack: Ints


def empty_trees(ranks: Ranks, count: int, capacity: IntGrid, kinds: Ints) -> JobTrees:
    jobs, resources = len(kinds), capacity.shape[1]
    rows = {name: np.empty(2 * jobs, np.int64) for name in ("together", "constraint")}
    return JobTrees(
        ranks=ranks,
        roots=np.full(count, NONE),
        largest=np.maximum(capacity.max(axis=0), 1),
        needs=Requests(shape=np.empty((2 * jobs, resources), np.int64), **rows),
        length=np.empty(2 * jobs),
        kind=np.tile(kinds, 2),
        children=np.empty((jobs, 2), np.int64),
        **{name: np.empty(jobs, np.int32) for name in ("parent", "first")},
        **{name: np.empty(jobs, np.int64) for name in ("key", "failed")},
        stack=np.empty(_DEEPEST, np.int64),
    )


@inline
def job_in(trees: JobTrees, row: int) -> int:
    """A job that the row stands for."""
    return row if row < trees.key.size else row - trees.key.size


@kernel
def insert(trees: JobTrees, tree: int, job: int, smallest: Requests, length: float) -> None:
    """Its rank must not change while it is in the tree."""
    needs, children = trees.needs, trees.children
    for resource in range(trees.largest.size):
        needs.shape[job, resource] = smallest.shape[job, resource]
    needs.together[job], needs.constraint[job] = smallest.together[job], smallest.constraint[job]
    trees.length[job], trees.failed[job] = length, NONE
    trees.key[job], children[job, 0], children[job, 1] = _key(trees, job), NONE, NONE
    parent, node, side = NONE, trees.roots[tree], 0
    while node != NONE:
        parent, side = node, int(_sorts_before(trees, node, job))
        node = children[node, side]
    _attach(trees, tree, parent, side, job)
    while trees.parent[job] != NONE and _weight(job) > _weight(trees.parent[job] + 0):
        _rotate_up(trees, tree, job)
    _update_path(trees, job)


@kernel
def remove(trees: JobTrees, tree: int, job: int) -> None:
    children = trees.children
    while children[job, 0] != NONE and children[job, 1] != NONE:
        side = int(_weight(children[job, 1]) > _weight(children[job, 0]))
        _rotate_up(trees, tree, children[job, side])
    parent = trees.parent[job] + 0
    _attach(trees, tree, parent, _side(trees, job), max(children[job, 0], children[job, 1]))
    _update_path(trees, parent)


@inline
def first_in(trees: JobTrees, tree: int) -> int:
    return NONE if trees.roots[tree] == NONE else trees.first[trees.roots[tree]] + 0


@kernel
def first_passing(trees: JobTrees, tree: int, test: Hook) -> int:
    """The first job in order whose row passes a test, or NONE.

    A subtree's row must pass if that of any job in it would.
    """
    stack, jobs, ranks = trees.stack, trees.key.size, trees.ranks
    trees.searches += 1
    best, best_rank, stack[0], depth = NONE, 0.0, trees.roots[tree], int(trees.roots[tree] != NONE)
    while depth > 0:
        depth -= 1
        node = stack[depth]
        first, is_alike = trees.first[node] + 0, trees.kind[jobs + node] != MIXED
        bound = ranks.rank[first] + (call(trees.share, first, 0) if is_alike else 0.0)
        if best != NONE and not is_ahead(ranks, first, bound, best, best_rank):
            continue
        if not call(test, jobs + node):
            continue
        for job in (first, node):
            rank = ranks.rank[job] + call(trees.share, job, 0)
            is_better = best == NONE or is_ahead(ranks, job, rank, best, best_rank)
            if is_better and trees.failed[job] != trees.searches:
                if call(test, job):
                    best, best_rank = job, rank
                else:
                    trees.failed[job] = trees.searches
        left, right = trees.children[node, 0], trees.children[node, 1]
        if NONE not in (left, right) and precedes(ranks, trees.first[left], trees.first[right]):
            left, right = right, left
        for child in (left, right):
            stack[depth] = child
            depth += child != NONE
    return best


@kernel
def _key(trees: JobTrees, job: int) -> int:
    """The bits of its needs, interleaved, so that close keys mean like needs in every respect."""
    resources = trees.largest.size
    bits, key = _KEY_BITS // (resources + 1), 0
    for column in range(resources + 1):
        if column < resources:
            part = trees.needs.shape[job, column] / trees.largest[column]
        else:
            part = math.log2(1 + trees.length[job]) / _OCTAVES
        level = int(min(part, 1.0) * ((1 << bits) - 1))
        for bit in range(bits):
            key |= (level >> bit & 1) << (bit * (resources + 1) + column)
    return key


@inline
def _sorts_before(trees: JobTrees, job: int, other: int) -> bool:
    one = trees.kind[job], trees.needs.together[job], trees.key[job]
    two = trees.kind[other], trees.needs.together[other], trees.key[other]
    return one < two or (one == two and precedes(trees.ranks, job, other))


@inline
def _weight(job: int) -> int:
    """As good as random, which keeps the tree shallow."""
    mixed = (int(job) * 0x45D9F3B) & 0xFFFFFFFF
    mixed = ((mixed ^ (mixed >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
    mixed = ((mixed ^ (mixed >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
    return mixed ^ (mixed >> 16)


@inline
def _side(trees: JobTrees, job: int) -> int:
    return int(trees.parent[job] != NONE and trees.children[trees.parent[job], 1] == job)


@kernel
def _attach(trees: JobTrees, tree: int, parent: int, side: int, job: int) -> None:
    if parent == NONE:
        trees.roots[tree] = job
    else:
        trees.children[parent, side] = job
    if job != NONE:
        trees.parent[job] = parent


@kernel
def _rotate_up(trees: JobTrees, tree: int, job: int) -> None:
    parent, side = trees.parent[job] + 0, _side(trees, job)
    _attach(trees, tree, trees.parent[parent] + 0, _side(trees, parent), job)
    _attach(trees, tree, parent, side, trees.children[job, 1 - side])
    _attach(trees, tree, job, 1 - side, parent)
    _update(trees, parent)


@kernel
def _update_path(trees: JobTrees, node: int) -> None:
    while node != NONE:
        _update(trees, node)
        node = trees.parent[node] + 0


@kernel
def _update(trees: JobTrees, node: int) -> None:
    needs, row, first = trees.needs, trees.key.size + node, node
    shape, together, constraint = needs.shape, needs.together[node], needs.constraint[node]
    length, kind = trees.length[node], trees.kind[node]
    for resource in range(shape.shape[1]):
        shape[row, resource] = shape[node, resource]
    for side in range(2):
        child = trees.children[node, side]
        if child != NONE:
            below = trees.key.size + child
            for resource in range(shape.shape[1]):
                shape[row, resource] = min(shape[row, resource], shape[below, resource])
            together, length = (
                min(together, needs.together[below]),
                min(length, trees.length[below]),
            )
            constraint = constraint if constraint == needs.constraint[below] else ANYWHERE
            kind = kind if kind == trees.kind[below] else MIXED
            if precedes(trees.ranks, trees.first[child], first):
                first = trees.first[child] + 0
    needs.together[row], needs.constraint[row] = together, constraint
    trees.length[row], trees.kind[row], trees.first[node] = length, kind, first
