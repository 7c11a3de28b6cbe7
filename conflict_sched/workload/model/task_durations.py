"""Tasks' own durations, which go along with a table of jobs while pandas edits it."""

import warnings
from contextlib import suppress
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.tables import SourceTable

Floats = NDArray[np.float64]
#: In the `attrs` of a workload's jobs, which pandas hands on to the tables that are made from them.
MARK = "conflict_sched.task_durations"
#: The column of a workload's jobs that tells of uneven tasks. Unlike `attrs`, it outlasts a merge
#: or a CSV file, so their loss can be seen.
LONGEST = "longest_task"
#: What no policy may read, since a scheduler cannot know it.
TRUE_TIMES = ("duration", LONGEST)


class TaskDurations(str):
    """The durations of one workload's tasks, to be found again by their jobs' ids.

    It is text because Parquet stores `attrs` as JSON. A table that was stored or pickled comes back
    with the bare text.
    """

    _jobs: pd.DataFrame
    _durations: Floats

    @classmethod
    def of(cls, jobs: pd.DataFrame, durations: Floats) -> Self:
        own = cls("The tasks of these jobs have durations of their own.")
        own._jobs, own._durations = jobs.copy(deep=False), durations
        own._jobs.attrs = {}
        return own

    def __deepcopy__(self, _: object) -> Self:
        # pandas copies `attrs` at every step.
        return self

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)

    def for_jobs(self, jobs: pd.DataFrame) -> Floats:
        """The tasks of an edited and checked table. They stretch with their job's `duration`."""
        rows, tasks = rows_in(self._jobs, jobs), jobs["tasks"].to_numpy()
        # A job that is new finds the last row, which matches nothing.
        counts = np.append(self._jobs["tasks"].to_numpy(np.int64), 0)
        before = np.append(self._jobs["duration"].to_numpy(np.float64), 0)[rows]
        after = jobs["duration"].to_numpy()
        is_found = counts[rows] == tasks
        if (is_lost := ~is_found & (tasks > 1)).any():
            lost = jobs["job_id"][is_lost]
            warnings.warn(
                f"{len(lost):,} of {len(jobs):,} jobs, such as {lost.iloc[0]}, "
                "are new or have another number of tasks, so each of their tasks takes the job's "
                "mean duration. To choose otherwise, give task_durations.",
                stacklevel=1,
            )
        is_kept = is_found & (before > 0)
        kept = self._durations[task_positions(counts, rows[is_kept])]
        durations = np.repeat(after, tasks)
        stretch = np.repeat(after[is_kept] / before[is_kept], tasks[is_kept])
        durations[np.repeat(is_kept, tasks)] = kept * stretch
        return durations


def marked(jobs: pd.DataFrame, durations: Floats | None) -> pd.DataFrame:
    """The table as a workload with these tasks holds it. The one that is given is not changed."""
    if durations is None and MARK not in jobs.attrs:
        return jobs
    earlier = jobs.attrs.get(MARK)
    is_current = isinstance(earlier, TaskDurations) and earlier._durations is durations
    jobs = jobs.copy(deep=False)
    jobs.attrs = {name: value for name, value in jobs.attrs.items() if name != MARK}
    if durations is None:
        return jobs.drop(columns=LONGEST, errors="ignore")
    if not (is_current and LONGEST in jobs):
        # Tasks that do not suit their jobs are refused by name when the workload is run.
        with suppress(LookupError, TypeError, ValueError):
            jobs[LONGEST] = longest(jobs, durations)
    jobs.attrs[MARK] = TaskDurations.of(jobs, durations)
    return jobs


def longest(jobs: pd.DataFrame, durations: Floats) -> Floats:
    tasks = jobs["tasks"].to_numpy()
    return np.maximum.reduceat(durations, np.cumsum(tasks) - tasks)


def brought_by(jobs: pd.DataFrame) -> TaskDurations | None:
    """The tasks of the workload that a table was made from, if pandas has handed them on."""
    mark = jobs.attrs.get(MARK)
    return mark if isinstance(mark, TaskDurations) else None


def warn_if_lost(table: SourceTable) -> None:
    """For a table without tasks' durations. Its `longest_task` may show that they were uneven."""
    if LONGEST not in table.frame:
        return
    tasks, mean, most = (
        pd.to_numeric(table.frame[name], errors="coerce") for name in ("tasks", "duration", LONGEST)
    )
    if uneven := ((tasks > 1) & ((most - mean).abs() > 1e-6 * mean)).sum():
        warnings.warn(
            f"{table.source} has lost its tasks' durations, as happens in a merge or a file: by "
            f"{LONGEST}, those of {uneven:,} jobs were uneven. Each task now takes its job's mean. "
            "To keep them, give the table to the replace method of the workload that it came from. "
            "If equal tasks are meant, drop that column.",
            stacklevel=1,
        )


def rows_in(earlier: pd.DataFrame, jobs: pd.DataFrame) -> NDArray[np.intp]:
    """For each of the jobs, the row of `earlier` that has its id, or -1."""
    ours, theirs = jobs["job_id"], earlier["job_id"]
    if ours.dtype != theirs.dtype:  # one new name turns a column of numbers into text
        ours, theirs = values.text(ours), values.text(theirs)
    return pd.Index(theirs).get_indexer(ours)


def task_positions(tasks: NDArray[np.int64], rows: NDArray[np.intp]) -> NDArray[np.int64]:
    """Where the tasks of these jobs are, in a list of all tasks job after job."""
    kept = tasks[rows]
    positions = np.repeat(np.cumsum(tasks)[rows] - np.cumsum(kept), kept)
    positions += np.arange(len(positions))
    return positions
