"""The cell's actor. It runs the same loop as `local`, and asks other actors for the decisions."""

import heapq
import math
import pickle
import time
import warnings

from conflict_sched import progress
from conflict_sched.engine.actors.link import Link
from conflict_sched.engine.actors.remote import Remote
from conflict_sched.result.record import Record, Tables
from conflict_sched.scenario.loading import Scenario
from conflict_sched.schedulers.decision import decision_time
from conflict_sched.simulation.simulation import Simulation
from conflict_sched.workload.model.workload import Workload

#: Requests kept for schedulers that restart, in all.
JOURNAL_BYTES = 1 << 30
#: Between turns the driver shows progress.
TURN_SECONDS = 0.25
_EVENTS = 20_000


def unpack_record(finished: bytes) -> Record:
    """What `CellActor.finish` has returned."""
    summary, scenario, tables, packed = pickle.loads(finished)
    record = Record(summary, scenario, tables)
    for name, own in packed.items():
        if isinstance(policies := pickle.loads(own), str):
            warnings.warn(f"The policies of {name} stayed on Ray: {policies}.", stacklevel=1)
        else:
            record.policies[name] = policies
    return record


class CellActor:
    """What the cells of the Ray engines share. The driver calls these methods in order."""

    def hide_progress(self) -> None:
        """In an actor, since the driver shows it."""
        progress.enabled = False

    def prepare(self, scenario: Scenario, workload: Workload, schedulers: list[Remote]) -> None:
        self.simulation = Simulation(scenario, workload, outside=True)
        self._schedulers = schedulers
        room = JOURNAL_BYTES // len(schedulers)
        self.links = [
            Link(remote, state.decision, state.published, room)
            for remote, state in zip(schedulers, self.simulation.run.schedulers, strict=True)
        ]
        self.install()

    def open_lines(self) -> None:
        """Once the schedulers are prepared, since one that serves a line takes no other call."""
        for remote in self._schedulers:
            remote.open_line()

    def install(self) -> None:
        raise NotImplementedError

    def take_turn(self) -> int | None:
        """Go on for a moment. Returns the number of jobs closed, or None at the end."""
        raise NotImplementedError

    def finish(self) -> bytes:
        result, setup = self.result(), self.simulation.setup
        policies = {}
        for name, link in zip(setup.names, self.links, strict=True):
            if setup.scenario.own_choices(setup.scenario.schedulers.of(name)):
                policies[name] = link.fetch_policies()
        # Arrays that Ray itself, or a later protocol, serialises can arrive read-only.
        return pickle.dumps((result.summary, result.scenario, Tables(**result.tables), policies), 4)

    def result(self) -> Record:
        result = self.simulation.result()
        if restarts := sum(link.restarts for link in self.links):
            result.summary["scheduler_restarts"] = restarts
            result.summary["scheduler_resets"] = sum(link.resets for link in self.links)
        return result


class SteppedCell(CellActor):
    """Waits for an answer only when the simulated clock needs it, so decisions overlap."""

    def install(self) -> None:
        scenario = self.simulation.setup.scenario
        commit = scenario.commit
        # Where a search for victims begins depends on the answers before it. Which of two
        # containers that end together pulls first depends on the order that events were added in.
        self._overlaps = (
            commit.traits.overlaps and commit.preempt == "none" and not scenario.jobs.pulls
        )
        self._due: list[tuple[float, int]] = []  # a heap of the schedulers that owe an answer

    def take_turn(self) -> int | None:
        simulation, end = self.simulation, time.monotonic() + TURN_SECONDS
        while time.monotonic() < end:
            until = math.nextafter(self._due[0][0], -math.inf) if self._due else math.inf
            upcoming = simulation.advance(until, _EVENTS)
            if (scheduler := simulation.question()) is not None:
                self.links[scheduler].ask()
                heapq.heappush(self._due, (self._soonest(scheduler), scheduler))
            elif self._due and upcoming > until:
                _, scheduler = heapq.heappop(self._due)
                while not self.links[scheduler].collect():
                    pass
                simulation.answer(scheduler)
            elif upcoming == math.inf:
                return None
        return simulation.run.closed

    def _soonest(self, scheduler: int) -> float:
        """The first moment at which the answer could matter."""
        decision = self.simulation.decision(scheduler)
        seconds = decision_time(decision.jobs, decision.job, max(decision.wanted, decision.fresh))
        return decision.now + seconds * self._overlaps
