"""Means over seeds, with 95% intervals from Student's t."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conflict_sched.errors import InputError, suggestion
from conflict_sched.game.student import interval, linear_ratios

RESPONSE_TIME = "mean_response_time"
WORKFLOW_RESPONSE_TIME = "mean_workflow_response_time"
Interval = tuple[float, float, float]


def objective(results: pd.DataFrame) -> str:
    """The default metric: the response time of workflows if every run has them, else of jobs."""
    if "workflows" not in results:
        return RESPONSE_TIME
    is_staged = results["workflows"].notna() | results["unfinished_jobs"].isna()
    return WORKFLOW_RESPONSE_TIME if is_staged.all() else RESPONSE_TIME


def left_out_of(metric: str) -> str:
    """The figure that counts what a mean over the finished ones leaves out."""
    of_workflows = metric.endswith(("_workflow_response_time", "_workflow_stretch"))
    return "unfinished_workflows" if of_workflows else "unfinished_jobs"


def means(results: pd.DataFrame, keys: Sequence[str], metric: str) -> pd.DataFrame:
    """A row for each combination of `keys`, over those of its runs that did not fail."""
    check_metric(results, keys, metric)
    left_out = list(dict.fromkeys(["unfinished_jobs", left_out_of(metric)]))
    left_out = [name for name in left_out if name in results]
    values, *unfinished = (results[name].to_numpy(np.float64) for name in (metric, *left_out))
    groups = results.groupby(list(keys), sort=False).ngroup() if keys else np.zeros(len(results))
    firsts, rows = [], []
    for _, positions in sorted(results.groupby(np.asarray(groups)).indices.items()):
        ended = positions[~np.isnan(unfinished[0][positions])]
        firsts.append(positions[0])
        rows.append(
            (len(ended), *interval(values[ended]), *(interval(n[ended])[0] for n in unfinished))
        )
    figures = pd.DataFrame(rows, columns=["seeds", "mean", "low", "high", *left_out])
    return results[list(keys)].iloc[firsts].reset_index(drop=True).join(figures)


def ratio_interval(ours: NDArray[np.float64], theirs: NDArray[np.float64]) -> Interval:
    """The ratio of two means over the same seeds, and its interval. NaN if there is no ratio."""
    if not len(theirs) or theirs.mean() == 0:
        return np.nan, np.nan, np.nan
    _, low, high = interval(linear_ratios(ours, theirs))
    return float(ours.mean() / theirs.mean()), low, high


def check_metric(results: pd.DataFrame, keys: Sequence[str], metric: str, of: str = "the") -> None:
    known = [name for name in results.select_dtypes("number") if name not in (*keys, "seed")]
    if not known:
        raise InputError("Every run failed, so there is nothing to average. See the error column.")
    if metric not in known:
        hint = suggestion(metric, known)
        raise InputError(f"{metric!r} is not a figure of {of} summary. {hint}")
