"""Containers that are real Ray tasks. Work ends at its planned time, or when its task returns."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.compiled.kernels import entry
from conflict_sched.result.record import Record
from conflict_sched.simulation.core.claims import gather_held
from conflict_sched.simulation.core.events import COMMIT, KIND_SHIFT, WORK_END, job_of
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.tasks import expect_end, prolong
from conflict_sched.simulation.simulation import Simulation


@dataclass
class ContainerWork:
    """A stretch of one container's work. A container that is given more work gets another."""

    number: int
    job: int
    row: int  # of the run's containers
    job_id: Any
    machine: Any
    start_time: float
    duration: float
    end_time: float = math.nan
    node: str = ""


Launch = Callable[[ContainerWork], None]


class RealContainers:
    def __init__(self, simulation: Simulation, launch: Launch) -> None:
        self._run, self._launch, setup = simulation.run, launch, simulation.setup
        self._job_ids = setup.workload.jobs["job_id"].tolist()
        self._machines = setup.machines["machine"].tolist()
        self._advance, self._gather = simulation.advance, entry(gather_held)
        self.tasks: list[ContainerWork] = []
        self._running: dict[int, set[int]] = defaultdict(set)  # rows, by job
        # By row: the end of the work that has been noticed, and how much of it no task has yet.
        self._noticed: dict[int, float] = {}
        self._owed: dict[int, float] = {}

    def advance(self, until: float) -> float:
        """One event at a time, to look at a job's containers before and after each of its own."""
        run, events = self._run, self._run.events
        while (time := self._advance(until, 0)) <= until and time < math.inf and run.asked == NONE:
            key = int(events.key[0]) if events.count and events.time[0] == time else -1
            deals_work = key >> KIND_SHIFT in (WORK_END, COMMIT)
            if deals_work:
                for row in self._running.get(job_of(key), ()):
                    self._prolong(job_of(key), row, math.nextafter(time, math.inf))
            self._advance(until, 1)
            if deals_work:
                self._notice_work(job_of(key))
        return time

    def returned(self, number: int, time: float, node: str) -> None:
        task = self.tasks[number]
        task.end_time, task.node = time, node
        self._running[task.job].remove(task.row)
        self._prolong(task.job, task.row, time)
        if task.row in self._owed:
            self._start(task.job, task.row, time)
        else:
            expect_end(self._run, task.job, self._noticed[task.row], task.row, 1)

    def report(self, result: Record) -> None:
        names = ("job_id", "machine", "node", "start_time", "duration", "end_time")
        table = pd.DataFrame({name: [getattr(t, name) for t in self.tasks] for name in names})
        result.tables["container_tasks"] = table
        overrun = np.maximum(table["end_time"] - table["start_time"] - table["duration"], 0)
        result.summary["mean_container_overrun"] = float(overrun.mean()) if len(table) else None

    def _prolong(self, job: int, row: int, until: float) -> None:
        if self._run.claims.end[row] < until:
            prolong(self._run, job, row, until)
            self._noticed[row] = until

    def _notice_work(self, job: int) -> None:
        run = self._run
        for row in run.gathered[: self._gather(run, job)].tolist():
            end, noticed = run.claims.end.item(row), self._noticed.get(row, -math.inf)
            if end > noticed:
                self._owed[row] = self._owed.get(row, 0.0) + end - max(noticed, run.now)
                self._noticed[row] = end
                if row not in self._running[job]:
                    self._start(job, row, run.now)

    def _start(self, job: int, row: int, time: float) -> None:
        machine = self._machines[self._run.claims.machine[row]]
        duration = self._owed.pop(row)
        task = ContainerWork(len(self.tasks), job, row, self._job_ids[job], machine, time, duration)
        self.tasks.append(task)
        self._running[job].add(row)
        self._launch(task)
