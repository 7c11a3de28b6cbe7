"""A jobs table's further columns: each is a resource, or is kept for the user."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from conflict_sched.errors import InputError
from conflict_sched.workload.model.task_durations import LONGEST
from conflict_sched.workload.model.workload import PRIORITY
from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.tables import SourceTable

#: Columns that a run adds to its table of jobs. A user's own of such a name is kept as `given_...`.
_OF_RESULTS = (
    *("containers", "attempts", "status", "wait", "start_time", "placed_time", "finish_time"),
    *("response_time", "queue_time", "idle_time", "measured", LONGEST),
)
_OF_SOME_RESULTS = (
    *("speedup", "lost_containers", "lost_work", "quota_holds", "charge", "ready_time"),
    *("links", "delay", "utility", "resource_utility", "link_utility"),
)
# A resource of one of these names would displace a column of the machines, a profile or a result.
_RESERVED = (*_OF_RESULTS, "machine", "count", "service", "stretch", "end_time", "ready_time")
#: What partitions read of a job. They are no resources, even if they hold numbers.
OF_SITES = ("partition", "time_limit")
# Numbers under these headings say which, not how much.
_NAMING = re.compile(r"\w+_id|(dag|pipeline|stage|step)(_?(id|name|no|num|number|index))?")
_EXACT = 2**53  # a double holds every whole number up to here


def find_resources(
    table: SourceTable, further: Collection[str], absent: Collection[str]
) -> tuple[str, ...]:
    """cpu, memory and the further numbers. `absent` are the known columns that the table lacks."""
    extra = [name for name in further if name not in ("cpu", "memory", LONGEST, *OF_SITES)]
    found = sorted(name for name in extra if _is_resource(table.frame[name]))
    for name in further:
        # Only numbers can have been meant as priorities.
        likely = [one for one in absent if one != PRIORITY or name in found]
        for meant in get_close_matches(name, likely, n=1, cutoff=0.8):
            raise InputError(
                f"{table.source} has a column {name!r}. Did you mean {meant!r}? "
                "If not, list the resource columns in workload.resources."
            )
    return ("cpu", "memory", *found)


def _is_resource(column: pd.Series) -> bool:
    if _NAMING.fullmatch(str(column.name)):
        return False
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
        kept[unused_name(name, table.frame.columns) if taken else name] = _typed(table, name)
    return kept


def unused_name(name: str, others: Collection[str]) -> str:
    """The name under which a user's column is kept when its own is taken."""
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
        return _narrowed(column.to_numpy(np.float64, na_value=np.nan))
    text = values.text(column)
    if (integers := values.as_integers(text)).dtype == np.int64:
        return integers.to_numpy()
    # 007 is a name, and so is a number too long for a double.
    if values.holds_numbers(column) and not text.str.fullmatch(r"0\d+|\d{16,}").any():
        with suppress(InputError):  # a slip leaves the column as the text that it is
            return _narrowed(values.numbers(table, [name])[name])
    return text.array


def _narrowed(numbers: values.Floats) -> NDArray[Any]:
    return numbers.astype(np.int64) if are_whole(numbers).all() else numbers


def are_whole(numbers: values.Floats) -> NDArray[np.bool_]:
    """Which of the numbers an integer can stand for exactly."""
    return (numbers == np.floor(numbers)) & (np.abs(numbers) <= _EXACT)
