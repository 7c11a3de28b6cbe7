"""The summary's main figures follow from the tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.audit.precedence import arrivals
from conflict_sched.result.record import STATUSES, Record, ready_times


def check(record: Record) -> Iterator[str]:
    jobs, attempts = record.tables["jobs"], record.tables["attempts"]
    begin = jobs["submit_time"].min() + record.scenario["workload"]["warmup"]
    is_measured = arrivals(record) >= begin
    wrong = jobs["measured"] != is_measured
    yield from fault(jobs[wrong], "job_id", "On the wrong side of the warm-up")
    jobs = jobs[is_measured]
    attempts = attempts[attempts["job_id"].isin(jobs["job_id"])]
    figures = _of_jobs(jobs) | _of_attempts(attempts, jobs) | _of_cell(record, attempts, begin)
    for field, value in figures.items():
        if field not in record.summary and field.endswith(("_delay", "_slowdown")):
            continue  # the first release had no such figures
        stated = record.summary[field]
        # Utilisation is a sum of differences between large times.
        slack = 1e-6 if field == "utilisation" else 0.0
        if not np.isclose(np.nan if stated is None else stated, value, 1e-9, slack, equal_nan=True):
            yield f"The summary has {field} = {stated}, but the tables give {value}."


def _of_jobs(jobs: pd.DataFrame) -> dict[str, Any]:
    response = jobs["finish_time"] - ready_times(jobs)
    deadline = jobs.get("deadline", pd.Series(np.nan, jobs.index))
    return {
        "jobs": len(jobs),
        "tasks": jobs["tasks"].sum(),
        **{f"{status}_jobs": (jobs["status"] == status).sum() for status in STATUSES},
        "unfinished_jobs": (jobs["status"] != "finished").sum(),
        "mean_response_time": response.mean(),
        **{f"p{rank}_response_time": response.quantile(rank / 100) for rank in (50, 90, 99)},
        "mean_start_delay": (jobs["start_time"] - ready_times(jobs)).mean(),
        "mean_bounded_slowdown": (response / jobs["longest_task"].clip(10)).clip(1).mean(),
        "missed_deadlines": deadline.count() - (jobs["finish_time"] <= deadline).sum(),
    }


def _of_attempts(attempts: pd.DataFrame, jobs: pd.DataFrame) -> dict[str, Any]:
    rejected = attempts["claims"] - attempts["accepted"] + attempts.get("refused", 0)
    failed = (rejected > 0).sum()
    successful = (attempts["claims"] > 0).sum() - failed
    first = attempts.groupby("job_id")["start_time"].min()
    return {
        "attempts": len(attempts),
        "conflicts": rejected.sum(),
        "conflict_fraction": failed / successful if successful else np.nan if failed else 0.0,
        "mean_wait": (jobs["job_id"].map(first) - ready_times(jobs)).mean(),
    }


def _of_cell(record: Record, attempts: pd.DataFrame, begin: float) -> dict[str, Any]:
    containers = record.tables["containers"]
    ends = (one["end_time"].to_numpy() - begin for one in (containers, attempts))
    span = max(end.max(initial=0.0) for end in ends)
    resource, *_ = record.summary["utilisation_by_resource"]
    seconds = containers["end_time"].clip(begin) - containers["start_time"].clip(begin)
    whole = record.tables["machines"][resource].sum() * span
    held = (seconds * containers[resource]).sum()
    return {"span": span, "utilisation": held / whole if whole else 0.0}
