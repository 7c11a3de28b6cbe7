"""From task events to jobs: the import rule that Google's 2011 and 2019 traces share.

Events arrive a slice at a time, in order of time. Only a short record of each task is kept.
"""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conflict_sched.workload.model.accounting import account
from conflict_sched.workload.model.jobs import checked_jobs
from conflict_sched.workload.model.workload import USUAL_MACHINE, Workload
from conflict_sched.workload.parsing.tables import SourceTable

Ints = NDArray[np.int64]

SUBMIT, SCHEDULE, END, OTHER = range(4)
MICROSECONDS = 1e6
#: The time of whatever happened after the trace. 0 is the time of whatever happened before it.
AFTER = 2**63 - 1
#: A task's key is its job's number above these bits, and its own index in them.
INDEX_BITS = 32
_JOBS_PER_MERGE = 20_000


class _Tasks(NamedTuple):
    """What one slice says of each task in it, in order of key."""

    key: Ints
    rows: NDArray[np.int32]
    #: Of its last run in the slice, if that has ended. Otherwise NaN.
    duration: NDArray[np.float64]


class TaskHistory:
    """Folds tables of `time, job, index, kind, cpu, memory, priority`, perhaps `owner, apart`."""

    def __init__(self, service_priority: int) -> None:
        self._service_priority = service_priority
        self.first_time = AFTER
        self.last_time = 0
        self._read = 0
        self._left_out: Counter[str] = Counter()
        self._blank_requests = 0
        self._numbers: dict[int, int] = {}  # by job id; -1 for a job that is not replayed
        self._submissions: list[pd.DataFrame] = []
        self._requests: list[pd.DataFrame] = []
        self._slices: list[_Tasks] = []
        self._running_key = self._running_since = np.empty(0, np.int64)
        self._jobs = 0

    def leave_out(self, reason: str, rows: int) -> None:
        self._read += rows
        self._left_out[reason] += rows

    def add(self, events: pd.DataFrame) -> None:
        if (late := events["time"] == AFTER).any():
            self.leave_out("after the end of the trace", int(late.sum()))
            events = events[~late]
        if events.empty:
            return
        self.first_time = min(self.first_time, int(events["time"].iloc[0]))
        self.last_time = int(events["time"].iloc[-1])
        number = self._number_jobs(events)
        self.leave_out("job submitted before these files begin", int((number < 0).sum()))
        events, number = events[number >= 0], number[number >= 0]
        self._read += len(events)
        self._blank_requests += int((events["cpu"].isna() | events["memory"].isna()).sum())
        self._requests.append(events[["cpu", "memory"]].groupby(number).max())
        key = number << INDEX_BITS | events["index"].to_numpy()
        self._follow_tasks(key, events["time"].to_numpy(), events["kind"].to_numpy())

    def _number_jobs(self, events: pd.DataFrame) -> Ints:
        """Each event's job as a number, given in order of submission."""
        codes, ids = pd.factorize(events["job"])
        firsts = events.drop_duplicates("job")
        new = firsts[np.array([job not in self._numbers for job in ids.tolist()])]
        submitted = new[(new["kind"] == SUBMIT) & (new["time"] > 0)].sort_values(["time", "job"])
        self._numbers.update(dict.fromkeys(new["job"].tolist(), -1))
        self._numbers.update((job, n) for n, job in enumerate(submitted["job"], self._jobs))
        self._jobs += len(submitted)
        self._submissions.append(submitted)
        return np.array([self._numbers[job] for job in ids.tolist()])[codes]

    def _follow_tasks(self, key: Ints, time: Ints, kind: NDArray[np.int8]) -> None:
        if not len(key):
            return
        # A task that is still running enters this slice as if it had just been scheduled.
        carried = len(self._running_key)
        key = np.concatenate([self._running_key, key])
        order = np.argsort(key, kind="stable")
        key = key[order]
        time = np.concatenate([self._running_since, time])[order]
        kind = np.concatenate([np.full(carried, SCHEDULE, np.int8), kind])[order]

        first = _group_starts(key)
        position = np.arange(len(key))
        start = np.maximum.reduceat(np.where(kind == SCHEDULE, position, -1), first)
        later = position > np.repeat(start, np.diff(first, append=len(key)))
        end = np.minimum.reduceat(np.where(later & (kind == END), position, len(key)), first)
        ended, running = (start >= 0) & (end < len(key)), (start >= 0) & (end == len(key))

        duration = np.full(len(first), np.nan)
        duration[ended] = (time[end[ended]] - time[start[ended]]) / MICROSECONDS
        rows = np.add.reduceat(order >= carried, first, dtype=np.int32)
        self._slices.append(_Tasks(key[first][rows > 0], rows[rows > 0], duration[rows > 0]))
        self._running_key, self._running_since = key[start[running]], time[start[running]]

    def workload(self, source: str, table_name: str) -> Workload:
        """The jobs so far. Tasks that are still running are cut at the last time seen."""
        cut = (self.last_time - self._running_since) / MICROSECONDS
        self._slices.append(_Tasks(self._running_key, np.zeros(len(cut), np.int32), cut))
        tasks = np.zeros(self._jobs, np.int64)
        durations, used, never, never_rows = [np.empty(0)], 0, 0, 0
        for low in range(0, self._jobs, _JOBS_PER_MERGE):
            merged = self._merge(low, low + _JOBS_PER_MERGE)
            ran = ~np.isnan(merged.duration)
            tasks += np.bincount(merged.key[ran] >> INDEX_BITS, minlength=self._jobs)
            durations.append(merged.duration[ran])
            used += int(merged.rows[ran].sum())
            never += int((~ran).sum())
            never_rows += int(merged.rows[~ran].sum())
        self._slices.clear()
        task_durations = np.concatenate(durations)
        del durations

        jobs = self._job_table(tasks, task_durations)
        workload = checked_jobs(SourceTable(jobs, source), ("cpu", "memory"), task_durations)
        rows = account(self._read, used, {**self._left_out, "task never scheduled": never_rows})
        notes = {
            "tasks cut at the end of the files": len(cut),
            "tasks never scheduled": never,
            "jobs never scheduled": self._jobs - len(jobs),
            "jobs submitted before these files begin": len(self._numbers) - self._jobs,
            "jobs whose tasks must run apart, which is not modelled": self._apart(tasks),
            "events of later jobs with a blank request": self._blank_requests,
        }
        # Requests are shares of the largest machine, which is thus all that is known of any.
        extras = {USUAL_MACHINE: pd.DataFrame({"cpu": [1.0], "memory": 1.0})}
        return replace(workload, extras=extras, report={"rows": {table_name: rows}, "notes": notes})

    def _apart(self, tasks: Ints) -> int:
        flags = [jobs["apart"] for jobs in self._submissions if "apart" in jobs]
        return int(pd.concat(flags)[tasks > 1].eq(1).sum()) if flags else 0

    def _merge(self, low: int, high: int) -> _Tasks:
        """One record for each task of these jobs. A few jobs at a time keep the sort small."""
        pieces = []
        for tasks in self._slices:
            begin, end = np.searchsorted(tasks.key, [low << INDEX_BITS, high << INDEX_BITS])
            pieces.append([column[begin:end] for column in tasks])
        key, rows, duration = map(np.concatenate, zip(*pieces, strict=True))
        order = np.argsort(key, kind="stable")
        key, rows, duration = key[order], rows[order], duration[order]
        first = _group_starts(key)
        last_run = np.maximum.reduceat(np.where(np.isnan(duration), -1, np.arange(len(key))), first)
        last_duration = np.where(last_run >= 0, duration[last_run], np.nan)
        return _Tasks(key[first], np.add.reduceat(rows, first), last_duration)

    def _job_table(self, tasks: Ints, durations: NDArray[np.float64]) -> pd.DataFrame:
        if not tasks.any():
            names = ["job_id", "submit_time", "tasks", "duration", "cpu", "memory", "priority"]
            return pd.DataFrame(columns=names, dtype=np.int64)
        submitted = pd.concat(self._submissions, ignore_index=True)[tasks > 0]
        tasks = tasks[tasks > 0]
        requests = pd.concat(self._requests).groupby(level=0).max().fillna(0.0)
        columns: dict[str, Any] = {
            "job_id": submitted["job"],
            "submit_time": submitted["time"] / MICROSECONDS,
            "tasks": tasks,
            "duration": np.add.reduceat(durations, np.cumsum(tasks) - tasks) / tasks,
            "job_class": np.where(
                submitted["priority"] >= self._service_priority, "service", "batch"
            ),
            "priority": submitted["priority"],
        }
        if "owner" in submitted:
            columns["owner"] = submitted["owner"]
        return pd.DataFrame(columns).join(requests)


def _group_starts(key: Ints) -> NDArray[np.intp]:
    return np.flatnonzero(np.diff(key, prepend=-1))
