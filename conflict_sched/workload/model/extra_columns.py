"""A jobs table's further columns: each is a resource, the priority, or kept for the user."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from conflict_sched.errors import InputError, suggestion
from conflict_sched.workload.model.workload import PRIORITY, Workload
from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.tables import SourceTable, plain_name

#: Columns that a run adds to its table of jobs. A user's own of such a name is kept as `given_...`.
_OF_RESULTS = (
    *("containers", "attempts", "status", "wait", "start_time", "placed_time", "finish_time"),
    *("response_time", "queue_time", "idle_time", "measured", "longest_task"),
)
_OF_SOME_RESULTS = (
    *("speedup", "lost_containers", "lost_work", "quota_holds", "charge"),
    *("links", "delay", "utility", "resource_utility", "link_utility"),
)
# A resource of one of these names would displace a column of the machines, a profile or a result.
_RESERVED = (*_OF_RESULTS, "machine", "count", "service", "stretch", "end_time")
_EXACT = 2**53  # a double holds every whole number up to here


def find_resources(
    table: SourceTable, further: Collection[str], absent: Collection[str]
) -> tuple[str, ...]:
    """cpu, memory and the further numbers. `absent` are the known columns that the table lacks."""
    for name in further:
        for meant in get_close_matches(name, absent, n=1, cutoff=0.8):
            raise InputError(
                f"{table.source} has a column {name!r}. Did you mean {meant!r}? "
                "If not, list the resource columns in workload.resources."
            )
    extra = (name for name in further if name not in ("cpu", "memory"))
    return ("cpu", "memory", *sorted(name for name in extra if _is_resource(table.frame[name])))


def _is_resource(column: pd.Series) -> bool:
    # Whatever is written under gpu is a request, and is better refused than taken for a remark.
    return values.holds_numbers(column) or (column.name == "gpu" and bool(column.notna().any()))


def check_resources(table: SourceTable, resources: Sequence[str], known: Collection[str]) -> None:
    if set(resources) & set(known) or len(set(resources)) < len(resources):
        raise InputError(f"Each resource needs a name of its own: {', '.join(resources)}.")
    if reserved := [name for name in resources if name in _RESERVED]:
        raise InputError(
            f"{table.source}: a further column of numbers is a resource, but {', '.join(reserved)} "
            'cannot be one. List the resources, as in workload.resources = ["cpu", "memory"].'
        )


def kept_columns(table: SourceTable, names: Collection[str]) -> dict[str, Any]:
    """Columns that the model does not read, as numbers, flags or text, for policies and results."""
    kept = {}
    for name in names:
        taken = name in (*_OF_RESULTS, *_OF_SOME_RESULTS)
        kept[_aside(name, table.frame.columns) if taken else name] = _typed(table, name)
    return kept


def _aside(name: str, others: Collection[str]) -> str:
    while name in others:
        name = f"given_{name}"
    return name


def _typed(table: SourceTable, name: str) -> Any:
    column = table.frame[name]
    if isinstance(column.dtype, pd.CategoricalDtype):
        names = values.text(pd.Series(column.cat.categories)).array
        return names.take(column.cat.codes.to_numpy(), allow_fill=True, fill_value="")
    if types.is_bool_dtype(column) and not column.hasnans:
        return column.to_numpy(bool)
    if types.is_signed_integer_dtype(column) and not column.hasnans:
        return column.to_numpy(np.int64)
    if types.is_float_dtype(column):
        return _narrowed(column.to_numpy(np.float64, na_value=np.nan), name)
    text = values.text(column)
    if (integers := values.as_integers(text)).dtype == np.int64:
        return integers.to_numpy()
    # 007 is a name, and so is a number too long for a double.
    if values.holds_numbers(column) and not text.str.fullmatch(r"0\d+|\d{16,}").any():
        with suppress(InputError):  # a slip leaves the column as the text that it is
            return _narrowed(values.numbers(table, [name])[name], name)
    return text.array


def _narrowed(numbers: values.Floats, name: str) -> NDArray[Any]:
    filled = np.nan_to_num(numbers) if name == PRIORITY else numbers
    return filled.astype(np.int64) if _are_whole(filled).all() else numbers


def _are_whole(numbers: values.Floats) -> NDArray[np.bool_]:
    return (numbers == np.floor(numbers)) & (np.abs(numbers) <= _EXACT)


def priorities(table: SourceTable, column: str) -> NDArray[np.int64]:
    """A column as priorities. A blank is 0."""
    if column not in table.frame:
        hint = suggestion(column, table.frame.columns)
        raise InputError(f"workload.priority: {table.source} has no column {column!r}. {hint}")
    numbers = values.numbers(table, [column])[column]
    numbers = np.where(np.isnan(numbers), 0, numbers)
    table.refuse(~_are_whole(numbers), column, "A priority must be a whole number.")
    return numbers.astype(np.int64)


def with_priority(workload: Workload, column: str) -> Workload:
    """The workload with its priorities from this column, which is then no resource."""
    jobs, column = workload.jobs, plain_name(column)
    if column not in jobs and f"given_{column}" in jobs:
        column = f"given_{column}"
    chosen = priorities(SourceTable(jobs, workload.name), column)
    if column != PRIORITY and PRIORITY in jobs and not np.array_equal(jobs[PRIORITY], chosen):
        jobs = jobs.rename(columns={PRIORITY: _aside(PRIORITY, jobs.columns)})
    resources = tuple(name for name in workload.resources if name not in (column, PRIORITY))
    if not resources:
        raise InputError(f"workload.priority names {column}, which is the only resource.")
    return replace(workload, jobs=jobs.assign(**{PRIORITY: chosen}), resources=resources)
