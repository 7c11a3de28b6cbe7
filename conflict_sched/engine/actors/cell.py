"""The cell's actor. It runs the same loop as `local`, and asks other actors for the decisions."""

import math
import pickle
import time

from conflict_sched import progress
from conflict_sched.compiled.kernels import entry, python_hook
from conflict_sched.engine.actors.link import Link
from conflict_sched.engine.actors.remote import Remote
from conflict_sched.result.record import Tables
from conflict_sched.result.result import Result
from conflict_sched.scenario.loading import Scenario
from conflict_sched.schedulers.decision import decision_time
from conflict_sched.simulation.assembly import assemble, cell_side
from conflict_sched.simulation.attempt import await_decision, begin_attempt
from conflict_sched.simulation.events import COLLECT, DECIDE, handle, schedule
from conflict_sched.simulation.loop import advance, close_the_rest
from conflict_sched.simulation.record.summary import make_result
from conflict_sched.simulation.setup import set_up
from conflict_sched.simulation.state import Run
from conflict_sched.workload.model import Workload

#: Requests kept for schedulers that restart, in all.
JOURNAL_BYTES = 1 << 30
#: Between turns the driver shows progress.
TURN_SECONDS = 0.25
_EVENTS = 64


class CellActor:
    """What the cells of both Ray engines share. The driver calls these methods in order."""

    def prepare(self, scenario: Scenario, workload: Workload, schedulers: list[Remote]) -> None:
        progress.enabled = False
        self.setup, families = set_up(scenario, workload)
        self.extensions = cell_side(self.setup, families)
        self.run = assemble(self.setup, self.extensions, policies=False)
        self._schedulers = schedulers
        room = JOURNAL_BYTES // len(schedulers)
        self.links = [
            Link(remote, desk.scheduler.decision, self.setup.ledgers, room)
            for remote, desk in zip(schedulers, self.run.desks, strict=True)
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
        result = self.result()
        # Arrays that Ray itself, or a later protocol, serialises can arrive read-only.
        return pickle.dumps(Result(result.summary, result.scenario, Tables(**result.tables)), 4)

    def result(self) -> Result:
        close_the_rest(self.run)
        result = make_result(self.run, self.setup, self.extensions)
        if restarts := sum(link.restarts for link in self.links):
            result.summary["scheduler_restarts"] = restarts
            result.summary["scheduler_resets"] = sum(link.resets for link in self.links)
        return result


class SteppedCell(CellActor):
    """Waits for an answer only when the simulated clock needs it, so decisions overlap."""

    def install(self) -> None:
        self._advance, self._begin = entry(advance), entry(_begin)
        self._await = entry(await_decision)
        handle(self.run, DECIDE, python_hook(self._ask))
        handle(self.run, COLLECT, python_hook(self._collect))

    def take_turn(self) -> int | None:
        end = time.monotonic() + TURN_SECONDS
        while self._advance(self.run, math.inf, _EVENTS) < math.inf:
            if time.monotonic() > end:
                return self.run.closed
        return None

    def _ask(self, scheduler: int) -> int:
        if self._begin(self.run, scheduler):
            self.links[scheduler].ask()
        return 0

    def _collect(self, scheduler: int) -> int:
        while not self.links[scheduler].collect():
            pass
        self._await(self.run, scheduler)
        return 0


def _begin(run: Run, scheduler: int) -> bool:
    desk = run.desks[scheduler]
    desk.busy = begin_attempt(run, scheduler)
    if desk.busy:
        decision = desk.scheduler.decision
        soonest = run.now + decision_time(run.jobs, decision.job, max(decision.wanted, 1))
        schedule(run, soonest, COLLECT, scheduler, decision.job, scheduler)
    return desk.busy
