"""A stand-in for the kubelets of all nodes. It admits, runs and ends pods, and starts no container.

    python -m conflict_sched.testbed.kubelet KUBECONFIG CONTEXT

The API server accepts a bind that overfills a node. Like a kubelet, this judges pods in the order
that they were bound, and fails one that does not fit with `OutOfcpu` or its like. A pod whose
command is `sleep SECONDS` succeeds after that time, and any other runs until it is deleted.
"""

import heapq
import math
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue

from conflict_sched.apiserver.client import ALL_PODS, CONNECTIONS, NODES, ApiServer, Json, Refusal
from conflict_sched.apiserver.reading import (
    Amounts,
    holds_room,
    node_of,
    phase_of,
    request_of,
    room_of,
)
from conflict_sched.apiserver.watch import News, Watch

#: Less than a byte in GiB, and more than sums of millicores are out by.
_ROUNDING = 1e-10


class Kubelets:
    def __init__(self, server: ApiServer) -> None:
        self._server, self._pool = server, ThreadPoolExecutor(CONNECTIONS)
        self._inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._room: dict[str, Amounts] = {}  # by node
        self._admitted: dict[str, dict[str, Amounts]] = defaultdict(dict)  # by node and uid
        self._node_of: dict[str, str] = {}  # by uid, for each pod that has been judged
        self._homeless: dict[str, Json] = {}  # by uid: bound to a node that is not known
        self._sleeping: set[str] = set()
        self._ends: list[tuple[float, str, Json]] = []  # a heap

    def run(self) -> None:
        for path, hear in ((NODES, self._hear_of_nodes), (ALL_PODS, self._hear_of_pods)):
            watch = Watch(self._server, path)
            hear(watch.list())
            watch.start(partial(self._post, hear), partial(self._post, sys.exit))
        while True:
            with suppress(Empty):
                wait = max(self._ends[0][0] - time.monotonic(), 0) if self._ends else None
                self._inbox.get(timeout=wait)()
            while self._ends and self._ends[0][0] <= time.monotonic():
                _, uid, pod = heapq.heappop(self._ends)
                if uid in self._node_of:
                    self._report(pod, phase="Succeeded")

    def _post(self, receive: Callable[..., None], subject: object) -> None:
        self._inbox.put(partial(receive, subject))

    def _hear_of_nodes(self, news: News) -> None:
        for node in news.deleted:
            self._room.pop(node["metadata"]["name"], None)
        self._room |= {node["metadata"]["name"]: room_of(node) for node in news.present}
        waiting, self._homeless = self._homeless, {}
        self._hear_of_pods(News([], list(waiting.values())))

    def _hear_of_pods(self, news: News) -> None:
        for pod in news.deleted:
            uid = pod["metadata"]["uid"]
            self._admitted[self._node_of.pop(uid, "")].pop(uid, None)
            self._homeless.pop(uid, None)
            self._sleeping.discard(uid)
        # After a gap in the watch, the room of pods that have ended is free for the new ones.
        for pod in sorted(news.present, key=holds_room):
            uid, node = pod["metadata"]["uid"], node_of(pod)
            if pod["metadata"].get("deletionGracePeriodSeconds"):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
                self._send("DELETE", _path(pod), options)
            elif not holds_room(pod):
                self._admitted[node].pop(uid, None)
            elif node not in self._room:
                self._homeless[uid] = pod
            elif uid not in self._node_of:
                self._judge(pod, uid, node)
            elif phase_of(pod) == "Running" and uid not in self._sleeping:
                self._sleeping.add(uid)
                if (seconds := _sleeps(pod)) < math.inf:
                    end = time.monotonic() + seconds
                    heapq.heappush(self._ends, (end, uid, {"metadata": pod["metadata"]}))

    def _judge(self, pod: Json, uid: str, node: str) -> None:
        self._node_of[uid], request = node, request_of(pod)
        used = sum(map(Counter, self._admitted[node].values()), Counter(request))
        for name, amount in request.items():
            if amount and used[name] > self._room[node].get(name, 0) + _ROUNDING:
                message = f"The node has too little {name} left."
                self._report(pod, phase="Failed", reason=f"OutOf{name}", message=message)
                return
        self._admitted[node][uid] = request
        self._report(pod, phase="Running", startTime=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}")

    def _report(self, pod: Json, **status: str) -> None:
        change = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
        self._send("PATCH", f"{_path(pod)}/status", change)

    def _send(self, method: str, path: str, body: Json) -> None:
        def send() -> None:
            with suppress(Refusal):  # the pod has been deleted meanwhile
                self._server.request(method, path, body)

        self._pool.submit(send)


def _path(pod: Json) -> str:
    return "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])


def _sleeps(pod: Json) -> float:
    first = pod["spec"]["containers"][0]
    match [*first.get("command", ()), *first.get("args", ())]:
        case ["sleep", seconds] if seconds.replace(".", "", 1).isdecimal():
            return min(float(seconds), 1e9)
    return math.inf


if __name__ == "__main__":
    Kubelets(ApiServer(Path(sys.argv[1]), sys.argv[2], math.inf)).run()
