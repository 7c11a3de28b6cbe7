"""Means over seeds, with 95% intervals from Student's t."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from conflict_sched.errors import InputError, suggestion

RESPONSE_TIME = "mean_response_time"


def interval(values: ArrayLike) -> tuple[float, float, float]:
    """The mean, and the ends of its 95% interval. One value has no interval; a NaN, no mean."""
    sample = np.asarray(values, dtype=np.float64)
    if len(sample) < 2:
        return float(sample[0]) if len(sample) else math.nan, math.nan, math.nan
    mean = float(sample.mean())
    margin = float(stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / math.sqrt(len(sample)))
    return mean, mean - margin, mean + margin


def means(results: pd.DataFrame, keys: Sequence[str], metric: str) -> pd.DataFrame:
    """A row for each combination of `keys`, over those of its runs that did not fail."""
    check_metric(results, keys, metric)
    values, unfinished = (
        results[name].to_numpy(np.float64) for name in (metric, "unfinished_jobs")
    )
    groups = results.groupby(list(keys), sort=False).ngroup() if keys else np.zeros(len(results))
    firsts, rows = [], []
    for _, positions in sorted(results.groupby(np.asarray(groups)).indices.items()):
        ended = positions[~np.isnan(unfinished[positions])]
        firsts.append(positions[0])
        rows.append((len(ended), *interval(values[ended]), interval(unfinished[ended])[0]))
    figures = pd.DataFrame(rows, columns=["seeds", "mean", "low", "high", "unfinished_jobs"])
    return results[list(keys)].iloc[firsts].reset_index(drop=True).join(figures)


def check_metric(results: pd.DataFrame, keys: Sequence[str], metric: str) -> None:
    known = [name for name in results.select_dtypes("number") if name not in (*keys, "seed")]
    if not known:
        raise InputError("Every run failed, so there is nothing to average. See the error column.")
    if metric not in known:
        raise InputError(f"{metric!r} is not a figure of the summary. {suggestion(metric, known)}")
