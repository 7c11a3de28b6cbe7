"""What is fixed before a run starts. The cell and every scheduler are built from the same setup."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.cluster.cell import Cell, empty_cell
from conflict_sched.cluster.devices import GPU
from conflict_sched.cluster.machines import choose_machines, left_by_background
from conflict_sched.cluster.neighbours import Neighbours
from conflict_sched.cluster.partitions import on_site, over_limits
from conflict_sched.cluster.rows import narrowed
from conflict_sched.cluster.units import amounts, to_units, unit_scale
from conflict_sched.commit.claims import Claims
from conflict_sched.commit.running import Running, empty_running
from conflict_sched.commit.transaction import Transaction, Victims
from conflict_sched.compiled.state import FlagGrid, Flags, FloatGrid, Floats, IntGrid, Ints
from conflict_sched.errors import InputError
from conflict_sched.scenario.defaults import for_workload, site_of
from conflict_sched.scenario.loading import Scenario
from conflict_sched.scenario.policies import built_in, places_pods
from conflict_sched.scenario.policy import Policy
from conflict_sched.scenario.tables.schedulers import game_time
from conflict_sched.schedulers.board import Board, empty_board
from conflict_sched.schedulers.building import install_policies
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Assumed, Decision, Scheduler
from conflict_sched.schedulers.jobs import Jobs
from conflict_sched.schedulers.notes import NOTES
from conflict_sched.schedulers.outcomes import Outcomes
from conflict_sched.schedulers.placement.moulding import core_units
from conflict_sched.simulation.gpu_devices import BY_DEVICE, POOLED, on_devices
from conflict_sched.simulation.routing import (
    constrain,
    route,
    spread_out,
    with_rules,
    within_limits,
)
from conflict_sched.workload.formats.machines import read_machines
from conflict_sched.workload.model.workload import Workload

#: Of a view that is refreshed in parts. There is one for each scheduler, up to this.
MAX_PARTS = 1000
#: Machines in the views of all schedulers, where each has its own.
MAX_VIEWED = 50_000_000


@dataclass(frozen=True)
class Draft:
    """As much of a setup as extensions see before they add to it."""

    scenario: Scenario
    workload: Workload
    machines: pd.DataFrame  # whole, before the background
    left: Floats  # the share of each machine that the background leaves
    names: tuple[str, ...]
    scheduler: Ints  # of each job
    decision_times: FloatGrid  # of each job: for the job, and for each container
    gpus: int  # how they are counted. See `gpu_devices`

    @property
    def has_devices(self) -> bool:
        return self.gpus == BY_DEVICE

    @property
    def placements(self) -> list[Any]:
        return [self.scenario.schedulers.of(name).placement for name in self.names]

    @cached_property
    def built_ins(self) -> set[Policy]:
        """The built-in placements that the cell must provide for, with those that users' call."""
        tables = map(self.scenario.schedulers.of, self.names)
        return {policy for one in tables for policy in one.built_ins("placement")}

    @cached_property
    def plays(self) -> Flags:
        """For each scheduler, whether it plays the placement game."""
        return np.array([self.scenario.plays_placement_game(name) for name in self.names])

    def placed_by(self, placement: str) -> Flags:
        """For each job, whether its scheduler has this placement."""
        return np.array([own == placement for own in self.placements])[self.scheduler]

    @property
    def can_lose(self) -> bool:
        """Whether a running container can be taken away."""
        scenario = self.scenario
        is_real = scenario.run.on_kubernetes
        return is_real or scenario.failures.enabled or scenario.commit.preempt != "none"

    @cached_property
    def places_by_running(self) -> bool:
        """Whether a placement reads the index of running claims."""
        return any(policy.reads_running for policy in self.built_ins)

    @cached_property
    def in_parts(self) -> list[bool]:
        """For each scheduler, whether its view is refreshed a part at a time."""
        tables = map(self.scenario.schedulers.of, self.names)
        return [one.sync == "partitioned" and one.refresh > 0 for one in tables]

    @cached_property
    def parts(self) -> int:
        return min(len(self.names), len(self.machines), MAX_PARTS) if any(self.in_parts) else 1

    @property
    def books(self) -> bool:
        """Whether the schedulers book whole jobs of pods. Either all do, or none."""
        return places_pods(self.placements[0])


@dataclass(frozen=True)
class Setup(Draft):
    resources: tuple[str, ...]
    capacity: FloatGrid  # after the background, in the workload's units
    shape: FloatGrid  # likewise, of each job's containers
    scale: Floats  # integer units in one of those
    allowed: FlagGrid
    most: Ints  # see `Cell`
    neighbours: Neighbours
    jobs: Jobs
    parties: int
    party: Ints  # for each job, whose share of the cell it counts towards
    published: dict[str, Any]
    #: The schedulers whose sizes are chosen by whoever drives the simulation, each with the
    #: fewest tasks of a job that it is asked about.
    learners: Mapping[str, int] = field(default_factory=dict)

    def units(self, values: FloatGrid) -> IntGrid:
        return to_units(values, self.scale)

    def new_cell(self) -> Cell:
        return self._cell(self.neighbours)

    def bare_cell(self) -> Cell:
        """One that stays empty, so that no container has neighbours there."""
        return self._cell(None)

    def _cell(self, neighbours: Neighbours | None) -> Cell:
        gpu = self.resources.index(GPU) if self.has_devices else 0
        device = int(self.scale[gpu]) * self.has_devices
        capacity = self.units(self.capacity)
        return empty_cell(capacity, self.allowed, self.most, neighbours, gpu, device)

    def new_board(self) -> Board:
        policies = (built_in(*named) for named in self.scenario.schedulers.policies())
        detailed = any(policy and policy.plays_game for policy in policies)
        detailed |= any(policy.reads_trends for policy in self.scenario.own_policies())
        detailed |= bool(self.plays.any())
        detailed &= not self.scenario.commit.traits.probes
        return empty_board(
            len(self.names),
            len(self.scale),
            detailed or bool(self.learners),
            self.scenario.commit.price != "none",
            len(self.names) if self.scenario.schedulers.shared_queue else 1,
        )

    def new_running(self, claims: Claims | None = None, shape: IntGrid | None = None) -> Running:
        """Without the cell's own claims and shapes, it is a replica."""
        is_kept = self.can_lose or self.places_by_running
        machines, party = len(self.machines) * is_kept, self.party[: None if is_kept else 0]
        shape = self.jobs.shape[: len(party)].copy() if shape is None else shape
        return empty_running(
            Claims() if claims is None else claims, machines, shape, party, self.parties
        )

    def new_scheduler(
        self,
        index: int,
        cell: Cell,
        board: Board,
        running: Running,
        common: dict[Any, Any],
        policies: bool = True,
    ) -> Scheduler:
        """A scheduler that reads a cell and a board. Those of one process share a `common` dict.

        Without `policies` it only stands in for a scheduler that runs elsewhere.
        """
        settings = self.scenario.schedulers.of(self.names[index])
        placement = built_in("placement", settings.placement)
        most, commit = int(self.jobs.tasks.max(initial=1)), self.scenario.commit
        if Assumed not in common:
            common[Assumed], common["aside"] = Assumed(room=1), np.empty(most, np.int32)
            common["room"] = np.zeros_like(cell.free[: None if self.has_devices else 0])
        plan = Transaction(
            scheduler=index,
            shape=np.zeros(len(self.scale)),
            machines=np.empty(most, np.int32),
            devices=np.zeros(most * self.has_devices, np.int64),
            others=np.empty((most, (commit.candidates - 1) * commit.traits.conflicts), np.int32),
            victims=Victims(room=1),
            is_stale=settings.refresh > 0,
        )
        decision = Decision(
            scheduler=index,
            jobs=self.jobs,
            cell=cell,
            ages=np.zeros(self.parts),
            board=board,
            plan=plan,
            running=running,
            outcomes=Outcomes(room=4),
            assumed=common[Assumed],
            aside=common["aside"],
            room=common["room"],
            time_limits=self.machines.get("time_limit", ())
            if settings.placement == "matching"
            else (),
            notes=np.full(len(NOTES), np.nan),
            waiting=np.zeros(settings.batch if placement and placement.takes_batch else 0),
            taken=common.setdefault("taken", np.zeros(len(self.machines), np.int32)),
        )
        scheduler = Scheduler(decision=decision, own={})
        if policies:
            install_policies(self.context(scheduler, common))
        return scheduler

    def context(self, scheduler: Scheduler, common: dict[Any, Any]) -> Context:
        shared = ("scenario", "names", "resources", "scale", "machines", "workload", "published")
        return Context(scheduler=scheduler, common=common, **{n: getattr(self, n) for n in shared})


def make_draft(scenario: Scenario, workload: Workload, pooled: bool = False) -> Draft:
    scenario = for_workload(scenario, workload)
    cluster = scenario.cluster
    file = cluster.machines_file
    own = scenario.read(file, read_machines) if file else workload.machines
    machines = choose_machines(cluster, own, workload, scenario.seed)
    workload = on_site(workload, machines, site_of(scenario))
    left = left_by_background(cluster.background, len(machines), scenario.seed)
    names, scheduler = route(scenario, workload)
    times = np.array([(s.job_time, s.container_time) for s in map(scenario.schedulers.of, names)])
    plays = list(map(scenario.plays_placement_game, names))
    times[plays, 0] = game_time(*times[plays].T)
    if scenario.run.on_kubernetes:  # a real kube-scheduler's decision takes the time that it takes
        times[np.isin(names, list(scenario.kubernetes.rivals))] = 0
    times = times[scheduler]
    if scenario.commit.traits.one_scheduler:
        # Jobs keep the decision times of the schedulers that they would have had.
        names, scheduler = ("monolithic",), np.zeros_like(scheduler)
    if scenario.schedulers.shared_queue:  # the first keeps it
        scheduler = np.zeros_like(scheduler)
    gpus = POOLED
    if GPU in workload.resources and not pooled:
        workload, gpus = on_devices(scenario, workload, machines, names)
    return Draft(scenario, workload, machines, left, names, scheduler, times, gpus)


def check_views(draft: Draft) -> None:
    """Under a lag, each scheduler has a view of its own."""
    schedulers, machines = len(draft.names), len(draft.machines)
    if draft.scenario.commit.lag and schedulers * machines > MAX_VIEWED:
        raise InputError(
            f"commit.lag allows {MAX_VIEWED // machines:,} schedulers on {machines:,} machines, "
            f"and there are {schedulers:,}."
        )


def _scales(draft: Draft) -> Floats:
    """The factor by which each job's scheduler misreports its estimate."""
    tables = map(draft.scenario.schedulers.of, draft.names)
    return np.array([one.estimate_scale for one in tables])[draft.scheduler]


def _smallest(draft: Draft, shape: IntGrid, ranges: IntGrid, scale: Floats) -> IntGrid:
    moulded = draft.placed_by("moldable")
    if draft.books or not (len(ranges) or moulded.any()):
        return shape
    cpu = np.minimum(ranges[:, 0], shape[:, 0]) if len(ranges) else shape[:, 0]
    core = core_units(draft.scenario.moldable.core, scale[0])
    return np.column_stack([np.where(moulded, core, cpu), shape[:, 1:]])


def _parties(draft: Draft) -> tuple[int, Ints]:
    """Shares are the owners' where there are several, and otherwise the schedulers'."""
    jobs = draft.workload.jobs
    if draft.scenario.commit.preempt != "fair" or jobs.empty:
        return len(draft.names), draft.scheduler
    if "owner" in jobs and jobs["owner"].nunique() > 1:
        party, owners = pd.factorize(jobs["owner"])
        return len(owners), party
    if len(draft.names) == 1 or draft.scenario.schedulers.shared_queue:
        raise InputError(
            'commit.preempt = "fair" shares the cell between owners, or else schedulers, and there '
            "is only one. Give the jobs an owner column, or use several schedulers with "
            "queues of their own."
        )
    return len(draft.names), draft.scheduler


def complete(draft: Draft, added: dict[str, Any], published: dict[str, Any]) -> Setup:
    """`added` and `published` are the extensions' resources and published."""
    scenario, workload, machines, left = draft.scenario, draft.workload, draft.machines, draft.left
    table = workload.jobs
    resources = (*workload.resources, *added)
    usable = {name: machines[name].to_numpy() * left for name in workload.resources}
    asked = {name: table[name].to_numpy() for name in workload.resources}
    capacity = amounts(usable | {name: pair[0] for name, pair in added.items()}, resources)
    shape = amounts(asked | {name: pair[1] for name, pair in added.items()}, resources)
    is_in_bytes = workload.system == "kubernetes" and "memory" in resources
    scale = unit_scale(capacity, [resources.index("memory")] if is_in_bytes else [])
    allowed, constraint = constrain(scenario, table, machines, draft.names, draft.scheduler)
    estimate = table["estimate" if "estimate" in table else "duration"].to_numpy() * _scales(draft)
    # A predictor's estimates are not known yet, so then only the placement heeds the limits.
    if "time_limit" in machines and "estimate" not in published and len(table):
        limits, seconds = machines["time_limit"].to_numpy(), estimate * draft.placed_by("matching")
        allowed, constraint = within_limits(allowed, constraint, limits, seconds)
    if (barred := over_limits(table, site_of(scenario))).any():
        all_or_none = np.array([[True], [False]])
        allowed, constraint = narrowed(allowed, constraint, all_or_none, barred.astype(np.int64))
    allowed, constraint, most = spread_out(allowed, constraint, table)
    allowed, constraint, most, neighbours = with_rules(allowed, constraint, most, table, machines)
    if neighbours.kind.size:  # so that actors' copies follow
        changing = ("counts", "least", "at_least")
        published = published | {f"tally_{name}": getattr(neighbours, name) for name in changing}

    tasks = table["tasks"].to_numpy()
    units, ranges = to_units(shape, scale), to_units(workload.cpu_ranges(), scale[0], 2.0**50)
    jobs = Jobs(
        submit=table["submit_time"],
        scheduler=draft.scheduler,
        tasks=tasks,
        widest=np.fmin(tasks, table["parallelism"]) if "parallelism" in table else tasks,
        estimate=published.get("estimate", estimate),
        shape=units,
        smallest=_smallest(draft, units, ranges, scale),
        constraint=constraint,
        deadline=table.get("deadline", np.full(len(table), np.nan)),
        base=table.get("base_containers", np.ceil(np.sqrt(tasks))),
        gang=np.full(len(table), draft.books) | table.get("gang", False),
        priority=workload.priority,
        preempts=table.get("preempts", np.ones(len(table), bool)),
        cpu_range=ranges,
        job_time=draft.decision_times[:, 0],
        container_time=draft.decision_times[:, 1],
    )
    parties, party = _parties(draft)
    return Setup(
        **{one.name: getattr(draft, one.name) for one in fields(Draft)},
        resources=resources,
        capacity=capacity,
        shape=shape,
        scale=scale,
        allowed=allowed,
        most=most,
        neighbours=neighbours,
        jobs=jobs,
        parties=parties,
        party=party,
        published=published,
    )
