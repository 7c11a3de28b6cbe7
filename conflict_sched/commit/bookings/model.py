"""What the cell and the schedulers both work from: the network, the demands and the calendars."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.cluster.network.topology import Network, build_network
from conflict_sched.cluster.units import to_units, unit_scale
from conflict_sched.commit.bookings.calendar import Calendar, empty_bookings
from conflict_sched.commit.bookings.demands import Demands, read_demands
from conflict_sched.compiled.state import Floats, IntGrid
from conflict_sched.errors import InputError
from conflict_sched.scenario.loading import Scenario
from conflict_sched.scenario.tables.pods import PodSettings, topology_name
from conflict_sched.workload.model.workload import Workload

HOSTS, EDGES, GROUPS = "pods.hosts", "pods.edges", "pods.groups"
MAX_BOOKINGS = 2_000_000
# A widest path may be as long as the network, but not those of all a workload's links at once.
_HOPS, _SPARE_HOPS = 16, 65_536


def network_for(settings: PodSettings, workload: Workload, machines: int) -> Network:
    """The scenario's keys go before the workload's, whose size and level suit only its own type."""
    name, size, level = settings.topology, settings.size, settings.level
    source = "pods.topology, pods.size and pods.level"
    try:
        if "topology" in workload.extras:
            own = workload.extras["topology"].iloc[0]
            source += f', or "topology" in {workload.name}'
            if name in (None, topology_name(own["type"])):
                name, size = own["type"], int(own["size"]) if size is None else size
                if level is None and pd.notna(own["level"]):
                    level = None if topology_name(name) == "fat-tree" else int(own["level"])
        return build_network(name or "fat-tree", size, level, machines)
    except InputError as error:
        raise InputError(f"{error} The network is set by {source}.") from None


def empty_calendars(workload: Workload, network: Network) -> dict[str, Any]:
    pods, links = int(workload.jobs["tasks"].sum()), len(workload.extras.get("links", ()))
    hops = min(links * network.vertices, links * _HOPS + _SPARE_HOPS)
    return {
        HOSTS: empty_bookings(min(pods, MAX_BOOKINGS), len(workload.resources)),
        EDGES: empty_bookings(min(hops, MAX_BOOKINGS), 1),
    }


@dataclass(frozen=True, eq=False)
class Model:
    network: Network
    demands: Demands
    hosts: Calendar
    edges: Calendar
    scale: Floats  # integer units in one of the workload's own, for each of its resources
    edge_scale: float

    def seen_in(self, published: Mapping[str, Any]) -> "Model":
        """The same, with the bookings that one scheduler's view has."""
        hosts, edges = published[HOSTS], published[EDGES]
        return replace(
            self, hosts=replace(self.hosts, table=hosts), edges=replace(self.edges, table=edges)
        )


def build_model(
    scenario: Scenario,
    workload: Workload,
    capacity: IntGrid,
    scale: Floats,
    published: Mapping[str, Any],
) -> Model:
    settings = scenario.pods
    network, resources = network_for(settings, workload, len(capacity)), len(workload.resources)
    bandwidth = np.full((len(network.edges), 1), settings.edge_bandwidth)
    edge_scale = unit_scale(bandwidth)
    return Model(
        network=network,
        demands=read_demands(workload, scale[:resources], edge_scale[0], scenario.jobs.startup),
        hosts=Calendar(capacity[:, :resources], published[HOSTS]),
        edges=Calendar(to_units(bandwidth, edge_scale), published[EDGES]),
        scale=scale[:resources],
        edge_scale=edge_scale[0],
    )
