"""What each job asks for: pods and virtual links, each between a minimum and a maximum."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from conflict_sched.cluster.units import LARGEST, to_units
from conflict_sched.compiled.state import Flags, FloatGrid, Floats, IntGrid, Ints
from conflict_sched.errors import InputError
from conflict_sched.workload.model.workload import Workload

MAX_PODS = 20_000_000
Times = TypeVar("Times", float, Floats)
_ENDS = ("min", "max")


class Request(NamedTuple):
    """One job, in integer units."""

    low: IntGrid  # (pods, resources)
    high: IntGrid
    links: IntGrid  # source pod, destination pod, least and most bandwidth
    duration: float  # as declared
    deadline: float  # NaN if there is none


def booked_until(request: Request, start: Times) -> Times:
    """A job that takes no time still needs room at the instant it starts."""
    return np.maximum(start + request.duration, np.nextafter(start, np.inf))


def in_time(request: Request, start: float | Floats) -> Flags:
    return np.logical_not(start + request.duration > request.deadline)


def declared_durations(workload: Workload) -> Floats:
    """How long each job books for. It may end sooner, but never runs over."""
    longest = workload.longest_tasks()
    return np.maximum(longest, np.asarray(workload.jobs.get("estimate", longest), float))


def total_demands(workload: Workload) -> tuple[Floats, Floats]:
    """Each job's minima and maxima, summed over its pods and all resources."""
    jobs, resources = workload.jobs, list(workload.resources)
    if "pods" not in workload.extras:
        total = (jobs[resources].sum(axis=1) * jobs["tasks"]).to_numpy(float)
        return total, total
    pods, first = _by_job(workload, "pods")
    low, high = (np.add.reduceat(_range(pods, resources, e).sum(axis=1), first[:-1]) for e in _ENDS)
    return low, high


@dataclass(frozen=True, eq=False)
class Demands:
    """Every job's request. Job j has the rows from `first[j]` up to `first[j + 1]`."""

    low: IntGrid
    high: IntGrid
    first_pod: Ints
    links: IntGrid
    first_link: Ints
    duration: Floats
    deadline: Floats

    def pod_rows(self, job: int) -> slice:
        return slice(self.first_pod[job], self.first_pod[job + 1])

    def link_rows(self, job: int) -> slice:
        return slice(self.first_link[job], self.first_link[job + 1])

    def of(self, job: int) -> Request:
        pods, links = self.pod_rows(job), self.links[self.link_rows(job)]
        times = float(self.duration[job]), float(self.deadline[job])
        return Request(self.low[pods], self.high[pods], links, *times)


def read_demands(
    workload: Workload, scale: Floats, edge_scale: float, startup: float = 0.0
) -> Demands:
    """A job of an ordinary workload has a pod for each task, with no range and no links."""
    jobs, resources = workload.jobs, list(workload.resources)
    tasks = jobs["tasks"].to_numpy()
    if tasks.sum() > MAX_PODS:
        raise InputError(
            f"The workload has {tasks.sum():,} tasks, and at most {MAX_PODS:,} can be placed as "
            "pods. Keep fewer with workload.sample or workload.end."
        )
    if "pods" in workload.extras:
        pods, _ = _by_job(workload, "pods")
        low, high = (to_units(_range(pods, resources, end), scale, LARGEST) for end in _ENDS)
    else:
        low = high = to_units(jobs[resources].to_numpy(float), scale, LARGEST).repeat(tasks, axis=0)
    links, first_link = np.zeros((0, 4), np.int64), np.zeros(len(jobs) + 1, np.int64)
    if "links" in workload.extras:
        table, first_link = _by_job(workload, "links")
        amounts = to_units(
            table[["bandwidth_min", "bandwidth_max"]].to_numpy(), edge_scale, LARGEST
        )
        links = np.column_stack((table[["source", "destination"]].to_numpy(np.int64), amounts))
    first_pod = np.concatenate(([0], tasks.cumsum()))
    deadline = np.asarray(jobs.get("deadline", np.full(len(jobs), np.nan)), float)
    duration = startup + declared_durations(workload)
    return Demands(low, high, first_pod, links, first_link, duration, deadline)


def _by_job(workload: Workload, name: str) -> tuple[pd.DataFrame, Ints]:
    """One of the extras in the order of the jobs, and where each job's rows begin."""
    table = workload.extras[name]
    job = pd.Index(workload.jobs["job_id"]).get_indexer(table["job_id"])
    order = np.argsort(job, kind="stable")
    return table.iloc[order], np.searchsorted(job[order], np.arange(len(workload.jobs) + 1))


def _range(pods: pd.DataFrame, resources: list[str], end: str) -> FloatGrid:
    return pods[[f"{name}_{end}" for name in resources]].to_numpy(float)
