"""The `gpuacs` format: requests for pods and virtual links, and the data centre they run in.

What GPUACS calls a task is a job here, and each of its pods a task. The workload's extras are:

- `pods`: `job_id`, `pod` (from 0), and `X_min` and `X_max` for each resource.
- `links`: `job_id`, `source` and `destination` (pods), `bandwidth_min` and `bandwidth_max`, in the
  order in which they are routed.
- `topology`: one row with `type`, `size` and `level` (NaN if not given), if the files have one.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.gpuacs import schema
from conflict_sched.workload.formats.gpuacs.schema import our_name
from conflict_sched.workload.model.accounting import account
from conflict_sched.workload.model.jobs import checked_jobs
from conflict_sched.workload.model.machines import checked_machines
from conflict_sched.workload.model.workload import Workload
from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.json_files import Entry, checked, read_json
from conflict_sched.workload.parsing.tables import SourceTable
from conflict_sched.workload.settings import WorkloadSettings

_PARTS = {"tasks": ("tasks",), "hosts": ("hosts", "topology"), "resources": ("resources",)}
_LINK = ("source", "destination", "bandwidth_min", "bandwidth_max")
_RESERVED = ("id", "cpu", "memory", "pods", "machine", "count", "priority")
_ENDS = ("min", "max")
Part = tuple[dict[str, Any], Path]


def read(path: Path, settings: WorkloadSettings) -> Workload:
    parts, notes = _find_parts(path)
    names = _resource_names(parts.get("resources"))
    tasks = checked(schema.requests_model(names), *parts["tasks"]).tasks
    workload = _jobs(tasks, names, parts["tasks"][1])
    entries = [entry for task in tasks for entry in (task, *task.containers, *task.links)]
    rows = {"tasks": account(len(tasks), len(tasks), {})}
    if "hosts" in parts:
        centre = checked(schema.data_centre_model(names), *parts["hosts"])
        workload = _with_data_centre(workload, centre, names, parts["hosts"][1])
        entries += centre.hosts
        rows["hosts"] = account(len(centre.hosts), len(centre.hosts), {})
    if ignored := _further_keys(entries):
        notes["keys ignored"] = ", ".join(ignored)
    return replace(workload, name=path.name, report={"rows": rows, "notes": notes})


def _find_parts(path: Path) -> tuple[dict[str, Part], dict[str, str]]:
    """Files are known by what they hold, since GPUACS gives them no fixed names."""
    files = [path]
    if path.is_dir():
        files = [f for f in sorted(path.iterdir()) if re.match(r"(?i)[^.].*\.json(\.gz)?$", f.name)]
    parts: dict[str, Part] = {}
    unused = []
    for file in files:
        document = read_json(file)
        if "topology" in document and "hosts" not in document:
            raise InputError(f'{file} has a "topology" but no "hosts". List them in the same file.')
        if not document.keys() & _PARTS.keys():
            unused.append(file.name)
        for name in (name for name in _PARTS if name in document):
            if name in parts:
                raise InputError(f'Both {parts[name][1]} and {file} have "{name}". Keep only one.')
            parts[name] = {key: document[key] for key in _PARTS[name] if key in document}, file
    if "tasks" not in parts:
        raise InputError(f'{path} has no requests: they are JSON of the form {{"tasks": [...]}}.')
    return parts, {"files ignored": ", ".join(unused)} if unused else {}


def _resource_names(part: Part | None) -> list[str]:
    if part is None:
        return ["vcpu", "ram", "bandwidth"]
    names = {resource.name for resource in checked(schema.Resources, *part).resources}
    if not {"vcpu", "ram"} <= names:
        raise InputError(f"{part[1]}: the resources must include vcpu and ram.")
    further = sorted(names - {"vcpu", "ram", "allocated_resources"})
    for name in further:
        taken = name in _RESERVED or hasattr(Entry, name)
        if taken or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise InputError(f"{part[1]}: {name!r} cannot name a resource. Use another plain word.")
    return ["vcpu", "ram", *further]


def _jobs(tasks: list[schema.Task], names: list[str], path: Path) -> Workload:
    jobs = pd.DataFrame(
        [
            (t.id, t.submission, t.duration - t.early, t.duration, t.deadline or np.nan)
            for t in tasks
        ],
        columns=["id", "submit_time", "duration", "estimate", "deadline"],
        index=range(1, len(tasks) + 1),
    )
    ids = values.identifiers(SourceTable(jobs, str(path)), "id")
    pods = pd.DataFrame(list(_demands(tasks, names))).groupby(["task", "pod"]).sum().reset_index()
    links = pd.DataFrame(list(_links(tasks)), columns=["task", *_LINK], dtype=float)
    links = links.astype(dict.fromkeys(("task", "source", "destination"), np.int64))
    resources = [our_name(name) for name in names]
    by_task = pods.groupby("task")
    # The mean pod stands for the job's shape, so that its load adds up to what it needs at least.
    shapes = {name: by_task[f"{name}_min"].mean().to_numpy() for name in resources}
    jobs = jobs.drop(columns="id").assign(job_id=ids, tasks=by_task.size().to_numpy(), **shapes)
    for table in (pods, links):
        table.insert(0, "job_id", ids.array.take(table.pop("task").to_numpy()))
    workload = checked_jobs(SourceTable(jobs, str(path)), resources)
    return replace(workload, extras={"pods": pods, "links": links})


def _pod_numbers(task: schema.Task) -> list[int]:
    first = min(container.pod for container in task.containers)
    return [container.pod - first for container in task.containers]


def _demands(tasks: list[schema.Task], names: list[str]) -> Iterator[dict[str, float]]:
    """What each container adds to its pod. Bandwidth is that of its outgoing links."""
    keys = {f"{name}_{end}": f"{our_name(name)}_{end}" for name in names for end in _ENDS}
    own = [key for key in keys if key not in _LINK]
    for number, task in enumerate(tasks):
        pods = _pod_numbers(task)
        for pod, container in zip(pods, task.containers, strict=True):
            yield {"task": number, "pod": pod} | {keys[k]: getattr(container, k) for k in own}
            if "bandwidth" in names:
                yield {"task": number, "pod": pod, "bandwidth_min": 0.0, "bandwidth_max": 0.0}
        for link in task.links if "bandwidth" in names else ():
            amounts = {key: getattr(link, key) for key in _LINK[2:]}
            yield {"task": number, "pod": pods[link.source - 1], **amounts}


def _links(tasks: list[schema.Task]) -> Iterator[tuple[float, ...]]:
    for number, task in enumerate(tasks):
        pods = _pod_numbers(task)
        for link in sorted(task.links, key=lambda link: link.source):
            ends = pods[link.source - 1], pods[link.destination - 1]
            yield number, *ends, link.bandwidth_min, link.bandwidth_max


def _with_data_centre(workload: Workload, centre: Any, names: list[str], path: Path) -> Workload:
    hosts = pd.DataFrame(
        [[getattr(host, key) for key in ("id", *names)] for host in centre.hosts],
        columns=["machine", *workload.resources],
        index=range(1, len(centre.hosts) + 1),
    )
    extras = dict(workload.extras)
    if topology := centre.topology:
        level = np.nan if topology.level is None else topology.level
        row = {"type": topology.type, "size": topology.size, "level": float(level)}
        extras["topology"] = pd.DataFrame([row])
    return replace(
        workload, machines=checked_machines(SourceTable(hosts, str(path))), extras=extras
    )


def _further_keys(entries: list[Entry]) -> list[str]:
    return sorted({key for entry in entries for key in entry.model_extra or ()})
