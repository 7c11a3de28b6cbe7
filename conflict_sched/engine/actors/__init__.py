"""The `actors` engine: Ray actors for the cell and each scheduler, on a simulated clock."""

from conflict_sched.engine.actors.cell import SteppedCell
from conflict_sched.engine.actors.driver import run_on_ray
from conflict_sched.result.record import Record
from conflict_sched.scenario.loading import Scenario
from conflict_sched.workload.model.workload import Workload


def simulate(scenario: Scenario, workload: Workload) -> Record:
    return run_on_ray(SteppedCell, scenario, workload)
