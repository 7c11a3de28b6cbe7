"""Real kube-schedulers as the placements of some of a run's schedulers.

Such a scheduler decides as any other, which says how many containers it has room for. So many pods
are then handed to its kube-scheduler, and the nodes that this binds them to become the claims of
its transaction. From there on it is an attempt like any other: the commit layer or a kubelet may
refuse a claim, and the job waits and is retried by the usual rules.
"""

from collections import defaultdict

from conflict_sched.engine.kubernetes.pods import Pods
from conflict_sched.engine.kubernetes.specs import PodSpecs
from conflict_sched.engine.kubernetes.strangers import Strangers
from conflict_sched.engine.kubernetes.writer import NOWHERE, Pod
from conflict_sched.schedulers.decision import Decision


class Handover:
    """The pods of one attempt."""

    def __init__(
        self, decision: Decision, job: str, kube_scheduler: str, pods: Pods, specs: PodSpecs
    ) -> None:
        self.scheduler, self._plan, self._pods = decision.scheduler, decision.plan, pods
        spec = specs.for_rival(self._plan.shape, kube_scheduler)
        self.made = [pods.create(job, spec) for _ in range(self._plan.count)]
        self._undecided = set(self.made)
        self._on: dict[int, list[Pod]] = defaultdict(list)

    def is_decided(self, changed: Pod) -> bool:
        if _has_answer(changed):
            self._undecided.discard(changed)
        return not self._undecided

    def write_plan(self, strangers: Strangers) -> None:
        """The bound pods stop being background, since their claims are about to take that room."""
        plan, bound = self._plan, []
        for pod in self.made:
            strangers.forget_pod(pod.uid or "")
            if pod.machine != NOWHERE and not pod.is_gone:
                bound.append(pod.machine)
                self._on[pod.machine].append(pod)
        plan.count = 0 if plan.whole and len(bound) < plan.count else len(bound)
        plan.machines[: len(bound)] = bound

    def take(self, machine: int) -> Pod:
        """For a claim that has been accepted. A pod that its kubelet has refused comes last."""
        pods = self._on[machine]
        pods.sort(key=lambda pod: not (pod.latest and pod.latest["status"].get("reason")))
        return pods.pop()


def _has_answer(pod: Pod) -> bool:
    if pod.is_gone or pod.latest is None:
        return pod.is_gone
    conditions = pod.latest.get("status", {}).get("conditions", ())
    return "nodeName" in pod.latest["spec"] or any(
        (one["type"], one["status"]) == ("PodScheduled", "False") for one in conditions
    )
