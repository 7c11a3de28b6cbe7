"""Workloads from pandas tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from conflict_sched.errors import InputError
from conflict_sched.workload.model.jobs import required_columns, users_jobs
from conflict_sched.workload.model.machines import check_machines
from conflict_sched.workload.model.task_durations import brought_by
from conflict_sched.workload.model.workload import Workload
from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.tables import from_frame


def from_pandas(
    jobs: pd.DataFrame,
    machines: pd.DataFrame | None = None,
    *,
    resources: Sequence[str] | None = None,
    task_durations: ArrayLike | None = None,
    machine_events: pd.DataFrame | None = None,
    extras: Mapping[str, pd.DataFrame] | None = None,
    name: str = "jobs",
    priority: str | None = None,
) -> Workload:
    """A workload from tables that are checked as files are. `Workload` lists their columns.

    `resources` defaults to cpu, memory and the further columns of numbers, except those that
    `Workload` lists, and those that name something, such as `stage` or `user_id`.
    `task_durations` is flat, and follows the rows of `jobs`; a column of lists with that name does
    as well. `priority` names the column of priorities, if that is not `priority`.

    A table made from a workload's `jobs` brings its tasks' durations. After a merge or a file
    they are lost, with a warning. `Workload.replace` always keeps them, and all else too.

    Examples:
        >>> import pandas as pd
        >>> mine = conflict_sched.workload.from_pandas(pd.read_csv("examples/traces/jobs.csv"))
    """
    table = from_frame(jobs, "The table of jobs", required_columns(resources))
    workload = users_jobs(table, resources, task_durations, priority, brought_by(jobs))
    if machines is not None:
        machines = check_machines(machines)
        check_capacities(machines, workload.resources)
    if machine_events is not None:
        machine_events = _checked_events(machine_events, machines)
    return replace(
        workload,
        machines=machines,
        machine_events=machine_events,
        extras=dict(extras or {}),
        name=name,
    )


def check_capacities(machines: pd.DataFrame, resources: Sequence[str]) -> None:
    if missing := [name for name in resources if name not in machines]:
        raise InputError(f"The table of machines has no column {', '.join(missing)}.")


def _checked_events(events: pd.DataFrame, machines: pd.DataFrame | None) -> pd.DataFrame:
    table = from_frame(events, "The table of machine events", ("time", "machine", "up"))
    if machines is None:
        raise InputError("Machine events need a table of machines.")
    time = values.numbers(table, ["time"])["time"]
    table.refuse(np.isnan(time), "time", "It must be a number.")
    values.check_amounts(table, "time", time)
    rows = pd.Index(values.text(machines["machine"])).get_indexer(
        values.text(table.frame["machine"])
    )
    table.refuse(rows < 0, "machine", "The table of machines has none of that name.")
    events = pd.DataFrame(
        {"time": time, "machine": machines["machine"].array[rows], "up": values.flags(table, "up")}
    )
    return events.sort_values("time", kind="stable", ignore_index=True)
