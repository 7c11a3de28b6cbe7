"""Small cells with long queues, where a walk over the waiting jobs would cost their square."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import conflict_sched

_FREE_DECISIONS = {"count": 1, "job_time": 0.0, "container_time": 0.0}
Run = Callable[[], conflict_sched.Result]


def _burst(count: int, widest: int, seconds: float = 100.0) -> pd.DataFrame:
    """Hardly two jobs have one shape, so that nothing is gained by grouping them."""
    random = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "job_id": np.arange(count),
            "submit_time": np.sort(random.uniform(0, seconds, count)),
            "tasks": random.integers(widest, size=count) + 1,
            "duration": random.exponential(100, count),
            "cpu": random.integers(500, 3000, count) / 1000,
            "memory": random.integers(1000, 12_000, count) / 1000,
            "owner": random.integers(5, size=count).astype(str),
            "priority": random.integers(9, size=count),
        }
    )


def _run(jobs: pd.DataFrame, keys: dict[str, str], machines: int = 20) -> Run:
    scenario = {
        "schedulers": _FREE_DECISIONS,
        "cluster": {"machines": machines, "cpu": 4.0, "memory": 16.0},
    }
    workload = conflict_sched.workload.from_pandas(jobs)
    return partial(conflict_sched.run, scenario, keys, workload=workload)


def _one_victim(count: int) -> Run:
    """One job fills the cell, and each of the others evicts one of its containers."""
    jobs = _burst(count + 1, 1, 1000.0).assign(cpu=1.0, memory=1.0, priority=5)
    jobs["submit_time"] += 10
    jobs.loc[0, ["submit_time", "tasks", "duration", "priority"]] = 0, 10 * count, 1e6, 0
    keys = {"schedulers.sizing": "max", "commit.preempt": "borg", "jobs.tasks": "pull"}
    return _run(jobs, keys, machines=10 * count // 4)


#: Each with its usual number of jobs, and what makes a run of any number.
CASES: dict[str, tuple[int, Callable[[int], Run]]] = {
    "`easy`, gangs": (
        2000,
        lambda n: _run(_burst(n, 8).assign(gang=True), {"schedulers.queue": "easy"}),
    ),
    "`backfill`, gangs": (
        2000,
        lambda n: _run(_burst(n, 8).assign(gang=True), {"schedulers.queue": "backfill"}),
    ),
    "Waking, gangs": (1000, lambda n: _run(_burst(n, 8).assign(gang=True), {})),
    "The `fair` queue": (2000, lambda n: _run(_burst(n, 1), {"schedulers.queue": "fair"})),
    "`eagle`": (
        1500,
        lambda n: _run(_burst(n, 10).assign(cpu=1.0, memory=1.0), {"commit.architecture": "eagle"}),
    ),
    "`kubernetes` preemption": (
        500,
        lambda n: _run(_burst(n, 1), {"commit.preempt": "kubernetes"}),
    ),
    "`borg`, one wide victim": (1000, _one_victim),
}
