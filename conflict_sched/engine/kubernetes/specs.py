"""A container as a pod's spec. The pod holds its room and sleeps, while the cell times its work."""

import math

from conflict_sched.apiserver.client import Json
from conflict_sched.compiled.state import Ints
from conflict_sched.simulation.setup import Setup
from conflict_sched.workload.formats.kubernetes.schema import counts_bytes, resource_name
from conflict_sched.workload.parsing.quantities import GIB, quantity

#: What the strictest Pod Security Standard asks, so that any namespace admits the pod.
_HARMLESS = {
    "runAsNonRoot": True,
    "runAsUser": 65534,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
#: Enough to start a container.
_LEAST_LIMITS = {"cpu": "100m", "memory": "32Mi"}
#: Any other resource is counted in whole pieces or pages.
SHAREABLE = ("cpu", "memory", "ephemeral-storage")


class PodSpecs:
    def __init__(self, setup: Setup, nodes: list[Json]) -> None:
        self._setup, self._settings, self._nodes = setup, setup.scenario.kubernetes, nodes
        # Vendors differ in their names for a GPU, so a node's own names come before the others'.
        self._names = [
            {resource_name(name): name for name, has in room.items() if has != "0"}
            for room in (node["status"]["allocatable"] for node in nodes)
        ]
        self._usual = {ours: name for names in self._names for ours, name in names.items()}
        #: Those that have joined since the start. They are not in the cell, so rivals avoid them.
        self.newer_nodes: set[str] = set()

    def kubernetes_name(self, resource: str) -> str | None:
        return self._usual.get(resource)

    def on_node(self, shape: Ints, machine: int) -> Json:
        """To create a pod with its node binds it in one request, so it cannot be bound twice."""
        node = self._nodes[machine]
        # The placement has seen to it that the job tolerates them.
        taints = node.get("spec", {}).get("taints", ())
        tolerations = [
            {"key": taint["key"], "operator": "Exists", "effect": "NoExecute"}
            for taint in taints
            if taint["effect"] == "NoExecute"
        ]
        spec = self._spec(shape, self._usual | self._names[machine])
        return spec | {"nodeName": node["metadata"]["name"], "tolerations": tolerations}

    def for_rival(self, shape: Ints, kube_scheduler: str) -> Json:
        spec = self._spec(shape, self._usual) | {
            "schedulerName": kube_scheduler,
            "nodeSelector": self._settings.nodes,
            "priorityClassName": self._settings.priority_class,
        }
        if self.newer_nodes:
            names = sorted(self.newer_nodes)
            fields = [{"key": "metadata.name", "operator": "NotIn", "values": [n]} for n in names]
            required = {"nodeSelectorTerms": [{"matchFields": fields}]}
            rule = {"requiredDuringSchedulingIgnoredDuringExecution": required}
            spec["affinity"] = {"nodeAffinity": rule}
        return spec

    def _spec(self, shape: Ints, names: dict[str, str]) -> Json:
        setup = self._setup
        amounts = zip(setup.workload.resources, shape / setup.scale, strict=False)
        requests = {
            names[resource]: _quantity(names[resource], amount)
            for resource, amount in amounts
            if resource != "pods" and (amount or resource in ("cpu", "memory"))
        }
        # A namespace may demand limits, or give default ones that are below the requests.
        limits = requests | {
            name: least
            for name, least in _LEAST_LIMITS.items()
            if quantity(requests.get(name, 0)) < quantity(least)
        }
        container = {
            "name": "container",
            "image": self._settings.image,
            "command": ["sleep", str(self._settings.max_seconds)],
            "resources": {"requests": requests, "limits": limits},
            "securityContext": _HARMLESS,
        }
        return {
            "containers": [container],
            "restartPolicy": "Never",
            "activeDeadlineSeconds": self._settings.max_seconds,  # even if it never starts
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
        }


def _quantity(name: str, amount: float) -> str:
    """Kubernetes would round up, and a kubelet then turn away what the cell knows to fit."""
    if counts_bytes(name):
        return str(math.floor(amount * GIB + 1e-3))
    return f"{math.floor(amount * 1000 + 1e-6)}m"
