"""What live objects say of room, by the rules that the reader of Kubernetes' files follows."""

from conflict_sched.apiserver.client import Json
from conflict_sched.workload.formats.kubernetes.nodes import PODS_PER_NODE, taint_text
from conflict_sched.workload.formats.kubernetes.pods import effective_request
from conflict_sched.workload.formats.kubernetes.schema import Node, Pod

#: By the resource's name in the toolkit, in cores, GiB or pieces.
Amounts = dict[str, float]
_OF_REQUESTS = ("containers", "initContainers", "resources", "overhead")


def node_of(pod: Json) -> str:
    """Empty until the pod is bound."""
    return pod["spec"].get("nodeName", "")


def phase_of(pod: Json) -> str:
    return pod.get("status", {}).get("phase", "Pending")


def holds_room(pod: Json) -> bool:
    return bool(node_of(pod)) and phase_of(pod) not in ("Succeeded", "Failed")


def request_of(pod: Json) -> Amounts:
    spec = {key: pod["spec"][key] for key in _OF_REQUESTS if key in pod["spec"]}
    parsed = Pod.model_validate({"spec": spec, "status": pod.get("status")})
    return effective_request(parsed) | {"pods": 1.0}


def room_of(node: Json) -> Amounts:
    status = Node.model_validate(node).status
    return {"pods": float(PODS_PER_NODE)} | (status.allocatable or status.capacity)


def barriers_of(node: Json) -> set[str]:
    """The taints that keep new pods away, with those for a cordon and for its conditions."""
    taints = taint_text(Node.model_validate(node)).split(";")
    return {taint for taint in taints if taint.endswith((":NoSchedule", ":NoExecute"))}
