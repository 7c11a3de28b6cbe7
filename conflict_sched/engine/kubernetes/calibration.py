"""From a run on a cluster to a scenario that simulates it, with the delays that it measured."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w
from scipy.optimize import nnls

from conflict_sched.engine.kubernetes.nodes import recorded_inputs
from conflict_sched.engine.kubernetes.race import DOWN, EVENTS, OF_NODES, UP
from conflict_sched.engine.repeat import source_of
from conflict_sched.engine.result import Result
from conflict_sched.errors import InputError
from conflict_sched.folders import whole_folder
from conflict_sched.workload.model.workload import Workload
from conflict_sched.workload.store.parquet import save

_SCENARIO, _WORKLOAD = "calibrated.toml", "workload.parquet"


def calibrate(
    result: Result | str | PathLike[str],
    out: str | PathLike[str],
    *,
    workload: Workload | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a scenario that simulates a run of the `kubernetes` engine. Returns its file.

    The folder `out` gets the scenario, and the run's jobs and nodes. Each node lacks what others'
    pods held of it on average. `job_time` and `container_time` are a line through the measured
    decisions, and the lag from a commit until its pod ran is added to `jobs.startup`. Nothing
    is fitted to responses or conflicts.
    A scenario can only name a policy of your own, so pass that again when you run it.

    `result` is a run or its folder. Give `workload` if it was loaded, and the run was given one.

    Examples:
        >>> conflict_sched.run(conflict_sched.calibrate("real", "simulated"))  # doctest: +SKIP
    """
    real = result if isinstance(result, Result) else Result.load(result)
    if EVENTS not in real.tables:
        raise InputError("Only a run of the kubernetes engine has delays to measure.")
    if real.scenario["kubernetes"]["rivals"]:
        raise InputError(
            "A run with kubernetes.rivals cannot be calibrated: the model counts far more "
            "conflicts than a real kube-scheduler has there."
        )
    source = real._source if workload is None and real._source else source_of(real, workload)
    _, jobs = recorded_inputs(*source, real)
    telling = ("job_id", "submit_time", "tasks", "duration", *jobs.resources)
    if not all(np.array_equal(jobs.jobs[name], real.jobs.get(name, ())) for name in telling):
        raise InputError("The run had other jobs. If it was given a workload, give the same one.")
    with whole_folder(Path(out), _SCENARIO, overwrite) as fresh:
        save(replace(jobs, machines=_left_by_background(real, jobs)), fresh / _WORKLOAD)
        (fresh / _SCENARIO).write_text(tomli_w.dumps(_scenario(real)), encoding="utf-8")
    return Path(out).expanduser() / _SCENARIO


def _scenario(real: Result) -> dict[str, Any]:
    values = {k: v for k, v in real.scenario.items() if k not in ("run", "live", "kubernetes")}
    warmup = values["workload"]["warmup"]
    values["workload"] = {"format": "jobs", "path": _WORKLOAD, "warmup": warmup}
    lag = real.summary["mean_start_lag"] or 0.0
    values["jobs"] = values["jobs"] | {"startup": values["jobs"]["startup"] + lag}
    values["schedulers"] = _schedulers(real)
    return values


def _schedulers(real: Result) -> dict[str, Any]:
    settings = real.scenario["schedulers"]
    attempts = real.attempts
    # Schedulers that share a queue must be alike, and the monolithic one has no name of its own.
    is_one = settings["shared_queue"] or "monolithic" in real.summary["schedulers"]
    named = [] if is_one else list(settings["each"])
    each = {
        name: settings["each"][name]
        | _decision_times(attempts[attempts["scheduler"] == name], settings)
        for name in named
    }
    common = _decision_times(attempts[~attempts["scheduler"].isin(named)], settings)
    return settings | common | {"each": each}


def _decision_times(attempts: pd.DataFrame, settings: dict[str, Any]) -> dict[str, float]:
    """The line of least squares through each decision's time against its containers."""
    if attempts.empty:
        return {}
    terms = np.column_stack([np.ones(len(attempts)), attempts["requested"]])
    seconds = (attempts["decided_time"] - attempts["start_time"]).to_numpy()
    if attempts["requested"].nunique() == 1:  # any slope would fit, so the scenario's stands
        each = min(settings["container_time"], seconds.mean() / max(terms[0, 1], 1))
        return {
            "job_time": float(seconds.mean() - each * terms[0, 1]),
            "container_time": float(each),
        }
    return dict(zip(("job_time", "container_time"), nnls(terms, seconds)[0].tolist(), strict=True))


def _left_by_background(real: Result, workload: Workload) -> pd.DataFrame:
    assert workload.machines is not None
    events, machines = real.tables[EVENTS], workload.machines.copy()
    events = events[events["event"].isin(OF_NODES)]
    begin, end = real.jobs["submit_time"].min(), real.containers["end_time"].max()
    if events.empty or not end > begin:
        return machines
    until = events.groupby("machine")["time"].shift(-1).fillna(end).clip(begin, end)
    share = (until - events["time"].clip(begin, end)) / (end - begin)
    is_down = events["event"].map({DOWN: 1.0, UP: 0.0}).groupby(events["machine"]).ffill() == 1
    for name in set(workload.resources) & set(machines):
        whole = events["machine"].map(machines.set_index("machine")[name])
        taken = events[name].groupby(events["machine"]).ffill().fillna(0).mask(is_down, whole)
        mean = (taken * share).groupby(events["machine"]).sum()
        # Half a GPU would be a device that no whole request fits.
        mean = mean.round() if name in ("gpu", "pods") else mean
        machines[name] = (machines[name] - machines["machine"].map(mean).fillna(0)).clip(lower=0)
    return machines
