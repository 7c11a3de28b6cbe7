"""Creates and deletes a run's pods in threads, so that the cell never waits for the server."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from conflict_sched.apiserver.client import CONNECTIONS, Json
from conflict_sched.apiserver.own_pods import OwnPods
from conflict_sched.engine.kubernetes.race import NO_CLAIM

NOWHERE = -1


@dataclass(eq=False)
class Pod:
    """What the cell knows of one of its pods."""

    name: str
    machine: int = NOWHERE  # until a kube-scheduler has bound it
    claim: int = NO_CLAIM  # likewise, until the commit layer has accepted that
    asked_at: float = field(default_factory=time.monotonic)
    #: The writer sets these two when the server has answered.
    uid: str | None = None
    created_at: float | None = None
    latest: Json | None = None  # from the watch, until the race has been told of it
    is_gone: bool = False
    is_dropped: bool = False
    told: set[str] = field(default_factory=set)  # the kinds of event


class Writer:
    """The requests for one node are made one after another, in the order that the cell gave them.

    So a pod is gone before another is bound in its room, and exists before it is deleted.
    """

    def __init__(
        self, pods: OwnPods, missing: Callable[[Pod], None], fail: Callable[[Exception], None]
    ) -> None:
        """The functions are called in a thread: with a pod that could not be made, or an error."""
        self._pods, self._missing, self._fail = pods, missing, fail
        self._lanes = [ThreadPoolExecutor(1) for _ in range(CONNECTIONS)]

    def create(self, pod: Pod, manifest: Json) -> None:
        def create() -> None:
            if not pod.is_dropped:
                pod.uid, pod.created_at = self._pods.create(manifest), time.monotonic()
                if pod.uid is None:
                    self._missing(pod)

        self._in_turn(pod, create)

    def delete(self, pod: Pod) -> None:
        self._in_turn(pod, lambda: self._pods.delete(pod.name, pod.uid) if pod.uid else None)

    def close(self) -> None:
        """Returns once no request is under way. Those that have not begun are dropped."""
        for lane in self._lanes:
            lane.shutdown(wait=False, cancel_futures=True)
        for lane in self._lanes:
            lane.shutdown()

    def _in_turn(self, pod: Pod, request: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                request()
            except Exception as error:
                self._fail(error)

        lane = hash(pod.name) if pod.machine == NOWHERE else pod.machine
        self._lanes[lane % CONNECTIONS].submit(guarded)
