"""Machines that go down and come back, and the tasks that are lost with them."""

import math
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.cluster.cell import Cell, touch
from conflict_sched.cluster.fit import DOWN
from conflict_sched.compiled.kernels import call, entry, hook, inline, kernel
from conflict_sched.compiled.random import Random, below, stream, uniform
from conflict_sched.compiled.state import Flags, Floats, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.errors import InputError
from conflict_sched.result.record import Tables
from conflict_sched.schedulers.jobs import ABANDONED, OPEN
from conflict_sched.simulation.events import MACHINE, handle, schedule
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.jobs.containers import gather_held, release
from conflict_sched.simulation.jobs.queue import enqueue
from conflict_sched.simulation.jobs.tasks import give_up, wake_rows
from conflict_sched.simulation.setup import Setup
from conflict_sched.simulation.state import NONE, Rules, Run

# A task that is far longer than a machine's uptime would be run again for ever.
_LOSSES_PER_CONTAINER = 1000
# An event's value is a machine that comes back, or this for the next in the list or at random.
_NEXT = -1


class _Changes(Table):
    time: Floats
    machine: Ints
    up: Flags


class _Tenants(Table):
    """A row for each row of `Work.containers`."""

    job: Ints
    before: Ints  # the container that started on the same machine before it


class _Failures(State):
    run: Run
    tenants: _Tenants
    latest_tenant: Ints  # of each machine
    changes: _Changes  # as they have happened
    lost: Ints  # containers of each job
    lost_work: Floats  # seconds

    # Either the trace's events:
    time: Floats
    machine: Ints
    up: Flags
    due_back: Flags  # whether a later event brings the machine up
    done: int
    # or random ones:
    random: Random
    interval: float  # between failures anywhere, counting those that hit a machine that is down
    downtime: float


class Failures(Extension):
    def install(self, run: Run, setup: Setup, index: int) -> Rules:
        settings, count = setup.scenario.failures, len(run.jobs.submit)
        self._state = _Failures(
            run=run,
            tenants=_Tenants(room=run.work.containers.room),
            latest_tenant=np.full(len(setup.machines), NONE),
            changes=_Changes(),
            lost=np.zeros(count),
            lost_work=np.zeros(count),
            random=stream(setup.scenario.seed, "failures"),
            interval=86_400 / (settings.rate * len(setup.machines)) if settings.rate else 0.0,
            downtime=settings.downtime,
            **(_from_trace(setup) if settings.trace else {}),
        )
        work, tasks = run.work, int(run.jobs.tasks.sum())
        work.order, work.task_row = np.arange(tasks, dtype=np.int32), np.full(tasks, NONE, np.int32)
        work.task_start, work.task_end = np.empty(tasks), np.empty(tasks)
        handle(run, MACHINE, hook(_change, self._state))
        entry(_schedule_next)(self._state)
        return Rules(started=hook(_note_tenant, self._state))

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        state, changes = self._state, self._state.changes.columns()
        machines = setup.machines["machine"].array.take(changes["machine"])
        tables["machine_events"] = pd.DataFrame(changes | {"machine": machines})
        tables["jobs"] = tables["jobs"].assign(
            lost_containers=state.lost, lost_work=state.lost_work
        )
        measured = tables["jobs"][tables["jobs"]["measured"]]
        # Machines go on failing until the last event, which may be a retry that nothing needs.
        begin = tables["jobs"]["submit_time"].min() + setup.scenario.workload.warmup
        ends = (table.columns()["end"] for table in (run.work.containers, run.attempts))
        end = max(times.max(initial=-math.inf) for times in ends)
        within = (begin <= changes["time"]) & (changes["time"] <= end)
        summary["machine_failures"] = int((within & ~changes["up"]).sum())
        summary["lost_containers"] = int(measured["lost_containers"].sum())
        summary["lost_work"] = float(measured["lost_work"].sum())


def _from_trace(setup: Setup) -> dict[str, Any]:
    events, cluster = setup.workload.machine_events, setup.scenario.cluster
    if events is None:
        raise InputError("failures.trace: the workload has no machine events. Set failures.rate.")
    own = setup.workload.machines
    if cluster.alike or cluster.machines_file or own is None or (cluster.machines or 0) > len(own):
        raise InputError("failures.trace needs the workload's own machines, or a share of them.")
    events = events.assign(
        machine=pd.Index(setup.machines["machine"]).get_indexer(events["machine"])
    )
    events = events[events["machine"] >= 0]
    due_back = events["up"].iloc[::-1].groupby(events["machine"]).cummax().iloc[::-1]
    return {name: events[name] for name in ("time", "machine", "up")} | {"due_back": due_back}


@kernel
def _schedule_next(failures: _Failures) -> None:
    run = failures.run
    if failures.interval > 0:
        _schedule(run, run.now + _exponential(failures.random, failures.interval), _NEXT)
    elif failures.done < failures.time.size:
        _schedule(run, failures.time[failures.done], _NEXT)


@inline
def _schedule(run: Run, time: float, value: int) -> None:
    run.machine_events += 1
    schedule(run, time, MACHINE, 0, 0, value)


@inline
def _exponential(random: Random, mean: float) -> float:
    return -mean * math.log1p(-uniform(random))


def _change(failures: _Failures, value: int) -> int:
    run, cell = failures.run, failures.run.cell
    run.machine_events -= 1
    machine, up, due_back, downtime = value, True, True, 0.0
    if value == _NEXT:
        if failures.interval > 0:
            machine, up = below(failures.random, cell.free.shape[0]), False
            downtime = _exponential(failures.random, failures.downtime)
        else:
            row = failures.done
            machine, up, due_back = failures.machine[row], failures.up[row], failures.due_back[row]
            failures.done += 1
        _schedule_next(failures)
    if up != (cell.free[machine, 0] == DOWN):
        return 0
    if not up:
        _evict(failures, machine)
        if failures.interval > 0:
            _schedule(run, run.now + downtime, machine)
    run.returns += -1 if up else due_back
    _switch(cell, machine, up)
    row, changes = append(failures.changes, 1), failures.changes
    changes.time[row], changes.machine[row], changes.up[row] = run.now, machine, up
    for rules in range(run.rule_count):
        call(run.rules[rules].machine, machine)
    return 0


@kernel
def _switch(cell: Cell, machine: int, up: bool) -> None:
    for resource in range(cell.total.size):
        capacity = cell.capacity[machine, resource]
        cell.free[machine, resource] = capacity if up else DOWN
        cell.total[resource] += capacity if up else -capacity
    touch(cell, machine)


def _note_tenant(failures: _Failures, machine: int) -> int:
    tenants, latest = failures.tenants, failures.latest_tenant
    row = append(tenants, 1)
    tenants.job[row], tenants.before[row], latest[machine] = failures.run.job, latest[machine], row
    return 0


@kernel
def _evict(failures: _Failures, machine: int) -> None:
    run, tenants, work = failures.run, failures.tenants, failures.run.work
    row, failures.latest_tenant[machine] = failures.latest_tenant[machine], NONE
    while row != NONE:
        job = tenants.job[row]
        if work.containers.held[row]:
            _lose(failures, job, machine, gather_held(run, job))
        row = tenants.before[row]


@kernel
def _lose(failures: _Failures, job: int, machine: int, held: int) -> None:
    """Take away the job's containers on a machine. A gang loses them all, and starts again."""
    run = failures.run
    work, progress, containers, gang = (
        run.work,
        run.progress,
        run.work.containers,
        run.jobs.gang[job],
    )
    lost, working = 0, 0
    work.end[job] = run.now
    for index in range(held):
        row = work.rows[index]
        if gang or containers.machine[row] == machine:
            lost, working = lost + 1, working + (containers.end[row] > run.now)
            release(run, job, row, 1, math.inf)
        else:
            work.end[job] = max(work.end[job], containers.end[row])
            if work.pull and containers.end[row] <= run.now:
                wake_rows(run, job, run.now, row, 1)
    failures.lost[job] += lost
    if progress.status[job] != OPEN or working == 0:
        return
    work.pool[job], work.dealt[job] = _gather_pool(failures, job), 0
    needed = min(progress.unplaced[job] + (work.pool[job] if gang else working), work.pool[job])
    progress.unplaced[job] = work.hands[job] = needed
    run.retries.since_start[job] = 0
    if failures.lost[job] > _LOSSES_PER_CONTAINER * progress.containers[job]:
        give_up(run, job, ABANDONED)
    elif not run.retries.pending[job]:
        enqueue(run, job)


@kernel
def _gather_pool(failures: _Failures, job: int) -> int:
    """List the tasks that no container has, now that some are lost. Returns their number."""
    run = failures.run
    work, first, pool = run.work, run.work.first_task[job], 0
    for task in range(first, first + run.jobs.tasks[job]):
        row = work.task_row[task]
        if row != NONE and (
            run.jobs.gang[job] or (work.task_end[task] > run.now and not work.containers.held[row])
        ):
            stopped = min(work.task_end[task], run.now)
            failures.lost_work[job] += max(stopped - work.task_start[task], 0.0)
            work.task_row[task] = NONE
        if work.task_row[task] == NONE:
            work.order[first + pool] = task
            pool += 1
    return pool
