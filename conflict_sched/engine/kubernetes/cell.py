"""The cell of a real cluster. Watches tell it what happens, and its claims become pods."""

import time
from collections.abc import Callable, Iterable
from functools import partial

from conflict_sched.apiserver.client import ALL_PODS, NODES, Json
from conflict_sched.apiserver.own_pods import OwnPods
from conflict_sched.apiserver.watch import News, Watch
from conflict_sched.engine.kubernetes.pods import Pods
from conflict_sched.engine.kubernetes.race import LOST, NO_CLAIM, Event, PodRace
from conflict_sched.engine.kubernetes.rivals import Handover
from conflict_sched.engine.kubernetes.specs import PodSpecs
from conflict_sched.engine.kubernetes.strangers import Strangers
from conflict_sched.engine.kubernetes.writer import Pod, Writer
from conflict_sched.engine.live.cell import LiveCell
from conflict_sched.engine.live.race import Race, World
from conflict_sched.errors import RunError


class ClusterCell(LiveCell):
    """Threads only put work into the inbox. All else happens in the caller's thread."""

    def __init__(self, own: OwnPods, specs: PodSpecs, nodes: list[Json]) -> None:
        self._own, self._specs, self._nodes = own, specs, nodes
        self._writer = Writer(own, lambda pod: self._post(self._missing, pod), self._post_failure)
        # One watch for the pods of all namespaces shows binds in the order that kubelets see them.
        self._watches = {
            self._hear_of_nodes: Watch(own.server, NODES),
            self._hear_of_pods: Watch(own.server, ALL_PODS),
        }
        self._held: dict[int, Pod] = {}  # by claim
        self._handovers: dict[Pod, Handover] = {}
        self._committing: Handover | None = None

    def install(self) -> None:
        super().install()
        setup = self.simulation.setup
        self._cluster = setup.scenario.kubernetes
        self._job_ids = setup.workload.jobs["job_id"].astype(str).tolist()
        self._strangers = Strangers(setup, self._nodes)
        self._pods = Pods(self._own, self._writer, self._strangers, self._cluster)
        for hear, watch in self._watches.items():
            # Before the first arrival, so that the first decision sees the cluster as it is.
            hear(watch.list(), self.simulation.run.now - 1)
            watch.start(partial(self._post, hear), self._post_failure)
        self._deadline = time.monotonic() + self._cluster.max_seconds

    def take_turn(self) -> int | None:
        if time.monotonic() > self._deadline:
            raise RunError(
                f"The run has stopped at kubernetes.max_seconds, {self._cluster.max_seconds:,} s. "
                "Raise that, or live.speed."
            )
        self._inbox.put(self._give_up_overdue)
        return super().take_turn()

    def close(self) -> None:
        self._own.server.close()
        for watch in self._watches.values():
            watch.interrupt()
        self._writer.close()

    def _new_race(self, world: World) -> Race:
        self._pod_race = PodRace(self.simulation, world, self._bind, self._release)
        return self._pod_race

    def _awaits_news(self) -> bool:
        return bool(self._deciding or self._pod_race.unstarted)

    def _may_skip(self) -> bool:
        """Others' pods come and go on the wall clock, and an open job may be waiting for that."""
        run = self.simulation.run
        return super()._may_skip() and run.closed == run.arrived and not self._held

    def _post(self, receive: Callable[..., None], subject: object) -> None:
        self._inbox.put(partial(receive, subject))

    def _post_failure(self, error: Exception) -> None:
        self._post(_raise, error)

    def _tell(self, events: Iterable[Event]) -> None:
        for event in list(events):
            self._pod_race.hear(event)

    def _bind(self, claim: int) -> None:
        run = self.simulation.run
        job, machine = run.claims.job.item(claim), run.claims.machine.item(claim)
        if self._committing:
            pod = self._committing.take(machine)
            self._post(self._review, pod)
        else:
            spec = self._specs.on_node(run.progress.shape[job], machine)
            pod = self._pods.create(self._job_ids[job], spec, machine)
        pod.claim, self._held[claim] = claim, pod

    def _release(self, claim: int) -> None:
        self._pods.drop(self._held.pop(claim))

    def _hear_of_nodes(self, news: News, now: float) -> None:
        self._specs.newer_nodes -= {node["metadata"]["name"] for node in news.deleted}
        for node in news.present:
            name, labels = node["metadata"]["name"], node["metadata"].get("labels", {})
            if (
                name not in self._strangers.machines
                and self._cluster.nodes.items() <= labels.items()
            ):
                self._specs.newer_nodes.add(name)
        self._tell([*self._strangers.note_nodes(news, now), *self._strangers.changes(now)])

    def _hear_of_pods(self, news: News, now: float) -> None:
        changed = self._pods.note(news)
        self._tell(self._strangers.changes(now))
        for pod in changed:
            self._review(pod, now)

    def _missing(self, pod: Pod, now: float) -> None:
        pod.is_gone = True
        self._review(pod, now)

    def _review(self, pod: Pod, now: float) -> None:
        self._tell([*self._pods.events(pod, now), *self._strangers.changes(now)])
        handover = self._handovers.get(pod)
        if handover and handover.is_decided(pod):
            for one in handover.made:
                del self._handovers[one]
            # At a time of its own, since no two answers in the log may have the same.
            self._post(self._commit, handover)

    def _give_up_overdue(self, now: float) -> None:
        late = (pod for pod in self._pods.overdue() if pod.claim != NO_CLAIM)
        self._tell(Event(now, LOST, p.machine, p.claim, p.name, "NodeClosed") for p in late)

    def _decided(self, scheduler: int, now: float) -> None:
        decision = self.simulation.decision(scheduler)
        rival = self._cluster.rivals.get(self.simulation.setup.names[scheduler])
        if rival is None or decision.plan.count == 0:
            super()._decided(scheduler, now)
        else:
            job = self._job_ids[decision.job]
            handover = Handover(decision, job, rival, self._pods, self._specs)
            self._handovers |= dict.fromkeys(handover.made, handover)

    def _commit(self, handover: Handover, now: float) -> None:
        handover.write_plan(self._strangers)
        self._tell(self._strangers.changes(now))
        super()._decided(handover.scheduler, now)
        self._committing = handover
        self._race.advance(now)
        self._committing = None
        for pod in handover.made:
            if pod.claim == NO_CLAIM:
                self._pods.drop(pod)


def _raise(error: Exception, now: float) -> None:
    raise error
