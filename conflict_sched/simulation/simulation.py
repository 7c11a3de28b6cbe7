"""One run, as every engine drives it: advance to a question, give the answer, take the result."""

import math
from collections.abc import Mapping
from dataclasses import replace

from conflict_sched.compiled.kernels import entry
from conflict_sched.errors import RunError
from conflict_sched.result.record import Record
from conflict_sched.scenario.loading import Scenario
from conflict_sched.schedulers.building import variables_for
from conflict_sched.schedulers.deciding import decide
from conflict_sched.schedulers.decision import NOTHING, Decision
from conflict_sched.simulation.assembly import assemble, dismantle, set_up
from conflict_sched.simulation.copying import Copyable
from conflict_sched.simulation.core.job_state import ENDED, NONE
from conflict_sched.simulation.core.loop import advance
from conflict_sched.simulation.record.summary import make_result
from conflict_sched.workload.model.workload import Workload

_ALL_EVENTS = 1 << 62


class Simulation(Copyable):
    """With `outside`, the caller answers for the schedulers. Otherwise their policies do.

    For `learners` the caller chooses only the sizes. With `pooled`, GPUs are not devices.
    """

    def __init__(
        self,
        scenario: Scenario,
        workload: Workload,
        outside: bool = False,
        learners: Mapping[str, int] | None = None,
        pooled: bool = False,
    ) -> None:
        self._variables = variables_for(scenario, outside)
        with self._variables:
            setup, self.extensions = set_up(scenario, workload, pooled)
            self.setup = replace(setup, learners=learners or {})
            self.run = assemble(self.setup, self.extensions, outside)
        self._advance = entry(advance)

    def advance(self, until: float = math.inf, most: int = _ALL_EVENTS) -> float:
        """Handle events up to a time, a number or a question. Returns the next one's time."""
        with self._variables:
            return self._advance(self.run, until, most)

    def question(self) -> int | None:
        """The scheduler that has just been asked, if any. Others may be asked before it answers."""
        scheduler, self.run.asked = self.run.asked, NONE
        return None if scheduler == NONE else scheduler

    def decision(self, scheduler: int) -> Decision:
        """Holds the scheduler's question, and takes its answer."""
        return self.run.schedulers[scheduler].decision

    def answer(self, scheduler: int, arrival: float = math.nan) -> None:
        """The decision is made. It reaches the cell after its decision time, or at `arrival`."""
        self.run.schedulers[scheduler].arrival, self.run.answered = arrival, scheduler
        self.advance(most=0)

    def result(self) -> Record:
        """Once no events are left."""
        (left,) = (self.run.progress.state != ENDED).nonzero()
        if len(left):
            job = self.setup.workload.jobs["job_id"].iloc[left[0]]
            raise RunError(
                f"Nothing is left to happen, yet job {job} has not ended. This is a fault in "
                "conflict_sched: please report the scenario."
            )
        record = make_result(self.run, self.setup, self.extensions)
        for name, state in zip(self.setup.names, self.run.schedulers, strict=True):
            if state.policies.own:
                state.decision.question = NOTHING
                with self._variables:
                    decide(state.policies)
                record.policies[name] = state.policies.own
        for policies in record.policies.values():
            for policy in policies.values():
                self._variables.leave_on(policy)
        return record

    def close(self) -> None:
        dismantle(self.run)
