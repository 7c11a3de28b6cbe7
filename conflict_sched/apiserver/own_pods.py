"""The toolkit's own pods: how they are marked, made and removed. No other is ever written to."""

import re
import secrets
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from conflict_sched.apiserver.client import CONNECTIONS, ApiServer, Json, Refusal

RUN_LABEL, JOB_ANNOTATION = "conflict-sched/run", "conflict-sched/job"
_NAME = re.compile(r"conflict-sched-([0-9a-f]{10})-\d+")
_NOT_FOUND, _CONFLICT = 404, 409


def run_of(pod: Json) -> str | None:
    """The run that made a pod. A label alone would not tell, since a copy of a pod has it too."""
    about = pod["metadata"]
    named = _NAME.fullmatch(about["name"])
    return named[1] if named and about.get("labels", {}).get(RUN_LABEL) == named[1] else None


@dataclass(frozen=True)
class OwnPods:
    """The pods of one run, in its namespace."""

    server: ApiServer
    namespace: str
    run: str = field(default_factory=lambda: secrets.token_hex(5))

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/pods"

    def name(self, number: int) -> str:
        return f"conflict-sched-{self.run}-{number}"

    def owns(self, pod: Json) -> bool:
        return pod["metadata"].get("namespace") == self.namespace and run_of(pod) == self.run

    def manifest(self, name: str, job: str, spec: Json) -> Json:
        # A job's id may be any text, which an annotation allows and a label does not.
        about = {"labels": {RUN_LABEL: self.run}, "annotations": {JOB_ANNOTATION: job[:200]}}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": about | {"name": name}, "spec": spec}

    def create(self, manifest: Json) -> str | None:
        """Returns the pod's uid, or None if another pod has its name.

        A request whose answer was lost is sent again. The name makes sure that it counts once.
        """
        try:
            return self.server.request("POST", self.path, manifest)["metadata"]["uid"]
        except Refusal as refusal:
            if refusal.reason != "AlreadyExists":
                raise
        selector = f"metadata.name={manifest['metadata']['name']}"
        found = filter(self.owns, self.server.items(self.path, fieldSelector=selector))
        return next((pod["metadata"]["uid"] for pod in found), None)

    def delete(self, name: str, uid: str) -> None:
        """Returns once the pod is gone. The uid spares another pod that has taken its name."""
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
        try:
            self.server.request("DELETE", f"{self.path}/{name}", options)
        except Refusal as refusal:
            if refusal.code not in (_NOT_FOUND, _CONFLICT):
                raise

    def delete_all(self) -> int:
        """Returns how many there were. It looks again, since a request may have been on its way."""
        deleted: set[str] = set()
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            while left := [one for one in self._listed() if one["uid"] not in deleted]:
                list(pool.map(lambda one: self.delete(one["name"], one["uid"]), left))
                deleted.update(one["uid"] for one in left)
        return len(deleted)

    def _listed(self) -> list[Json]:
        pods = self.server.items(self.path, labelSelector=f"{RUN_LABEL}={self.run}")
        return [pod["metadata"] for pod in pods if self.owns(pod)]


def runs_in(server: ApiServer, namespace: str) -> Counter[str]:
    """The number of pods of each run that has any."""
    pods = server.items(OwnPods(server, namespace).path, labelSelector=RUN_LABEL)
    return Counter(filter(None, map(run_of, pods)))
