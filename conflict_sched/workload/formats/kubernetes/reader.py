"""The `kubernetes` format: a dump of pods, or else manifests, and any nodes that come with them.

A pod is a job of one task. CPU is in cores, and memory and storage in GiB.
"""

import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.kubernetes import pods, schema
from conflict_sched.workload.formats.kubernetes.documents import Object, read_objects
from conflict_sched.workload.formats.kubernetes.nodes import PODS_PER_NODE, node_table
from conflict_sched.workload.formats.kubernetes.schema import Pod, counted, label_text, parsed
from conflict_sched.workload.model.accounting import account
from conflict_sched.workload.model.jobs import checked_jobs, chosen_resources
from conflict_sched.workload.model.machines import checked_machines
from conflict_sched.workload.model.workload import PRIORITY, USUAL_MACHINE, Workload
from conflict_sched.workload.parsing.tables import SourceTable, listed
from conflict_sched.workload.settings import WorkloadSettings

_CONTROLLERS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "Job")
_SYSTEM_CLASSES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_MANIFEST_SECONDS = 3600


class _Job(NamedTuple):
    name: str
    pod: Pod
    #: Its `tasks`, its times and whatever else differs between a dump and a manifest.
    columns: dict[str, Any]


def read(path: Path, settings: WorkloadSettings) -> Workload:
    objects = read_objects(path)
    listed_pods = [parsed(Pod, one) for one in objects if one.kind == "Pod"]
    left_out = Counter(
        f"{listed([o.kind])}, not a pod" for o in objects if o.kind not in ("Pod", "Node")
    )
    notes: dict[str, Any] = {}
    if any(pod.status.start_time or pod.status.phase for pod in listed_pods):
        jobs = _from_dump(listed_pods, left_out, notes, path)
    else:
        jobs = _from_manifests(listed_pods, objects, left_out, notes, path)
    if not jobs:
        kinds = counted(Counter(listed([one.kind]) for one in objects)) or "none"
        unstarted = left_out["pod never started"]
        reason = f"Pods that never started are left out: {unstarted:,}. " if unstarted else ""
        raise InputError(
            f"{path} has no pod that started, and no manifest of one. Its objects are: {kinds}. "
            f"{reason}"
            "A list of nodes belongs in cluster.machines_file."
        )
    workload = _workload(jobs, _priority_classes(objects), settings, notes, path)
    nodes = sum(one.kind == "Node" for one in objects)
    rows = {"pods": account(len(objects) - nodes, len(jobs), left_out)}
    if nodes:
        workload = replace(workload, machines=checked_machines(node_table(objects, path)))
        rows["nodes"] = account(nodes, nodes, {})
    return replace(workload, name=path.name, report={"rows": rows, "notes": notes})


def _name(metadata: schema.Metadata) -> str:
    return f"{metadata.namespace}/{metadata.name or metadata.generate_name}"


def _from_dump(found: list[Pod], left_out: Counter[str], notes: dict, path: Path) -> list[_Job]:
    # Dumps that were taken one after another list a pod again, and the later one knows more.
    latest = {(_name(pod.metadata), pod.metadata.creation_timestamp): pod for pod in found}
    left_out["earlier state of a pod that is listed again"] = len(found) - len(latest)
    started = [(pod, start) for pod in latest.values() if (start := pod.status.start_time)]
    left_out["pod never started"] = len(latest) - len(started)
    if not started:
        return []
    now = max(time for pod in found for time in pods.instants(pod))
    jobs, cut = [], Counter[bool]()
    for pod, start in started:
        created, end = pod.metadata.creation_timestamp or start, pods.finish(pod)
        cut[pods.has_ended(pod)] += end is None
        columns = {
            "submit_time": created,
            # A node's clock may be a little behind the API server's.
            "recorded_start": max(start, created),
            "duration": ((end or now) - start).total_seconds(),
            "tasks": 1,
        }
        jobs.append(_Job(_name(pod.metadata), pod, columns))
    notes["tasks cut at the end of the files"] = cut.total()
    notes["of those, pods that had ended at a time that is not recorded"] = cut[True]
    if cut.total():
        warnings.warn(
            f"{path}: {cut.total():,} of {len(jobs):,} pods have no end, so their durations are "
            f"only their ages at {now}, the latest time in the file.",
            stacklevel=1,
        )
    return jobs


def _from_manifests(
    bare: list[Pod], objects: list[Object], left_out: Counter[str], notes: dict, path: Path
) -> list[_Job]:
    wanted = [(pod.metadata, pod, 1) for pod in bare]
    for one in objects:
        if one.kind in _CONTROLLERS:
            left_out[f"{one.kind}, not a pod"] -= 1
            controller = parsed(schema.Controller, one)
            spec = controller.spec
            count = spec.parallelism if spec.replicas is None else spec.replicas
            count = count if spec.completions is None else min(count, spec.completions)
            if one.kind == "ReplicaSet" and controller.metadata.owner_references:
                left_out["ReplicaSet of a Deployment"] += 1
            elif count == 0:
                left_out["no replicas"] += 1
            else:
                wanted.append((controller.metadata, spec.template, count))
    if wanted:
        notes["times"] = (
            f"manifests have none, so all arrive at 0 and run for {_MANIFEST_SECONDS} s"
        )
        warnings.warn(f"{path}: {notes['times']}.", stacklevel=1)
    columns = {"submit_time": 0.0, "duration": _MANIFEST_SECONDS, "gang": True}
    return [_Job(_name(about), pod, columns | {"tasks": count}) for about, pod, count in wanted]


def _priority_classes(objects: list[Object]) -> dict[str, int]:
    classes = (parsed(schema.PriorityClass, one) for one in objects if one.kind == "PriorityClass")
    return {"": 0, **_SYSTEM_CLASSES} | {one.metadata.name: one.value for one in classes}


def _workload(
    jobs: list[_Job], classes: dict[str, int], settings: WorkloadSettings, notes: dict, path: Path
) -> Workload:
    rows, unmodelled, selected = [], Counter[str](), set[tuple[str, str]]()
    for name, pod, columns in jobs:
        spec = pod.spec
        labels, others = pods.constraints(spec)
        unmodelled.update(others)
        selected.update(labels.items())
        # In a dump the node is where the pod was put. In a manifest it is a demand.
        unmodelled["nodeName"] += bool(spec.node_name and not pod.status.start_time)
        unknown = spec.priority is None and spec.priority_class_name not in classes
        unmodelled["priority class that the files do not define"] += unknown
        by_class = classes.get(spec.priority_class_name, 0)
        rows.append(
            columns
            | {
                "job_id": name,
                "owner": name.partition("/")[0],
                "scheduler": spec.scheduler_name,
                "job_class": "service" if spec.restart_policy == "Always" else "batch",
                "labels": label_text(labels),
                "pod_labels": label_text(pod.metadata.labels),
                PRIORITY: by_class if spec.priority is None else spec.priority,
            }
        )
    requests = pd.DataFrame([pods.effective_request(job.pod.spec) for job in jobs])
    notes["pods that request nothing"] = int((requests.sum(axis=1) == 0).sum())
    resources = ["cpu", "memory", *sorted({*requests, "pods"} - {"cpu", "memory"})]
    table = pd.DataFrame(rows).join(requests.reindex(columns=resources).fillna(0).assign(pods=1))
    repeat = table.groupby("job_id").cumcount()  # a StatefulSet uses its pods' names again
    table["job_id"] += ("#" + (repeat + 1).astype("str")).where(repeat > 0, "")
    if (table["scheduler"] == "default-scheduler").all():
        del table["scheduler"]  # which leaves schedulers.count free to vary
    if not table[PRIORITY].any() and all(job.pod.spec.priority is None for job in jobs):
        del table[PRIORITY]  # the files give none
    if notes.setdefault("constraints not modelled", counted(unmodelled)):
        warnings.warn(f"{path}: these are not modelled: {counted(unmodelled)}.", stacklevel=1)
    source = SourceTable(table.set_axis(table.index + 1), str(path))
    kept = chosen_resources(resources, settings.resources, path)
    workload = checked_jobs(source, kept)
    notes["time 0"] = workload.report["notes"].get("time 0")
    return replace(workload, extras={USUAL_MACHINE: _usual_node(selected)})


def _usual_node(selected: set[tuple[str, str]]) -> pd.DataFrame:
    """For a cell without a list of nodes. It has the labels on which all selectors agree."""
    keys = Counter(key for key, _ in selected)
    labels = label_text({key: value for key, value in selected if keys[key] == 1})
    return pd.DataFrame({"pods": [float(PODS_PER_NODE)], "labels": labels})
