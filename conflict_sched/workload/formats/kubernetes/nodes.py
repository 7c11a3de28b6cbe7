"""Kubernetes' nodes as a table of machines."""

import warnings
from collections import Counter
from pathlib import Path

import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.kubernetes.documents import Object
from conflict_sched.workload.formats.kubernetes.schema import Node, counted, label_text, parsed
from conflict_sched.workload.parsing.tables import SourceTable, listed

#: What the kubelet allows a node unless it is told otherwise.
PODS_PER_NODE = 110
_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "alibabacloud.com/gpu-card-model",
)


def node_table(objects: list[Object], path: Path) -> SourceTable:
    """A row for each node, with what it can allocate to pods."""
    rows, unmodelled = {}, Counter[str]()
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
                }
            )
            unmodelled.update(_closed_by(node))
    if not rows:
        kinds = listed(dict.fromkeys(one.kind for one in objects))
        raise InputError(
            f"{path} has no nodes. Its objects are: {kinds}. Export them with: "
            "kubectl get nodes -o json"
        )
    if unmodelled:
        warnings.warn(
            f"{path}: these states of nodes are not modelled, so any job may use them: "
            f"{counted(unmodelled)}. Remove a node from the file to keep jobs off it.",
            stacklevel=1,
        )
    frame = pd.DataFrame(rows.values(), list(rows)).fillna(0.0)
    return SourceTable(
        frame if frame["gpu_model"].any() else frame.drop(columns="gpu_model"), str(path)
    )


def _closed_by(node: Node) -> list[str]:
    ready = (c.status.lower() == "true" for c in node.status.conditions if c.type == "Ready")
    states = {
        "taint": any(taint.effect != "PreferNoSchedule" for taint in node.spec.taints),
        "cordoned": node.spec.unschedulable,
        "not ready": not all(ready),
    }
    return [name for name, holds in states.items() if holds]
