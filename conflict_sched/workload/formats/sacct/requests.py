"""What each job of a log held, from the best of the columns that say so."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from conflict_sched.workload.formats.sacct import fields
from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.tables import SourceTable
from conflict_sched.workload.parsing.values import Floats

CPU_FIELDS = ("ncpus", "alloccpus", "alloctres", "reqcpus", "reqtres")
FIELDS = (*CPU_FIELDS, "nnodes", "allocnodes", "nodelist", "reqmem", "allocgres", "reqgres")
_CPUS, _NODES, _MEMORY, _GPUS, _TYPED = range(5)  # as `fields.trackable` gives them


class Requests:
    """Totals for each job, and NaN where the log does not say. Allocations come before requests."""

    def __init__(self, table: SourceTable) -> None:
        self._table = table
        self._allocated = self._parsed("alloctres", fields.trackable)

    @cached_property
    def _requested(self) -> Floats:
        return self._parsed("reqtres", fields.trackable)

    @cached_property
    def allocated_cpus(self) -> Floats:
        return self._counted(("ncpus", "alloccpus"), _CPUS)

    @cached_property
    def cpus(self) -> Floats:
        return first_known(
            lambda: self.allocated_cpus,
            lambda: self._parsed("reqcpus", fields.count),
            lambda: self._requested[:, _CPUS],
        )

    @cached_property
    def nodes(self) -> Floats:
        counted = self._counted(("nnodes", "allocnodes"), _NODES)
        return first_known(
            lambda: np.where(counted > 0, counted, np.nan),
            lambda: self._parsed("nodelist", fields.hosts),
            lambda: self._requested[:, _NODES],
        )

    @property
    def memory(self) -> Floats:
        def by_reqmem() -> Floats:
            size, per = self._parsed("reqmem", fields.memory).T
            return size * np.choose(per.astype(int), [1, np.fmax(self.nodes, 1), self.cpus])

        return first_known(
            lambda: self._allocated[:, _MEMORY], lambda: self._requested[:, _MEMORY], by_reqmem
        )

    @property
    def gpus(self) -> Floats:
        return first_known(
            lambda: self._allocated[:, _GPUS],
            lambda: self._requested[:, _GPUS],
            lambda: self._parsed("allocgres", fields.generic_gpus),
            lambda: self._parsed("reqgres", fields.generic_gpus) * np.fmax(self.nodes, 1),
        )

    @property
    def gpu_type(self) -> Floats:
        """1 for a job that asked for GPUs of one type."""
        return self._requested[:, _TYPED]

    def _counted(self, names: Iterable[str], place: int) -> Floats:
        name = next((name for name in names if name in self._table.frame), "")
        return first_known(
            lambda: self._parsed(name, fields.exact_count),
            lambda: self._allocated[:, place],
            lambda: self._parsed(name, fields.count),
        )

    def _parsed(self, name: str, parse: Callable[[str], Any]) -> Floats:
        if name in self._table.frame:
            return values.each_distinct(self._table, name, parse)
        blank = np.array(parse(""), float)
        return np.broadcast_to(blank, (len(self._table.frame), *blank.shape))


def first_known(*sources: Callable[[], Floats]) -> Floats:
    """Each row's first value that is not NaN. A source is read only if some row needs it."""
    known = sources[0]()
    for source in sources[1:]:
        if (missing := np.isnan(known)).any():
            known = np.where(missing, source(), known)
    return known
