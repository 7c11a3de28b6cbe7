"""Containers that are real Ray tasks. Work ends at its planned time, or when its task returns."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.result.record import Record
from conflict_sched.simulation.core.notices import GIVEN, POLLED, STOPPED, in_python, observe
from conflict_sched.simulation.core.outside import prolong
from conflict_sched.simulation.core.tasks import expect_end
from conflict_sched.simulation.simulation import Simulation

_COLUMNS = ("job_id", "machine", "node", "start_time", "duration", "end_time", "lost")


@dataclass
class ContainerWork:
    """A stretch of one container's work. A container that is given more work gets another."""

    number: int
    claim: int
    job_id: Any
    machine: Any
    start_time: float
    duration: float
    end_time: float = math.nan
    node: str = ""
    lost: bool = False  # its container was taken away before it returned


#: Launches a task, or cancels it.
Command = Callable[[ContainerWork], None]


class RealContainers:
    def __init__(self, simulation: Simulation, launch: Command, cancel: Command) -> None:
        self._run, self._launch, self._cancel = simulation.run, launch, cancel
        self._job_ids = simulation.setup.workload.jobs["job_id"].tolist()
        self._machines = simulation.setup.machines["machine"].tolist()
        self.tasks: list[ContainerWork] = []
        self._running: dict[int, dict[int, ContainerWork]] = defaultdict(dict)  # by job and claim
        # By claim: the end of its work as last heard, and how much of that work no task has yet.
        self._known_end: dict[int, float] = {}
        self._owed: dict[int, float] = {}
        heard = {GIVEN: self._given, POLLED: self._polled, STOPPED: self._stopped}
        observe(self._run, heard, in_python(heard))

    def returned(self, number: int, time: float, node: str) -> None:
        """A task that has not been cancelled has ended."""
        task = self.tasks[number]
        claim, job = task.claim, self._run.claims.job.item(task.claim)
        task.end_time, task.node = time, node
        del self._running[job][claim]
        self._prolong(job, claim, time)
        if claim in self._owed:
            self._start(job, claim, time)
        else:
            expect_end(self._run, job, self._known_end[claim], claim, 1)

    def report(self, result: Record) -> None:
        table = pd.DataFrame({name: [getattr(t, name) for t in self.tasks] for name in _COLUMNS})
        result.tables["container_tasks"] = table = table.astype({"lost": bool})
        ended = table[~table["lost"]]
        overrun = np.maximum(ended["end_time"] - ended["start_time"] - ended["duration"], 0)
        result.summary["mean_container_overrun"] = float(overrun.mean()) if len(ended) else None

    def _given(self, claim: int) -> int:
        run, known = self._run, self._known_end.get(claim, -math.inf)
        job, end = run.claims.job.item(claim), run.claims.end.item(claim)
        if end > known:
            self._owed[claim] = self._owed.get(claim, 0.0) + end - max(known, run.now)
            self._known_end[claim] = end
            if claim not in self._running[job]:
                self._start(job, claim, run.now)
        return 0

    def _polled(self, job: int) -> int:
        for claim in self._running[job]:
            self._prolong(job, claim, math.nextafter(self._run.now, math.inf))
        return 0

    def _stopped(self, claim: int) -> int:
        self._known_end.pop(claim, None)
        self._owed.pop(claim, None)
        if task := self._running[self._run.claims.job.item(claim)].pop(claim, None):
            task.end_time, task.lost = self._run.now, True
            self._cancel(task)
        return 0

    def _prolong(self, job: int, claim: int, until: float) -> None:
        if self._run.claims.end[claim] < until:
            prolong(self._run, job, claim, until)
            self._known_end[claim] = until

    def _start(self, job: int, claim: int, time: float) -> None:
        machine, duration = self._machines[self._run.claims.machine[claim]], self._owed.pop(claim)
        task = ContainerWork(len(self.tasks), claim, self._job_ids[job], machine, time, duration)
        self.tasks.append(task)
        self._running[job][claim] = task
        self._launch(task)
