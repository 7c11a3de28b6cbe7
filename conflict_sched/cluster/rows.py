"""Optional columns of the tables of jobs and machines, read into rows for kinds of job."""

import numpy as np
import pandas as pd

from conflict_sched.compiled.state import FlagGrid, Floats, Ints
from conflict_sched.errors import InputError

#: The label that names a job's data. Unlike its other labels, a machine need not carry it.
DATASET = "dataset"
MAX_GRID_BYTES = 1 << 30


def distinct(table: pd.DataFrame, column: str) -> tuple[list[str], Ints]:
    """A column's distinct texts, and each row's place among them. A missing column is blank."""
    if column not in table:
        return [""], np.zeros(len(table), np.int64)
    places, texts = pd.factorize(table[column].fillna(""))
    return list(texts), places.astype(np.int64)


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
