"""The checks that every table of machines passes."""

import warnings
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.workload.limits import MAX_MACHINES
from conflict_sched.workload.model import rules
from conflict_sched.workload.parsing import quantities, times, values
from conflict_sched.workload.parsing.tables import SourceTable, from_frame

_TEXT = ("machine", "gpu_model", "partitions", "labels", "taints")
AMOUNTS = ("count", "cpu", "memory", "gpu")
USUAL = (*_TEXT, *AMOUNTS)
# Policies take a missing one for 0, so a misspelling would go unnoticed.
_RANKED_BY = ("bandwidth", "power", "price", "activation_cost", "transfer_time")
_LENGTHS = ("time_limit", "transfer_time")
_KNOWN = (*USUAL, *_RANKED_BY, "time_limit")


def check_machines(machines: pd.DataFrame) -> pd.DataFrame:
    """A user's table of machines in the form that `Workload.machines` has.

    Without `machine` they are numbered from 0. A row with a `count` stands for that many machines.
    A further column of text, such as `zone`, becomes a label of that very name.
    `partitions` is no label: it lists the machine's partitions, as "main|small". Nor is `taints`.
    """
    return checked_machines(from_frame(machines, "The table of machines", (), index="machine"))


def checked_machines(table: SourceTable) -> pd.DataFrame:
    frame = table.frame
    if frame.empty:
        raise InputError(f"{table.source} has no machines.")
    further = [name for name in frame if name not in _TEXT]
    absent = [name for name in _KNOWN if name not in frame]
    for name in sorted(set(further) - set(_KNOWN)):
        for meant in get_close_matches(name, absent, n=1, cutoff=0.8):
            message = f"{table.source} has a column {name!r}. Did you mean {meant!r}?"
            warnings.warn(message, stacklevel=1)
    given = [name for name in further if name in USUAL or frame[name].notna().any()]
    numeric = [name for name in given if name in _KNOWN or values.holds_numbers(frame[name])]
    words = sorted(set(given) - set(numeric))
    # A disk of 10Gi may be what jobs request, or what they select by, so it serves as both.
    numbers = _numbers(table, numeric) | _sizes(table, words)
    counts = _counts(table, numbers.pop("count", np.ones(len(frame))))
    if not numbers:
        raise InputError(f"{table.source} has no column of capacities, such as cpu or memory.")

    machines = pd.DataFrame({name: np.nan_to_num(numbers[name]) for name in _in_order(numbers)})
    if "gpu_model" in frame:
        machines["gpu_model"] = values.models(frame["gpu_model"]).array
    if "partitions" in frame and (partitions := _partitions(table)).ne("").any():
        machines["partitions"] = partitions.array
    labels = _labels(table, words)
    if labels.ne("").any():
        machines["labels"] = labels.array
    if (
        "taints" in frame
        and (taints := rules.checked_rules(table, "taints", rules.taints)).ne("").any()
    ):
        machines["taints"] = taints.array
    machines = machines.iloc[np.repeat(np.arange(len(frame)), counts)].reset_index(drop=True)
    machines.insert(0, "machine", _names(table, counts).array)
    return machines


def _numbers(table: SourceTable, names: list[str]) -> dict[str, values.Floats]:
    if "time_limit" in names:
        limits = times.without_endless(table.frame["time_limit"])
        table = replace(table, frame=table.frame.assign(time_limit=limits))
    lengths = {name: times.lengths_of_time(table, name) for name in _LENGTHS if name in names}
    numbers = {name: seconds for name, seconds in lengths.items() if seconds is not None}
    rest = [name for name in names if name not in numbers]
    amounts = [name for name in rest if name not in ("count", *_RANKED_BY, *_LENGTHS)]
    numbers |= quantities.numbers(table, rest, amounts)
    for name, column in numbers.items():
        if name not in ("gpu", "time_limit"):  # a blank there plainly means none
            table.refuse(np.isnan(column), name, "It must be a number. Write 0 for none.")
        values.check_amounts(table, name, column)
    return numbers


def _sizes(table: SourceTable, names: list[str]) -> dict[str, values.Floats]:
    sizes: dict[str, values.Floats] = {}
    for name in names:
        column = table.frame[name]
        if (quantities.has_units(column) | values.text(column).isin(["", "0"])).all():
            with suppress(InputError):
                sizes |= quantities.numbers(table, [name], [name])
    return sizes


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


def _partitions(table: SourceTable) -> pd.Series:
    """Names with "|" between them. Slurm itself writes commas, and a star after the default."""
    cells = values.text(table.frame["partitions"])
    return cells.str.replace(r"\*?(?:[\s|,;]+|$)", "|", regex=True).str.strip("|")


def _labels(table: SourceTable, columns: list[str]) -> pd.Series:
    labels = pd.Series("", table.frame.index, dtype="str")
    if "labels" in table.frame:
        labels = values.labels(table, "labels")
    for name in columns:
        value = values.text(table.frame[name])
        table.refuse(value.str.contains("[;=]"), name, "A label's value cannot hold ; or =.")
        key = table.written.get(name, name)
        if {";", "="} & set(key):
            raise InputError(f"{table.source}: the label {key!r} cannot have ; or = in its name.")
        labels = labels.where(value == "", labels + f";{key}=" + value)
    return labels.str.lstrip(";")


def _names(table: SourceTable, counts: np.ndarray) -> pd.Series:
    if "machine" not in table.frame:
        return pd.Series(np.arange(counts.sum()))
    names = values.identifiers(table, "machine").repeat(counts)
    if counts.max() == 1:
        return names
    names = names.astype("str").reset_index(drop=True)
    return names + "-" + names.groupby(names).cumcount().astype("str")
