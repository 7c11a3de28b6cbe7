"""A workload with other jobs or machines, checked as a new one is, that keeps all else."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from conflict_sched.errors import InputError
from conflict_sched.workload.model.extra_columns import OF_SITES
from conflict_sched.workload.model.from_pandas import check_capacities
from conflict_sched.workload.model.jobs import KNOWN, required_columns, users_jobs
from conflict_sched.workload.model.machines import check_machines
from conflict_sched.workload.model.task_durations import TaskDurations, brought_by, rows_in
from conflict_sched.workload.model.workload import PRIORITY, Workload, noting
from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.tables import from_frame

#: Numbers that both tables may have, though a job does not take them from a machine.
_NO_AMOUNTS = ("machine", *OF_SITES)


def edited(
    workload: Workload,
    jobs: pd.DataFrame | None,
    machines: pd.DataFrame | None,
    task_durations: ArrayLike | None,
    name: str | None,
) -> Workload:
    after, has_new_jobs = workload, jobs is not None or task_durations is not None
    if machines is not None:
        after = _with_machines(after, check_machines(machines))
    if has_new_jobs:
        after = _with_jobs(after, workload.jobs if jobs is None else jobs, task_durations)
    # A reader may leave a resource to `cluster.resources`, so only what is new is asked for.
    had = [] if workload.machines is None else workload.machines.columns
    wanted = [one for one in after.resources if one in had or one not in workload.resources]
    if after.machines is not None:
        check_capacities(after.machines, after.resources if workload.machines is None else wanted)
    # Titles must not pass the edited jobs off as the trace's own.
    parts = {"jobs": has_new_jobs, "machines": machines is not None}
    if changed := [part for part, is_new in parts.items() if is_new]:
        after = noting(f"{' and '.join(changed)} edited", workload, after)
    return after if name is None else replace(after, name=str(name))


def _with_machines(workload: Workload, machines: pd.DataFrame) -> Workload:
    events = workload.machine_events
    if events is not None:
        names = pd.Index(values.text(machines["machine"]))
        rows = names.get_indexer(values.text(events["machine"]))
        events = events.assign(machine=machines["machine"].array[rows])[rows >= 0]
        events = events.reset_index(drop=True)
    report = {key: value for key, value in workload.report.items() if key != "machines_inferred"}
    return replace(workload, machines=machines, machine_events=events, report=report)


def _with_jobs(workload: Workload, jobs: pd.DataFrame, given: ArrayLike | None) -> Workload:
    needed = [
        name for name in workload.resources if name in ("cpu", "memory")
    ] or workload.resources
    table = from_frame(jobs, "The table of jobs", required_columns(needed))
    resources = _resources(workload, table.frame)
    before = workload.task_durations
    earlier = None if before is None else TaskDurations.of(workload.jobs, before)
    checked = users_jobs(table, resources, given, earlier=earlier or brought_by(jobs))
    # Jobs that arrive together keep their order, which in some formats has a meaning.
    rows = rows_in(workload.jobs, checked.jobs)
    ties = np.where(rows < 0, len(workload.jobs), rows)
    checked = checked.take(np.lexsort((ties, checked.jobs["submit_time"])))
    extras = {name: _rows_for(checked.jobs, extra) for name, extra in workload.extras.items()}
    _check_pods(checked.jobs, extras)
    return replace(
        workload,
        jobs=checked.jobs,
        task_durations=checked.task_durations,
        resources=checked.resources,
        extras=extras,
    )


def _resources(workload: Workload, jobs: pd.DataFrame) -> list[str]:
    """Those that it had, and any new column that is `gpu` or that the machines have too."""
    offered = [] if workload.machines is None else workload.machines.select_dtypes("number")
    new = [name for name in jobs if name not in (*workload.jobs, *KNOWN, PRIORITY, *_NO_AMOUNTS)]
    kept = [name for name in workload.resources if name in jobs]
    return [*kept, *(name for name in new if name == "gpu" or name in offered)]


def _rows_for(jobs: pd.DataFrame, extra: pd.DataFrame) -> pd.DataFrame:
    if "job_id" not in extra:
        return extra
    rows = rows_in(jobs, extra)
    return (
        extra[rows >= 0].assign(job_id=jobs["job_id"].array[rows[rows >= 0]]).reset_index(drop=True)
    )


def _check_pods(jobs: pd.DataFrame, extras: dict[str, pd.DataFrame]) -> None:
    if "pods" in extras and "job_id" in extras["pods"]:
        pods = np.bincount(rows_in(jobs, extras["pods"]), minlength=len(jobs))
        for job in jobs["job_id"][pods != jobs["tasks"]]:
            raise InputError(
                f"Job {job} is new or has another number of tasks, but this workload lists each "
                "job's pods in its extras. Build it with from_pandas, and give those too."
            )
