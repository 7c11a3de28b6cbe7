"""The order of jobs in their queues, and a heap of jobs in that order."""

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Floats, Int32s, Ints, State
from conflict_sched.simulation.core.job_state import NONE

#: Of a job that goes ahead of all others, whatever their priorities.
FIRST_TIER = -(2**63)


class Ranks(State):
    """For each job. The first of the three that differs decides, and the least is next."""

    tier: Ints  # minus its priority, where preemption goes by that
    rank: Floats
    tie: Ints


class JobHeap(State):
    """A skew heap. Heaps that never hold the same job can share `left` and `right`."""

    ranks: Ranks
    top: int
    count: int
    left: Int32s
    right: Int32s


@inline
def is_ahead(ranks: Ranks, job: int, rank: float, other: int, other_rank: float) -> bool:
    if ranks.tier[job] != ranks.tier[other]:
        return ranks.tier[job] < ranks.tier[other]
    return rank < other_rank or (rank == other_rank and ranks.tie[job] < ranks.tie[other])


@inline
def precedes(ranks: Ranks, job: int, other: int) -> bool:
    return is_ahead(ranks, job, ranks.rank[job], other, ranks.rank[other])


@kernel
def push_job(heap: JobHeap, job: int) -> None:
    heap.left[job] = heap.right[job] = NONE
    heap.top, heap.count = _merge(heap, heap.top, job), heap.count + 1


@kernel
def pop_job(heap: JobHeap) -> int:
    job = heap.top
    heap.top, heap.count = _merge(heap, heap.left[job] + 0, heap.right[job] + 0), heap.count - 1
    return job


@kernel
def _merge(heap: JobHeap, one: int, other: int) -> int:
    top = parent = NONE
    while one != NONE or other != NONE:
        if one == NONE or (other != NONE and precedes(heap.ranks, other, one)):
            one, other = other, one
        if parent == NONE:
            top = one
        else:
            heap.left[parent] = one
        if other == NONE:
            break
        parent, one = one, heap.right[one] + 0
        heap.right[parent] = heap.left[parent]
    return top
