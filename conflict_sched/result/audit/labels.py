"""Every container ran on a machine that its job's labels and required GPU models allow."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from conflict_sched.cluster.labels import places
from conflict_sched.result.audit.faults import fault
from conflict_sched.result.record import Record
from conflict_sched.result.settings import by_scheduler

_NODE, _JOB = "node.geolocate.io", "workload.geolocate.io"
Labels = dict[str, str]


def check(record: Record) -> Iterator[str]:
    jobs = record.tables["jobs"]
    yield from _wrong_models(record)
    if "labels" not in jobs:
        return
    containers, machines = record.tables["containers"], record.tables["machines"]
    placed = containers[["job_id", "machine"]].assign(
        asked=_labels_of(containers, jobs, "job_id"),
        carried=_labels_of(containers, machines, "machine"),
    )
    pairs = placed[["asked", "carried"]].drop_duplicates()
    both = [(_parse(asked), _parse(carried)) for asked, carried in pairs.to_numpy()]
    strict = record.scenario.get("ranking", {}).get("require_node_label", False)
    faults = {
        "Ran on a machine that lacks its labels": [not _carries(*pair) for pair in both],
        "Ran outside its required location": [not _within(*pair, strict) for pair in both],
    }
    for what, wrong in faults.items():
        yield from fault(placed.merge(pairs.loc[wrong]), "job_id", what)


def usable(record: Record, job: pd.Series, machines: pd.DataFrame) -> np.ndarray:
    """Which machines a job may use, by labels, GPU models, time limits and partitions."""
    allowed = _allows(record, job, machines) & in_time(record, job, machines, 1)
    if job.get("gpu_required", False):
        allowed &= has_model(job.get("gpu_models"), machines)
    if "partitions" in machines:
        allowed &= in_partition(job.get("partition"), machines)
    if "partition_of" in machines:
        allowed &= (machines["partition_of"] == job["scheduler"]).to_numpy()
    return allowed


def in_partition(text: object, machines: pd.DataFrame) -> np.ndarray:
    def names(listed: object) -> set[str]:
        return {name.strip() for name in re.split("[|,]", str(listed))} - {""}

    if not (wanted := set() if pd.isna(text) else names(text)):
        return np.ones(len(machines), bool)
    offered = machines["partitions"].fillna("")
    return offered.isin([own for own in offered.unique() if wanted & names(own)]).to_numpy()


def in_time(record: Record, job: pd.Series, machines: pd.DataFrame, waves: int) -> np.ndarray:
    """Under `matching`, the machines whose time limit allows a container so many tasks."""
    if (
        "time_limit" not in machines
        or by_scheduler(record, "placement")[job["scheduler"]] != "matching"
    ):
        return np.ones(len(machines), bool)
    scale = by_scheduler(record, "estimate_scale", 1.0)[job["scheduler"]]
    longest = job.get("estimate", job["duration"]) * scale * waves
    return ~machines["time_limit"].between(0, longest, "neither").to_numpy()


def _allows(record: Record, job: pd.Series, machines: pd.DataFrame) -> np.ndarray:
    asked = _parse(job["labels"]) if isinstance(job.get("labels"), str) else {}
    carried = _labels_of(machines, machines, "machine")
    strict = record.scenario.get("ranking", {}).get("require_node_label", False)
    kinds = {text: _parse(text) for text in carried.unique()}
    suits = [t for t, own in kinds.items() if _carries(asked, own) and _within(asked, own, strict)]
    return carried.isin(suits).to_numpy(copy=True)


def has_model(models: object, machines: pd.DataFrame) -> np.ndarray:
    """Which machines have one of a job's GPU models. All do, if it names none."""
    if not (wanted := _models(models)):
        return np.ones(len(machines), bool)
    offered = machines.get("gpu_model", pd.Series("", machines.index))
    return offered.isin([own for own in offered.unique() if wanted & _models(own)]).to_numpy()


def _models(text: object) -> set[str]:
    names = re.split("[|,;]", text) if isinstance(text, str) else []
    return {name.strip().casefold() for name in names} - {""}


def _wrong_models(record: Record) -> Iterator[str]:
    jobs, machines, containers = record.jobs, record.machines, record.containers
    if "gpu_required" in jobs and "gpu_models" in jobs:
        for models, alike in jobs[jobs["gpu_required"]].groupby("gpu_models"):
            barred = machines["machine"][~has_model(models, machines)]
            wrong = containers["job_id"].isin(alike["job_id"]) & containers["machine"].isin(barred)
            yield from fault(containers[wrong], "job_id", "Ran without the GPU model it requires")


def _labels_of(containers: pd.DataFrame, table: pd.DataFrame, key: str) -> pd.Series:
    table = table.drop_duplicates(key).set_index(key).reindex(columns=["labels"])
    return containers[key].map(table["labels"]).astype(object).fillna("")


def _parse(text: str) -> Labels:
    return {key: value for key, _, value in (x.partition("=") for x in text.split(";")) if key}


def _carries(job: Labels, machine: Labels) -> bool:
    own = (key for key in job if key != "dataset" and not key.lower().startswith(_JOB))
    return all(machine.get(key) == job[key] for key in own)


def _within(job: Labels, machine: Labels, strict: bool) -> bool:
    required = {key.lower(): value for key, value in job.items()}.get(f"{_JOB}/requiredlocation")
    if not required:
        return True
    if strict and _NODE not in machine:
        return False
    return any(
        places.codes(level, name) & _where(machine, level)
        for level, names in zip(places.LEVELS, required.split("-"), strict=False)
        for name in names.split("_")
    )


def _where(machine: Labels, level: str) -> places.Codes:
    if name := machine.get(f"{_NODE}/{level}"):
        found = places.codes(level, name)
        if level == "city":
            country = places.codes("country", machine.get(f"{_NODE}/country", ""))
            return frozenset(city for city in found if city[:2] in country) or found
        return found
    if level == "continent":
        return places.continents_of(_where(machine, "country"))
    countries = places.countries_of(_where(machine, "city")) if level == "country" else frozenset()
    return countries if len(countries) == 1 else frozenset()
