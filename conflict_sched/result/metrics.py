"""Built-in metrics of a run's jobs, over all of them or by group."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conflict_sched.errors import InputError, suggestion
from conflict_sched.result.record import Record, ready_times

#: A job shorter than this counts as this long, or the briefest would decide the mean slowdown.
SHORTEST = 10.0
_SIZES = {1: "1", 10: "2-10", 100: "11-100", 1000: "101-1000", math.inf: "over 1000"}
_COLUMNS = {
    "owner": "owner",
    "class": "job_class",
    "scheduler": "scheduler",
    "priority": "priority",
}
MAX_GROUPS = 1000


def bounded_slowdown(jobs: pd.DataFrame) -> NDArray[np.float64]:
    """Response time over the longest task, and at least 1. NaN for a job that did not finish."""
    return bounded(jobs["response_time"].to_numpy(), jobs["longest_task"].to_numpy())


def bounded(response: NDArray[np.float64], least: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.maximum(response / np.maximum(least, SHORTEST), 1.0)


def size_classes(jobs: pd.DataFrame) -> pd.Series:
    return pd.cut(jobs["tasks"], [0, *_SIZES], labels=list(_SIZES.values()))


def _groups(jobs: pd.DataFrame, by: str) -> pd.Series:
    if by == "size":
        return size_classes(jobs)
    column = _COLUMNS.get(by, by)
    if column not in jobs:
        raise InputError(f"The jobs have no {column} column to group by.")
    return jobs[column]


def _jain(by: str, jobs: pd.DataFrame) -> float:
    """Of the groups' speeds, each the inverse of its mean bounded slowdown. 1 is even."""
    slowdowns = pd.Series(bounded_slowdown(jobs), jobs.index).groupby(_groups(jobs, by)).mean()
    speeds = 1 / slowdowns.dropna()
    return speeds.sum() ** 2 / (len(speeds) * (speeds**2).sum()) if len(speeds) else math.nan


_METRICS: dict[str, Callable[[pd.DataFrame], float]] = {
    "response_time": lambda jobs: jobs["response_time"].mean(),
    "start_delay": lambda jobs: (jobs["start_time"] - ready_times(jobs)).mean(),
    "bounded_slowdown": lambda jobs: pd.Series(bounded_slowdown(jobs)).mean(),
    "jain_owner": partial(_jain, "owner"),
    "jain_scheduler": partial(_jain, "scheduler"),
}


def parse_metric(name: str) -> tuple[str, str]:
    """A built-in metric's name, and what it is grouped by, if anything."""
    base, _, by = "_".join(name.split()).partition("_by_")
    if base not in _METRICS:
        raise InputError(f"{name!r} is not a built-in metric. {suggestion(base, _METRICS)}")
    return base, by


def metric(record: Record, name: str) -> float | dict[str, float]:
    base, by = parse_metric(name)
    jobs = record.jobs[record.jobs["measured"]]
    if not by:
        return float(_METRICS[base](jobs))
    groups = jobs.groupby(_groups(jobs, by), observed=True)
    if groups.ngroups > MAX_GROUPS:
        raise InputError(f"{name} has {groups.ngroups:,} groups. The most is {MAX_GROUPS:,}.")
    return {str(group): float(_METRICS[base](rows)) for group, rows in groups}
