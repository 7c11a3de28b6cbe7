"""The experiment of filling a cell (Weng and others, 2023): how much of it can be given out?"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.cluster.devices import GPU, MAX_DEVICES
from conflict_sched.engine.result import Result
from conflict_sched.engine.running import inputs, simulate
from conflict_sched.errors import InputError
from conflict_sched.scenario.loading import Scenario, Source, load_scenario, values_of
from conflict_sched.scenario.tables.schedulers import BLOCKING
from conflict_sched.workload.model.workload import Workload

#: Seconds for which each job stays. The last has been decided on long before.
_STAY = 1e8
#: These would have jobs arrive, start or end at other times.
_TIMES = [
    "deadline",
    "expires",
    "recorded_start",
    "estimate",
    "time_limit",
    "parallelism",
    "parents",
    "workflow",
]
_RULES = {
    "jobs.drop": True,
    "schedulers.system": "none",
    "workload.warmup": 0.0,
}


@dataclass(frozen=True, eq=False, repr=False)
class Filling:
    """`steps` has a row for each job, in the order that they were placed or dropped.

    Its `requested`, `allocated` and `fragment` are the cell's totals by then, in GPUs. The
    fragment is missing if no job was ever placed on a machine with GPUs.
    """

    result: Result
    steps: pd.DataFrame

    @property
    def allocated(self) -> float:
        """The share of the cell's GPUs that was given out in the end."""
        return float(self.steps["allocated"].iloc[-1] / self.result.machines[GPU].sum())

    @property
    def conflicts_per_job(self) -> float:
        """For each job that was placed."""
        return self.result.summary["conflicts"] / max(int(self.steps["placed"].sum()), 1)

    def __repr__(self) -> str:
        return (
            f"<Filling: {self.steps['placed'].sum():,} of {len(self.steps):,} jobs placed, "
            f"{self.allocated:.2%} of GPUs, {self.conflicts_per_job:.3f} conflicts for each>"
        )


def fill(
    scenario: Source = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    workload: Workload | None = None,
) -> Filling:
    """Offer the jobs in order to an empty cell. None leaves, and one with no room is dropped.

    The arguments are those of `run`. A job is placed whole, as a gang. Unless the scenario says
    otherwise there is one scheduler; several share a queue, in which the loser of a conflict goes
    first; and `fgd` takes its typical shapes from the whole workload. Priorities change the order
    only if `schedulers.queue` goes by them.

    Examples:
        >>> import pandas as pd
        >>> cell = {"cluster.machines": 1, "cluster.resources.gpu": 2}
        >>> pods = pd.DataFrame({"gpu": [0.6, 0.6, 0.6, 0.4]})
        >>> pods = pods.assign(job_id=range(4), submit_time=0, tasks=1, duration=1, cpu=1, memory=1)
        >>> conflict_sched.fill(cell, workload=conflict_sched.workload.from_pandas(pods))
        <Filling: 3 of 4 jobs placed, 80.00% of GPUs, 0.000 conflicts for each>
    """
    checked, workload = inputs(_with_defaults(load_scenario(scenario, overrides)), workload)
    jobs = workload.jobs.drop(columns=_TIMES, errors="ignore")
    jobs = jobs.assign(submit_time=0.0, duration=_STAY, gang=jobs["tasks"] > 1)
    result = simulate(checked, replace(workload, jobs=jobs, task_durations=None))
    if "gpus" not in result.tables:
        raise InputError(_why_no_devices(result))
    return Filling(result, _steps(result))


def _why_no_devices(result: Result) -> str:
    most = result.machines[GPU].max() if GPU in result.machines else 0
    if most > MAX_DEVICES:
        return f"A machine has {most:g} GPUs. To fill a cell, the limit is {MAX_DEVICES}."
    if most > 0 and GPU in result.jobs and (result.jobs[GPU] % 1 > 0).any():
        return "To fill a cell, its GPUs must be devices. This workload's fractions need pools."
    return "To fill a cell, it needs jobs and machines that both have the resource gpu."


def _with_defaults(scenario: Scenario) -> Scenario:
    if scenario.commit.traits.queues_claims or scenario.commit.traits.probes:
        raise InputError(
            f"Under {scenario.commit.architecture} a job with no room waits on a machine, so "
            "none would be dropped. Fill the cell under another architecture."
        )
    if "backfill" in values_of(scenario, "schedulers.queue"):
        raise InputError(
            "The backfill queue tries only the jobs that have room, so none would be dropped. "
            "Fill the cell with another schedulers.queue."
        )
    if scenario.commit.preempt != "none":
        raise InputError("No job leaves a cell that is being filled, so remove commit.preempt.")
    defaults: dict[str, Any] = {"schedulers.count": 1, "commit.retry_delay": 0.0}
    if not (scenario.commit.traits.conflicts or scenario.failures.enabled):
        del defaults["commit.retry_delay"]
    if scenario.schedulers.each:
        del defaults["schedulers.count"]
    elif scenario.commit.architecture == "shared" and scenario.schedulers.queue not in BLOCKING:
        defaults["schedulers.shared_queue"] = True
    if "fgd" in values_of(scenario, "schedulers.placement"):
        defaults["ranking.typical"] = "workload"
    unset = {
        key: value
        for key, value in defaults.items()
        if key.split(".")[1] not in getattr(scenario, key.split(".")[0]).model_fields_set
    }
    return load_scenario(scenario, unset | _RULES)


def _steps(result: Result) -> pd.DataFrame:
    jobs, series = result.jobs.set_index("job_id"), result.tables["gpus"]
    last = result.attempts.reset_index().groupby("job_id")[["end_time", "index"]].last()
    # A job that fits no empty machine has no attempt, and is dropped after the one before it.
    last = last.reindex(jobs.index).ffill().fillna(-1).sort_values(["end_time", "index"])
    jobs = jobs.loc[last.index]
    # Once all have left, the cell is as it was before the first came.
    when_empty = series["fragment"].iloc[-1] if len(series) else np.nan
    series = series[series["time"] < _STAY]
    totals = series[series["starts"]].groupby("job_id")[["allocated", "fragment"]].last()
    totals = totals.reindex(jobs.index).ffill()
    steps = pd.DataFrame(
        {
            "placed": jobs["start_time"] < _STAY,
            "requested": (jobs[GPU] * jobs["tasks"]).cumsum(),
            "allocated": totals["allocated"].fillna(0.0),
            "fragment": totals["fragment"].fillna(when_empty),
        }
    )
    return steps.reset_index()
