"""What one pod asks for."""

from collections import Counter
from collections.abc import Mapping

from conflict_sched.workload.formats.kubernetes.schema import Container, Pod

#: What the score of resources counts for a container that requests none: 100m and 200Mi.
SCORED_DEFAULTS = {"cpu": 0.1, "memory": 200 / 1024}


def effective_request(pod: Pod, defaults: Mapping[str, float] | None = None) -> dict[str, float]:
    """The larger of the init phase and the running containers with sidecars, plus the overhead."""
    spec = pod.spec

    def asked(container: Container) -> Counter[str]:
        return Counter({**(defaults or {}), **_held(container, pod)})

    sidecars, init = Counter[str](), Counter[str]()
    for container in spec.init_containers:
        # Each starts beside the sidecars that were declared before it.
        together = sidecars + asked(container)
        init |= together
        if container.restart_policy == "Always":
            sidecars = together
    request = init | sum(map(asked, spec.containers), sidecars)
    # A request of the pod as a whole replaces its containers'. Its limit only stands in for none.
    stated = {key for one in spec.containers + spec.init_containers for key in one.resources.asked}
    limits = {key: limit for key, limit in spec.resources.limits.items() if key not in stated}
    whole = dict(Counter(dict(request) | limits | spec.resources.requests) + Counter(spec.overhead))
    # Sums of millicores are not exact in binary, as those of bytes are.
    return whole | {"cpu": round(whole.get("cpu", 0.0), 3)}


def _held(container: Container, pod: Pod) -> dict[str, float]:
    """While it is resized, the larger of the old and new requests. If it cannot be, the old."""
    status, asked = pod.status, container.resources.asked
    for one in status.container_statuses + status.init_container_statuses:
        if one.name == container.name and (one.resources.requests or one.allocated_resources):
            is_refused = status.resize == "Infeasible" or any(
                (c.type, c.reason) == ("PodResizePending", "Infeasible") for c in status.conditions
            )
            amounts = (one.resources.requests, one.allocated_resources, {} if is_refused else asked)
            return asked | {
                key: max(a.get(key, 0) for a in amounts) for own in amounts for key in own
            }
    return asked
