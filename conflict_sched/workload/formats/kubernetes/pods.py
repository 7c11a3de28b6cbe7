"""What one pod asks for, where it may run, and when it ran."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from conflict_sched.workload.formats.kubernetes.schema import Pod, PodSpec

_ENDED = ("Succeeded", "Failed")


def effective_request(spec: PodSpec) -> dict[str, float]:
    """The larger of the init phase and the running containers with sidecars, plus the overhead."""
    sidecars, init = Counter[str](), Counter[str]()
    for container in spec.init_containers:
        # Each starts beside the sidecars that were declared before it.
        together = sidecars + container.resources.asked
        init |= together
        if container.restart_policy == "Always":
            sidecars = together
    request = init | sum((container.resources.asked for container in spec.containers), sidecars)
    # A request of the pod as a whole replaces its containers'. Its limit only stands in for none.
    whole = spec.resources.limits | dict(request) | spec.resources.requests
    return dict(Counter(whole) + Counter(spec.overhead))


def constraints(spec: PodSpec) -> tuple[dict[str, str], list[str]]:
    """The labels that a pod's node must have, and the names of its other constraints."""
    labels, affinity = dict(spec.node_selector), spec.affinity
    terms = affinity.node_affinity.required
    alternatives = terms.node_selector_terms
    beyond_labels = len(alternatives) > 1 or any(term.match_fields for term in alternatives)
    for rule in alternatives[0].match_expressions if len(alternatives) == 1 else ():
        one_value = rule.operator == "In" and len(rule.values) == 1
        if not one_value or labels.setdefault(rule.key, rule.values[0]) != rule.values[0]:
            beyond_labels = True
    near, apart = affinity.pod_affinity, affinity.pod_anti_affinity
    others = {
        "node affinity": beyond_labels,
        "pod affinity": near.required,
        "pod anti-affinity": apart.required,
        "preferred affinity": affinity.node_affinity.preferred or near.preferred or apart.preferred,
        "topology spread": spec.topology_spread_constraints,
        "host port": any(port.host_port for one in spec.containers for port in one.ports),
        "persistent volume": any(volume.persistent_volume_claim for volume in spec.volumes),
        "resource claim": spec.resource_claims,
    }
    return labels, [name for name, present in others.items() if present]


def has_ended(pod: Pod) -> bool:
    statuses = pod.status.container_statuses
    if pod.status.phase:
        return pod.status.phase in _ENDED
    return bool(statuses) and all(status.state.terminated for status in statuses)


def finish(pod: Pod) -> datetime | None:
    """When its last container ended. None while it runs, or if the file does not say."""
    status = pod.status
    if not has_ended(pod) or status.start_time is None:
        return None
    states = (one.state for one in (*status.container_statuses, *status.init_container_statuses))
    ends = [end for state in states if state.terminated and (end := state.terminated.finished_at)]
    # A container that never ran is given the year 1970.
    return max((max(end, status.start_time) for end in ends if end.year > 1970), default=None)


def instants(pod: Pod) -> Iterator[datetime]:
    """Every time that a pod mentions. The latest of a file is the nearest to when it was made."""
    status = pod.status
    found = [pod.metadata.creation_timestamp, status.start_time]
    found += [condition.last_transition_time for condition in status.conditions]
    for one in (*status.container_statuses, *status.init_container_statuses):
        if stretch := one.state.running or one.state.terminated:
            found += [stretch.started_at, stretch.finished_at]
    return filter(None, found)
