"""A workload: the jobs to replay, and the machines they came with."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from conflict_sched.workload.model.stages import graph_of
from conflict_sched.workload.model.task_durations import LONGEST, longest, marked, task_positions

if TYPE_CHECKING:
    from conflict_sched.workload.model.graph import Graph

PRIORITY = "priority"
#: In `extras`: one row that says what a machine is like, from a trace that may list none.
USUAL_MACHINE = "usual_machine"


@dataclass(frozen=True, eq=False, kw_only=True)
class Workload:
    """Checked jobs, in order of submission. Times are seconds, and resources in the source's units.

    `jobs` has `job_id` (integers or text), `submit_time`, `tasks`, `duration` (the mean over the
    job's tasks) and one column for each of `resources`, the shape of a container. It may also have:

    - `scheduler` (text): the scheduler that the job belongs to.
    - `job_class` (text): "batch" or "service".
    - `deadline`: on the clock of `submit_time`, and NaN where there is none.
    - `recorded_start`: likewise, when the job started in the real cell. No policy reads it.
    - `estimate`: the mean task duration that policies are told. Without it they are told the truth.
    - `base_containers`: the request that `global-cap` and `relative` grow.
    - `cpu_min`, `cpu_max`: between which a sizing policy may choose a container's CPU.
    - `param`: the size of the job's input, which predictors of run time learn from.
    - `priority` (integers): higher is more important. Read it through `Workload.priority`.
    - `gang` (bool): the job keeps one container a task, and they all start together.
    - `owner` (text), `gpu_models` (text, with "|" between models), `labels` (text, as
      "key=value;key=value") and `transfer_time`, for the policies that use them.
    - `gpu_required` (bool): the job runs on its `gpu_models` only, rather than slowly on others.
    - `one_per_machine` (bool): no two containers of this gang share a machine.
    - `exclusive` (bool): each container has its machine to itself.
    - `part_of` (text): jobs with the same name here arrive together, and start together.
    - `parents` (text, with ";" between ids): the jobs that must finish before this one is ready.
    - `workflow`: jobs with the same name here, or joined by `parents`, are stages of one workflow.
    - `partition`: where the machines have `partitions`, the job runs only on those in its own.
    - `time_limit`: the time that the job asked for, which its partition's `MaxTime` must allow.
    - `tolerations`, `node_affinity`, `preferred_nodes`, `anti_affinity` and `spread` (text): as in
      Kubernetes. The last two select jobs by their `pod_labels` and `namespace`.
    - `preempts` (bool): false for a job that evicts nobody, whatever its priority.
    - `expires`: on the clock of `submit_time`, when a job that has not started stays pending.
    - `parallelism` (integers): the most containers that the job has at once.
    - `scored_cpu`, `scored_memory`: the request as Kubernetes' score of resources counts it.
    - Any further column of the user's, which policies can read and results repeat.

    `task_durations` holds every task's duration, job after job. Without it a job's tasks are alike.
    With it, `jobs` also has `longest_task`, which follows from it, and which no policy reads.

    `machines` has `machine` (a unique integer or text) and a column for each resource. It may have
    `gpu_model` and `labels`, written as for jobs, `partitions` as "main|small", `taints`, and
    further numbers for policies to rank by.

    `machine_events` has `time`, `machine` and `up` (bool), in order of time.

    `extras` holds further tables, by name, for the policies that read them. In one that has a
    `job_id` column, a row goes wherever its job goes.
    """

    jobs: pd.DataFrame
    resources: tuple[str, ...] = ("cpu", "memory")
    task_durations: NDArray[np.float64] | None = None
    machines: pd.DataFrame | None = None
    machine_events: pd.DataFrame | None = None
    extras: dict[str, pd.DataFrame] = field(default_factory=dict)
    #: What tables and figures call it. A generated workload's name starts with "synthetic".
    name: str = "jobs"
    #: Where it came from, what was left out and what was changed, in values that JSON can hold.
    report: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.jobs, pd.DataFrame):  # anything else is refused by name when it is run
            object.__setattr__(self, "jobs", marked(self.jobs, self.task_durations))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __repr__(self) -> str:
        tasks = self.jobs["tasks"].sum()
        machines = 0 if self.machines is None else len(self.machines)
        size = f"{len(self.jobs):,} jobs, {tasks:,} tasks, {machines:,} machines"
        return f"<Workload {self.name!r}: {size}>"

    @property
    def system(self) -> str:
        """The value of `schedulers.system` that stands for what really ran these jobs."""
        # Rigid jobs with recorded starts are a batch system's log, whatever file they came in.
        is_log = {"gang", "recorded_start"} <= set(self.jobs) and self.jobs["gang"].all()
        return str(self.report.get("system", "batch" if is_log else "none"))

    @property
    def priority(self) -> NDArray[np.int64]:
        """Each job's priority, and 0 where there is none. Higher is more important."""
        column = self.jobs.get(PRIORITY)
        if column is None or column.dtype.kind != "i":
            return np.zeros(len(self.jobs), np.int64)
        return column.to_numpy(np.int64)

    @cached_property
    def graph(self) -> "Graph | None":
        """The jobs' parents and workflows. None if no job has a parent or names a workflow."""
        return graph_of(self.jobs)

    def arrivals(self) -> NDArray[np.float64]:
        """When each job was submitted or, for a stage, the first job of its workflow."""
        submitted = self.jobs["submit_time"].to_numpy(np.float64)
        return submitted if self.graph is None else self.graph.arrivals(submitted)

    def measured(self, warmup: float) -> NDArray[np.bool_]:
        """Which jobs come after the warm-up. A workflow that began within it is left out whole."""
        arrivals = self.arrivals()
        return arrivals >= arrivals[:1] + warmup

    def cpu_ranges(self) -> NDArray[np.float64]:
        """A row for each job: the least and most CPU of a container. No rows if none states any."""
        jobs = self.jobs
        if "cpu_min" not in jobs and "cpu_max" not in jobs:
            return np.empty((0, 2))
        return np.column_stack([jobs.get(name, jobs["cpu"]) for name in ("cpu_min", "cpu_max")])

    def digest(self) -> str:
        """A SHA-256 of all that a run depends on. The name and the report do not count."""
        digest = hashlib.sha256(repr((self.resources, sorted(self.extras))).encode())
        extras = (self.extras[name] for name in sorted(self.extras))
        for table in (own_columns(self), self.machines, self.machine_events, *extras):
            digest.update(b"table")
            for name in [] if table is None else sorted(table.columns):
                assert table is not None
                kind, content = _content(table[name])
                digest.update(repr((name, len(table), kind)).encode())
                digest.update(content)
        if self.task_durations is not None:
            digest.update(np.ascontiguousarray(self.task_durations).data)
        return digest.hexdigest()

    def longest_tasks(self) -> NDArray[np.float64]:
        """The duration of each job's longest task: its response time if it never waits."""
        if self.task_durations is None or self.jobs.empty:
            return self.jobs["duration"].to_numpy(np.float64)
        return longest(self.jobs, self.task_durations)

    def offered_load(self) -> dict[str, float]:
        """The mean amount of each resource asked for, from the first submission to the last.

        It is empty if all jobs arrive at one instant.
        """
        span = self.jobs["submit_time"].max() - self.jobs["submit_time"].min()
        if not span > 0:
            return {}
        work = self.jobs["tasks"] * self.jobs["duration"]
        return {name: float((work * self.jobs[name]).sum() / span) for name in self.resources}

    def replace(
        self,
        *,
        jobs: pd.DataFrame | None = None,
        machines: pd.DataFrame | None = None,
        task_durations: ArrayLike | None = None,
        name: str | None = None,
    ) -> "Workload":
        """This workload with an edited table, which is checked as in `from_pandas`. All else stays.

        Jobs are known by `job_id`. Their tasks keep their durations, and stretch if `duration`
        changes. A job that is new or has another number of `tasks` gets equal ones, with a warning,
        unless `task_durations` gives them all. A new column is a resource if it is `gpu`, or if the
        machines have it. A machine that is gone takes its events along.

        Examples:
            >>> log = conflict_sched.workload.load(jobs=99)
            >>> narrow = log.replace(jobs=log.jobs.query("tasks < 100"), machines=log.machines[:8])
        """
        from conflict_sched.workload.model.editing import edited

        return edited(self, jobs, machines, task_durations, name)

    def take(self, rows: NDArray[np.intp]) -> "Workload":
        """These jobs, by position and in this order, each with its tasks."""
        durations = self.task_durations
        if durations is not None:
            durations = durations[task_positions(self.jobs["tasks"].to_numpy(), rows)]
        jobs = self.jobs.iloc[rows].reset_index(drop=True)
        extras = {name: _rows_of(jobs, table) for name, table in self.extras.items()}
        return replace(self, jobs=jobs, task_durations=durations, extras=extras)


def noting(change: str, before: Workload, after: Workload) -> Workload:
    """`after`, with an entry in its report for the change that made it from `before`."""

    def state(workload: Workload) -> dict[str, Any]:
        tasks = int(workload.jobs["tasks"].sum())
        return {"jobs": len(workload.jobs), "tasks": tasks, "load": workload.offered_load()}

    entry = {"change": change, "before": state(before), "after": state(after)}
    changes = [*after.report.get("changes", []), entry]
    return replace(after, report={**after.report, "changes": changes})


def own_columns(workload: Workload) -> pd.DataFrame:
    """Its jobs as they are stored: without the column that follows from the tasks."""
    if workload.task_durations is None:
        return workload.jobs
    return workload.jobs.drop(columns=LONGEST, errors="ignore")


def _content(column: pd.Series) -> tuple[str, Any]:
    """A column's kind and bytes. Stored checksums take text as the `repr` of its list."""
    texts = column.cat.categories if column.dtype == "category" else column
    if texts.dtype == "str" and len(column) and not column.hasnans:
        cells = pa.table({"": column})[0].cast(pa.large_string()).combine_chunks()
        whole = pa.LargeListArray.from_arrays([0, len(cells)], cells)
        joined = pc.binary_join(whole, pa.scalar("', '", pa.large_string()))
        text = joined[0].as_buffer().to_pybytes()
        # Text that needs no escapes is written without making a Python object of each cell.
        plain = pc.ascii_is_printable(joined)[0].as_py() and b"\\" not in text
        if plain and text.count(b"'") == 2 * len(cells) - 2:
            return "O", b"['%b']" % text
    values = column.to_numpy()
    kind = values.dtype.kind
    return kind, repr(values.tolist()).encode() if kind == "O" else values.tobytes()


def _rows_of(jobs: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    if "job_id" not in table:
        return table
    return table[table["job_id"].isin(jobs["job_id"])].reset_index(drop=True)
