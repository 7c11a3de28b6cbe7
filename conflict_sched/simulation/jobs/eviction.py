"""Takes containers away from a running job, and puts their unfinished tasks back."""

import math
from typing import Any

import numpy as np

from conflict_sched.compiled.kernels import PairHook, hook, kernel, notify_pair
from conflict_sched.compiled.state import Flags, Floats, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.result.record import Tables
from conflict_sched.schedulers.jobs import OPEN
from conflict_sched.simulation.jobs.life import LOSSES, gather_held, need, release
from conflict_sched.simulation.jobs.retry import requeue
from conflict_sched.simulation.jobs.tasks import give_up, wake_rows
from conflict_sched.simulation.state import NONE, Run, listen

#: A task that is far longer than a machine's uptime would be run again for ever.
LOSSES_PER_CONTAINER = 1000


class Tenants(Table):
    """A row for each row of `Work.containers`."""

    job: Ints
    start: Floats
    before: Ints  # the container that started on the same machine before it
    doomed: Flags  # the next `evict` of its job takes it


class Evictions(State):
    run: Run
    tenants: Tenants
    latest_tenant: Ints  # of each machine
    lost: Ints  # containers of each job
    lost_work: Floats  # seconds


def allow_evictions(run: Run) -> Evictions:
    """Have the run record each task and each machine's containers, which costs time and memory."""
    if run.evictions is not None:
        return run.evictions
    work, jobs, tasks = run.work, len(run.jobs.submit), int(run.jobs.tasks.sum())
    work.order, work.task_row = np.arange(tasks, dtype=np.int32), np.full(tasks, NONE, np.int32)
    work.task_start, work.task_end = np.empty(tasks), np.empty(tasks)
    run.evictions = evictions = Evictions(
        run=run,
        tenants=Tenants(room=work.containers.room),
        latest_tenant=np.full(len(run.cell.free), NONE),
        lost=np.zeros(jobs),
        lost_work=np.zeros(jobs),
    )
    listen(run, started=hook(_note_tenant, evictions))
    return evictions


def report_losses(evictions: Evictions, tables: Tables, summary: dict[str, Any]) -> None:
    jobs = tables["jobs"].assign(lost_containers=evictions.lost, lost_work=evictions.lost_work)
    tables["jobs"], measured = jobs, jobs[jobs["measured"]]
    summary["lost_containers"] = int(measured["lost_containers"].sum())
    summary["lost_work"] = float(measured["lost_work"].sum())


def _note_tenant(evictions: Evictions, job: int, machine: int) -> int:
    tenants, latest = evictions.tenants, evictions.latest_tenant
    row = append(tenants, 1)
    tenants.job[row], tenants.before[row], latest[machine] = job, latest[machine], row
    tenants.start[row], tenants.doomed[row] = evictions.run.now, False
    return 0


@kernel
def evict_all(evictions: Evictions, machine: int) -> None:
    run, tenants = evictions.run, evictions.tenants
    row = evictions.latest_tenant[machine]
    while row != NONE:
        tenants.doomed[row], row = True, tenants.before[row]
    row, evictions.latest_tenant[machine] = evictions.latest_tenant[machine], NONE
    while row != NONE:
        if run.work.containers.held[row]:
            evict(evictions, tenants.job[row], run.listeners.failed)
        row = tenants.before[row]


@kernel
def evict(evictions: Evictions, job: int, listeners: list[PairHook]) -> None:
    """Take away the job's doomed containers. A gang loses them all, and starts again."""
    run = evictions.run
    work, progress, containers = run.work, run.progress, run.work.containers
    gang, lost, working = run.jobs.gang[job], 0, 0
    work.end[job] = run.now
    for index in range(gather_held(run, job)):
        row = work.rows[index]
        if gang or evictions.tenants.doomed[row]:
            lost, working = lost + 1, working + (containers.end[row] > run.now)
            release(run, job, row, 1, math.inf)
        else:
            work.end[job] = max(work.end[job], containers.end[row])
            if work.pull and containers.end[row] <= run.now:
                wake_rows(run, job, run.now, row, 1)
    evictions.lost[job] += lost
    notify_pair(listeners, job, lost)
    if progress.status[job] != OPEN or working == 0:
        return
    work.pool[job], work.given[job] = _gather_pool(evictions, job), 0
    needed = min(progress.unplaced[job] + (work.pool[job] if gang else working), work.pool[job])
    need(run, job, needed)
    work.shares[job], run.retries.since_start[job] = needed, 0
    if evictions.lost[job] > LOSSES_PER_CONTAINER * progress.containers[job]:
        give_up(run, job, LOSSES)
    else:
        requeue(run, job, 0.0)


@kernel
def _gather_pool(evictions: Evictions, job: int) -> int:
    """List the tasks that no container has, now that some are lost. Returns their number."""
    run = evictions.run
    work, first, pool = run.work, run.work.first_task[job], 0
    for task in range(first, first + run.jobs.tasks[job]):
        row = work.task_row[task]
        if row != NONE and (
            run.jobs.gang[job] or (work.task_end[task] > run.now and not work.containers.held[row])
        ):
            stopped = min(work.task_end[task], run.now)
            evictions.lost_work[job] += max(stopped - work.task_start[task], 0.0)
            work.task_row[task] = NONE
        if work.task_row[task] == NONE:
            work.order[first + pool] = task
            pool += 1
    return pool
