"""A binary heap, ordered by a time and then by an integer key."""

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Floats, Ints
from conflict_sched.compiled.table import Table, append

#: A mask that shows the compiler that a row needs no test for counting from the end.
_NOT_NEGATIVE = 2**40 - 1


class Heap(Table):
    """The least entry is in row 0."""

    time: Floats
    key: Ints
    value: Ints


@inline
def earlier(time: float, key: int, other_time: float, other_key: int) -> bool:
    return (time < other_time) | ((time == other_time) & (key < other_key))


@kernel
def push(heap: Heap, time: float, key: int, value: int) -> None:
    _rise(heap, append(heap, 1), time, key, value)


@kernel
def pop(heap: Heap) -> int:
    """Remove the least entry and return its value."""
    times, keys, values = heap.time, heap.key, heap.value
    least = values[0]
    heap.count = last = heap.count - 1
    # The last entry nearly always belongs at the bottom, so sink the hole without comparing to it.
    hole, child = 0, 1
    while child < last:
        child += earlier(times[child + 1], keys[child + 1], times[child], keys[child])
        times[hole], keys[hole], values[hole] = times[child], keys[child], values[child]
        hole, child = child, (2 * child + 1) & _NOT_NEGATIVE
    if hole != last:
        _rise(heap, hole, times[last], keys[last], values[last])
    return least


@inline
def _rise(heap: Heap, hole: int, time: float, key: int, value: int) -> None:
    times, keys, values = heap.time, heap.key, heap.value
    while hole > 0:
        parent = (hole - 1) >> 1
        if not earlier(time, key, times[parent], keys[parent]):
            break
        times[hole], keys[hole], values[hole] = times[parent], keys[parent], values[parent]
        hole = parent
    times[hole], keys[hole], values[hole] = time, key, value
