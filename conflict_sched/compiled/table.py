"""Columns that kernels append to."""

import weakref
from typing import Any

import numpy as np

from conflict_sched.compiled.kernels import Hook, call, inline, python_hook
from conflict_sched.compiled.state import State, fields_of
from conflict_sched.errors import RunError

MAX_ROWS = 2**31 - 1


class Table(State):
    """A state whose arrays are columns, of which the first `count` rows are in use.

    Columns given to the constructor fix only the width of their rows.
    """

    count: int
    room: int
    grow: Hook

    def __init__(self, room: int = 1024, **values: Any) -> None:
        super().__init__(**values)
        table: Any = weakref.ref(self)  # so that the columns are freed as soon as a run is dropped
        self.grow = python_hook(lambda rows: table()._resize(max(rows, 2 * table().room)))
        self._resize(max(room, 1))

    def columns(self) -> dict[str, Any]:
        """The rows in use, without a copy."""
        count, fields = self.count, fields_of(self).items()
        return {name: value[:count] for name, value in fields if type(value) is np.ndarray}

    def _resize(self, room: int) -> int:
        try:
            if room > MAX_ROWS:
                raise MemoryError
            for name, column in self.columns().items():
                larger = np.empty((room, *column.shape[1:]), column.dtype)
                larger[: len(column)] = column
                setattr(self, name, larger)
        except MemoryError:
            raise RunError(
                f"The run's {type(self).__name__.lower()} outgrew memory at {self.count:,} rows. "
                "The cell may be far too small for the workload."
            ) from None
        self.room = room
        return room


@inline
def append(table: Table, rows: int) -> int:
    """Add rows and return the first. Columns may move, so read them only after this."""
    first = table.count
    if first + rows > table.room:
        call(table.grow, first + rows)
    table.count = first + rows
    return first
