"""What a policy written in Python sees."""

import math
import operator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from conflict_sched.cluster.cell import device_columns, part_of, utilisation
from conflict_sched.cluster.devices import GPU
from conflict_sched.cluster.fit import DOWN
from conflict_sched.commit.price import overlap, rise
from conflict_sched.commit.running import list_running
from conflict_sched.compiled.kernels import entry
from conflict_sched.compiled.state import FloatGrid, Floats, Ints
from conflict_sched.game.stage.curves import value_at
from conflict_sched.schedulers.board import IDLE, offered_load
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import decision_time
from conflict_sched.schedulers.jobs import PATH_LEFT, WORK_LEFT
from conflict_sched.schedulers.placement.index import build_index
from conflict_sched.schedulers.users.parts import Parts
from conflict_sched.schedulers.users.slots import Search, build_free, first_with_room, update_free
from conflict_sched.seeds import generator
from conflict_sched.workload.model.task_durations import TRUE_TIMES


class _Shape(dict[str, float]):
    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError('job.shape cannot be changed; return (containers, {"cpu": x}) from size')

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Job:
    """What a scheduler knows of a job. Times are seconds, and resources in the workload's units.

    `job["owner"]` reads any column of the workload but the true `duration` and `longest_task`.
    """

    __slots__ = ("_context", "_index", "estimate", "tasks")

    def __init__(self, context: Context, index: int) -> None:
        jobs = context.decision.jobs
        self._context, self._index = context, index
        #: The number of its tasks.
        self.tasks: int = jobs.tasks.item(index)
        #: Their estimated mean duration.
        self.estimate: float = jobs.estimate.item(index)

    @property
    def submit_time(self) -> float:
        """When it was submitted."""
        return self._context.decision.jobs.submit.item(self._index)

    @property
    def deadline(self) -> float | None:
        """When it should have finished, or None if it has no deadline."""
        deadline = self._context.decision.jobs.deadline.item(self._index)
        return None if math.isnan(deadline) else deadline

    @property
    def shape(self) -> dict[str, float]:
        """One container's need of each resource."""
        amounts = self._context.decision.jobs.shape[self._index] / self._context.scale
        return _Shape(zip(self._context.resources, amounts.tolist(), strict=False))

    @property
    def cpu_range(self) -> tuple[float, float]:
        """The least and most CPU that `size` may give a container."""
        jobs = self._context.decision.jobs
        units = jobs.cpu_range[self._index] if len(jobs.cpu_range) else jobs.shape[self._index, 0]
        low, high = np.broadcast_to(units / self._context.scale[0], 2).tolist()
        return low, high

    @property
    def priority(self) -> int:
        """Higher is more important."""
        return self._context.decision.jobs.priority.item(self._index)

    @property
    def parents(self) -> list["Job"]:
        """The jobs that must finish before this one is ready."""
        graph = self._context.workload.graph
        return self._among(graph.first_parent, graph.parents) if graph else []

    @property
    def children(self) -> list["Job"]:
        """The jobs that wait for this one to finish."""
        graph = self._context.workload.graph
        return self._among(graph.first_child, graph.children) if graph else []

    def _among(self, first: Ints, jobs: Ints) -> list["Job"]:
        own = jobs[first[self._index] : first[self._index + 1]]
        return [Job(self._context, job) for job in own.tolist()]

    @property
    def workflow(self) -> int:
        """A number that all the stages of its workflow have, and no other job."""
        graph = self._context.workload.graph
        return graph.workflow.item(self._index) if graph else self._index

    @property
    def path_left(self) -> float:
        """Estimated seconds from its start to its workflow's end, if each stage takes one wave."""
        if PATH_LEFT not in self._context.published:
            return self._context.scenario.jobs.startup + self.estimate
        return self._context.published[PATH_LEFT].item(self._index)

    @property
    def work_left(self) -> float:
        """Estimated task-seconds of its workflow's stages that have not ended."""
        if WORK_LEFT not in self._context.published:
            return self.tasks * self.estimate
        return self._context.published[WORK_LEFT].item(self.workflow)

    @property
    def gang(self) -> bool:
        """Whether it needs a container for every task at once."""
        return self._context.decision.jobs.gang.item(self._index)

    def decision_time(self, containers: int) -> float:
        """The seconds that its scheduler takes to place so many containers."""
        return float(decision_time(self._context.decision.jobs, self._index, containers))

    def __repr__(self) -> str:
        return f"<Job {self['job_id']}: {self.tasks:,} tasks of about {self.estimate:.4g} s>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and other._index == self._index

    def __hash__(self) -> int:
        return self._index

    def __reduce__(self) -> tuple[Any, ...]:
        """A policy that has kept a job comes back from Ray with that job's row in its place."""
        row = self._context.jobs.iloc[self._index]
        return dict, (row.drop(list(TRUE_TIMES), errors="ignore").to_dict(),)

    def __getitem__(self, column: str) -> Any:
        """Any other column of the workload, such as "job_id" or "owner"."""
        if column in TRUE_TIMES:
            raise KeyError("a policy cannot see true durations; use job.estimate")
        return self._context.jobs[column].iat[self._index]


@dataclass(frozen=True, slots=True)
class Container:
    """A running container. When it will end is not known."""

    number: int  # no other container of the run has it
    job: Job
    machine: int
    start_time: float
    shape: dict[str, float] = field(compare=False, repr=False)


class View:
    """A scheduler's snapshot of the cell and the board. Machines are numbered from 0."""

    def __init__(self, context: Context, kind: str) -> None:
        self._context, self._decision = context, context.decision
        self._board = context.decision.board
        #: This scheduler's name.
        self.scheduler = context.names[context.decision.scheduler]
        #: The resources' names, in the order of the columns of `free`.
        self.resources = context.resources
        #: A NumPy generator of this policy's own, from the scenario's seed.
        self.random = generator(context.scenario.seed, f"python {kind}", context.decision.scheduler)
        self._parts = Parts(context, kind)
        self._free = context.shared(build_free, *context.scale[: len(self.resources)].tolist())
        self._search = Search(decision=self._decision, index=context.shared(build_index))
        self._listed: dict[int, Container] = {}  # by claim, as `containers` last found them

    @property
    def now(self) -> float:
        """The time of this decision."""
        return self._decision.now

    @property
    def attempts(self) -> int:
        """Earlier attempts at the job being decided."""
        return self._decision.attempts

    @property
    def held(self) -> int:
        """The containers of an elastic job that is being sized again, and otherwise 0."""
        return self._decision.held

    @property
    def tasks_left(self) -> int:
        """Its tasks that have not ended, which is the most containers that it could use."""
        return self._decision.tasks

    @property
    def workflow_slack(self) -> float:
        """Seconds that the job is expected to have before it would hold up its workflow."""
        return max(self._decision.workflow_slack, 0.0)

    @cached_property
    def machines(self) -> pd.DataFrame:
        """Names, capacities and labels, a row for each machine."""
        return self._context.machines.copy()

    @property
    def free(self) -> FloatGrid:
        """What is free, by machine and resource."""
        entry(update_free)(self._free)
        return self._free.amounts.copy()

    @property
    def free_gpus(self) -> FloatGrid:
        """The share that is free, by machine and GPU. It is 0 for a GPU that a machine lacks."""
        cell = self._decision.cell
        if GPU not in self.resources:
            return np.zeros((len(cell.free), 0))
        if cell.device > 0:
            is_up = cell.free[:, :1] != DOWN
            return np.maximum(cell.free[:, device_columns(cell)], 0) * is_up / cell.device
        # The run keeps only each machine's sum, so the free ones come first.
        numbers = np.arange(math.ceil(self._context.machines[GPU].max()))
        return np.clip(self.free[:, self.resources.index(GPU), None] - numbers, 0, 1)

    @property
    def ages(self) -> Floats:
        """For each machine, the seconds since this view of it was refreshed."""
        ages, machines = self._decision.ages, len(self._decision.taken)
        return ages[part_of(np.arange(machines), machines, len(ages))]

    @property
    def slots(self) -> Ints:
        """How many of this job's containers each machine has room for; 0 where it may not run."""
        has_taken = self._decision.is_repeated or self._parts.kind == "preemption"
        return self._parts.slots_left(has_taken).copy()

    def next_with_room(self, start: int = 0) -> int:
        """The first machine from `start` on whose `slots` are above 0, or -1."""
        return entry(first_with_room)(self._search, operator.index(start))

    @property
    def containers(self) -> list[Container]:
        """Under `commit.preempt`, the running containers of other jobs, oldest first.

        Each has a `job`, `machine`, `start_time` and `shape`. The list is current, however stale
        the snapshot.
        """
        if self._context.scenario.commit.preempt == "none":
            raise ValueError("view.containers needs commit.preempt")
        running, listed = self._decision.running, self._listed
        claims = np.empty(running.links.count, np.int64)
        claims = np.sort(claims[: entry(list_running)(running, claims)])
        claims = claims[running.claims.job[claims] != self._decision.job].tolist()
        self._listed = {claim: listed.get(claim) or self._container(claim) for claim in claims}
        return list(self._listed.values())

    def _container(self, claim: int) -> Container:
        running = self._decision.running
        claims, job = running.claims, running.claims.job.item(claim)
        return Container(
            claim,
            Job(self._context, job),
            claims.machine.item(claim),
            claims.start.item(claim),
            _Shape(self._by_resource(running.shape[job])),
        )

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

    @property
    def conflicts(self) -> dict[str, int]:
        """Claims rejected so far, by scheduler."""
        return dict(zip(self._context.names, self._board.rejected.tolist(), strict=True))

    @property
    def capacity(self) -> dict[str, float]:
        """Of the machines that are up, by resource."""
        return self._by_resource(self._decision.cell.total)

    @property
    def used(self) -> dict[str, float]:
        """How much of `capacity` is in use, by resource."""
        return self._by_resource(self._decision.cell.used)

    @property
    def arrival_rates(self) -> dict[str, float]:
        """Recent jobs per second, by scheduler."""
        seconds = self.now - self._board.arrivals_since
        rates = np.maximum(self._board.arrived_at - 1, 0) / (seconds or math.inf)
        return dict(zip(self._context.names, rates.tolist(), strict=True))

    @property
    def offered_load(self) -> dict[str, float]:
        """How much of each resource the recent arrivals would keep busy."""
        resources = range(len(self._board.work))
        return self._by_resource([offered_load(self._board, r, self.now, 0.0) for r in resources])

    def price(self, containers: int, seconds: float) -> float:
        """Under `commit.price`, the charge for so many more containers, held for so long."""
        board, used, shape = self._board, self._decision.cell.used, self._decision.plan.shape
        parts = zip(board.capacity, used, shape, strict=False)
        rate = sum(rise(u / c, containers * (s / c)) for c, u, s in parts)
        return float(rate * overlap(seconds, self.now - board.opened))

    def releases(self, seconds: float) -> dict[str, float]:
        """How much of each resource the running jobs are expected to give back within a time."""
        return self._by_resource([value_at(curve, seconds) for curve in self._board.released])

    @property
    def trends(self) -> dict[str, float]:
        """The rest of what `nash` reads.

        The keys are `elapsed`, `queue_wait`, `estimate_bias`, `estimate_spread`, `dispersion`,
        `deadline_allowance`, `commit_rate` and `containers_per_commit`.
        """
        board, commits = self._board, max(self._board.commits, 1)
        return {
            "elapsed": self.now - board.opened,
            "queue_wait": board.waited,
            "estimate_bias": board.bias,
            "estimate_spread": board.spread,
            "dispersion": board.dispersion,
            "deadline_allowance": board.allowed,
            "commit_rate": board.commits / max(self.now - board.commits_since, 1.0),
            "containers_per_commit": board.containers / commits,
        }

    def _by_resource(self, units: Floats | Ints | list[float]) -> dict[str, float]:
        return dict(zip(self.resources, (units / self._context.scale).tolist(), strict=False))

    def __reduce__(self) -> tuple[Any, ...]:
        """A view that a policy has kept does not come back from Ray."""
        return type(None), ()
