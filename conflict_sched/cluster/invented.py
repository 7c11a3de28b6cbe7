"""A cell for a workload that comes without machines, in a scenario that describes none."""

import itertools
import math
import warnings
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.cluster.rows import distinct, parse_labels
from conflict_sched.workload.limits import MAX_MACHINES
from conflict_sched.workload.model import rules
from conflict_sched.workload.model.selectors import HOSTNAME, NAME, Requirement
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


def as_pods_ask(machines: pd.DataFrame, jobs: pd.DataFrame) -> pd.DataFrame:
    """Made-up nodes get the names and labels that pods need, where the pods agree on them.

    Each is a domain of its own for a spread, since nothing says which would share one.
    """
    firsts = (rules.node_affinity(text)[0] for text in distinct(jobs, "node_affinity")[0])
    asked: dict[str, list[Requirement]] = defaultdict(list)
    for requirement in (one for term in firsts for one in term):
        asked[requirement.key].append(requirement)
    hosts = [one for key in (NAME, HOSTNAME) for one in asked.pop(key, ()) if one.operator == "In"]
    names = sorted({name for one in hosts for name in one.values})[: len(machines)]
    if names:
        others = (name for name in map(str, itertools.count()) if name not in names)
        machines = machines.assign(
            machine=[*names, *itertools.islice(others, len(machines) - len(names))]
        )
    labels = parse_labels(distinct(machines, "labels")[0][0])
    for key, wanted in asked.items():
        values = [None, "true", *sorted({value for one in wanted for value in one.values})]
        suited = [value for value in values if all(one.allows(value) for one in wanted)]
        if suited and suited[0] is not None:
            labels.setdefault(key, suited[0])
    text = pd.Series(";".join(map("=".join, labels.items())), machines.index)
    spreads = (rule for one in distinct(jobs, "spread")[0] for rule in rules.spread(one))
    for key in sorted({rule.topology_key for rule in spreads} - {HOSTNAME, *labels}):
        text += f";{key}=" + machines["machine"].astype("str")
    return machines.assign(labels=text.str.lstrip(";"))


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
