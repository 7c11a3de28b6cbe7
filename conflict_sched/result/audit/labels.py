"""Every container ran on a machine that its job's labels, rules and GPU models allow."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.cluster.labels import places
from conflict_sched.result.audit.faults import fault
from conflict_sched.result.record import Record
from conflict_sched.result.settings import by_scheduler
from conflict_sched.workload.model import rules
from conflict_sched.workload.model.selectors import HOSTNAME, matches, node_labels

_NODE, _JOB = "node.geolocate.io", "workload.geolocate.io"
Labels = dict[str, str]


def check(record: Record) -> Iterator[str]:
    jobs = record.tables["jobs"]
    yield from _wrong_models(record)
    yield from _against_rules(record)
    if "labels" not in jobs:
        return
    containers, machines = record.tables["containers"], record.tables["machines"]
    placed = containers[["job_id", "machine"]].assign(
        asked=_labels_of(containers, jobs, "job_id"),
        carried=_labels_of(containers, _with_hosts(machines, jobs["labels"]), "machine"),
    )
    pairs = placed[["asked", "carried"]].drop_duplicates()
    both = [(parse(asked), parse(carried)) for asked, carried in pairs.to_numpy()]
    strict = record.scenario.get("ranking", {}).get("require_node_label", False)
    faults = {
        "Ran on a machine that lacks its labels": [not carries(*pair) for pair in both],
        "Ran outside its required location": [not _within(*pair, strict) for pair in both],
    }
    for what, wrong in faults.items():
        yield from fault(placed.merge(pairs.loc[wrong]), "job_id", what)


def _against_rules(record: Record) -> Iterator[str]:
    jobs, machines = record.jobs, record.machines
    if "taints" not in machines and "node_affinity" not in jobs and "spread" not in jobs:
        return
    placed = record.containers[["job_id", "machine"]].drop_duplicates()
    nodes = dict(zip(machines["machine"], nodes_of(machines), strict=True))
    taints = dict(zip(machines["machine"], texts(machines, "taints"), strict=True))
    checks: tuple[tuple[str, Callable[[str, Any], bool], dict, str], ...] = (
        ("tolerations", tolerated, taints, "Ran on a machine whose taint it does not tolerate"),
        ("node_affinity", affine, nodes, "Ran on a machine that its node affinity forbids"),
        ("spread", keyed, nodes, "Ran on a machine without the label that it is spread over"),
    )
    for column, passes, of, what in checks:
        asked = dict(zip(jobs["job_id"], texts(jobs, column), strict=True))
        pairs = zip(placed["job_id"].tolist(), placed["machine"].tolist(), strict=True)
        wrong = [j in asked and m in of and not passes(asked[j], of[m]) for j, m in pairs]
        yield from fault(placed.loc[wrong], "job_id", what)


def texts(table: pd.DataFrame, column: str) -> list[str]:
    """A column of text, which is blank if the table lacks it."""
    return table[column].fillna("").tolist() if column in table else [""] * len(table)


def nodes_of(machines: pd.DataFrame) -> list[Labels]:
    labels = map(parse, texts(machines, "labels"))
    return list(map(node_labels, machines["machine"].tolist(), labels))


@lru_cache(1 << 16)
def tolerated(tolerations: str, taints: str) -> bool:
    barring = (taint for taint in rules.taints(taints) if taint.effect != rules.DISCOURAGING)
    return all(rules.tolerates(rules.tolerations(tolerations), taint) for taint in barring)


def affine(node_affinity: str, node: Labels) -> bool:
    return any(matches(term, node) for term in rules.node_affinity(node_affinity))


def keyed(spread: str, node: Labels) -> bool:
    return all(rule.topology_key in node for rule in rules.spread(spread))


def _with_hosts(machines: pd.DataFrame, asked: pd.Series) -> pd.DataFrame:
    """The machines with the label that their names imply, if any job asks for it."""
    if not asked.astype("str").str.contains(HOSTNAME, regex=False).any():
        return machines
    hosts = f"{HOSTNAME}=" + machines["machine"].astype("str") + ";"
    return machines.assign(labels=hosts + texts(machines, "labels"))


def _by_rules(job: pd.Series, machines: pd.DataFrame) -> np.ndarray:
    told = job.reindex(["tolerations", "node_affinity", "spread"]).fillna("")
    tolerations, affinity, spread = told
    allowed = np.ones(len(machines), bool)
    if machines.empty:
        return allowed
    if "taints" in machines:
        allowed &= [tolerated(tolerations, taints) for taints in texts(machines, "taints")]
    if affinity or spread:
        allowed &= [affine(affinity, node) and keyed(spread, node) for node in nodes_of(machines)]
    return allowed


def usable(record: Record, job: pd.Series, machines: pd.DataFrame) -> np.ndarray:
    """Which machines a job may use, by labels, rules, GPU models, time limits and partitions."""
    allowed = _allows(record, job, machines) & in_time(record, job, machines, 1)
    allowed &= _by_rules(job, machines)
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
    asked = parse(job["labels"]) if isinstance(job.get("labels"), str) else {}
    if not asked:
        return np.ones(len(machines), bool)
    carried = _labels_of(machines, _with_hosts(machines, pd.Series(list(asked))), "machine")
    strict = record.scenario.get("ranking", {}).get("require_node_label", False)
    kinds = {text: parse(text) for text in carried.unique()}
    suits = [t for t, own in kinds.items() if carries(asked, own) and _within(asked, own, strict)]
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


@lru_cache(1 << 16)
def parse(text: str) -> Labels:
    return {key: value for key, _, value in (x.partition("=") for x in text.split(";")) if key}


def carries(job: Labels, machine: Labels) -> bool:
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
