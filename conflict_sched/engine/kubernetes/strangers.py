"""What the cluster's nodes and others' pods leave of each machine, as events for the race."""

from collections.abc import Iterator

import numpy as np

from conflict_sched.apiserver.client import Json
from conflict_sched.apiserver.reading import (
    Amounts,
    barriers_of,
    holds_room,
    node_of,
    request_of,
    room_of,
)
from conflict_sched.apiserver.watch import News
from conflict_sched.compiled.state import Floats
from conflict_sched.engine.kubernetes.race import BACKGROUND, DOWN, UP, Event
from conflict_sched.simulation.setup import Setup


class Strangers:
    """Of others' pods it keeps only their requests, so that nothing else can reach a result."""

    def __init__(self, setup: Setup, nodes: list[Json]) -> None:
        self._resources = setup.workload.resources
        self._capacity = setup.capacity[:, : len(self._resources)]
        self.machines = {node["metadata"]["name"]: row for row, node in enumerate(nodes)}
        self._barriers = list(map(barriers_of, nodes))
        self._pods: list[dict[str, Floats]] = [{} for _ in nodes]  # by uid
        self._machine_of: dict[str, int] = {}  # likewise
        self._missing = np.zeros_like(self._capacity)  # of what a node had at the start
        self._told = np.zeros_like(self._capacity)
        self._changed: set[int] = set()
        self._down: set[int] = set()
        self._closed: set[int] = set()
        self._broken: set[int] = set()
        self._labels = setup.scenario.kubernetes.nodes

    def is_open(self, machine: int) -> bool:
        return machine not in self._down and machine not in self._closed

    def close_for_good(self, machine: int) -> None:
        self._broken.add(machine)
        self._closed.add(machine)
        self._missing[machine] = self._capacity[machine]
        self._changed.add(machine)

    def note_pod(self, pod: Json) -> None:
        # Room that a scheduler has evicted for is promised to a pod that is not bound yet.
        nominated = "" if node_of(pod) else pod.get("status", {}).get("nominatedNodeName", "")
        uid, machine = pod["metadata"]["uid"], self.machines.get(node_of(pod) or nominated)
        self.forget_pod(uid)
        if machine is not None and (nominated or holds_room(pod)):
            self._pods[machine][uid] = self._vector(request_of(pod))
            self._machine_of[uid] = machine
            self._changed.add(machine)

    def forget_pod(self, uid: str) -> None:
        if (machine := self._machine_of.pop(uid, None)) is not None:
            del self._pods[machine][uid]
            self._changed.add(machine)

    def note_nodes(self, news: News, now: float) -> Iterator[Event]:
        present = {node["metadata"]["name"]: node for node in news.present}
        gone = {node["metadata"]["name"] for node in news.deleted}
        if news.listed_at is not None:
            gone |= self.machines.keys() - present.keys()
        for machine in sorted(self.machines[name] for name in gone & self.machines.keys()):
            if machine not in self._down:
                self._down.add(machine)
                yield Event(now, DOWN, machine)
        for name, node in present.items():
            if name in self.machines:
                self._note_node(self.machines[name], node)
                if self.machines[name] in self._down:
                    self._down.remove(self.machines[name])
                    yield Event(now, UP, self.machines[name])

    def changes(self, now: float) -> Iterator[Event]:
        """The background of each machine where it differs from what was last told."""
        changed, self._changed = self._changed, set()
        for machine in sorted(changed):
            amounts = sum(self._pods[machine].values(), self._missing[machine])
            amounts = np.minimum(amounts, self._capacity[machine])
            if (amounts != self._told[machine]).any():
                self._told[machine] = amounts
                yield Event(now, BACKGROUND, machine, amounts=tuple(amounts))

    def _note_node(self, machine: int, node: Json) -> None:
        """One that is cordoned, tainted or relabelled keeps its containers, and gets no more."""
        is_chosen = self._labels.items() <= node["metadata"].get("labels", {}).items()
        is_closed = not (is_chosen and barriers_of(node) <= self._barriers[machine])
        is_closed |= machine in self._broken
        (self._closed.add if is_closed else self._closed.discard)(machine)
        room = 0.0 if is_closed else self._vector(room_of(node))
        self._missing[machine] = np.maximum(self._capacity[machine] - room, 0)
        self._changed.add(machine)

    def _vector(self, amounts: Amounts) -> Floats:
        return np.array([amounts.get(name, 0.0) for name in self._resources])
