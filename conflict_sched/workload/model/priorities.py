"""Which column of a jobs table holds the priorities, and what it may hold."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conflict_sched.errors import InputError, suggestion
from conflict_sched.workload.model.extra_columns import are_whole, unused_name
from conflict_sched.workload.model.workload import PRIORITY, Workload
from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.tables import SourceTable, plain_name


def priority_column(jobs: pd.DataFrame, named: str | None = None) -> str | None:
    """The column that was `named`, or else `priority` if it holds numbers.

    One that holds words, such as "high", is the user's own, and gives the jobs no priorities.
    """
    if named is not None:
        column = plain_name(named)
        return f"given_{column}" if column not in jobs and f"given_{column}" in jobs else column
    return PRIORITY if PRIORITY in jobs and values.holds_numbers(jobs[PRIORITY]) else None


def read_priorities(table: SourceTable, column: str) -> NDArray[np.int64]:
    """A column as priorities. A blank is 0."""
    if column not in table.frame:
        hint = suggestion(column, table.frame.columns)
        raise InputError(f"workload.priority: {table.source} has no column {column!r}. {hint}")
    numbers = values.numbers(table, [column])[column]
    numbers = np.where(np.isnan(numbers), 0, numbers)
    table.refuse(~are_whole(numbers), column, "A priority must be a whole number.")
    return numbers.astype(np.int64)


def with_priority(workload: Workload, named: str | None = None) -> Workload:
    """The workload with its priorities as integers in `priority`, which is never a resource."""
    jobs = workload.jobs
    column = priority_column(jobs, named)
    if column is None:
        return workload
    chosen = read_priorities(SourceTable(jobs, workload.name), column)
    if column != PRIORITY and PRIORITY in jobs and not np.array_equal(jobs[PRIORITY], chosen):
        jobs = _set_aside(jobs)
    resources = _other_resources(workload, column)
    return replace(workload, jobs=jobs.assign(**{PRIORITY: chosen}), resources=resources)


def with_stored_priority(workload: Workload, source: str) -> Workload:
    """Earlier releases stored any numbers under `priority`, and even as a resource.

    Such a file must still open, so numbers that cannot be priorities are kept under another name.
    """
    try:
        if priority_column(workload.jobs):
            read_priorities(SourceTable(workload.jobs, source), PRIORITY)
    except InputError as error:
        message = f"{error} The jobs have no priorities, and keep that column as given_priority."
        warnings.warn(message, stacklevel=1)
        resources = _other_resources(workload, PRIORITY)
        return replace(workload, jobs=_set_aside(workload.jobs), resources=resources)
    return with_priority(workload)


def _set_aside(jobs: pd.DataFrame) -> pd.DataFrame:
    return jobs.rename(columns={PRIORITY: unused_name(PRIORITY, jobs.columns)})


def _other_resources(workload: Workload, column: str) -> tuple[str, ...]:
    resources = tuple(name for name in workload.resources if name not in (column, PRIORITY))
    if not resources:
        raise InputError(f"workload.priority names {column}, which is the only resource.")
    return resources
