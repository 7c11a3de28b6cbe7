"""Where a job's time went, from its attempts and its containers."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
import pandas as pd

from conflict_sched.result.record import Record, ready_times
from conflict_sched.result.settings import by_scheduler, pulls, starts_at_commit
from conflict_sched.result.waits import BLOCKING, waits

#: Every explanation has these. The others in `_WAITS` appear only where a job spent time in them.
PHASES = ("queue", "deciding", "conflicts", "waiting for room", "running")
_QUEUE, _DECIDING, _CONFLICTS, _ROOM, _RUNNING = PHASES
_CLAIMS = "waiting for claims to start"
_WAITS = {
    "conflict": _CONFLICTS,
    "room": _ROOM,
    "quota": "held by a quota",
    "admission": "waiting for admission",
    "scheduler": "put off by its scheduler",
    "claims": _CLAIMS,
}


def phases_of(record: Record, jobs: pd.DataFrame) -> Iterator[pd.Series]:
    """For each of these jobs, the seconds in each phase, from when it was ready to its end."""
    tables = [t[t["job_id"].isin(jobs["job_id"])] for t in (record.attempts, record.containers)]
    line = cache(partial(waits, record))
    for (_, job), ready in zip(jobs.iterrows(), ready_times(jobs), strict=True):
        attempts, containers = (t[t["job_id"] == job["job_id"]] for t in tables)
        # A job that never became ready spent no time in any phase.
        begin = job["submit_time"] if np.isnan(ready) else ready
        yield _phases(record, job, begin, attempts, containers, _waits_ahead(record, job, line))


def _phases(
    record: Record,
    job: pd.Series,
    begin: float,
    attempts: pd.DataFrame,
    containers: pd.DataFrame,
    ahead: tuple[np.ndarray, np.ndarray],
) -> pd.Series:
    starts, ends = (np.sort(containers[name].to_numpy()) for name in ("start_time", "end_time"))
    last = job["finish_time"]
    if pd.isna(last):
        last = np.max([begin, *attempts["end_time"], *ends[-1:]])
    marks = pd.DataFrame(_marks(attempts, starts), columns=["until", "phase", "is_pause"])

    # Between two of these times, nothing that decides the phase changes.
    times = np.concatenate([[begin, last], marks["until"], starts, ends, *ahead])
    times = np.unique(times.clip(begin, last))
    at = times[:-1]
    marks = marks.iloc[marks["until"].cummax().searchsorted(at, "right")]
    phase, holds = marks["phase"].to_numpy(object), _is_within(at, starts, ends)
    phase = np.where(~holds & (phase == _RUNNING), _ROOM, phase)
    is_behind = marks["is_pause"].to_numpy() & ~holds & _is_within(at, *ahead)
    phase[is_behind & np.isin(phase, [_ROOM, _CONFLICTS])] = _QUEUE
    # Any container of a job that pulls takes its next task, so no task waits for a certain one.
    if pulls(record):
        phase[holds] = _RUNNING

    seconds = pd.Series(np.diff(times), name="seconds").groupby(phase).sum()
    names = dict.fromkeys([_QUEUE, _DECIDING, *_WAITS.values(), _RUNNING])
    shown = [name for name in names if name in PHASES or name in seconds]
    return seconds.reindex(shown, fill_value=0.0)


def _marks(attempts: pd.DataFrame, starts: np.ndarray) -> Iterator[tuple[float, str, bool]]:
    """The end of each stretch of time, its phase, and whether it is a pause between attempts.

    A retry, with the pause before it, is put down to the reason that the attempt before gave.
    """
    cause, pending, is_whole = _DECIDING, -np.inf, False
    ready = [*attempts["ready_time"], np.inf]
    yield ready[0], _QUEUE, False
    for one, again in zip(attempts.itertuples(), ready[1:], strict=True):
        yield one.start_time, _QUEUE, False
        yield one.end_time, _DECIDING if cause == _RUNNING else cause, False
        cause = _WAITS.get(one.wait_reason, _RUNNING)
        if one.wait_reason == "claims":
            # Claims can outlast later attempts, as when Apollo looks for a machine for a duplicate.
            first = starts.searchsorted(one.end_time)
            stop = max(first + min(one.accepted, one.requested), starts.searchsorted(again))
            started = starts[first:stop]
            pending = max(pending, started[-1] if len(started) else again)
            is_whole = one.accepted >= one.requested
        if cause in (_CLAIMS, _ROOM) and pending >= one.end_time:
            yield min(pending, again), _CLAIMS, True
            cause = _CLAIMS if pending > again else _RUNNING if is_whole else _ROOM
        yield again, cause, True


def _waits_ahead(
    record: Record, job: pd.Series, all_waits: Callable[[], pd.DataFrame]
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted beginnings and ends of the waits of the jobs that could block this one."""
    queue = by_scheduler(record, "queue")[job["scheduler"]]
    if queue not in BLOCKING or not starts_at_commit(record):
        return np.empty(0), np.empty(0)
    line = all_waits()
    rank = line["rank"][line["job_id"] == job["job_id"]].min()
    line = line[(line["scheduler"] == job["scheduler"]) & (line["rank"] < rank)]
    line = line[line["since"] < line["end_time"]]
    return np.sort(line["since"]), np.sort(line["end_time"])


def _is_within(times: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return starts.searchsorted(times, "right") > ends.searchsorted(times, "right")


def resizes(record: Record, job: pd.Series, attempts: pd.DataFrame) -> pd.DataFrame:
    """Each change in the size that an elastic job's scheduler chose for it, once it had started."""
    is_elastic = record.scenario["jobs"].get("elastic", False) and not job.get("gang", False)
    has_started = attempts["accepted"].cumsum() > 0
    is_too_late = attempts["end_time"] >= job["finish_time"]
    is_sized = (attempts["wait_reason"] != "scheduler") & (attempts["containers"] > 0)
    sized = attempts[has_started & ~is_too_late & is_sized & is_elastic]
    times, sizes = sized["end_time"].to_numpy(), sized["containers"].to_numpy()
    changes = pd.DataFrame({"time": times[1:], "from": sizes[:-1], "to": sizes[1:]})
    return changes[changes["from"] != changes["to"]].reset_index(drop=True)
