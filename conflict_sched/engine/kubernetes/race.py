"""A race whose containers are pods. It needs no cluster, but only to be told what one has done.

A claim holds its room from its commit, as in any run. Its tasks begin when its pod runs.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from conflict_sched.commit.claims import RUNNING as HELD
from conflict_sched.compiled.kernels import entry, python_hook
from conflict_sched.engine.kubernetes.background import Background
from conflict_sched.engine.live.race import Race, World
from conflict_sched.result.record import Record
from conflict_sched.simulation.core.events import MACHINE, handle, schedule
from conflict_sched.simulation.core.notices import POLLED, STARTED, STOPPED, in_python, observe
from conflict_sched.simulation.core.outside import lose, postpone, prolong, turn_away
from conflict_sched.simulation.core.tasks import expect_end
from conflict_sched.simulation.setup import Setup
from conflict_sched.simulation.simulation import Simulation

#: The table that logs them.
EVENTS = "cluster_events"
OF_PODS = BOUND, RUNNING, REFUSED, LOST = "bound", "running", "refused", "lost"
OF_NODES = DOWN, UP, BACKGROUND = "down", "up", "background"
NO_CLAIM = -1


class Event(NamedTuple):
    """Something that the cluster has done, at the time when the cell heard of it."""

    time: float
    kind: str
    machine: int
    claim: int = NO_CLAIM
    pod: str = ""
    reason: str = ""
    amounts: tuple[float, ...] = ()  # of the background, for each of the workload's resources


class PodRace(Race):
    """`bind` and `release` are called with each claim as it starts and as it stops."""

    def __init__(
        self,
        simulation: Simulation,
        world: World,
        bind: Callable[[int], None] = lambda _: None,
        release: Callable[[int], None] = lambda _: None,
    ) -> None:
        super().__init__(simulation, world)
        self._bind, self._release, self._background = bind, release, Background(self._run)
        self._events: list[Event] = []
        self._due: deque[Event] = deque()
        #: The claims whose pods do not run yet, each with its attempt.
        self.unstarted: dict[int, int] = {}
        # By job, for each of those claims: the time until which its tasks have been put off.
        self._postponed: dict[int, dict[int, float]] = defaultdict(dict)
        heard = {STARTED: self._started, POLLED: self._polled, STOPPED: self._stopped}
        observe(self._run, heard, in_python(heard))
        handle(self._run, MACHINE, python_hook(self._take_next))
        # Loading a kernel takes long enough to show in a race.
        self._lose, self._turn_away = entry(lose), entry(turn_away)
        self._postpone, self._prolong = entry(postpone), entry(prolong)
        self._schedule, self._expect_end = entry(schedule), entry(expect_end)

    def hear(self, event: Event) -> None:
        """The race has advanced to the event's time, or has yet to begin."""
        if event.time <= self._run.now and not self._due:
            self._take(event)
        else:
            self._due.append(event)
            self._schedule(self._run, event.time, MACHINE, 0, 0, 0)

    def report(self, result: Record) -> None:
        super().report(result)
        setup = self._simulation.setup
        table = result.tables[EVENTS] = _table(self._events, setup)
        switches = table[table["event"].isin((DOWN, UP))].reset_index(drop=True)
        result.tables["machine_events"] = switches[["time", "machine"]].assign(
            up=switches["event"] == UP
        )
        bound, running = (table[table["event"] == k].set_index("container") for k in OF_PODS[:2])
        pods = result.tables["containers"] = result.containers.assign(
            pod_name=bound["pod_name"], bound_time=bound["time"], running_time=running["time"]
        )
        result.summary["cell"] = "given"
        result.summary["machine_failures"] = int((table["event"] == DOWN).sum())
        for name, column in (("mean_bind_lag", "bound_time"), ("mean_start_lag", "running_time")):
            lag = (pods[column] - pods["start_time"])[self._placed_by_actors()].mean()
            result.summary[name] = None if math.isnan(lag) else float(lag)

    def _placed_by_actors(self) -> np.ndarray:
        """For each container. A kube-scheduler's pod is bound before its claim is committed."""
        run, setup = self._run, self._simulation.setup
        is_actor = np.isin(setup.names, list(setup.scenario.kubernetes.rivals), invert=True)
        return is_actor[run.progress.decider[run.claims.job[: run.claims.count]]]

    def _take_next(self, _: int) -> int:
        self._take(self._due.popleft())
        return 0

    def _take(self, event: Event) -> None:
        run, claim = self._run, event.claim
        if event.kind == BACKGROUND:
            amounts = np.zeros(run.cell.total.size)
            amounts[: len(event.amounts)] = event.amounts
            self._background.set(event.machine, self._simulation.setup.units(amounts))
        elif event.kind in OF_NODES:
            self._background.switch(event.machine, event.kind == UP)
        elif not (0 <= claim < run.claims.count and run.claims.state[claim] == HELD):
            return  # it has stopped at this very instant, as when its gang lost another pod
        elif event.kind == RUNNING and claim in self.unstarted:
            job = run.claims.job.item(claim)
            self._put_off(job, claim)
            self._forget(job, claim)
            self._expect_end(run, job, max(run.claims.end.item(claim), run.now), claim, 1)
        elif event.kind == REFUSED and claim in self.unstarted:
            self._turn_away(run, claim, self.unstarted[claim])
        elif event.kind == LOST:
            self._lose(run, claim, 0.0)
        self._events.append(event)

    def _started(self, claim: int) -> int:
        run = self._run
        self.unstarted[claim] = run.decisions[run.concluding].plan.attempt
        self._postponed[run.claims.job.item(claim)][claim] = run.now
        self._bind(claim)
        return 0

    def _polled(self, job: int) -> int:
        for claim in self._postponed.get(job, ()):
            self._put_off(job, claim)
            # Even a task that takes no time must wait for its pod.
            self._prolong(self._run, job, claim, math.nextafter(self._run.now, math.inf))
        return 0

    def _stopped(self, claim: int) -> int:
        if claim in self.unstarted:
            self._forget(self._run.claims.job.item(claim), claim)
        self._background.settle(self._run.claims.machine.item(claim))
        self._release(claim)
        return 0

    def _put_off(self, job: int, claim: int) -> None:
        until, now = self._postponed[job], self._run.now
        self._postpone(self._run, job, claim, now - until[claim])
        until[claim] = now

    def _forget(self, job: int, claim: int) -> None:
        del self.unstarted[claim], self._postponed[job][claim]
        if not self._postponed[job]:
            del self._postponed[job]


def _table(events: list[Event], setup: Setup) -> pd.DataFrame:
    resources = setup.workload.resources
    table = pd.DataFrame(events, columns=list(Event._fields))
    table = table.rename(columns={"kind": "event", "claim": "container", "pod": "pod_name"}).astype(
        {
            "time": float,
            "machine": int,
            "container": int,
            "event": str,
            "pod_name": str,
            "reason": str,
        }
    )
    amounts = [one or (math.nan,) * len(resources) for one in table.pop("amounts")]
    table["machine"] = setup.machines["machine"].array.take(table["machine"].to_numpy())
    return table.join(pd.DataFrame(amounts, columns=list(resources), dtype=float))


def logged_events(table: pd.DataFrame, setup: Setup) -> list[Event]:
    """Raises KeyError or ValueError if the table does not belong to a run with this setup."""
    machine = pd.Index(setup.machines["machine"]).get_indexer(table["machine"])
    amounts = table[list(setup.workload.resources)].to_numpy(float)
    is_background = (table["event"] == BACKGROUND).to_numpy(bool)
    is_known = table["event"].isin((*OF_PODS, *OF_NODES)).all() and (machine >= 0).all()
    if not (is_known and (amounts[is_background] >= 0).all()):
        raise ValueError("an event, machine or amount is impossible")
    rows = table.assign(machine=machine)[
        ["time", "event", "machine", "container", "pod_name", "reason"]
    ]
    return [
        Event._make((*row, tuple(own) if has_amounts else ()))
        for row, own, has_amounts in zip(
            rows.itertuples(index=False), amounts, is_background, strict=True
        )
    ]
