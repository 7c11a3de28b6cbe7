"""The wait before each attempt: when a job had no container, and which job was ahead of it."""

import heapq
from collections.abc import Iterable

import numpy as np
import pandas as pd

from conflict_sched.result.record import Record, ready_times
from conflict_sched.result.settings import (
    books,
    by_scheduler,
    preempts_by_priority,
    starts_at_commit,
)

#: The queues in which the first job that has no container, the head, holds back the others.
BLOCKING = ("fcfs", "easy")
NOBODY = -1


def waits(record: Record) -> pd.DataFrame:
    """The attempts table, for a run whose claims start at commit, with these further columns.

    `job` is the row of the jobs table, and `rank` its place in the order of `fcfs`. `paused` is the
    end of the job's attempt before, and `emptied` that of the last container it had got by then.
    From `since` until the attempt, the job had no container and nothing held it back: the time is
    infinite if that is not certain. It may have been so from `perhaps_since`.
    """
    jobs, attempts = record.jobs, record.attempts.reset_index(drop=True)
    job = pd.Index(jobs["job_id"]).get_indexer(attempts["job_id"])
    ready, won = attempts["ready_time"].astype(float), attempts["accepted"] > 0
    ends = record.containers.groupby(["job_id", "start_time"])["end_time"].max().rename("last")
    last = attempts.join(ends, on=["job_id", "end_time"])["last"].astype(float)

    def before(column: pd.Series, first: object) -> pd.Series:
        return column.groupby(job).shift(fill_value=first)

    emptied = before(last.where(won).fillna(-np.inf).groupby(job).cummax(), -np.inf)
    emptied = emptied.mask(
        _is_evicted_later(record, attempts, emptied), np.nextafter(emptied, np.inf)
    )
    paused = before(attempts["end_time"].astype(float), np.nan).fillna(ready)
    reason = attempts["wait_reason"]
    was_held = before(reason.isin(["quota", "scheduler", "admission"]), False)
    is_empty = emptied <= ready
    had_failed = before(is_empty & ~won & reason.isin(["room", "conflict"]), False)
    rank = _ranks(record)[job]
    # A part that follows is queued by its leader's attempt, which may begin at that very instant.
    is_certain = is_empty & ~was_held & (rank >= 0)
    return attempts.assign(
        job=job,
        rank=rank,
        queue=attempts["scheduler"].map(by_scheduler(record, "queue", "ready")),
        paused=paused,
        emptied=emptied,
        since=paused.where(had_failed, ready.where(is_certain, np.inf)),
        perhaps_since=np.maximum(emptied, ready.where(was_held, paused)),
        had_failed=had_failed,
        follows_parents=_follows_parents(jobs)[job],
        row_before=before(attempts.index.to_series(), NOBODY),
    )


def _follows_parents(jobs: pd.DataFrame) -> np.ndarray:
    """Whether a parent's end may be what made each job ready."""
    has_parents = jobs["parents"] != "" if "parents" in jobs else False
    return (has_parents & ready_times(jobs).notna()).to_numpy()


def _is_evicted_later(record: Record, attempts: pd.DataFrame, times: pd.Series) -> np.ndarray:
    """For each attempt, whether a later one evicted its job at the given time.

    Decisions may take no time, so a job can lose its container at the instant of its own attempt.
    """
    if "evictions" not in record.tables or record.tables["evictions"].empty:
        return np.zeros(len(attempts), bool)
    won = attempts.loc[attempts["accepted"] > 0, ["job_id", "end_time"]]
    takers = won.set_axis(["evicted_by", "time"], axis=1).reset_index(names="row")
    last = record.tables["evictions"].merge(takers).groupby(["job_id", "time"])["row"].max()
    rows = attempts[["job_id"]].assign(time=times).join(last, on=["job_id", "time"])["row"]
    return (rows > attempts.index).to_numpy()


def _ranks(record: Record) -> np.ndarray:
    jobs = record.jobs
    ranks = np.arange(len(jobs))
    if preempts_by_priority(record) and "priority" in jobs:
        ranks = jobs["priority"].fillna(0).rank(method="first", ascending=False).to_numpy()
    if "part_of" not in jobs:
        return ranks
    # The first part of a job to be tried is its leader. The others go ahead of everything.
    tried = pd.Index(record.attempts["job_id"].unique()).get_indexer(jobs["job_id"])
    order = pd.Series(tried, jobs.index).where(tried >= 0, np.inf)
    follows = (order > order.groupby(jobs["part_of"]).transform("min")) & (jobs["part_of"] != "")
    return np.where(follows, np.arange(len(jobs)) - len(jobs), ranks)


def first_waiting(
    since: Iterable[float], until: Iterable[float], rank: Iterable[float], points: np.ndarray
) -> np.ndarray:
    """For each ascending point, the place of the wait of least rank that holds it, or NOBODY."""
    spans = zip(since, until, rank, strict=True)
    coming = [(a, order, b, place) for place, (a, b, order) in enumerate(spans) if a < b]
    coming.sort(reverse=True)
    heap: list[tuple[float, float, int]] = []
    first = np.full(len(points), NOBODY)
    for index, point in enumerate(points.tolist()):
        while coming and coming[-1][0] <= point:
            heapq.heappush(heap, coming.pop()[1:])
        while heap and heap[0][1] <= point:
            heapq.heappop(heap)
        if heap:
            first[index] = heap[0][2]
    return first


def heads(line: pd.DataFrame, certain_only: bool) -> np.ndarray:
    """For each of one scheduler's `waits`, the place of that of a job that it passed, or NOBODY.

    With `certain_only` that is the first job that is known to have been waiting. Otherwise it is
    the head, and NOBODY where a job that may have been waiting leaves the head in doubt.
    """
    starts, places = line["start_time"].to_numpy(), np.arange(len(line))
    # Several decisions can begin at one instant, so waits are measured in attempts, not seconds.
    # A decision sees the arrivals of its instant, but may itself cause that instant's evictions,
    # or start a parent that takes no time.
    begins = np.select(
        [line["had_failed"], (line["row_before"] == NOBODY) & ~line["follows_parents"]],
        [line.index.searchsorted(line["row_before"]) + 1, starts.searchsorted(line["since"])],
        starts.searchsorted(line["since"], "right"),
    )
    doubted = begins if certain_only else starts.searchsorted(line["perhaps_since"])
    rank = line["rank"].to_numpy()
    head = first_waiting(doubted, places, rank, places)
    return np.where((head != NOBODY) & (begins[head] <= places) & (rank[head] < rank), head, NOBODY)


def inferred_reasons(record: Record) -> pd.Series:
    """The column `wait_reason`, for the attempts of a release that did not record it.

    Those releases counted a job's quota holds, but did not mark them. If a job had any, each
    attempt that claimed nothing before its first grant is taken for one.
    """
    jobs, attempts = record.jobs.drop_duplicates("job_id").set_index("job_id"), record.attempts
    job, claims, accepted = attempts["job_id"], attempts["claims"], attempts["accepted"]
    lost, unplanned = claims - accepted, attempts["requested"] - claims
    goes_on = job.duplicated(keep="last")
    is_refused = goes_on & (claims == 0) & (accepted.groupby(job).cumsum() == 0)
    was_held = job.map(jobs["quota_holds"]) > 0 if "quota_holds" in jobs else False
    starts_later = job.map(jobs["placed_time"]) > attempts["end_time"]
    cases = {
        "scheduler": goes_on & attempts.get("put_off", pd.Series(np.nan, job.index)).notna(),
        "quota": is_refused & was_held,
        "admission": is_refused & books(record),
        "conflict": goes_on & (lost > unplanned.clip(0)),
        "room": goes_on & (unplanned > 0),
        "claims": starts_later & (accepted > 0) & (not starts_at_commit(record)),
    }
    reasons = pd.Series(np.select(list(cases.values()), list(cases), ""), job.index, "str")
    return reasons.where(reasons != "")
