"""The `local` engine: the cell and all schedulers in one compiled loop."""

from conflict_sched.result.result import Result
from conflict_sched.scenario.loading import Scenario
from conflict_sched.simulation.assembly import assemble, cell_side, dismantle
from conflict_sched.simulation.loop import run_to_end
from conflict_sched.simulation.record.summary import make_result
from conflict_sched.simulation.setup import set_up
from conflict_sched.workload.model import Workload


def simulate(scenario: Scenario, workload: Workload) -> Result:
    setup, families = set_up(scenario, workload)
    extensions = cell_side(setup, families)
    run = assemble(setup, extensions)
    try:
        run_to_end(run)
        return make_result(run, setup, extensions)
    finally:
        dismantle(run)
