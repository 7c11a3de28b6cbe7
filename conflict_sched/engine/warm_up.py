"""Compiles, ahead of the first run, the kernels that most runs need."""

from contextlib import closing
from typing import Any

from conflict_sched.compiled.kernels import entry
from conflict_sched.engine.actors.messages import Questions
from conflict_sched.engine.running import simulate
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.schedulers.deciding import decide
from conflict_sched.simulation.simulation import Simulation
from conflict_sched.workload.loading import load_workload

_SIZINGS = ("nash", "max", "cap:8", "root:1", "free:0.5", "relative:1", "global-cap:0.5")
_PLACEMENTS = ("first-fit", "best-fit", "worst-fit")
_SYSTEMS = ("batch", "slurm", "kubernetes")


def _in_python(job: Any, view: Any) -> int:
    return int(min(job.tasks, 1 + view.slots.sum()))


def warm_up() -> None:
    """Kernels that are on disk already are only read. The others wait for their first use."""
    default = load_scenario(None, {"workload.jobs": 10})
    workload = load_workload(default.workload)
    choices = {"sizing": (*_SIZINGS, _in_python), "placement": _PLACEMENTS, "system": _SYSTEMS}
    for key, values in choices.items():
        for value in values:
            scenario = load_scenario(default, {f"schedulers.{key}": value})
            dict(simulate(scenario, workload).tables)
    # What the Ray engines add, without starting Ray.
    with closing(Simulation(default, workload, outside=True)) as simulation:
        Questions(simulation.run.schedulers[0].decision, {})
    entry(decide)
