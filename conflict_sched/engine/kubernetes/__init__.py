"""The `kubernetes` engine: the actors of `live`, on a real cluster's nodes and pods."""

from conflict_sched.engine.actors.driver import schedulers_on_ray
from conflict_sched.engine.kubernetes.driver import run_on_cluster
from conflict_sched.result.record import Record
from conflict_sched.scenario.loading import Scenario
from conflict_sched.workload.model.workload import Workload


def simulate(scenario: Scenario, workload: Workload) -> Record:
    return run_on_cluster(scenario, workload, schedulers_on_ray)
