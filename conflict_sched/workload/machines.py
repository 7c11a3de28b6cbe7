"""Tables of machines, from a file or from pandas."""

import warnings
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.workload import values
from conflict_sched.workload.limits import MAX_MACHINES
from conflict_sched.workload.tables import SourceTable, from_frame, read_table

_TEXT = ("machine", "gpu_model", "labels")
_AMOUNTS = ("count", "cpu", "memory", "gpu")
_USUAL = (*_TEXT, *_AMOUNTS)
# Policies take a missing one for 0, so a misspelling would go unnoticed.
_RANKED_BY = ("bandwidth", "power", "price", "activation_cost", "transfer_time")


def read_machines(path: str | Path) -> pd.DataFrame:
    """The machines of a CSV or Parquet file, checked as `check_machines` does."""
    return checked_machines(read_table(Path(path), (), numbers=_AMOUNTS, usual=_USUAL))


def check_machines(machines: pd.DataFrame) -> pd.DataFrame:
    """A user's table of machines in the form that `Workload.machines` has.

    Without `machine` they are numbered from 0. A row with a `count` stands for that many machines.
    A further column of text, such as `zone`, becomes a label.
    """
    return checked_machines(from_frame(machines, "The table of machines", (), index="machine"))


def checked_machines(table: SourceTable) -> pd.DataFrame:
    frame = table.frame
    if frame.empty:
        raise InputError(f"{table.source} has no machines.")
    further = [name for name in frame if name not in _TEXT]
    absent = [name for name in (*_USUAL, *_RANKED_BY) if name not in frame]
    for name in sorted(set(further) - {*_USUAL, *_RANKED_BY}):
        for meant in get_close_matches(name, absent, n=1, cutoff=0.8):
            message = f"{table.source} has a column {name!r}. Did you mean {meant!r}?"
            warnings.warn(message, stacklevel=1)
    numeric = [name for name in further if name in _USUAL or values.holds_numbers(frame[name])]
    numbers = values.numbers(table, numeric)
    for name, column in numbers.items():
        if name != "gpu":  # a blank there plainly means none
            table.refuse(np.isnan(column), name, "It must be a number. Write 0 for none.")
        values.check_amounts(table, name, column)
    counts = _counts(table, numbers.pop("count", np.ones(len(frame))))
    if not numbers:
        raise InputError(f"{table.source} has no column of capacities, such as cpu or memory.")

    machines = pd.DataFrame({name: np.nan_to_num(numbers[name]) for name in _in_order(numbers)})
    if "gpu_model" in frame:
        machines["gpu_model"] = values.models(frame["gpu_model"]).array
    labels = _labels(table, sorted(set(further) - set(numeric)))
    if labels.ne("").any():
        machines["labels"] = labels.array
    machines = machines.iloc[np.repeat(np.arange(len(frame)), counts)].reset_index(drop=True)
    machines.insert(0, "machine", _names(table, counts).array)
    return machines


def _in_order(names: dict) -> list[str]:
    return sorted(names, key=lambda name: (name not in ("cpu", "memory"), name))


def _counts(table: SourceTable, counts: values.Floats) -> np.ndarray:
    table.refuse(counts > np.floor(counts), "count", "It must be a whole number.")
    if not 0 < counts.sum() <= MAX_MACHINES:
        raise InputError(
            f"{table.source} has {counts.sum():,.0f} machines. "
            f"There must be one at least, and the limit is {MAX_MACHINES:,}."
        )
    return counts.astype(np.int64)


def _labels(table: SourceTable, columns: list[str]) -> pd.Series:
    labels = pd.Series("", table.frame.index, dtype="str")
    if "labels" in table.frame:
        labels = values.labels(table, "labels")
    for name in columns:
        value = values.text(table.frame[name])
        table.refuse(value.str.contains("[;=]"), name, "A label's value cannot hold ; or =.")
        labels = labels.where(value == "", labels + f";{name}=" + value)
    return labels.str.lstrip(";")


def _names(table: SourceTable, counts: np.ndarray) -> pd.Series:
    if "machine" not in table.frame:
        return pd.Series(np.arange(counts.sum()))
    names = values.identifiers(table, "machine").repeat(counts)
    if counts.max() == 1:
        return names
    names = names.astype("str").reset_index(drop=True)
    return names + "-" + names.groupby(names).cumcount().astype("str")
