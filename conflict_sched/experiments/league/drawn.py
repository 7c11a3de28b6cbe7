"""Cells and workloads drawn over wide ranges, to judge a policy where nobody has shaped it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.workload.model.from_pandas import from_pandas
from conflict_sched.workload.model.workload import Workload

MODES = ("plain", "pull", "elastic", "polling", "stale", "lag", "strict", "sequence", "packed")
ARRIVALS = ("steady", "daily", "bursts", "ramp")
_CPUS = np.array([0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0])
#: The span of a workload is cut into so many slices, each with its own rate of arrivals.
_SLICES = 60
_MOST_TASKS = 2000
#: So many cells in a row have each pair of a mode and a kind of arrivals once.
ROUND = len(MODES) * len(ARRIVALS)


@dataclass(frozen=True)
class DrawnCell:
    """What a number draws. The jobs themselves are drawn anew for each seed."""

    number: int
    mode: str
    arrivals: str
    #: Keys of the scenario.
    scenario: dict[str, Any]
    #: The share of the CPU left by the background that the jobs would keep busy.
    load: float
    #: The median and the deviation of the logarithm, of a job's tasks and of their seconds.
    tasks: tuple[float, float]
    duration: tuple[float, float]

    def workload(self, seed: int, jobs: int = 2000) -> Workload:
        random = np.random.default_rng([self.number, seed, 1])
        machines, cpus = self.scenario["cluster.machines"], self.scenario["cluster.cpu"]
        tasks, duration = (
            median * random.lognormal(0, sigma, jobs)
            for median, sigma in (self.tasks, self.duration)
        )
        tasks = np.ceil(np.minimum(tasks, _MOST_TASKS)).astype(np.int64)
        cpu = random.choice(_CPUS[cpus >= 2 * _CPUS], jobs)
        usable = machines * cpus * (1 - self.scenario["cluster.background"])
        span = (tasks * duration * cpu).sum() / (self.load * usable)
        table = {
            "job_id": np.arange(jobs),
            "submit_time": span * _arrival_times(self.arrivals, jobs, random),
            "tasks": tasks,
            "duration": duration,
            "cpu": cpu,
            "memory": cpu * random.choice([1.0, 2.0, 4.0], jobs),
        }
        return from_pandas(pd.DataFrame(table), name=f"synthetic, drawn cell {self.number}")


def draw_cell(number: int) -> DrawnCell:
    """Modes and arrivals go round in turn, so any 36 numbers in a row have each pair once."""
    random = np.random.default_rng(number)

    def scale(low: float, high: float) -> float:
        return float(f"{low * (high / low) ** random.random():.3g}")

    cpus = float(random.choice([4, 8, 16]))
    scenario = {
        "cluster.machines": round(scale(50, 1000)),
        "cluster.cpu": cpus,
        "cluster.memory": 4 * cpus,
        # Other work leaves odd amounts, and so fragments that no container fits.
        "cluster.background": float(random.choice([0, 0, 0.3, 0.6])),
        "schedulers.count": round(scale(2, 32)),
        "schedulers.job_time": scale(0.02, 0.5),
        "schedulers.container_time": scale(0.001, 0.1),
    }
    modes: dict[str, dict[str, Any]] = {
        "plain": {},
        "pull": {"jobs.tasks": "pull", "jobs.release": "container"},
        "elastic": {"jobs.elastic": True},
        "polling": {"jobs.retry": "backoff"},
        "stale": {"schedulers.refresh": scale(0.5, 10)},
        "lag": {"commit.lag": scale(0.05, 2)},
        "strict": {"commit.accept": "all-or-nothing"},
        "sequence": {"commit.detect": "sequence"},
        "packed": {"schedulers.placement": "best-fit"},
    }
    mode = MODES[number % len(MODES)]
    return DrawnCell(
        number=number,
        mode=mode,
        arrivals=ARRIVALS[number % len(ARRIVALS)],
        scenario=scenario | modes[mode],
        load=random.uniform(0.3, 1.0),
        tasks=(scale(2, 50), random.uniform(0.6, 1.8)),
        duration=(scale(2, 600), random.uniform(0.4, 1.5)),
    )


def _arrival_times(kind: str, jobs: int, random: np.random.Generator) -> np.ndarray:
    """From 0 to 1, in order: a Poisson process with a varying rate, given its number of points."""
    edges = np.linspace(0, 1, _SLICES + 1)
    rate = {
        "steady": np.ones(_SLICES),
        "daily": 1 - 0.6 * np.cos(2 * math.tau * edges[1:]),
        "bursts": np.where(random.random(_SLICES) < 0.1, 10.0, 1.0),
        "ramp": 1 + 4 * edges[1:],
    }[kind]
    arrived = np.append(0, rate.cumsum()) / rate.sum()
    return np.interp(np.sort(random.random(jobs)), arrived, edges)
