"""Runs a race again from its commit log, in this process and with no policies."""

import math
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.commit.bookings.model import Model
from conflict_sched.commit.bookings.plans import Embedding, NoRoom, decode, propose
from conflict_sched.commit.transaction import NO_MACHINE
from conflict_sched.compiled.kernels import call
from conflict_sched.engine.actors.messages import PLAN_ARRAYS, Answer, read_answer
from conflict_sched.engine.kubernetes.nodes import recorded_inputs
from conflict_sched.engine.kubernetes.race import EVENTS, PodRace, logged_events
from conflict_sched.engine.live.race import Race, World
from conflict_sched.engine.repeat import source_of
from conflict_sched.engine.result import Result
from conflict_sched.errors import InputError
from conflict_sched.scenario.loading import Scenario
from conflict_sched.schedulers.decision import Decision, complete, is_put_off
from conflict_sched.schedulers.notes import PLACEMENT_REGRET
from conflict_sched.schedulers.preemption.planning import by_rule
from conflict_sched.simulation.assembly import set_up
from conflict_sched.simulation.rooms.calendar import Pods
from conflict_sched.simulation.simulation import Simulation
from conflict_sched.workload.model.workload import Workload

_FINAL_STATE = {
    "jobs": ("job_id", "containers", "attempts", "placed_time", "finish_time", "status"),
    "containers": ("job_id", "machine", "start_time", "end_time"),
    "attempts": ("job_id", "start_time", "end_time", "claims", "accepted"),
    "conflicts": ("time", "job_id", "machine", "cause"),
}


def replay(result: Result | str | PathLike[str], *, workload: Workload | None = None) -> Result:
    """Put a run's logged transactions through the commit layer again, at their logged times.

    `result` is a run of the `live` or `kubernetes` engine, or its folder. No Ray, cluster or policy
    is needed. Give `workload` if the run was given one. Raises InputError unless the log leads to
    the very jobs, containers, attempts and conflicts that were recorded.

    Examples:
        >>> race = conflict_sched.run("demo", {"run.engine": "live"})  # doctest: +SKIP
        >>> again = conflict_sched.replay(race)  # doctest: +SKIP
    """
    recorded = result if isinstance(result, Result) else Result.load(result)
    if "commits" not in recorded.tables:
        raise InputError(
            "Only a run of the live or kubernetes engine has a commit log. Others can be run again."
        )
    scenario, workload = source_of(recorded, workload)
    if scenario.run.on_kubernetes:
        scenario, workload = recorded_inputs(scenario, workload, recorded)
    # A log that names no devices is from a release in which a machine's GPUs were one pool.
    pooled = "devices" not in recorded.tables["commits"]
    _leave_out_policies(scenario, workload, recorded.tables["commits"])
    with closing(Simulation(scenario, workload, outside=True, pooled=pooled)) as simulation:
        race = _Replay(simulation).follow(recorded)
        replayed = simulation.result()
        race.report(replayed)
    for name, columns in _FINAL_STATE.items():
        for column in columns:
            if not replayed.tables[name][column].equals(recorded.tables[name][column]):
                raise _misfit(f"it leads to another {column} in the {name} table")
    return Result(**vars(replayed))


def _leave_out_policies(scenario: Scenario, workload: Workload, log: pd.DataFrame) -> None:
    """The user's code is not run, so the log must show what the cell kept for the parts in it."""
    tables = (scenario.schedulers, *scenario.schedulers.each.values())
    policies = [policy for one in tables for policy in scenario.own_choices(one).values()]
    parts = ["fgd"] if any(map(len, log.get("devices", ()))) else []
    for policy in policies:
        policy.leave_out(parts)
    logged = max(map(len, log.get("shape", ())), default=0)
    has_more = policies and logged > len(workload.resources)
    if has_more and logged > len(set_up(scenario, workload)[0].resources):
        for policy in policies:
            policy.leave_out([*parts, "kubernetes"])


class _Replay:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._asked: dict[int, int] = {}  # schedulers, by their open attempts
        self._launched: set[int] = set()
        self._common: dict[Any, Any] = {}
        world = World(
            self._ask,
            lambda _: None,  # a logged answer has the machines as well as the size
            lambda task: self._launched.add(task.number),
            lambda task: self._launched.remove(task.number),
        )
        is_real = simulation.setup.scenario.run.on_kubernetes
        self._race = PodRace(simulation, world) if is_real else Race(simulation, world)

    def follow(self, recorded: Result) -> Race:
        table = _table(recorded, "commits")
        self._chooses_victims = "victims" not in table
        log = _rows(_with_commands(table), "commits", ("time", *Answer._fields[:-1], "extra"))
        inputs: list[tuple[float, Any, Any]] = [(row.time, self._submit, row) for row in log]
        if self._race.containers:
            table = _table(recorded, "container_tasks")
            if "lost" not in table:  # up to release 0.2.0, no real container could be
                table = table.assign(lost=False)
            tasks = _rows(table, "container_tasks", ("end_time", "node", "lost"))
            inputs += [(task.end_time, self._return, task) for task in tasks if not task.lost]
        if isinstance(self._race, PodRace):
            try:
                events = logged_events(_table(recorded, EVENTS), self._simulation.setup)
            except (KeyError, ValueError) as error:
                raise _misfit(f"the {EVENTS} table is damaged ({error})") from None
            inputs += [(event.time, self._race.hear, event) for event in events]
        if not all(math.isfinite(time) for time, _, _ in inputs):
            raise _misfit("a time is missing")
        for time, together in groupby(sorted(inputs, key=itemgetter(0)), itemgetter(0)):
            self._race.advance(time)
            for _, receive, row in together:
                receive(row)
        self._race.advance(math.inf)
        has_pods = isinstance(self._race, PodRace) and self._race.unstarted
        if self._asked or self._launched or has_pods:
            raise _misfit("it ends before the run does")
        return self._race

    def _ask(self, scheduler: int) -> None:
        self._asked[self._simulation.decision(scheduler).plan.attempt] = scheduler

    def _submit(self, row: Any) -> None:
        if row.attempt not in self._asked:
            raise _misfit(f"commit {row.Index} answers a decision that is not under way")
        scheduler = self._asked.pop(row.attempt)
        decision = self._simulation.decision(scheduler)
        if not _possible(decision, row):
            raise _misfit(f"commit {row.Index} is no possible plan for its job")
        arrays = (
            np.asarray(getattr(row, name), kind).tobytes() for name, kind in PLAN_ARRAYS.items()
        )
        sizes = row.attempt, row.containers, row.requested
        read_answer(
            decision, Answer._make((*sizes, row.whole, *arrays, row.searched, row.wait, None))
        )
        if self._chooses_victims:
            self._choose_victims(scheduler)
        for pods in self._simulation.extensions:
            if isinstance(pods, Pods):
                propose(decision.plan, _booking(pods.model, decision.job, row))
        self._race.submit(scheduler, row.time)

    def _choose_victims(self, scheduler: int) -> None:
        """A log of release 0.2.0 has only the claims in free room, and the rule gives the rest."""
        simulation, decision = self._simulation, self._simulation.decision(scheduler)
        if decision.may_evict and not (is_put_off(decision) or complete(decision)):
            policies = simulation.run.schedulers[scheduler].policies
            call(by_rule(simulation.setup.context(policies, self._common)), decision.job)

    def _return(self, row: Any) -> None:
        if row.Index not in self._launched or not self._race.containers:
            raise _misfit(f"container task {row.Index} returns though it is not running")
        self._launched.remove(row.Index)
        self._race.containers.returned(row.Index, row.end_time, row.node)


def _table(recorded: Result, name: str) -> pd.DataFrame:
    if name not in recorded.tables:
        raise _misfit(f"the {name} table is missing")
    return recorded.tables[name]


def _with_commands(log: pd.DataFrame) -> pd.DataFrame:
    """Logs up to release 0.2.0 name no victims, candidates or devices. A wait is a note."""
    log = log.assign(**{name: [()] * len(log) for name in ("others", "devices") if name not in log})
    if "victims" in log or "notes" not in log:
        return log
    return log.assign(
        notes=log["notes"].map(lambda notes: [*notes[:PLACEMENT_REGRET], math.nan]),
        wait=log["notes"].map(lambda notes: np.nansum(notes[PLACEMENT_REGRET:])),
        victims=[()] * len(log),
        searched=False,
    )


def _rows(table: pd.DataFrame, name: str, columns: tuple[str, ...]) -> list[Any]:
    for column in set(columns) - set(table):
        raise _misfit(f"the {name} table has no {column} column")
    return list(table[list(columns)].reset_index(drop=True).itertuples())


def _possible(decision: Decision, row: Any) -> bool:
    """Kernels do not check bounds, and the log may belong to another workload."""
    machines, others = np.asarray(row.machines), np.asarray(row.others)
    return (
        1 <= row.containers <= decision.jobs.tasks[decision.job]
        and len(machines) <= row.requested <= row.containers
        and bool(((machines >= 0) & (machines < len(decision.cell.free))).all())
        and len(others) == len(machines) * decision.plan.others.shape[1]
        and bool(((others >= NO_MACHINE) & (others < len(decision.cell.free))).all())
        and len(row.devices) == len(machines) * (decision.cell.device > 0)
        and len(row.shape) == decision.plan.shape.size
        and len(row.notes) == decision.notes.size
        and all(0 <= claim < decision.running.links.count for claim in row.victims)
    )


def _booking(model: Model, job: int, row: Any) -> Embedding | NoRoom:
    try:
        booking = decode(np.asarray(row.extra, float), model.demands.of(job))
        if isinstance(booking, Embedding):
            for calendar, places in (
                (model.hosts, booking.hosts),
                (model.edges, booking.edge_claims()[0]),
            ):
                np.ravel_multi_index([places], [len(calendar.capacity)])  # raises if out of range
    except (ValueError, IndexError):
        raise _misfit(f"commit {row.Index} is no possible booking for its job") from None
    return booking


def _misfit(reason: str) -> InputError:
    return InputError(
        f"The commit log does not fit this run: {reason}. The log or the workload has changed "
        "since; if the run was given a workload, give the same one."
    )
