"""Keeps track of a run's own pods, and says what each change to one means for its claim."""

import math
import time
from collections import Counter
from collections.abc import Iterator

from conflict_sched.apiserver.client import Json
from conflict_sched.apiserver.own_pods import OwnPods
from conflict_sched.apiserver.reading import node_of, phase_of
from conflict_sched.apiserver.watch import News
from conflict_sched.engine.kubernetes.race import BOUND, LOST, NO_CLAIM, REFUSED, RUNNING, Event
from conflict_sched.engine.kubernetes.strangers import Strangers
from conflict_sched.engine.kubernetes.writer import NOWHERE, Pod, Writer
from conflict_sched.errors import RunError
from conflict_sched.scenario.tables.kubernetes import KubernetesSettings

_FAILURES_IN_A_ROW = 3


class Pods:
    def __init__(
        self, own: OwnPods, writer: Writer, strangers: Strangers, settings: KubernetesSettings
    ) -> None:
        self._own, self._writer, self._strangers, self._settings = own, writer, strangers, settings
        self._made, self._has_run = 0, False
        self._failures = Counter[int]()  # by machine, since it last started a pod
        self._by_name: dict[str, Pod] = {}  # until they are dropped and seen to be gone
        self._starting: dict[str, Pod] = {}  # those that do not run yet, oldest first

    def create(self, job: str, spec: Json, machine: int = NOWHERE) -> Pod:
        if self._made >= self._settings.max_pods:
            raise RunError(
                f"The run has created {self._made:,} pods, with those that replaced lost ones, "
                "and has stopped at that cap. Raise kubernetes.max_pods."
            )
        pod = Pod(self._own.name(self._made), machine)
        self._made += 1
        self._by_name[pod.name] = self._starting[pod.name] = pod
        self._writer.create(pod, self._own.manifest(pod.name, job, spec))
        return pod

    def drop(self, pod: Pod) -> None:
        pod.is_dropped = True
        self._starting.pop(pod.name, None)
        self._writer.delete(pod)
        if pod.is_gone:
            del self._by_name[pod.name]

    def note(self, news: News) -> list[Pod]:
        """Returns the run's pods that have changed. Any other pod is background."""
        changed = []
        for found in news.deleted:
            self._strangers.forget_pod(found["metadata"]["uid"])
            if pod := self._record_of(found):
                changed.append(self._mark_gone(pod))
        for found in news.present:
            if pod := self._record_of(found):
                changed.append(self._update(pod, found))
            elif self._own.owns(found):  # a repeated request has made it again, too late
                stray = Pod(found["metadata"]["name"], uid=found["metadata"]["uid"])
                self._by_name[stray.name] = stray
                self.drop(stray)
            else:
                self._strangers.note_pod(found)
        if news.listed_at is not None:  # a pod may have come and gone while no watch was open
            listed = set(changed)
            for pod in list(self._by_name.values()):
                if pod not in listed and (pod.created_at or math.inf) < news.listed_at:
                    changed.append(self._mark_gone(pod))
        return [pod for pod in changed if not pod.is_dropped]

    def events(self, pod: Pod, now: float) -> Iterator[Event]:
        """What the race has yet to hear of a pod that has its claim."""
        if pod.is_dropped or pod.claim == NO_CLAIM:
            return
        for kind, reason in self._happened(pod):
            if kind not in pod.told:
                pod.told.add(kind)
                self._judge_node(pod, kind, reason)
                yield Event(now, kind, pod.machine, pod.claim, pod.name, reason)
        if RUNNING in pod.told:
            self._starting.pop(pod.name, None)
            pod.latest = None

    def overdue(self) -> Iterator[Pod]:
        """Those that will not start on a node that has closed. Raises if there is no such cause."""
        for pod in list(self._starting.values()):
            if time.monotonic() < pod.asked_at + self._settings.timeout:
                return
            if pod.machine == NOWHERE or self._strangers.is_open(pod.machine):
                raise RunError(
                    f"The pod {pod.name} has not started within kubernetes.timeout, "
                    f"{self._settings.timeout:g} s. {_why_waiting(pod.latest)}"
                )
            yield pod

    def _judge_node(self, pod: Pod, kind: str, reason: str) -> None:
        """A placement would choose a broken node again and again, since its room stays free."""
        if kind == RUNNING:
            self._has_run, self._failures[pod.machine] = True, 0
        elif kind == REFUSED and not reason.startswith("OutOf"):
            self._failures[pod.machine] += 1
            if self._failures[pod.machine] >= _FAILURES_IN_A_ROW:
                self._strangers.close_for_good(pod.machine)

    def _record_of(self, found: Json) -> Pod | None:
        pod = self._by_name.get(found["metadata"]["name"])
        return (
            pod if pod and (pod.uid == found["metadata"]["uid"] or self._own.owns(found)) else None
        )

    def _mark_gone(self, pod: Pod) -> Pod:
        pod.is_gone = True
        if pod.is_dropped:
            del self._by_name[pod.name]
        return pod

    def _update(self, pod: Pod, found: Json) -> Pod:
        pod.latest, pod.uid = found, pod.uid or found["metadata"]["uid"]
        if pod.claim == NO_CLAIM and not pod.is_dropped:
            # The other schedulers see a kube-scheduler's bind as soon as the watch shows it.
            pod.machine = self._strangers.machines.get(node_of(found), NOWHERE)
            self._strangers.note_pod(found)
        return pod

    def _happened(self, pod: Pod) -> Iterator[tuple[str, str]]:
        found = pod.latest or {"metadata": {}}
        phase, reason = phase_of(found), found.get("status", {}).get("reason", "")
        if pod.latest:
            yield BOUND, ""
        if phase == "Failed" and (reason or self._has_run) and RUNNING not in pod.told:
            yield REFUSED, reason or phase
        elif pod.is_gone or "deletionTimestamp" in found["metadata"]:
            yield LOST, "Deleted"
        elif phase == "Running":
            yield RUNNING, ""
        elif phase in ("Failed", "Succeeded") and RUNNING in pod.told:
            yield LOST, reason or phase
        elif phase in ("Failed", "Succeeded"):
            raise RunError(
                f"The pod {pod.name} ended as soon as it started. Check that kubernetes.image "
                "has the program sleep, and that any user may run it."
            )


def _why_waiting(found: Json | None) -> str:
    if found is None:
        return "The API server has not shown it."
    if not node_of(found):
        return f"Is a kube-scheduler named {found['spec']['schedulerName']} running?"
    states = (one["state"] for one in found["status"].get("containerStatuses", ()))
    reason = next((one["waiting"].get("reason") for one in states if "waiting" in one), None)
    return f"The kubelet of {node_of(found)} reports {reason or 'nothing'}."
