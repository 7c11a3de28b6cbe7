"""The `kubernetes` format: a dump of pods, manifests or both, and any nodes that come with them.

A pod is a job of one task. CPU is in cores, and memory and storage in GiB.
"""

import warnings
from collections import Counter
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.kubernetes import constraints, dump, manifests, nodes, schema
from conflict_sched.workload.formats.kubernetes.admission import Admission
from conflict_sched.workload.formats.kubernetes.documents import (
    MAKING_PODS,
    UNMODELLED_KINDS,
    Object,
    read_objects,
)
from conflict_sched.workload.formats.kubernetes.entries import Entry, Findings
from conflict_sched.workload.formats.kubernetes.pods import SCORED_DEFAULTS, effective_request
from conflict_sched.workload.formats.kubernetes.schema import Pod, counted, label_text, parsed_all
from conflict_sched.workload.model import rules
from conflict_sched.workload.model.accounting import account
from conflict_sched.workload.model.jobs import checked_jobs, chosen_resources
from conflict_sched.workload.model.machines import checked_machines
from conflict_sched.workload.model.workload import PRIORITY, USUAL_MACHINE, Workload
from conflict_sched.workload.parsing.tables import SourceTable, listed
from conflict_sched.workload.settings import WorkloadSettings


def read(path: Path, settings: WorkloadSettings) -> Workload:
    objects, findings = read_objects(path), Findings()
    admission, kinds = Admission(objects, findings.unmodelled), Counter(o.kind for o in objects)
    entries = _entries(objects, admission, findings, path)
    if not entries:
        found = counted(Counter(listed([one.kind]) for one in objects)) or "none"
        raise InputError(
            f"{path} has no pod to replay, and no manifest of one. Its objects are: {found}. "
            f"Left out: {counted(findings.left_out) or 'none'}. "
            "A list of nodes belongs in cluster.machines_file."
        )
    table = _table(entries, objects, admission, findings)
    workload = _workload(table, entries, settings, findings.notes, path)
    read = len(objects) - kinds["Node"]
    rows = {"pods": account(read, read - findings.left_out.total(), findings.left_out)}
    if kinds["Node"]:
        workload = replace(workload, machines=checked_machines(nodes.node_table(objects, path)))
        rows["nodes"] = account(kinds["Node"], kinds["Node"], {})
    findings.unmodelled.update({kind: kinds[kind] for kind in UNMODELLED_KINDS})
    named = counted(findings.unmodelled + nodes.unmodelled(objects))
    if findings.notes.setdefault("constraints not modelled", named):
        warnings.warn(f"{path}: these are not modelled: {named}.", stacklevel=1)
    report = {"system": "kubernetes", "rows": rows, "notes": findings.notes}
    return replace(workload, name=path.name, report=report)


def _entries(
    objects: list[Object], admission: Admission, findings: Findings, path: Path
) -> list[Entry]:
    pods = parsed_all(Pod, objects)
    is_dump, new, is_kept = dump.is_dump(pods), [], []
    for one in objects:
        is_new = one.kind in MAKING_PODS and not (is_dump and dump.is_applied(one))
        if is_new:
            new.append(one)
        elif one.kind not in ("Node", "Pod"):
            findings.left_out[f"{listed([one.kind])}, not a pod"] += 1
        if one.kind == "Pod":
            is_kept.append(not is_new)
    entries = manifests.from_manifests(new, objects, admission, findings)
    settled = manifests.settled(entries)
    if entries:
        duration = entries[0].columns["duration"]
        findings.notes["times"] = (
            f"manifests have none, so they arrive {'after the dump and ' * is_dump}as listed, a "
            f"second later for each pod before them, and run for {duration:,} s"
        )
        warnings.warn(f"{path}: {findings.notes['times']}.", stacklevel=1)
    if is_dump:
        return dump.from_dump(list(compress(pods, is_kept)), entries, settled, findings, path)
    # Jobs end, so where there is nothing else the room that they leave is really freed.
    if any(one.kind not in ("Job", "CronJob") for one in new):
        return [entry.having(expires=settled) for entry in entries]
    return entries


def _table(
    entries: list[Entry], objects: list[Object], admission: Admission, findings: Findings
) -> pd.DataFrame:
    """A row for each entry, with all but its requests."""
    described = {o.metadata.name: o.metadata.labels for o in parsed_all(schema.Namespace, objects)}
    namespaces = {
        name: described.get(name, {}) | {constraints.NAMESPACE_LABEL: name}
        for name in {*described, *(entry.pod.metadata.namespace for entry in entries)}
    }
    rows = []
    for names, pod, columns, node in entries:
        spec = pod.spec
        others = constraints.unmodelled(pod, bool(described))
        findings.unmodelled.update(dict.fromkeys(others, len(names)))
        priority, preempts = admission.priority(spec, len(names))
        rows.append(
            columns
            | constraints.columns(pod, namespaces, node)
            | {
                "job_id": names,
                **dict.fromkeys(("owner", "namespace"), pod.metadata.namespace),
                "scheduler": spec.scheduler_name,
                "job_class": "service" if spec.restart_policy == "Always" else "batch",
                PRIORITY: priority,
                "preempts": preempts,
            }
        )
    table = pd.DataFrame(rows)
    # A grace period delays only the pod that evicts, so it matters only for possible victims.
    may_be_evicted = table[PRIORITY] < table[PRIORITY][table["preempts"]].max()
    findings.unmodelled["grace period of a pod that could be evicted"] += sum(
        len(entry.names)
        for entry, may in zip(entries, may_be_evicted, strict=True)
        if may and entry.pod.spec.termination_grace_period_seconds
    )
    idle = {name: (table[name] == "").all() for name in rules.OF_JOBS} | {
        "preempts": table["preempts"].all(),
        "parallelism": not (table.get("parallelism", table["tasks"]) < table["tasks"]).any(),
        # Without the column, schedulers.count is free to vary.
        "scheduler": (table["scheduler"] == schema.DEFAULT_SCHEDULER).all(),
    }
    return table[[name for name in table if not idle.get(name, False)]]


def _workload(
    table: pd.DataFrame,
    entries: list[Entry],
    settings: WorkloadSettings,
    notes: dict[str, Any],
    path: Path,
) -> Workload:
    requests = pd.DataFrame([effective_request(entry.pod) for entry in entries])
    resources = ["cpu", "memory", *sorted({*requests, "pods"} - {"cpu", "memory"})]
    requests = requests.reindex(columns=resources).fillna(0)
    scored = pd.DataFrame([effective_request(entry.pod, SCORED_DEFAULTS) for entry in entries])
    scored = scored.reindex(columns=list(SCORED_DEFAULTS)).fillna(0)
    if (scored != requests[scored.columns]).any(axis=None):
        table = table.join(scored.add_prefix("scored_"))
    table = table.join(requests).explode("job_id", ignore_index=True)
    notes["pods that request nothing"] = int((table[resources].sum(axis=1) == 0).sum())
    table = table.assign(pods=1, job_id=table["job_id"].astype("str"))
    repeat = table.groupby("job_id").cumcount()  # a StatefulSet uses its pods' names again
    table["job_id"] += ("#" + (repeat + 1).astype("str")).where(repeat > 0, "")
    if "recorded_start" in table and table["recorded_start"].isna().all():
        del table["recorded_start"]
    if "recorded_start" not in table or "expires" not in table:
        table = table.drop(columns="recorded_pending", errors="ignore")
    source = SourceTable(table.set_axis(table.index + 1), str(path))
    kept = chosen_resources(resources, settings.resources, path)
    workload = checked_jobs(source, kept, ties_as_listed=True)
    notes["time 0"] = workload.report["notes"].get("time 0")
    return replace(workload, extras={USUAL_MACHINE: _usual_node(entries)})


def _usual_node(entries: list[Entry]) -> pd.DataFrame:
    """For a cell without a list of nodes. It has the labels on which all selectors agree."""
    selected = {label for entry in entries for label in entry.pod.spec.node_selector.items()}
    keys = Counter(key for key, _ in selected)
    labels = label_text({key: value for key, value in selected if keys[key] == 1})
    return pd.DataFrame({"pods": [float(nodes.PODS_PER_NODE)], "labels": labels})
