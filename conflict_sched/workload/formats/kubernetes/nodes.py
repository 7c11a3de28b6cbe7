"""Kubernetes' nodes as a table of machines."""

from collections import Counter
from pathlib import Path

import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.kubernetes.documents import Object
from conflict_sched.workload.formats.kubernetes.schema import Node, label_text, parsed
from conflict_sched.workload.model.rules import CORDON
from conflict_sched.workload.parsing.tables import SourceTable, listed

#: What the kubelet allows a node unless it is told otherwise.
PODS_PER_NODE = 110
#: The taint that a node is given while it has each condition.
CONDITION_TAINTS = {
    "MemoryPressure": "node.kubernetes.io/memory-pressure",
    "DiskPressure": "node.kubernetes.io/disk-pressure",
    "PIDPressure": "node.kubernetes.io/pid-pressure",
    "NetworkUnavailable": "node.kubernetes.io/network-unavailable",
}
_NOT_READY = {"false": "node.kubernetes.io/not-ready", "unknown": "node.kubernetes.io/unreachable"}
_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "alibabacloud.com/gpu-card-model",
)


def node_table(objects: list[Object], path: Path) -> SourceTable:
    """A row for each node, with what it can allocate to pods."""
    rows = {}
    for number, one in enumerate(objects, 1):
        if one.kind == "Node":
            node = parsed(Node, one)
            amounts, labels = node.status.allocatable or node.status.capacity, node.metadata.labels
            if not {"cpu", "memory"} <= amounts.keys():
                raise InputError(f"{one.where}: status.allocatable needs cpu and memory.")
            rows[number] = (
                {"pods": PODS_PER_NODE}
                | amounts
                | {
                    "machine": node.metadata.name,
                    "gpu_model": next((labels[key] for key in _MODEL_LABELS if key in labels), ""),
                    "labels": label_text(labels),
                    "taints": taint_text(node),
                }
            )
    if not rows:
        kinds = listed(dict.fromkeys(one.kind for one in objects))
        raise InputError(
            f"{path} has no nodes. Its objects are: {kinds}. Export them with: "
            "kubectl get nodes -o json"
        )
    frame = pd.DataFrame(rows.values(), list(rows)).fillna(0.0)
    return SourceTable(
        frame if frame["gpu_model"].any() else frame.drop(columns="gpu_model"), str(path)
    )


def taint_text(node: Node) -> str:
    """Its own taints, and those that Kubernetes gives it for a cordon and for its conditions."""
    taints = [f"{t.key}{'=' * bool(t.value)}{t.value}:{t.effect}" for t in node.spec.taints]
    if node.spec.unschedulable:
        taints.append(f"{CORDON}:NoSchedule")
    for condition in node.status.conditions:
        status = condition.status.lower()
        if condition.type == "Ready" and status in _NOT_READY:
            taints += [f"{_NOT_READY[status]}:{effect}" for effect in ("NoSchedule", "NoExecute")]
        elif condition.type in CONDITION_TAINTS and status == "true":
            taints.append(f"{CONDITION_TAINTS[condition.type]}:NoSchedule")
    return ";".join(dict.fromkeys(taints))


def unmodelled(objects: list[Object]) -> Counter[str]:
    """What kube-scheduler reads of the nodes, and no column stands for."""
    statuses = (one.fields.get("status") for one in objects if one.kind == "Node")
    listing = (status for status in statuses if isinstance(status, dict) and status.get("images"))
    return Counter("score for images on a node" for _ in listing)
