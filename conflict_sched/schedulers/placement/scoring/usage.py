"""How full each machine is. The background counts as work that it holds."""

from typing import NamedTuple

from conflict_sched.cluster.affinity import Affinity, affinity
from conflict_sched.cluster.units import amounts, to_units
from conflict_sched.compiled.kernels import inline
from conflict_sched.compiled.state import IntGrid
from conflict_sched.errors import InputError
from conflict_sched.schedulers.context import Context

CPU, MEMORY = 0, 1
#: The place of a resource that the workload does not have.
ABSENT = -1
#: Published arrays, by machine: the containers that it holds, and all that have started on it.
HELD, STARTED = "containers_held", "containers_started"


class StandIn(NamedTuple):
    """By how much a pod's score counts more of a resource than the pod requests."""

    name: str
    of: str
    unit: float  # in cores or GiB


STAND_INS = (StandIn("assumed_millicores", "cpu", 1e-3), StandIn("assumed_mib", "memory", 2**-10))


def check_resources(context: Context) -> None:
    if context.workload.resources[:2] not in (("cpu",), ("cpu", "memory")):
        raise InputError(
            f"The placement {context.settings.placement} ranks machines by cpu and memory. "
            "Name those two first in workload.resources."
        )


def installed(context: Context) -> IntGrid:
    """Capacities before the background, in the cell's units."""
    check_resources(context)
    if installed not in context.common:
        whole = amounts(context.machines, context.workload.resources)
        context.common[installed] = to_units(whole, context.scale[: whole.shape[1]], 2.0**62)
    return context.common[installed]


def affinity_for(context: Context) -> Affinity:
    if Affinity not in context.common:
        context.common[Affinity] = affinity(
            context.jobs, context.machines, context.scenario.ranking
        )
    return context.common[Affinity]


def resource(resources: tuple[str, ...], name: str) -> int:
    return resources.index(name) if name in resources else ABSENT


@inline
def in_use(whole: IntGrid, free: IntGrid, machine: int, resource: int, more: int) -> float:
    """The share of a resource in use, with `more` claimed. It is 0 where there is none of it."""
    if resource == ABSENT:
        return 0.0
    return (whole[machine, resource] - free[machine, resource] + more) / max(
        whole[machine, resource], 1
    )
