"""Means over seeds, with 95% intervals from Student's t."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from conflict_sched.errors import InputError, suggestion
from conflict_sched.game.student import interval

RESPONSE_TIME = "mean_response_time"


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


def check_metric(results: pd.DataFrame, keys: Sequence[str], metric: str, of: str = "the") -> None:
    known = [name for name in results.select_dtypes("number") if name not in (*keys, "seed")]
    if not known:
        raise InputError("Every run failed, so there is nothing to average. See the error column.")
    if metric not in known:
        hint = suggestion(metric, known)
        raise InputError(f"{metric!r} is not a figure of {of} summary. {hint}")
