"""Sleeping jobs, arranged so that the first that fits is found without looking at the others.

Jobs of one kind fit the same room, so only each kind's first matters. The kinds are the leaves of
a binary tree, whose node 1 is the root, and in which n has the children 2n and 2n + 1.
"""

import numpy as np

from conflict_sched.compiled.heap import earlier
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import IntGrid, Ints, State
from conflict_sched.simulation.state import NONE, Retries


class Sleepers(State):
    retries: Retries
    leaves: int
    first: Ints  # the job of least rank under each node, or NONE
    #: The least that a job under each node needs: of each resource for one container, and then of
    #: the first resource in all.
    least: IntGrid
    # For each job. A kind's jobs are a skew heap, whose top is its leaf's `first`.
    kind: Ints
    left: Ints
    right: Ints


def empty_sleepers(retries: Retries, needs: IntGrid, traits: list[Ints]) -> Sleepers:
    """Jobs are of one kind if they have the same row of `needs`, and the same of each trait."""
    keys = [key for key in (*needs.T, *traits) if (key != key[:1]).any()]
    order, is_new = np.lexsort(keys or [np.zeros(len(needs))]), np.arange(len(needs)) == 0
    for key in keys:
        is_new[1:] |= np.diff(key[order]) != 0
    kind, kinds = np.empty(len(needs), np.int64), int(is_new.sum())
    kind[order], leaves = np.cumsum(is_new) - 1, 1 << max(kinds - 1, 0).bit_length()
    least = np.zeros((2 * leaves, needs.shape[1]), np.int64)
    least[leaves : leaves + kinds] = needs[order[is_new]]
    return Sleepers(
        retries=retries,
        leaves=leaves,
        first=np.full(2 * leaves, NONE),
        least=least,
        kind=kind,
        left=np.empty_like(kind),
        right=np.empty_like(kind),
    )


@inline
def precedes(retries: Retries, job: int, other: int) -> bool:
    return earlier(retries.rank[job], retries.order[job], retries.rank[other], retries.order[other])


@kernel
def add(sleepers: Sleepers, job: int) -> None:
    leaf = sleepers.leaves + sleepers.kind[job]
    sleepers.left[job] = sleepers.right[job] = NONE
    _set_first(sleepers, leaf, _merge(sleepers, sleepers.first[leaf], job))


@kernel
def remove(sleepers: Sleepers, job: int) -> None:
    """The job must be the first of its kind."""
    leaf = sleepers.leaves + sleepers.kind[job]
    _set_first(sleepers, leaf, _merge(sleepers, sleepers.left[job], sleepers.right[job]))


@kernel
def _merge(sleepers: Sleepers, one: int, other: int) -> int:
    top = parent = NONE
    while one != NONE or other != NONE:
        if one == NONE or (other != NONE and precedes(sleepers.retries, other, one)):
            one, other = other, one
        if parent == NONE:
            top = one
        else:
            sleepers.left[parent] = one
        if other == NONE:
            break
        parent, one = one, sleepers.right[one]
        sleepers.right[parent] = sleepers.left[parent]
    return top


@kernel
def _set_first(sleepers: Sleepers, node: int, job: int) -> None:
    first, least = sleepers.first, sleepers.least
    first[node] = job
    while node > 1:
        node >>= 1
        one, other = 2 * node, 2 * node + 1
        one, other = other if first[one] == NONE else one, one if first[other] == NONE else other
        is_ahead = first[one] != first[other] and precedes(
            sleepers.retries, first[one], first[other]
        )
        first[node] = first[one if is_ahead else other]
        for column in range(least.shape[1]):
            least[node, column] = min(least[one, column], least[other, column])
