"""Evictions as a part of the transaction: nobody is evicted for a claim that is rejected."""

from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.cluster.cell import fits
from conflict_sched.commit.layer import NO_FIT, VICTIM, Check, lend
from conflict_sched.compiled.heap import Heap, pop
from conflict_sched.compiled.kernels import hook, kernel
from conflict_sched.compiled.random import stream
from conflict_sched.compiled.state import Floats, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.result.record import Tables
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.jobs.eviction import allow_evictions, evict, report_losses
from conflict_sched.simulation.preemption.planning import Planner, add_evictions, candidates_among
from conflict_sched.simulation.preemption.victims import (
    RULES,
    SCORES,
    Rules,
    Victims,
    add_room,
    list_evictable,
    may_preempt,
)
from conflict_sched.simulation.setup import Draft, Setup
from conflict_sched.simulation.state import NONE, Run, listen


class _Log(Table):
    time: Floats
    job: Ints
    by: Ints
    containers: Ints
    lost_work: Floats


class _Preemption(State):
    run: Run
    planner: Planner
    log: _Log
    first_conflict: int  # of the transaction in hand
    outrun: Ints  # for each machine, the last attempt that found a victim there already evicted


def extend(draft: Draft) -> Extension | None:
    return None if draft.scenario.commit.preempt == "none" else _Preempting()


class _Preempting(Extension):
    def install(self, run: Run, setup: Setup) -> None:
        settings, (machines, resources) = setup.scenario.commit, run.cell.free.shape
        rules = Rules(
            run=run,
            evictions=allow_evictions(run),
            rule=RULES.index(settings.preempt),
            production=settings.production_priority,
            lowest=run.jobs.priority.min(initial=2**62),
            planned=np.zeros((len(run.schedulers), resources)),
            order=Heap(),
            victims=Victims(),
            room=np.zeros((1, resources)),
            holding=np.zeros(resources),
        )
        planner = Planner(
            rules=rules,
            random=stream(setup.scenario.seed, "preemption"),
            victims=[Victims(room=16) for _ in run.schedulers],
            freed=np.zeros((machines, resources)),
            machines=np.zeros(candidates_among(machines)),
            scores=np.zeros((candidates_among(machines), SCORES)),
        )
        self._state = state = _Preemption(
            run=run, planner=planner, log=_Log(), outrun=np.full(machines, NONE)
        )
        run.layer.preemption = Check(test=hook(_lend, state), apply=hook(_evict, state))
        run.evictable = hook(_evictable, rules)
        listen(run, answered=hook(add_evictions, planner))

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        log, ids = self._state.log.columns(), tables["jobs"]["job_id"].array
        tables["evictions"] = pd.DataFrame(
            {"time": log["time"], "job_id": ids.take(log["job"]), "evicted_by": ids.take(log["by"])}
            | {name: log[name] for name in ("containers", "lost_work")}
        )
        measured = tables["jobs"]["measured"].to_numpy()[log["job"]]
        summary["evicted_containers"] = int(log["containers"][measured].sum())
        report_losses(run.evictions, tables, summary)


def _evictable(rules: Rules, job: int, machine: int) -> int:
    rules.run.evictable_room[:] = 0
    if may_preempt(rules, job, rules.run.progress.shape[job]):
        list_evictable(rules, job, machine)
        while rules.order.count > 0:
            add_room(rules, rules.run.evictable_room, pop(rules.order), 1)
    return 0


def _lend(state: _Preemption, scheduler: int) -> int:
    """While the claims are judged, the room of the victims that still run counts as free."""
    run, victims = state.run, state.planner.victims[scheduler]
    containers, tenants = run.work.containers, state.planner.rules.evictions.tenants
    state.first_conflict = run.layer.conflicts.count
    for row in victims.row[: victims.count]:
        if containers.held[row]:
            lend(run.layer, containers.machine[row], run.progress.shape[tenants.job[row]], 1)
        elif tenants.doomed[row]:
            state.outrun[containers.machine[row]] = run.layer.transactions[scheduler].attempt
    return 0


def _evict(state: _Preemption, scheduler: int) -> int:
    """Evict, in order, as many of each machine's victims as its accepted claims have need of."""
    run, victims = state.run, state.planner.victims[scheduler]
    containers, tenants = run.work.containers, state.planner.rules.evictions.tenants
    plan, conflicts = run.layer.transactions[scheduler], run.layer.conflicts
    for row in range(state.first_conflict, conflicts.count):
        if conflicts.cause[row] == NO_FIT and state.outrun[conflicts.machine[row]] == plan.attempt:
            conflicts.cause[row] = VICTIM
    for row in victims.row[: victims.count]:
        if containers.held[row]:
            lend(run.layer, containers.machine[row], run.progress.shape[tenants.job[row]], -1)
    for row in victims.row[: victims.count]:
        if containers.held[row] and not fits(run.cell, containers.machine[row], plan.shape, 0):
            tenants.doomed[row] = True
            lend(run.layer, containers.machine[row], run.progress.shape[tenants.job[row]], 1)
    for row in victims.row[: victims.count]:
        if containers.held[row] and tenants.doomed[row]:  # `evict` will release it
            lend(run.layer, containers.machine[row], run.progress.shape[tenants.job[row]], -1)
    for row in victims.row[: victims.count]:
        if containers.held[row] and tenants.doomed[row]:
            _evict_job(state, tenants.job[row], plan.job)
    return 0


@kernel
def _evict_job(state: _Preemption, job: int, by: int) -> None:
    run, evictions, log = state.run, state.planner.rules.evictions, state.log
    lost, lost_work = evictions.lost[job], evictions.lost_work[job]
    evict(evictions, job, run.listeners.evicted)
    row = append(log, 1)
    log.time[row], log.job[row], log.by[row] = run.now, job, by
    log.containers[row] = evictions.lost[job] - lost
    log.lost_work[row] = evictions.lost_work[job] - lost_work
