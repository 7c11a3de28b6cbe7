"""What a policy written in Python sees, and the hooks that call it."""

import math
import operator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.cluster.cell import permits, slots, utilisation
from conflict_sched.compiled.kernels import Hook, entry, python_hook
from conflict_sched.compiled.state import FloatGrid, Ints
from conflict_sched.errors import RunError
from conflict_sched.scenario.custom import METHODS, Custom
from conflict_sched.schedulers.board import IDLE
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, has_room, take
from conflict_sched.seeds import generator


class Job:
    """What a scheduler knows of a job. Times are seconds, and resources in the workload's units."""

    __slots__ = ("_context", "_index", "estimate", "tasks")

    def __init__(self, context: Context, index: int) -> None:
        jobs = context.decision.jobs
        self._context, self._index = context, index
        self.tasks: int = jobs.tasks.item(index)
        #: Of the mean duration of a task.
        self.estimate: float = jobs.estimate.item(index)

    @property
    def submit_time(self) -> float:
        return self._context.decision.jobs.submit.item(self._index)

    @property
    def deadline(self) -> float | None:
        deadline = self._context.decision.jobs.deadline.item(self._index)
        return None if math.isnan(deadline) else deadline

    @property
    def shape(self) -> dict[str, float]:
        """One container's need of each resource."""
        amounts = self._context.decision.jobs.shape[self._index] / self._context.scale
        return dict(zip(self._context.resources, amounts.tolist(), strict=False))

    def __getitem__(self, column: str) -> Any:
        """Any other column of the workload, such as "job_id" or "owner"."""
        if column == "duration":
            raise KeyError("a policy cannot see true durations; use job.estimate")
        return self._context.jobs[column].iat[self._index]


class View:
    """A scheduler's snapshot of the cell and the board. Machines are numbered from 0."""

    def __init__(self, context: Context, kind: str) -> None:
        self._context, self._decision = context, context.decision
        #: This scheduler's name.
        self.scheduler = context.names[context.decision.scheduler]
        self.resources = context.resources
        #: This policy's own stream, from the scenario's seed.
        self.random = generator(context.scenario.seed, f"python {kind}", context.decision.scheduler)

    @property
    def now(self) -> float:
        return self._decision.now

    @property
    def attempts(self) -> int:
        """Earlier attempts at the job being decided."""
        return self._decision.attempts

    @cached_property
    def machines(self) -> pd.DataFrame:
        """Names, capacities and labels, a row for each machine."""
        return self._context.machines.copy()

    @property
    def free(self) -> FloatGrid:
        """What is free, by machine and resource."""
        free = np.maximum(self._decision.cell.free, 0) / self._context.scale
        return free[:, : len(self.resources)]

    @property
    def slots(self) -> Ints:
        """How many of this job's containers each machine has room for; 0 where it may not run."""
        counts = np.empty(len(self._decision.taken), np.int64)
        entry(_count_slots)(self._decision, counts)
        return counts

    @property
    def utilisation(self) -> float:
        """The share in use of the fullest resource."""
        return float(utilisation(self._decision.cell))

    @property
    def queues(self) -> dict[str, int]:
        """Jobs waiting, by scheduler."""
        return dict(zip(self._context.names, self._decision.board.queue.tolist(), strict=True))

    @property
    def committed(self) -> dict[str, int]:
        """Containers committed so far, by scheduler."""
        return dict(zip(self._context.names, self._decision.board.committed.tolist(), strict=True))

    @property
    def rivals(self) -> dict[str, Job]:
        """The jobs that other schedulers are deciding on."""
        current = zip(self._context.names, self._decision.board.job.tolist(), strict=True)
        return {
            name: Job(self._context, job)
            for name, job in current
            if job != IDLE and name != self.scheduler
        }


def python_policy(context: Context, kind: str, custom: Custom) -> Hook:
    method, view, decision = custom.method(METHODS[kind]), View(context, kind), context.decision

    def size(job: Job) -> int:
        return min(max(math.ceil(method(job, view)), 1), job.tasks)

    def place(job: Job) -> int:
        answer = method(job, decision.wanted, view)
        machines = np.fromiter(map(operator.index, answer), np.int64)
        if len(machines) > decision.wanted:
            raise ValueError(f"{len(machines)} machines for {decision.wanted} containers")
        taken = entry(_take_all)(decision, machines)
        if taken < len(machines):
            raise ValueError(f"machine {machines[taken]} has no room for it; see view.slots")
        return 0

    def guarded(index: int) -> int:
        job = Job(context, index)
        try:
            return size(job) if kind == "sizing" else place(job)
        except Exception as error:
            raise RunError(
                f"The {kind} policy {custom.name} failed on job {job['job_id']} "
                f"({type(error).__name__}: {error})."
            ) from error

    return python_hook(guarded)


def _count_slots(decision: Decision, counts: Ints) -> None:
    cell, constraint = decision.cell, decision.jobs.constraint[decision.job]
    for machine in range(counts.size):
        allowed = permits(cell, constraint, machine)
        counts[machine] = slots(cell, machine, decision.plan.shape) if allowed else 0


def _take_all(decision: Decision, machines: Ints) -> int:
    for machine in machines:
        if not (0 <= machine < decision.taken.size and has_room(decision, machine)):
            break
        take(decision, machine)
    return decision.plan.count
