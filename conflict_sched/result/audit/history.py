"""The cell at any time of a run, rebuilt from the tables, and what a job could start in."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.result.audit.devices import held_devices
from conflict_sched.result.audit.labels import usable
from conflict_sched.result.audit.neighbours import Neighbours
from conflict_sched.result.record import Record
from conflict_sched.result.settings import by_scheduler, preemption, preempts_by_priority

#: The room on a machine that is down, which even a container that asks for nothing does not fit.
DOWN = -1
_TENANCY = "tenancy"
_CHOOSE_CPU = ("nash", "best-response", "solo")


@dataclass(frozen=True)
class Request:
    """The containers that a job needs in order to start."""

    shape: np.ndarray
    count: int
    machines: np.ndarray
    one_per_machine: bool = False
    #: Where room is by device: how many of them a container takes, and how much of each.
    devices: tuple[int, int] = (0, 0)

    def slots(self, room: np.ndarray) -> np.ndarray:
        """How many of them each machine holds, up to the count."""
        most = 1 if self.one_per_machine else self.count
        slots = np.where(self.machines & (room >= 0).all(axis=1), most, 0)
        for resource in np.flatnonzero(self.shape):
            slots = np.minimum(slots, np.maximum(room[:, resource], 0) // self.shape[resource])
        if (count := self.devices[0]) > 0:
            pieces = np.maximum(room[:, len(self.shape) :], 0) // self.devices[1]
            slots = np.minimum(slots, pieces.sum(axis=1) // count)
        return slots

    def most_taken(self, room: np.ndarray) -> np.ndarray:
        """Of each resource and device, the most that the containers could take of this room."""
        slots, (count, piece) = self.slots(room)[:, None], self.devices
        pieces = np.maximum(room[:, len(self.shape) :], 0) // max(piece, 1)
        return np.hstack([slots * self.shape, np.minimum(pieces, slots * count) * piece])

    def fits(self, room: np.ndarray) -> bool:
        return self.slots(room).sum() >= self.count


@dataclass(frozen=True)
class Moment:
    time: float
    #: How many containers have started, and those of them that have not ended.
    started: int
    running: np.ndarray
    #: For each machine, whether it is up.
    up: np.ndarray


class History:
    """Jobs and machines are rows of their tables. Containers are in the order that they started.

    Amounts are whole numbers of the units that the manual defines, so that every sum is exact.
    """

    def __init__(self, record: Record) -> None:
        self.record = record
        jobs, machines, containers = record.jobs, record.machines, record.containers
        self._resources = list(record.summary["utilisation_by_resource"])
        largest = machines[self._resources].to_numpy(float).max(axis=0)
        self._scale = 10.0 ** np.floor(12 - np.log10(np.where(largest > 0, largest, 1)))
        self.capacity, self.asked = self._units(machines), self._units(jobs)
        self.tasks = jobs["tasks"].to_numpy(int)
        self.gang, self.priority = self.column("gang", False), self.column("priority", 0.0)
        self._preempts = self.column("preempts", True)
        self.one_per_machine = self.column("one_per_machine", False)
        if _TENANCY in self._resources and _TENANCY not in jobs:
            whole = self._units(pd.DataFrame({_TENANCY: [1.0]}))[0]
            # Any other container takes a sliver of it.
            self.asked += np.where(self.column("exclusive", False)[:, None], whole, whole // 10**9)
        cpu = self.column(self._resources[0], 0.0)
        least, most = self.column("cpu_min", np.nan), self.column("cpu_max", np.nan)
        #: For each job, whether a policy may choose its CPU.
        self.is_ranged = (least < cpu) | (most > cpu)
        self._least_cpu = self._units(pd.DataFrame({self._resources[0]: np.fmin(least, cpu)}))[:, 0]
        sizing = jobs["scheduler"].map(by_scheduler(record, "sizing"))
        self._chooses_cpu = sizing.isin(_CHOOSE_CPU).to_numpy() & ~self.gang
        self._first_start = self.column("start_time", np.inf)
        placement = jobs["scheduler"].map(by_scheduler(record, "placement"))
        self._is_moulded = placement.isin(["moldable", "matching"]).to_numpy()

        attempt = _attempts_of(record)
        order = np.lexsort((attempt, containers["start_time"].to_numpy(float)))
        containers = containers.iloc[order]
        #: For each container, the row of the attempt that ended as it started.
        self.attempt = attempt[order]
        self.job = self.rows_of(containers["job_id"])
        self.machine = pd.Index(machines["machine"]).get_indexer(containers["machine"])
        self.start, self.end = (containers[n].to_numpy(float) for n in ("start_time", "end_time"))
        self.shape = self._units(containers)
        #: As `capacity` and `shape`, and then a column for each device if any is shared.
        self.empty, self.takes, self._device = self.capacity, self.shape, 0
        if "devices" in containers and (jobs["gpu"] % 1 > 0).any():
            self._add_devices(containers)

        events = record.tables.get(
            "machine_events", pd.DataFrame(columns=["time", "machine", "up"])
        )
        events = events.sort_values("time", kind="stable")
        self.switch_times, self._is_up = events["time"].to_numpy(float), events["up"].to_numpy(bool)
        self._switched = pd.Index(machines["machine"]).get_indexer(events["machine"])
        kinds = ["scheduler", "labels", "gpu_models", "gpu_required", "partition"]
        kinds += ["tolerations", "node_affinity", "spread"]
        kinds += ["estimate", "duration"] if "time_limit" in machines else []
        self._kind = jobs.groupby([n for n in kinds if n in jobs], dropna=False).ngroup().to_numpy()
        self._usable: dict[int, np.ndarray] = {}

    def _add_devices(self, containers: pd.DataFrame) -> None:
        self._gpu = gpu = self._resources.index("gpu")
        self._device = device = int(self._scale[gpu])
        numbers = np.arange(-(-self.capacity[:, gpu].max() // device))
        sizes = np.clip(self.capacity[:, [gpu]] - numbers * device, 0, device)
        held, taken = held_devices(containers), np.zeros((len(containers), len(numbers)), np.int64)
        taken[held.index, held] = np.minimum(self.shape[held.index, gpu], device)
        self.empty, self.takes = np.hstack([self.capacity, sizes]), np.hstack([self.shape, taken])

    def asking(self, shape: np.ndarray, count: int, machines: np.ndarray, one: bool) -> Request:
        return Request(shape, count, machines, one, self._pieces(shape))

    def _pieces(self, shape: np.ndarray) -> tuple[int, int]:
        amount = int(shape[self._gpu]) if self._device else 0
        return (-(-amount // self._device), min(amount, self._device)) if amount else (0, 0)

    def _units(self, table: pd.DataFrame) -> np.ndarray:
        amounts = table.reindex(columns=self._resources).fillna(0).to_numpy(float)
        return np.clip(amounts * self._scale + 1e-3, 0, 2e12).astype(np.int64)

    def column(self, name: str, absent: Any) -> np.ndarray:
        """A column of the jobs table, which the workload may not have."""
        column = self.record.jobs.get(name, pd.Series(absent, self.record.jobs.index))
        return column.fillna(absent).to_numpy(type(absent))

    def rows_of(self, job_ids: pd.Series) -> np.ndarray:
        return pd.Index(self.record.jobs["job_id"]).get_indexer(job_ids)

    @cached_property
    def minds_neighbours(self) -> np.ndarray:
        """For each job, whether a spread or anyone's anti-affinity can keep it from free room."""
        return Neighbours(self.record).limited()

    def machines_of(self, job: int) -> np.ndarray:
        if (kind := self._kind[job]) not in self._usable:
            record = self.record
            self._usable[kind] = usable(record, record.jobs.iloc[job], record.machines)
        return self._usable[kind]

    def request(self, job: int, now: float) -> Request | None:
        """What the job needs at a time, or None if the tables do not say."""
        shape = self.asked[job].copy()
        if self._is_moulded[job] or self.minds_neighbours[job]:
            return None
        if self.is_ranged[job]:
            if not self._chooses_cpu[job] or self._first_start[job] <= now:
                return None
            shape[0] = self._least_cpu[job]
        count = self.tasks[job] if self.gang[job] else 1
        return self.asking(shape, count, self.machines_of(job), self.one_per_machine[job])

    def planned(self, container: int) -> np.ndarray:
        """The shape that room was found for. GPUs of the wrong model are left only at commit."""
        is_gpu = np.array(self._resources) == "gpu"
        return np.where(is_gpu, self.asked[self.job[container]], self.shape[container])

    def may_evict(self, job: Any, victims: Any) -> np.ndarray:
        """Whether priorities allow it. Under `fair` they never do."""
        allowed = (self.priority[victims] < self.priority[job]) & self._preempts[job]
        if preemption(self.record) == "borg":
            allowed &= (
                self.priority[victims] < self.record.scenario["commit"]["production_priority"]
            )
        return allowed & preempts_by_priority(self.record)

    def amounts(self, containers: np.ndarray) -> np.ndarray:
        """What these containers take of each machine."""
        machine, count = self.machine[containers], len(self.capacity)
        sums = [np.bincount(machine, amount, count) for amount in self.takes[containers].T]
        return np.array(sums, np.int64).T

    def free(self, containers: np.ndarray, up: np.ndarray) -> np.ndarray:
        """What each machine has beside these containers, by resource and device."""
        return np.where(up[:, None], self.empty - self.amounts(containers), DOWN)

    def lacks(self, job: int, free: np.ndarray) -> np.ndarray:
        """By machine and resource, whether too little is free for one of the job's containers."""
        asked = self.asked[job]
        lacks = (asked > free[:, : len(asked)]) & (asked > 0)
        count, piece = self._pieces(asked)
        if count > 0:
            lacks[:, self._gpu] = (free[:, len(asked) :] >= piece).sum(axis=1) < count
        return lacks

    def started_before(self, times: pd.Series) -> np.ndarray:
        """For times indexed by attempt, the containers started before, or by earlier attempts."""
        # NumPy orders complex numbers by their real part, and then by their imaginary part.
        order = self.start + 1j * self.attempt
        return order.searchsorted(times.to_numpy() + 1j * times.index.to_numpy())

    def moments(self, times: np.ndarray, started: np.ndarray | None = None) -> Iterator[Moment]:
        """The cell after the events of each ascending time, or once so many containers started."""
        running, up = np.arange(0), np.ones(len(self.capacity), bool)
        started = self.start.searchsorted(times, "right") if started is None else started
        switched = self.switch_times.searchsorted(times, "right")
        containers = events = 0
        for time, count, due in zip(times, started, switched, strict=True):
            running = np.concatenate([running, np.arange(containers, count)])
            running = running[self.end[running] > time]
            for event in range(events, due):
                up[self._switched[event]] = self._is_up[event]
            containers, events = max(containers, count), due
            yield Moment(time, count, running, up.copy())


class Holdings:
    """What groups of containers, such as each machine's or each owner's, hold at given times."""

    def __init__(self, history: History, group: np.ndarray, amounts: np.ndarray) -> None:
        self._times = np.unique(np.concatenate([history.start, history.end]))
        self._keys, self._sums = [], []
        for times in (history.start, history.end):
            keys = self._key(group, times, "left")
            order = keys.argsort()
            self._keys.append(keys[order])
            # A sum may wrap round, but the difference of two is still exact.
            self._sums.append(np.insert(amounts[order], 0, 0, axis=0).cumsum(axis=0))

    def _key(self, group: Any, times: Any, side: Any) -> np.ndarray:
        return group * (len(self._times) + 1) + self._times.searchsorted(times, side)

    def between(self, group: Any, since: Any, until: Any) -> np.ndarray:
        """The sum over the containers that started by `until`, and did not end before `since`."""
        started = self._keys[0].searchsorted(self._key(group, until, "right"))
        ended = self._keys[1].searchsorted(self._key(group, since, "left"))
        return self._sums[0][started] - self._sums[1][ended]

    def after(self, group: Any, times: Any) -> np.ndarray:
        """The sum once all the starts and ends of an instant are over."""
        return self.between(group, np.nextafter(times, np.inf), times)


def winning_attempts(record: Record) -> pd.DataFrame:
    """The attempts that got containers, less any that share their job and end with another."""
    attempts = record.attempts.reset_index(drop=True)
    return attempts[attempts["accepted"] > 0].drop_duplicates(["job_id", "end_time"], keep=False)


def _attempts_of(record: Record) -> np.ndarray:
    """-1 for a container that no one attempt can be named for."""
    won = winning_attempts(record)
    places = pd.MultiIndex.from_frame(won[["job_id", "end_time"]]).get_indexer(
        pd.MultiIndex.from_frame(record.containers[["job_id", "start_time"]])
    )
    return np.append(won.index, -1)[places]
