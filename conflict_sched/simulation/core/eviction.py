"""Takes containers away from a running job, and puts their unfinished tasks back.

The cost goes by what is lost, and not by the size of the job, which may lose a little very often.
"""

import math

import numpy as np

from conflict_sched.cluster.cell import switch
from conflict_sched.commit.claims import EVICTED
from conflict_sched.compiled.heap import pop, push
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.table import append
from conflict_sched.simulation.core.claims import gather_held, stop
from conflict_sched.simulation.core.freeing import backfill_soon, mark_freed
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.jobs import LOSSES, has_ended, need
from conflict_sched.simulation.core.notices import LOST, POLLED, SWITCHED, tell
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.core.tasks import (
    expect_end,
    give_up,
    pool_start,
    take_over_if_no_slot_is_left,
)
from conflict_sched.simulation.core.waiting import requeue

#: A task that is far longer than a machine's uptime would be run again for ever.
LOSSES_PER_CONTAINER = 1000


def allow_losses(run: Run) -> None:
    """Have the run record each task and each claim in full, which costs time and memory."""
    work, jobs, tasks = run.work, len(run.jobs.submit), int(run.jobs.tasks.sum())
    work.order, work.task_before = np.arange(tasks, dtype=np.int32), np.empty(tasks, np.int32)
    work.task_start, work.task_end = np.empty(tasks), np.empty(tasks)
    run.first_marked, run.progress.lost = np.full(jobs, NONE), np.zeros(jobs, np.int64)
    run.claims.detailed = True


@kernel
def switch_machine(run: Run, machine: int, up: bool, for_good: bool) -> None:
    """Bring a machine back, or take it down with all that runs on it."""
    claim = run.running.newest[machine]
    while claim != NONE:
        mark(run, claim)
        claim = run.running.links.older[claim] + 0
    while run.running.newest[machine] != NONE:
        evict(run, run.claims.job[run.running.newest[machine]] + 0, NONE)
    switch(run.cell, machine, up)
    if for_good:
        switch(run.usable, machine, False)
    mark_freed(run, machine)
    backfill_soon(run)
    tell(run, SWITCHED, machine)
    if for_good and not run.work.pull:  # a job may be waiting for containers there
        for job in run.progress.holders[: run.progress.holding]:
            if not has_ended(run, job):
                take_over_if_no_slot_is_left(run, job)


@inline
def mark(run: Run, claim: int) -> None:
    """The next `evict` of its job takes this running claim."""
    job = run.claims.job[claim]
    run.claims.next_marked[claim], run.first_marked[job] = run.first_marked[job], claim


@inline
def evict(run: Run, job: int, by: int) -> None:
    evict_for(run, job, by, 0.0)


@kernel
def evict_for(run: Run, job: int, by: int, delay: float) -> None:
    """Take away the job's marked containers, and queue it again after a delay.

    A gang loses them all, and starts again.
    """
    work, progress = run.work, run.progress
    tell(run, POLLED, job)
    lost, working = _gather_lost(run, job), 0
    for claim in run.gathered[:lost]:
        working += run.claims.end[claim] > run.now
        work.end_is_bound[job] |= run.claims.end[claim] >= work.end[job] > run.now
    restarts = working > 0 and not has_ended(run, job)
    row = append(run.losses, 1)
    run.losses.time[row], run.losses.job[row], run.losses.by[row] = run.now, job, by
    run.losses.containers[row] = lost
    run.losses.lost_work[row] = _take_back_tasks(run, job, lost) if restarts else 0.0
    for index in range(lost):
        stop(run, job, run.gathered[index], 1, math.inf, EVICTED)
    progress.lost[job] += lost
    tell(run, LOST, row)
    if not restarts:
        return
    _call_idle(run, job)
    needed = work.pool[job] if run.jobs.gang[job] else progress.unplaced[job] + working
    need(run, job, min(needed, work.pool[job]))
    work.shares[job], run.waiting.since_start[job] = progress.unplaced[job], 0
    if progress.lost[job] > LOSSES_PER_CONTAINER * progress.containers[job]:
        give_up(run, job, LOSSES)
    else:
        requeue(run, job, delay)


@kernel
def _gather_lost(run: Run, job: int) -> int:
    """Into `Run.gathered`, oldest first. Returns their number."""
    claim, run.first_marked[job] = run.first_marked[job], NONE
    if run.jobs.gang[job]:
        return gather_held(run, job)
    while claim != NONE:
        push(run.order, 0.0, claim, claim)
        claim = run.claims.next_marked[claim] + 0
    lost = run.order.count
    for index in range(lost):
        run.gathered[index] = pop(run.order)
    return lost


@kernel
def _take_back_tasks(run: Run, job: int, lost: int) -> float:
    """Make the pool the tasks that no container will have. Returns the seconds of work lost."""
    work, first, seconds = run.work, run.work.first_task[job], 0.0
    end = first + run.jobs.tasks[job]
    if run.jobs.gang[job]:
        for task in range(first, end):
            seconds += max(min(work.task_end[task], run.now) - work.task_start[task], 0.0)
        work.pool[job], work.given[job] = end - first, 0
        return seconds
    for claim in run.gathered[:lost]:
        task = run.claims.task[claim] + 0
        while task != NONE and work.task_end[task] > run.now:
            seconds += max(run.now - work.task_start[task], 0.0)
            push(run.order, 0.0, task, task)
            task = work.task_before[task] + 0
    # The two lists are each in order, and are merged into the places that given tasks have left.
    ungiven = _close_up(run, job)
    place = ungiven - run.order.count
    work.pool[job], work.given[job] = end - place, 0
    while run.order.count > 0:
        if ungiven < end and work.order[ungiven] < run.order.value[0]:
            work.order[place], ungiven = work.order[ungiven], ungiven + 1
        else:
            work.order[place] = pop(run.order)
        place += 1
    return seconds


@kernel
def _close_up(run: Run, job: int) -> int:
    """Move the tasks that have not been given to the end of the pool. Returns where they begin."""
    work, first = run.work, pool_start(run, job)
    given, shares, place = work.given[job], work.shares[job], first + work.pool[job]
    if work.pull or given == 0:
        return first + given
    if given < shares:
        for position in range(work.pool[job] - 1, -1, -1):
            if position % shares >= given:
                place -= 1
                work.order[place] = work.order[first + position]
    return place


@inline
def _call_idle(run: Run, job: int) -> None:
    """Under "pull", containers that had run out of tasks take those that have come back."""
    if run.work.has_idle[job]:
        run.work.has_idle[job] = False
        for index in range(gather_held(run, job)):
            claim = run.gathered[index]
            if run.claims.end[claim] <= run.now:
                expect_end(run, job, run.now, claim, 1)
