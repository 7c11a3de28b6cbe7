"""The pods that manifests would create. They have no times, so they are applied one by one."""

import math
from collections.abc import Iterator

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.kubernetes import constraints, schema
from conflict_sched.workload.formats.kubernetes.admission import Admission
from conflict_sched.workload.formats.kubernetes.documents import REPLICATED, Object
from conflict_sched.workload.formats.kubernetes.entries import Entry, Findings, full_name
from conflict_sched.workload.formats.kubernetes.nodes import CONDITION_TAINTS, taint_text
from conflict_sched.workload.formats.kubernetes.schema import Pod, Toleration, parsed, parsed_all
from conflict_sched.workload.limits import MAX_MANIFEST_PODS
from conflict_sched.workload.model import rules
from conflict_sched.workload.model.selectors import matches, node_labels

_HOUR = 3600
_OF_DAEMONS = [
    *(Toleration(key=key, operator="Exists", effect="NoExecute") for key in constraints.LOST_NODE),
    *(
        Toleration(key=key, operator="Exists", effect="NoSchedule")
        for key in (rules.CORDON, *CONDITION_TAINTS.values())
        if key.endswith("-pressure") or key == rules.CORDON
    ),
]
_OF_HOST_NETWORK = Toleration(key=CONDITION_TAINTS["NetworkUnavailable"], operator="Exists")


def from_manifests(
    objects: list[Object], nodes: list[Object], admission: Admission, findings: Findings
) -> list[Entry]:
    """Their times are seconds from the first."""
    has_daemons = any(one.kind == "DaemonSet" for one in objects)
    hosts = parsed_all(schema.Node, nodes) if has_daemons else []
    entries, pods = [], 0
    for one in objects:
        # A second for each pod before it, so that those are settled when it arrives.
        arrival = pods
        for entry in _entries(one, hosts, admission, findings):
            entries.append(entry.having(submit_time=arrival))
            pods += len(entry.names)
            _check_count(pods, one)
    # Long enough that the last pods meet all the others, and that none leaves before `settled`.
    duration = _HOUR * math.ceil(2 * pods / _HOUR)
    return [entry.having(duration=duration) for entry in entries]


def settled(entries: list[Entry]) -> int:
    """When a pod that has no room counts as pending: after a second for each, and a minute."""
    return sum(len(entry.names) for entry in entries) + 60 * bool(entries)


def _check_count(pods: int, one: Object) -> None:
    if pods > MAX_MANIFEST_PODS:
        raise InputError(
            f"{one.where} brings the manifests to {pods:,} pods. "
            f"The limit is {MAX_MANIFEST_PODS:,}."
        )


def _entries(
    one: Object, nodes: list[schema.Node], admission: Admission, findings: Findings
) -> Iterator[Entry]:
    controller = _controller(one, findings)
    name, spec = full_name(controller.metadata), controller.spec
    pod = admission.admitted(_pod_of(controller, one.kind))
    if reason := _why_no_pods(controller, one.kind):
        findings.left_out[reason] += 1
        findings.unmodelled["scheduling gate"] += bool(pod.spec.scheduling_gates)
    elif one.kind == "DaemonSet":
        hosts = list(_hosts(pod, nodes))
        findings.left_out["DaemonSet with no node in the same files"] += not hosts
        findings.unmodelled["DaemonSet with no nodes listed beside it"] += not nodes
        yield from (Entry([f"{name}-{host}"], pod, {"tasks": 1}, host) for host in hosts)
    elif one.kind in REPLICATED:
        _check_count(spec.replicas, one)
        in_turn = one.kind == "StatefulSet" and spec.pod_management_policy != "Parallel"
        findings.unmodelled["StatefulSet's wait for each pod"] += in_turn and spec.replicas > 1
        names = [f"{name}-{replica}" for replica in range(spec.replicas)]
        yield Entry(names, pod, {"tasks": 1}, pod.spec.node_name)
    else:
        tasks = spec.completions or spec.parallelism
        columns = {"tasks": tasks, "parallelism": min(spec.parallelism, tasks)}
        findings.unmodelled["activeDeadlineSeconds"] += bool(spec.active_deadline_seconds)
        yield Entry([name], pod, columns, pod.spec.node_name)


def _controller(one: Object, findings: Findings) -> schema.Controller:
    """A bare pod and a CronJob are each read as the Job that would make the same pods."""
    if one.kind == "Pod":
        pod = parsed(Pod, one)
        return schema.Controller(metadata=pod.metadata, spec=schema.ControllerSpec(template=pod))
    if one.kind != "CronJob":
        return parsed(schema.Controller, one)
    cron = parsed(schema.CronJob, one)
    findings.unmodelled["runs of a CronJob after the first"] += not cron.spec.suspend
    spec = cron.spec.job_template.spec
    spec = spec.model_copy(update={"suspend": spec.suspend or cron.spec.suspend})
    return schema.Controller(metadata=cron.metadata, spec=spec)


def _why_no_pods(controller: schema.Controller, kind: str) -> str:
    spec, owners = controller.spec, {owner.kind for owner in controller.metadata.owner_references}
    reasons = {
        "ReplicaSet of a Deployment": kind == "ReplicaSet" and bool(owners),
        "suspended": spec.suspend,
        "no replicas": 0 in (spec.replicas, spec.parallelism, spec.completions),
        "held by a scheduling gate": bool(spec.template.spec.scheduling_gates),
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _pod_of(controller: schema.Controller, kind: str) -> Pod:
    """The template, with what its controller adds."""
    pod, name = controller.spec.template, controller.metadata.name
    labels, owners = {}, pod.metadata.owner_references
    tolerations, volumes = list(pod.spec.tolerations), list(pod.spec.volumes)
    if kind in ("Job", "CronJob"):
        labels = {"job-name": name, "batch.kubernetes.io/job-name": name}
    elif kind in REPLICATED:
        # Any value serves that only this controller's pods have.
        labels = {"pod-template-hash": name} if kind == "Deployment" else {}
        owners = [schema.Owner(kind="ReplicaSet" if kind == "Deployment" else kind)]
        claims = controller.spec.volume_claim_templates
        volumes += [schema.Volume(persistent_volume_claim=claim) for claim in claims]
    elif kind == "DaemonSet":
        tolerations += _OF_DAEMONS + [_OF_HOST_NETWORK] * pod.spec.host_network
    about = {
        "namespace": controller.metadata.namespace,
        "labels": labels | pod.metadata.labels,
        "owner_references": owners,
    }
    pod = Pod(
        metadata=pod.metadata.model_copy(update=about),
        spec=pod.spec.model_copy(update={"tolerations": tolerations, "volumes": volumes}),
    )
    return constraints.bound(pod) if pod.spec.node_name else pod


def _hosts(pod: Pod, nodes: list[schema.Node]) -> Iterator[str]:
    """The nodes on which a DaemonSet wants this pod."""
    columns = constraints.columns(pod, {}, pod.spec.node_name)
    tolerations = rules.tolerations(columns["tolerations"])
    terms = rules.node_affinity(columns["node_affinity"])
    for node in nodes:
        labels = node_labels(node.metadata.name, node.metadata.labels)
        barring = (one for one in rules.taints(taint_text(node)) if one.effect in rules.BARRING)
        if (
            labels.items() >= pod.spec.node_selector.items()
            and any(matches(term, labels) for term in terms)
            and all(rules.tolerates(tolerations, taint) for taint in barring)
        ):
            yield node.metadata.name
