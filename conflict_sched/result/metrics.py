"""Built-in metrics of a run's jobs, over all of them or by group."""

import math
import re
from collections.abc import Callable
from functools import partial
from operator import itemgetter

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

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


def _start_delay(jobs: pd.DataFrame) -> pd.Series:
    return jobs["start_time"] - ready_times(jobs)


_OF_A_JOB: dict[str, Callable[[pd.DataFrame], ArrayLike]] = {
    "response_time": itemgetter("response_time"),
    "start_delay": _start_delay,
    "wait": itemgetter("wait"),
    "bounded_slowdown": bounded_slowdown,
}
#: Ends the name of a percentile in which unfinished jobs count too, as in p95_start_delay_of_all.
OF_ALL = "_of_all"
PERCENTILE = re.compile(rf"p([1-9]\d?|100|999)_({'|'.join(_OF_A_JOB)})")


def _percentile(rank: str, quantity: str, jobs: pd.DataFrame) -> float:
    """The least that so many of the jobs keep within. One that did not finish keeps within none."""
    values = np.where(jobs["status"] == "finished", _OF_A_JOB[quantity](jobs), math.inf)
    within = -(-len(values) * int(rank) // (1000 if rank == "999" else 100))
    return float(np.partition(values, within - 1)[within - 1]) if within else math.nan


_METRICS: dict[str, Callable[[pd.DataFrame], float]] = {
    "response_time": lambda jobs: jobs["response_time"].mean(),
    "start_delay": lambda jobs: _start_delay(jobs).mean(),
    "bounded_slowdown": lambda jobs: pd.Series(bounded_slowdown(jobs)).mean(),
    "jain_owner": partial(_jain, "owner"),
    "jain_scheduler": partial(_jain, "scheduler"),
}


def parse_metric(name: str) -> tuple[Callable[[pd.DataFrame], float], str]:
    """A built-in metric as a function of jobs, and what it is grouped by, if anything."""
    base, _, by = "_".join(name.split()).partition("_by_")
    if base.endswith(OF_ALL) and (found := PERCENTILE.fullmatch(base.removesuffix(OF_ALL))):
        return partial(_percentile, *found.groups()), by
    if base not in _METRICS:
        known = [*_METRICS, *(f"p95_{quantity}{OF_ALL}" for quantity in _OF_A_JOB)]
        raise InputError(f"{name!r} is not a built-in metric. {suggestion(base, known)}")
    return _METRICS[base], by


def metric(record: Record, name: str) -> float | dict[str, float]:
    measure, by = parse_metric(name)
    jobs = record.jobs[record.jobs["measured"]]
    if not by:
        return float(measure(jobs))
    groups = jobs.groupby(_groups(jobs, by), observed=True)
    if groups.ngroups > MAX_GROUPS:
        raise InputError(f"{name} has {groups.ngroups:,} groups. The most is {MAX_GROUPS:,}.")
    return {str(group): float(measure(rows)) for group, rows in groups}
