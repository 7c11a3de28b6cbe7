"""The workloads that were used last, kept in memory."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from conflict_sched.workload.model.workload import Workload

T = TypeVar("T")

#: Enough for the 60 seeds of a game on the default workload.
MAX_BYTES = 512 * 2**20
#: Even an empty workload has its data frames.
_OVERHEAD = 50_000


def bytes_of(workload: Workload) -> int:
    """About how much memory it holds."""
    tables = (workload.jobs, workload.machines, workload.machine_events, *workload.extras.values())
    cells = sum(table.size for table in tables if table is not None)
    tasks = 0 if workload.task_durations is None else len(workload.task_durations)
    return _OVERHEAD + 8 * (cells + tasks)


class Recent(Generic[T]):
    """Drops the least recently used values past `budget` bytes, but keeps the last `fewest`.

    Experiments go round their seeds, so a cache with fewer places than seeds would never hit.
    """

    def __init__(self, size: Callable[[T], int], budget: int = MAX_BYTES, fewest: int = 0) -> None:
        self._size, self._free, self._fewest = size, budget, fewest
        self._kept: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._kept

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if (entry := self._kept.pop(key, None)) is None:
            value = make()
            entry = value, self._size(value)
            self._free -= entry[1]
        self._kept[key] = entry
        while self._free < 0 and len(self._kept) > self._fewest:
            self._free += self._kept.popitem(last=False)[1][1]
        return entry[0]
