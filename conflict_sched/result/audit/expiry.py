"""A job ends as still pending only once it has expired, and none waits beyond that."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.record import STILL_PENDING, Record, ready_times
from conflict_sched.result.settings import starts_at_commit


def check(record: Record) -> Iterator[str]:
    if "pending_jobs" not in record.summary:  # an earlier release's `expires` was the user's own
        return
    jobs, attempts, expires = record.jobs, record.attempts, record.jobs["expires"]
    yield from fault(jobs[_has_expired(jobs) & expires.isna()], "job_id", "Expired, but cannot")
    if expires.isna().all() or attempts.empty or not starts_at_commit(record):
        return
    first = jobs["job_id"].map(attempts.query("accepted > 0").groupby("job_id")["start_time"].min())
    # One that becomes ready later, or waits for another part, still has an attempt.
    is_late = (first > expires) & (ready_times(jobs) <= expires) & (jobs.get("part_of", "") == "")
    yield from fault(jobs[is_late], "job_id", "Was first given room after it had expired")


def _has_expired(jobs: pd.DataFrame) -> pd.Series:
    reasons = jobs.get("status_reason", pd.Series("", jobs.index)).astype("str")
    return reasons.str.startswith(STILL_PENDING, na=False)


def is_line_in_doubt(record: Record, schedulers: pd.Series, times: pd.Series) -> np.ndarray:
    """A job that expired in a line may have been its head, and no later attempt shows that."""
    jobs, in_doubt = record.jobs[_has_expired(record.jobs)], np.zeros(len(times), bool)
    if jobs.empty:
        return in_doubt
    # One that expired in an attempt, or lost its room later, was in line until its last.
    last = jobs["job_id"].map(record.attempts.groupby("job_id")["end_time"].max())
    for name, own in jobs.assign(left=np.fmax(jobs["expires"], last)).groupby("scheduler"):
        come = np.sort(own["submit_time"]).searchsorted(times, "right")
        gone = np.sort(own["left"]).searchsorted(times)
        in_doubt |= (schedulers == name).to_numpy() & (come > gone)
    return in_doubt
