"""Generated workloads of the kinds that the synthetic Google workload does not cover."""

from dataclasses import replace

import numpy as np
import pandas as pd

from conflict_sched.workload.loading import load
from conflict_sched.workload.model.from_pandas import from_pandas
from conflict_sched.workload.model.workload import Workload


def short_tasks(
    jobs: int, cpus: float, seed: int, tasks: float = 40, seconds: float = 5
) -> Workload:
    """Poisson arrivals that would keep so many CPUs busy. `tasks` and `seconds` are medians."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "job_id": np.arange(jobs),
            "tasks": np.ceil(tasks * random.lognormal(0, 1, jobs)).astype(np.int64),
            "duration": seconds * random.lognormal(0, 0.8, jobs),
            "cpu": random.choice([0.5, 1.0, 2.0], jobs),
        }
    )
    gap = (table["tasks"] * table["duration"] * table["cpu"]).mean() / cpus
    table = table.assign(
        memory=2 * table["cpu"], submit_time=random.exponential(gap, jobs).cumsum()
    )
    return from_pandas(table, name="synthetic, short tasks")


def equal_slots(jobs: int, cpus: float, seed: int) -> Workload:
    """The synthetic Google jobs with one CPU a task, arriving so as to keep so many CPUs busy."""
    workload = load(jobs=jobs, seed=seed)
    table = workload.jobs.assign(cpu=1.0, memory=0.0)
    span = (table["tasks"] * table["duration"]).sum() / cpus
    table["submit_time"] *= span / table["submit_time"].max()
    return replace(workload, jobs=table, machines=None, name="synthetic, equal slots")
