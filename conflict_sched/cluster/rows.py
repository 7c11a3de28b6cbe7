"""Optional columns of the tables of jobs and machines, read into rows for kinds of job."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from conflict_sched.compiled.state import FlagGrid, Floats, Ints
from conflict_sched.errors import InputError

MAX_GRID_BYTES = 1 << 30


def distinct(table: pd.DataFrame, column: str) -> tuple[list[str], Ints]:
    """A column's distinct texts, and each row's place among them. A missing column is blank."""
    if column not in table:
        return [""], np.zeros(len(table), np.int64)
    places, texts = pd.factorize(table[column].fillna(""))
    return list(texts), places.astype(np.int64)


def has_text(table: pd.DataFrame, column: str) -> bool:
    return column in table and bool(table[column].fillna("").ne("").any())


def parse_labels(text: str) -> dict[str, str]:
    """A table's "key=value;key=value", which its reader has checked."""
    return dict(pair.partition("=")[::2] for pair in text.split(";") if pair)


def numbers(table: pd.DataFrame, column: str) -> Floats:
    """A column of numbers. A missing one is zero."""
    return table[column].to_numpy(float, copy=True) if column in table else np.zeros(len(table))


def check_size(what: str, rows: int, machines: int, width: int = 1) -> None:
    if rows * machines * width > MAX_GRID_BYTES:
        raise InputError(
            f"The jobs have {rows:,} different {what}. On {machines:,} machines the limit is "
            f"{MAX_GRID_BYTES // (machines * width):,}."
        )


class DistinctRows:
    """Rows with a value for each machine, of which equal ones are kept once."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._places: dict[bytes, int] = {}
        self._type = np.dtype(bool)

    def place(self, row: np.ndarray) -> int:
        place, self._type = self._places.setdefault(row.tobytes(), len(self._places)), row.dtype
        check_size(self._what, len(self._places), len(row), row.itemsize)
        return place

    def grid(self) -> np.ndarray:
        return np.stack([np.frombuffer(row, self._type) for row in self._places])


def rows_by(
    jobs: pd.DataFrame, column: str, row_of: Callable[[str], np.ndarray], first: np.ndarray
) -> tuple[np.ndarray, Ints]:
    """The distinct rows that a column's cells give, after `first`, and each job's row."""
    rows, (texts, own) = DistinctRows(f"values of {column}"), distinct(jobs, column)
    rows.place(first)
    places = np.array([rows.place(row_of(text)) for text in texts], np.int64)
    return rows.grid(), places[own]


def narrowed(
    allowed: FlagGrid, row: Ints, more: FlagGrid, own: Ints, what: str = "constraints"
) -> tuple[FlagGrid, Ints]:
    """Hold each job to its `own` row of `more` as well."""
    pairs, pair = np.unique(row * len(more) + own, return_inverse=True)
    check_size(what, len(pairs), allowed.shape[1])
    both = allowed[pairs // len(more)] & more[pairs % len(more)]
    return np.concatenate([allowed[:1], both]), np.where(
        (~both).sum(axis=1)[pair] == 0, 0, pair + 1
    )
