"""A cell for a workload that comes without machines, in a scenario that describes none."""

import math
import warnings
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.workload.limits import MAX_MACHINES
from conflict_sched.workload.model.workload import USUAL_MACHINE, Workload

DEFAULT_MACHINES = 200
DEFAULT_SIZE = {"cpu": 4.0, "memory": 16.0}


def usual_machine(workload: Workload) -> dict[str, Any]:
    """The default machine, with whatever the trace's format implies of one."""
    usual = workload.extras.get(USUAL_MACHINE)
    return DEFAULT_SIZE | ({} if usual is None else usual.iloc[0].to_dict())


def invented_cell(workload: Workload, count: int | None) -> pd.DataFrame:
    """Equal machines that each hold any container. `count` is the scenario's, if it has one."""
    jobs, machine = workload.jobs, usual_machine(workload)
    of_trace = USUAL_MACHINE in workload.extras
    # In a user's table, a further column of numbers may not be meant as a resource at all.
    sized = [n for n in workload.resources if of_trace or n in ("cpu", "memory", "gpu")]
    for name in sized:
        machine[name] = jobs[name].to_numpy().max(initial=machine.get(name, 0.0))
    reason = "as cluster.machines asks"
    if count is None:
        count, reason = _enough(jobs, {name: machine[name] for name in sized})
    if len(jobs):
        size = ", ".join(f"{name} {machine[name]:g}" for name in sized)
        warnings.warn(
            f"{workload.name} has no machines, so the cell is invented: {count:,} machines "
            f"({reason}) with {size}. Describe yours with cluster.machines_file, or with "
            "cluster.machines, cpu and memory.",
            stacklevel=1,
        )
    return pd.DataFrame({"machine": np.arange(count, dtype=np.int32), **machine})


def _enough(jobs: pd.DataFrame, size: dict[str, float]) -> tuple[int, str]:
    share = np.zeros(len(jobs))
    for name, amount in size.items():
        share = np.maximum(share, jobs[name].to_numpy() / (amount or 1))
    # A container of 8 CPUs on machines of 12 keeps a whole machine from others like it.
    each = 1 / np.floor(1 / np.maximum(share, 1e-12) + 1e-9)
    gang = jobs["gang"].to_numpy() if "gang" in jobs else False
    needed = each * np.where(gang, jobs["tasks"], 1)
    count, reason = float(DEFAULT_MACHINES), "the default"
    if "recorded_start" in jobs and jobs["recorded_start"].notna().any():
        count, reason = _peak(jobs, each * jobs["tasks"].to_numpy()), "the log's peak of use"
    if needed.max(initial=0) > count:
        count, reason = needed.max(), "what the widest job needs"
    return min(max(math.ceil(count - 1e-6), 1), MAX_MACHINES), reason


def _peak(jobs: pd.DataFrame, machines: np.ndarray) -> float:
    start = jobs["recorded_start"].fillna(jobs["submit_time"]).to_numpy()
    # Ends come first, so that a job may follow another at the same instant.
    order = np.argsort(np.concatenate([start + jobs["duration"].to_numpy(), start]), kind="stable")
    return float(np.concatenate([-machines, machines])[order].cumsum().max())
