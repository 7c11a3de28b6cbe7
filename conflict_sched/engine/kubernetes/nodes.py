"""A cluster's nodes as the machines of a run. They are those that it has when the run starts."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from conflict_sched.apiserver.client import NODES, ApiServer, Json
from conflict_sched.errors import InputError
from conflict_sched.result.record import Record
from conflict_sched.scenario.loading import Scenario
from conflict_sched.scenario.tables.cluster import ClusterSettings
from conflict_sched.workload.formats.kubernetes.documents import Object
from conflict_sched.workload.formats.kubernetes.nodes import node_table
from conflict_sched.workload.model.machines import checked_machines
from conflict_sched.workload.model.workload import Workload


def list_nodes(server: ApiServer, labels: Mapping[str, str]) -> list[Json]:
    selector = ",".join(f"{key}={value}" for key, value in labels.items())
    listed = server.items(NODES, labelSelector=selector)
    # One that has only just registered has yet to say what it has.
    nodes = [node for node in listed if node.get("status", {}).get("allocatable")]
    if not nodes:
        raise InputError(f"{server.host} has no nodes{f' with {selector}' * bool(selector)}.")
    return nodes


def machines_of(nodes: list[Json]) -> pd.DataFrame:
    """In the same order."""
    objects = [Object("Node", node, f"Node {node['metadata']['name']}") for node in nodes]
    return checked_machines(node_table(objects, Path("The cluster")))


def on_machines(
    scenario: Scenario, workload: Workload, machines: pd.DataFrame
) -> tuple[Scenario, Workload]:
    """On these machines and in real time, with each container as one of a node's pods."""
    for name in workload.resources:
        if name not in machines and workload.jobs[name].any():
            raise InputError(f"Jobs ask for {name!r}, which none of the cluster's nodes has.")
    resources = tuple(dict.fromkeys([*workload.resources, "pods"]))
    report = {key: value for key, value in workload.report.items() if key != "machines_inferred"}
    workload = replace(workload, machines=machines, machine_events=None, report=report)
    workload = replace(workload, jobs=workload.jobs.assign(pods=1.0), resources=resources)
    live = scenario.live
    if "speed" not in live.model_fields_set:  # any more would multiply the cluster's delays
        live = live.model_copy(update={"speed": 1.0})
    return scenario.model_copy(update={"cluster": ClusterSettings(), "live": live}), workload


def recorded_inputs(
    scenario: Scenario, workload: Workload, record: Record
) -> tuple[Scenario, Workload]:
    """What a run on a cluster ran, given what its scenario names."""
    added = set(record.summary["utilisation_by_resource"]) - {*workload.resources, "pods"}
    machines = record.machines.drop(columns=[*added, "partition_of"], errors="ignore")
    return on_machines(scenario, workload, machines)
