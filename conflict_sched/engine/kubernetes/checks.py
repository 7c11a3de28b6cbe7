"""What is refused before a run creates its first pod."""

import numpy as np

from conflict_sched.apiserver.client import ALL_PODS, NODES, Refusal
from conflict_sched.apiserver.own_pods import OwnPods
from conflict_sched.apiserver.reading import request_of
from conflict_sched.cluster.fit import MAX_SLOTS
from conflict_sched.engine.kubernetes.specs import SHAREABLE, PodSpecs
from conflict_sched.errors import InputError, suggestion
from conflict_sched.simulation.setup import Setup
from conflict_sched.workload.formats.kubernetes.schema import counts_bytes


def most_pods(setup: Setup) -> int:
    """If every job took a container for each task, and none were lost."""
    return int(setup.jobs.tasks.sum())


def check_run(setup: Setup) -> None:
    settings, speed = setup.scenario.kubernetes, setup.scenario.live.speed
    if (pods := most_pods(setup)) > settings.max_pods:
        raise InputError(
            f"The run could create {pods:,} pods, and kubernetes.max_pods is "
            f"{settings.max_pods:,}. Take fewer jobs, as with workload.end, or raise the cap."
        )
    if (longest := setup.workload.longest_tasks().max(initial=0) / speed) > settings.max_seconds:
        raise InputError(
            f"The longest task would take {longest:,.0f} s, and kubernetes.max_seconds is "
            f"{settings.max_seconds:,}. Raise that, or live.speed."
        )
    if setup.has_devices:
        raise InputError(
            "A kubelet hands out whole GPUs of its own choice. The kubernetes engine therefore "
            "runs no job that asks for a share of one, and no placement that chooses devices."
        )
    for name in settings.rivals:
        _check_rival(setup, name)


def _check_rival(setup: Setup, name: str) -> None:
    if name not in setup.names:
        hint = suggestion(name, setup.names[:200])
        raise InputError(f"kubernetes.rivals.{name}: there is no such scheduler. {hint}")
    is_own = setup.scheduler == setup.names.index(name)
    is_own |= setup.scenario.schedulers.shared_queue
    untainted = np.ones(len(setup.machines), bool)
    if "taints" in setup.machines:
        untainted = ~setup.machines["taints"].str.contains(":No(?:Schedule|Execute)").to_numpy(bool)
    is_plain = (setup.allowed == untainted).all(axis=1) & (setup.most == MAX_SLOTS)
    if setup.neighbours.kind.size or not is_plain[setup.jobs.constraint[is_own]].all():
        raise InputError(
            f"kubernetes.rivals.{name}: a kube-scheduler is told only what a pod requests, but "
            "some jobs have labels, tolerations or other rules about where they run."
        )


def check_pods(pods: OwnPods, setup: Setup, specs: PodSpecs) -> None:
    """Tries the requests of a run in the server's dry mode, which stores nothing."""
    _check_whole(setup, specs)
    try:
        # Above all, a run must not make pods that it cannot remove.
        pods.server.request("DELETE", f"{pods.path}/{pods.name(0)}", dryRun="All")
    except Refusal as refusal:
        if refusal.code != 404:
            raise
    for path in (NODES, ALL_PODS):
        version = pods.server.request("GET", path, limit=1)["metadata"]["resourceVersion"]
        pods.server.stream(path, watch="true", resourceVersion=version).close()
    if not len(setup.shape):
        return
    shape = setup.jobs.shape[0]
    # The first job's, and the largest in each resource of those that fit any node.
    fitting = setup.jobs.shape[(setup.shape <= setup.capacity.max(axis=0)).all(axis=1)]
    largest = fitting[np.unique(fitting.argmax(axis=0))] if len(fitting) else []
    trials = [specs.on_node(one, 0) for one in (shape, *largest)]
    trials += [specs.for_rival(shape, name) for name in setup.scenario.kubernetes.rivals.values()]
    for spec in trials:
        sent = pods.manifest(pods.name(0), "", spec)
        admitted = pods.server.request("POST", pods.path, sent, dryRun="All")
        before, after = request_of(sent), request_of(admitted)
        if any(before.get(name, 0) != after.get(name, 0) for name in setup.workload.resources):
            raise InputError(
                f"The namespace {pods.namespace} changes what a pod requests, from "
                f"{before} to {after}. Use one that adds no sidecar."
            )
        if "schedulerName" in spec and admitted["spec"].get("preemptionPolicy") != "Never":
            raise InputError(
                f"kubernetes.priority_class: {spec['priorityClassName']} lets a kube-scheduler "
                "evict others' pods. Name a class with preemptionPolicy: Never."
            )


def _check_whole(setup: Setup, specs: PodSpecs) -> None:
    for resource in setup.workload.resources:
        name = specs.kubernetes_name(resource)
        is_counted = name is not None and name not in SHAREABLE and not counts_bytes(name)
        if is_counted and (setup.workload.jobs[resource] % 1 > 0).any():
            raise InputError(f"Some jobs ask for a fraction of {name}, which comes only whole.")
