"""Where a pod may run, as the columns of a job, and what else about it steers its scheduler."""

from collections import Counter
from collections.abc import Iterable, Mapping

from conflict_sched.workload.formats.kubernetes import schema
from conflict_sched.workload.formats.kubernetes.schema import Pod, PodSpec, label_text
from conflict_sched.workload.model.labels import is_reserved
from conflict_sched.workload.model.selectors import (
    EVERYTHING,
    NAME,
    NOTHING,
    Requirement,
    Selector,
    matches,
)

#: The labels of each namespace, by its name.
Namespaces = Mapping[str, Mapping[str, str]]
NAMESPACE_LABEL = "kubernetes.io/metadata.name"
#: Every pod is given these for 300 s.
LOST_NODE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_SPREAD_BY_DEFAULT = ("ReplicaSet", "ReplicationController", "StatefulSet")


def bound(pod: Pod) -> Pod:
    """One that passes no scheduler. The kubelet heeds only NoExecute, and not for a static pod."""
    own = schema.Toleration(operator="Exists", effect="" if is_static(pod) else "NoSchedule")
    spec = pod.spec.model_copy(update={"tolerations": [*pod.spec.tolerations, own]})
    return pod.model_copy(update={"spec": spec})


def is_static(pod: Pod) -> bool:
    return any(owner.kind == "Node" for owner in pod.metadata.owner_references)


def columns(pod: Pod, namespaces: Namespaces, node: str = "") -> dict[str, str]:
    """`node` names the only node that the pod is for."""
    spec, affinity = pod.spec, pod.spec.affinity.node_affinity
    preferred = ((one.weight, _of_nodes(one.preference)) for one in affinity.preferred)
    apart = spec.affinity.pod_anti_affinity.required
    return {
        "labels": label_text({k: v for k, v in spec.node_selector.items() if not is_reserved(k)}),
        "pod_labels": label_text(pod.metadata.labels),
        "tolerations": ";".join(map(_toleration, spec.tolerations)),
        "node_affinity": _node_affinity(spec, node),
        "preferred_nodes": ";".join(f"{n}: {_text(term)}" for n, term in preferred if n and term),
        "anti_affinity": ";".join(filter(None, (_apart(t, pod, namespaces) for t in apart))),
        "spread": ";".join(_spread(r, pod) for r in spec.topology_spread_constraints if r.is_hard),
    }


def _text(selector: Selector | None) -> str:
    return NOTHING if selector is None else ",".join(map(str, selector)) or EVERYTHING


def _requirements(expressions: Iterable[schema.Expression]) -> Selector:
    return tuple(Requirement(e.key, e.operator, frozenset(e.values)) for e in expressions)


def _of_nodes(term: schema.Term) -> Selector:
    return _requirements([*term.match_expressions, *term.match_fields])


def _of_labels(selector: schema.LabelSelector) -> Selector:
    return _having(selector.match_labels) + _requirements(selector.match_expressions)


def _having(labels: Mapping[str, str], operator: str = "In") -> Selector:
    return tuple(Requirement(k, operator, frozenset([v])) for k, v in sorted(labels.items()))


def _of_pods(term: schema.PodTerm, pod: Pod) -> Selector | None:
    if term.label_selector is None:
        return None
    own = pod.metadata.labels
    same = _having({key: own[key] for key in term.match_label_keys if key in own})
    other = _having({key: own[key] for key in term.mismatch_label_keys if key in own}, "NotIn")
    return tuple(dict.fromkeys(_of_labels(term.label_selector) + same + other))


def _toleration(one: schema.Toleration) -> str:
    signs = {"Gt": ">", "Lt": "<"}
    value = "" if one.operator == "Exists" else signs.get(one.operator, "=") + one.value
    return (one.key + value if one.key else EVERYTHING) + f":{one.effect}" * bool(one.effect)


def _node_affinity(spec: PodSpec, node: str) -> str:
    required, named = spec.affinity.node_affinity.required, _having({NAME: node} if node else {})
    # In `labels` these keys would mean something else.
    named += _having({k: v for k, v in spec.node_selector.items() if is_reserved(k)})
    if required is None:
        return _text(named) if named else ""
    # A term with nothing in it matches no node.
    terms = filter(None, map(_of_nodes, required.node_selector_terms))
    return " | ".join(_text(term + named) for term in terms) or NOTHING


def _apart(term: schema.PodTerm, pod: Pod, namespaces: Namespaces) -> str:
    names = set(term.namespaces)
    if term.namespace_selector is not None:
        wanted = _of_labels(term.namespace_selector)
        chosen = {name for name, labels in namespaces.items() if matches(wanted, labels)}
        if not (names := names | chosen if wanted else {EVERYTHING}):
            return ""
    among = f" namespaces={'|'.join(sorted(names))}" if names else ""
    return f"{_text(_of_pods(term, pod))} per {term.topology_key}{among}"


def _spread(rule: schema.Spread, pod: Pod) -> str:
    options = rule.model_dump(
        include={"max_skew", "min_domains", "node_affinity_policy", "node_taints_policy"},
        by_alias=True,
        exclude_defaults=True,
    )
    # Here, unlike in anti-affinity, kube-scheduler counts no pod for an empty selector.
    words = [_text(_of_pods(rule, pod) or None), "per", rule.topology_key]
    return " ".join(words + [f"{name}={value}" for name, value in options.items()])


def unmodelled(pod: Pod, namespaces_listed: bool) -> Counter[str]:
    """The pod's fields that change scheduling and that no column stands for."""
    spec, affinity = pod.spec, pod.spec.affinity
    near, apart = affinity.pod_affinity, affinity.pod_anti_affinity
    spreads, containers = spec.topology_spread_constraints, spec.containers + spec.init_containers
    ports = (port for one in containers for port in one.ports)
    of_namespaces = (
        _of_labels(t.namespace_selector) for t in apart.required if t.namespace_selector
    )
    is_replica = any(owner.kind in _SPREAD_BY_DEFAULT for owner in pod.metadata.owner_references)
    present = {
        "pod affinity": near.required,
        "preferred pod affinity or anti-affinity": near.preferred or apart.preferred,
        "ScheduleAnyway spread": not all(rule.is_hard for rule in spreads),
        "default spread of replicas": is_replica and not spreads,
        "labels of namespaces that the files do not list": not namespaces_listed
        and any(one.key != NAMESPACE_LABEL for selector in of_namespaces for one in selector),
        "host port": any(p.host_port or (spec.host_network and p.container_port) for p in ports),
        "persistent volume": any(volume.is_attached for volume in spec.volumes),
        "resource claim": spec.resource_claims,
        "tolerationSeconds": any(
            one.toleration_seconds is not None and one.key not in LOST_NODE
            for one in spec.tolerations
        ),
        "activeDeadlineSeconds": spec.active_deadline_seconds and not pod.status.start_time,
        "nominated node": pod.status.nominated_node_name and not spec.node_name,
        "pod group": spec.workload_ref
        or any(key.endswith(("/pod-group", "/group-name")) for key in pod.metadata.keys),
        "Kueue queue": "kueue.x-k8s.io/queue-name" in pod.metadata.labels,
    }
    return Counter(name for name, holds in present.items() if holds)
