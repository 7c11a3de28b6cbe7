"""The `local` engine: the cell and all schedulers in one compiled loop."""

import math
from contextlib import closing

from conflict_sched.progress import progress
from conflict_sched.result.record import Record
from conflict_sched.scenario.loading import Scenario
from conflict_sched.simulation.core.attempt_log import drop_fruitless
from conflict_sched.simulation.simulation import Simulation
from conflict_sched.workload.model.workload import Workload

# Between so many events Python gets a turn, to show progress and to notice Ctrl-C.
_EVENTS = 20_000


def simulate(scenario: Scenario, workload: Workload, lean: bool = False) -> Record:
    """With `lean` the attempts table may lack rows. The rest of the result is the same."""
    with closing(Simulation(scenario, workload)) as simulation:
        if lean:
            drop_fruitless(simulation.run)
        with progress("Simulating", len(workload.jobs)) as report:
            while simulation.advance(most=_EVENTS) < math.inf:
                report(simulation.run.closed)
        return simulation.result()
