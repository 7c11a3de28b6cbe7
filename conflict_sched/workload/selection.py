"""`workload.where`: the jobs that have given values in given columns."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from conflict_sched.errors import InputError
from conflict_sched.workload.model.workload import Workload
from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.tables import listed, plain_name
from conflict_sched.workload.settings import Value, Where

_VALUES_SHOWN = 30
_WORDS = {True: ("true", "yes"), False: ("false", "no")}


def select(workload: Workload, where: Where) -> Workload:
    """The jobs that have, in every column that is named, one of the values given for it.

    A stage that has them brings its whole workflow.
    """
    kept = np.ones(len(workload.jobs), bool)
    met: Where = {}
    for name, wanted in sorted(where.items()):
        column = _column(workload, name)
        matches, absent = np.zeros(len(column), bool), []
        for value in wanted:
            same = _equals(column, value)
            matches |= same
            if not same.any():
                absent.append(value)
        if not (kept & matches).any():
            among = f" among those with {condition(met)}" if met else ""
            raise InputError(
                f"workload.where keeps no job of {workload.name}: none{among} has "
                f"{condition({name: wanted})}. Their values are: {_found(column[kept])}."
            )
        if absent:
            warnings.warn(
                f"workload.where: no job has {condition({name: tuple(absent)})}. "
                f"The values are: {_found(column)}.",
                stacklevel=1,
            )
        kept &= matches
        met[name] = wanted
    if (graph := workload.graph) is not None:
        kept = graph.largest(kept)[graph.workflow] > 0
    return workload.take(np.flatnonzero(kept))


def condition(where: Where) -> str:
    """In words, as "owner ann or bo and partition gpu"."""
    return " and ".join(
        f"{listed([name])} {' or '.join(map(_shown, wanted))}"
        for name, wanted in sorted(where.items())
    )


def _column(workload: Workload, name: str) -> pd.Series:
    jobs = workload.jobs
    for known in (name, plain_name(name), f"given_{plain_name(name)}"):
        if known in jobs:
            return jobs[known] if types.is_numeric_dtype(jobs[known]) else values.text(jobs[known])
    raise InputError(
        f"workload.where: {workload.name} has no column {name!r}. "
        f"Its columns are: {listed(map(str, jobs.columns))}."
    )


def _equals(column: pd.Series, value: Value) -> NDArray[np.bool_]:
    """The column's type decides, since `--set` cannot know that a partition "1" is text."""
    text = _text(value)
    if types.is_bool_dtype(column):
        flags = [flag for flag, words in _WORDS.items() if text.lower() in (*words, str(int(flag)))]
        same = column.isin(flags)
    elif types.is_numeric_dtype(column):
        same = column.isna() if text == "" else column == _number(value)
    elif isinstance(value, bool):
        same = column.str.lower().isin(_WORDS[value])
    else:
        same = column == values.text(pd.Series([text])).iloc[0]
    return same.to_numpy(bool, na_value=False)


def _number(value: Value) -> float:
    if not isinstance(value, str):
        return value + 0  # a flag counts as 0 or 1
    for kind in (int, float):  # int first, or a long id would be rounded
        with suppress(ValueError):
            return kind(value)
    return np.nan


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


def _shown(value: object) -> str:
    return listed([text]) if (text := _text(value)) else '""'


def _found(column: pd.Series) -> str:
    """The commonest values first."""
    distinct = column.value_counts(dropna=False).index
    shown = ", ".join(_shown("" if pd.isna(v) else v) for v in distinct[:_VALUES_SHOWN].tolist())
    more = len(distinct) - _VALUES_SHOWN
    return f"{shown} and {more:,} more" if more > 0 else shown
