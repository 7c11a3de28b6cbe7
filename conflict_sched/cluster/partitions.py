"""Slurm's partitions: the machines that each job may use, and what a site's limits do to jobs."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from conflict_sched.cluster.rows import check_size, distinct
from conflict_sched.compiled.state import FlagGrid, Flags, Ints
from conflict_sched.errors import printable
from conflict_sched.workload.formats.slurm.site import Partition, Site
from conflict_sched.workload.model.workload import Workload


def _names(text: str) -> list[str]:
    return [name for name in re.split(r"\s*[|,]\s*", text.strip()) if name]


def _of_jobs(jobs: pd.DataFrame) -> tuple[list[str], Ints]:
    """The distinct texts of the column `partition`, and each job's place among them."""
    if "partition" not in jobs:
        return [""], np.zeros(len(jobs), np.int64)
    places, texts = pd.factorize(jobs["partition"], use_na_sentinel=False)
    return ["" if pd.isna(text) else str(text) for text in texts] or [""], places.astype(np.int64)


def _machines_in(texts: Iterable[str], machines: pd.DataFrame) -> FlagGrid:
    """For each list of partitions, the machines that are in any. An empty list means all."""
    lists, kind = distinct(machines, "partitions")
    kinds: dict[str, list[int]] = defaultdict(list)
    for place, text in enumerate(lists):
        for name in _names(text):
            kinds[name].append(place)
    named = [_names(text) for text in texts]
    check_size("partitions", len(named), len(machines))
    rows = [np.isin(kind, [k for name in own for k in kinds[name]]) | (not own) for own in named]
    return np.array(rows)


def job_partitions(jobs: pd.DataFrame, machines: pd.DataFrame) -> tuple[FlagGrid, Ints]:
    """Rows of machines, and each job's row. Machines that name no partitions are all one."""
    if "partitions" not in machines:
        return np.ones((1, len(machines)), bool), np.zeros(len(jobs), np.int64)
    texts, row = _of_jobs(jobs)
    return _machines_in(texts, machines), row


def warn_of_absent_partitions(jobs: pd.DataFrame, members: FlagGrid, row: Ints) -> None:
    if (stranded := members.sum(axis=1)[row] == 0).any():
        name = printable(str(jobs["partition"][stranded].iloc[0]))
        warnings.warn(
            f"No machine is in the partition of {stranded.sum():,} of the jobs, such as {name!r}. "
            "They are unschedulable.",
            stacklevel=1,
        )


def setting_of(jobs: pd.DataFrame, site: Site, name: str) -> np.ndarray:
    """For each job, a field of its `Partition`."""
    texts, row = _of_jobs(jobs)
    return np.array([getattr(site.partitions.get(text, Partition()), name) for text in texts])[row]


def over_limits(jobs: pd.DataFrame, site: Site) -> Flags:
    """The jobs that ask for more time or nodes than their partitions allow, which Slurm holds."""
    if not site.partitions:
        return np.zeros(len(jobs), bool)
    nodes = np.where(jobs.get("one_per_machine", False), jobs["tasks"], 1)
    limit = pd.to_numeric(jobs.get("time_limit", 0), errors="coerce")
    too_long = np.asarray(limit > setting_of(jobs, site, "max_time"))
    return too_long | (nodes > setting_of(jobs, site, "max_nodes"))


def on_site(workload: Workload, machines: pd.DataFrame, site: Site) -> Workload:
    """The jobs as this cell would take them."""
    jobs = workload.jobs
    if site.partitions and "estimate" in jobs and "time_limit" in jobs:
        longest = np.minimum(jobs["estimate"], setting_of(jobs, site, "max_time"))
        jobs = jobs.assign(estimate=jobs["estimate"].mask(jobs["time_limit"].isna(), longest))
    if site.partitions and (exclusive := setting_of(jobs, site, "exclusive")).any():
        jobs = jobs.assign(exclusive=exclusive | jobs.get("exclusive", False))
    if workload.system == "slurm" and "one_per_machine" in jobs and workload.task_durations is None:
        jobs = _uneven_in_pieces(jobs, machines, list(workload.resources))
    return workload if jobs is workload.jobs else replace(workload, jobs=jobs)


def _uneven_in_pieces(
    jobs: pd.DataFrame, machines: pd.DataFrame, resources: list[str]
) -> pd.DataFrame:
    """A log gives only a job's totals. If its nodes can hold those, but not in equal shares, it
    had unequal ones, and is placed a CPU at a time."""
    sizes = machines[resources].to_numpy(float) * (1 + 1e-12)
    if resources[0] != "cpu" or (sizes == sizes[0]).all():
        return jobs
    members, row = job_partitions(jobs, machines)
    spread = jobs.assign(_row=row)[jobs["one_per_machine"] & (jobs["tasks"] > 1)]
    uneven = np.zeros(len(jobs), bool)
    for (own, tasks, *shape), alike in spread.groupby(
        ["_row", "tasks", *resources]
    ).indices.items():
        nodes = sizes[members[own]]
        if (nodes >= shape).all(axis=1).sum() < tasks <= len(nodes):
            largest = np.sort(nodes, axis=0)[-tasks:].sum(axis=0)
            uneven[jobs.index.get_indexer(spread.index[alike])] = all(largest / tasks >= shape)
    if not uneven.any():
        return jobs
    pieces = np.where(uneven, np.ceil(jobs["tasks"] * jobs["cpu"] - 1e-9), jobs["tasks"])
    shapes = {name: jobs[name] * (jobs["tasks"] / pieces) for name in resources}
    spreads = jobs["one_per_machine"] & ~uneven
    return jobs.assign(**shapes, tasks=pieces.astype(np.int64), one_per_machine=spreads)
