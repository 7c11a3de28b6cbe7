"""The `live` engine: the same actors as `actors`, racing on the wall clock."""

from conflict_sched.engine.actors.driver import run_on_ray
from conflict_sched.engine.live.cell import LiveCell
from conflict_sched.result.record import Record
from conflict_sched.scenario.custom import Custom
from conflict_sched.scenario.loading import Scenario
from conflict_sched.workload.model.workload import Workload


def simulate(scenario: Scenario, workload: Workload) -> Record:
    if isinstance(scenario.live.containers, Custom):
        scenario.live.containers.method("__call__")
    return run_on_ray(LiveCell, scenario, workload)
