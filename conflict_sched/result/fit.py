"""How well a replay's starts agree with those that its log recorded."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.result.record import Record, ready_times
from conflict_sched.workload.model.stages import graph_of

Fit = dict[str, Any]

GOOD, POOR, LOAD_CHANGED = "good", "poor", "load changed"
#: The share of the recorded mean wait by which the simulated one may differ.
TOLERANCE = 0.2
#: Logs count whole seconds and a real job takes a few to launch, so an error this small is none.
NEGLIGIBLE_SECONDS = 10.0
MOST_PARTITIONS = 8
_NO_PARTITION = "(none)"
#: How a workload's report begins the changes after which its jobs compete as they never did.
_LOAD_CHANGES = ("sample of", "load scaled by")


def measure_fit(jobs: pd.DataFrame, workload_report: Mapping[str, Any]) -> Fit | None:
    """The summary's `fit`, or None if no measured job has a recorded start."""
    if "recorded_start" not in jobs or (waits := paired_waits(jobs)).empty:
        return None
    if any(one["change"].startswith(_LOAD_CHANGES) for one in workload_report.get("changes", [])):
        return {"verdict": LOAD_CHANGED, "jobs": len(waits)}
    (fit,) = _records(_by_group(waits, np.zeros(len(waits), np.int8))).values()
    if "partition" in jobs and (names := jobs.loc[waits.index, "partition"]).notna().any():
        partitions = _by_group(waits, names.astype("str").fillna(_NO_PARTITION))
        fit["partition_count"] = len(partitions)
        poor = partitions[partitions["verdict"] == POOR]
        fit["poor_partitions"] = len(poor)
        if 2 * poor["jobs"].sum() > fit["jobs"]:  # their errors may cancel in the whole
            fit["verdict"] = POOR
        fit["partitions"] = _records(_most_telling(partitions))
    if "recorded_pending" in jobs:
        fit |= _pending(jobs[jobs["measured"]])
        recorded = fit["recorded_pending"]
        if abs(fit["simulated_pending"] - recorded) > TOLERANCE * recorded:
            fit["verdict"] = POOR
    return fit


def is_pending(jobs: pd.DataFrame) -> pd.Series:
    """Whether a job that `expires` was left without room, then or as soon as that was certain."""
    return (jobs["status"] == "unschedulable") & pd.notna(jobs.get("expires", np.nan))


def _pending(jobs: pd.DataFrame) -> Fit:
    """Jobs that were added to the log's neither started there nor were pending."""
    recorded = jobs["recorded_pending"].eq(True)
    simulated = is_pending(jobs) & (recorded | jobs["recorded_start"].notna())
    return {"recorded_pending": int(recorded.sum()), "simulated_pending": int(simulated.sum())}


def fit_of(record: Record) -> Fit | None:
    """A run's fit. Releases whose summary had no `cell` stored none, so it is measured now."""
    if "cell" in record.summary:
        return record.summary.get("fit")
    return measure_fit(record.jobs, record.summary["workload_report"])


def paired_waits(jobs: pd.DataFrame) -> pd.DataFrame:
    """Of each measured job that really started: its `recorded` wait, and any `simulated` one."""
    recorded = jobs["recorded_start"] - _recorded_ready(jobs)
    waits = pd.DataFrame(
        {"recorded": recorded.clip(lower=0), "simulated": jobs["start_time"] - ready_times(jobs)}
    )
    return waits[jobs["measured"] & waits["recorded"].notna()]


def _recorded_ready(jobs: pd.DataFrame) -> np.ndarray:
    """A log has no ends, so a parent is taken to have run for as long as its longest task."""
    ready = jobs["submit_time"].to_numpy(np.float64, copy=True)
    if "ready_time" in jobs and (graph := graph_of(jobs)) is not None:
        parent, child = graph.edges()
        np.fmax.at(ready, child, (jobs["recorded_start"] + jobs["longest_task"]).to_numpy()[parent])
    return ready


def faults(fit: Any) -> dict[str, Any]:
    """Each test that makes a fit poor, and whether it does. `fit` may be a table of fits."""
    recorded = fit["recorded_mean_wait"]
    gap = abs(fit["simulated_mean_wait"] - recorded)
    return {
        "never_started": fit["never_started"] > 0,
        "mean_wait": gap > np.maximum(TOLERANCE * recorded, NEGLIGIBLE_SECONDS),
        # Errors can cancel in the mean. Beyond this, "no job waits" would predict starts better.
        "starts": fit["mean_start_error"] > np.maximum(recorded, NEGLIGIBLE_SECONDS),
    }


def _by_group(waits: pd.DataFrame, groups: Any) -> pd.DataFrame:
    """A row of figures for each group. Means are over the jobs that started in both."""
    both = waits.assign(
        recorded=waits["recorded"].where(waits["simulated"].notna()),
        error=(waits["simulated"] - waits["recorded"]).abs(),
    ).groupby(groups)
    means, size = both.mean(), both.size()
    recorded, simulated = means["recorded"], means["simulated"]
    table = pd.DataFrame(
        {
            "jobs": size,
            "never_started": size - both["simulated"].count(),
            "recorded_mean_wait": recorded,
            "simulated_mean_wait": simulated,
            "relative_error": (simulated - recorded) / recorded.where(recorded > 0),
            "mean_start_error": means["error"],
            "p90_start_error": both["error"].quantile(0.9),
        }
    )
    table.insert(0, "verdict", np.where(np.any(list(faults(table).values()), axis=0), POOR, GOOD))
    return table


def _most_telling(partitions: pd.DataFrame) -> pd.DataFrame:
    """Those with the most jobs that never started, and then with the most waiting in all."""
    longer = partitions[["recorded_mean_wait", "simulated_mean_wait"]].max(axis=1).fillna(0)
    order = np.lexsort((-longer * partitions["jobs"], -partitions["never_started"]))
    return partitions.iloc[order[:MOST_PARTITIONS]]


def _records(table: pd.DataFrame) -> dict[Any, Fit]:
    """JSON has no NaN, so a figure with nothing to go on is None."""
    return table.astype(object).where(table.notna(), None).to_dict("index")
