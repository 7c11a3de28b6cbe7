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


def mixed_sizes(jobs: int, cpus: float, seed: int) -> Workload:
    """Jobs of a minute or so, of which a fifth need 4 CPUs a task and the rest a half or one."""
    table = short_tasks(jobs, cpus, seed, tasks=4, seconds=60).jobs
    cpu = np.random.default_rng([seed, 1]).choice([0.5, 1.0, 4.0], jobs, p=[0.4, 0.4, 0.2])
    table = table.assign(cpu=cpu, memory=2 * cpu)
    span = (table["tasks"] * table["duration"] * cpu).sum() / cpus
    table["submit_time"] *= span / table["submit_time"].max()
    columns = ["job_id", "submit_time", "tasks", "duration", "cpu", "memory"]
    return from_pandas(table[columns], name="synthetic, mixed sizes")


def equal_slots(jobs: int, cpus: float, seed: int) -> Workload:
    """The synthetic Google jobs with one CPU a task, arriving so as to keep so many CPUs busy."""
    workload = load(jobs=jobs, seed=seed)
    table = workload.jobs.assign(cpu=1.0, memory=0.0)
    span = (table["tasks"] * table["duration"]).sum() / cpus
    table["submit_time"] *= span / table["submit_time"].max()
    return replace(workload, jobs=table, machines=None, name="synthetic, equal slots")
