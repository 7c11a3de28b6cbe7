"""Gives a job's tasks to its containers, and says when their work ends."""

from conflict_sched.compiled.kernels import call, inline, kernel
from conflict_sched.compiled.state import Int32s
from conflict_sched.schedulers.jobs import OPEN
from conflict_sched.simulation.events import WORK_END, schedule
from conflict_sched.simulation.jobs.life import (
    add_containers,
    close_job,
    finish_job,
    gather_held,
    need,
    release,
)
from conflict_sched.simulation.state import NONE, Run, Work

_COUNT_SHIFT = 32


@inline
def all_given(work: Work, job: int) -> bool:
    return work.given[job] >= (work.pool[job] if work.pull else work.shares[job])


@inline
def _can_fail(work: Work) -> bool:
    return work.task_row.size > 0


@inline
def _is_paced(run: Run) -> bool:
    return len(run.listeners.stretch) + len(run.listeners.delay) > 0


@kernel
def start_containers(run: Run, job: int, machines: Int32s, count: int) -> None:
    """Put to work containers whose claims have been applied; at most as many as the job needs."""
    work, progress, now = run.work, run.progress, run.now
    if work.first_block[job] == NONE:
        work.shares[job] = progress.containers[job]
    first, given = add_containers(run, job, machines, count), work.given[job]
    end, pool = work.containers.end, work.pool[job]
    stride = pool if work.pull else work.shares[job]
    if _is_paced(run) or _can_fail(work) or work.task_duration.size > 0:
        for claim in range(count):
            end[first + claim] = now
            _give_tasks(run, job, first + claim, given + claim, stride, True)
    else:
        rounds, longer, duration = pool // stride, pool % stride, work.duration[job]
        for claim in range(count):
            end[first + claim] = now + duration * (rounds + (given + claim < longer))
    work.given[job] += count
    _watch(run, job, first, count)
    _watch_job(run, job)


@kernel
def _give_tasks(run: Run, job: int, row: int, position: int, stride: int, new: bool) -> None:
    """Have a container run every stride-th task of the pool from a position, after its work."""
    work = run.work
    stretch, time = 1.0, max(work.containers.end[row], run.now)
    work.idle[job] += time - work.containers.end[row]
    listeners, machine = run.listeners, work.containers.machine[row]
    for index in range(len(listeners.stretch)):
        stretch *= call(listeners.stretch[index], job, machine)
    for index in range(len(listeners.delay) if new else 0):
        time += call(listeners.delay[index], job, machine)
    first, durations, can_fail = work.first_task[job], work.task_duration, _can_fail(work)
    for place in range(first + position, first + work.pool[job], stride):
        task = work.order[place] if can_fail else place
        start = time
        time += stretch * (durations[task] if durations.size > 0 else work.duration[job])
        if can_fail:
            work.task_row[task], work.task_start[task], work.task_end[task] = row, start, time
    work.containers.end[row] = time


@kernel
def _watch(run: Run, job: int, first: int, count: int) -> None:
    """Note that some rows have new work, and ask to hear of its end if anything follows then."""
    work, end = run.work, run.work.containers.end
    may_pull = work.pull and (_can_fail(work) or not all_given(work, job))
    each = may_pull or work.release_each or run.progress.status[job] != OPEN
    latest, group = work.end[job], first
    for row in range(first, first + count):
        if row + 1 == first + count or end[row + 1] != end[row]:
            latest = max(latest, end[row])
            if each:
                wake_rows(run, job, max(end[row], run.now), group, row + 1 - group)
            group = row + 1
    work.end[job], run.busy_until = latest, max(run.busy_until, latest)


@inline
def wake_rows(run: Run, job: int, time: float, first: int, count: int) -> None:
    """The event is harmless if by then the rows have been released or have more work."""
    schedule(run, time, WORK_END, run.jobs.scheduler[job], job, count << _COUNT_SHIFT | first)


@kernel
def _watch_job(run: Run, job: int) -> None:
    work, progress = run.work, run.progress
    if work.pull and progress.unplaced[job] > work.pool[job] - work.given[job]:
        need(run, job, work.pool[job] - work.given[job])
    if all_given(work, job) and not work.release_each:
        wake_rows(run, job, max(work.end[job], run.now), 0, 0)


@kernel
def end_work(run: Run, job: int, value: int) -> None:
    """The event that `wake_rows` asks for."""
    work, now = run.work, run.now
    first, count = value & ((1 << _COUNT_SHIFT) - 1), value >> _COUNT_SHIFT
    is_open = run.progress.status[job] == OPEN
    if work.pull and is_open and not all_given(work, job):
        _pull(run, job, first, count)
    if work.release_each or not is_open:
        release(run, job, first, count, now)
    if is_open and all_given(work, job) and work.end[job] <= now:
        finish_job(run, job)


@kernel
def _pull(run: Run, job: int, first: int, count: int) -> None:
    work, containers = run.work, run.work.containers
    group, excess = first, run.progress.held[job] - run.progress.target[job]
    for row in range(first, first + count):
        idle = containers.held[row] and containers.end[row] <= run.now
        if idle and work.elastic and excess > 0:
            idle, excess = False, excess - 1  # it is given no task, and so is released
        # A task that takes no time leaves its container idle at once.
        while idle and containers.end[row] <= run.now and not all_given(work, job):
            _give_tasks(run, job, row, work.given[job], work.pool[job], False)
            work.given[job] += 1
        if not idle:
            _watch(run, job, group, row - group)
            group = row + 1
    _watch(run, job, group, first + count - group)
    _watch_job(run, job)


@kernel
def take_over(run: Run, job: int) -> None:
    """The containers that a job holds take over the tasks of those that it could not place."""
    work = run.work
    if not work.pull:
        held, shares, given = gather_held(run, job), work.shares[job], work.given[job]
        turn = 0
        for round_start in range(0, work.pool[job], shares):
            for position in range(round_start + given, min(round_start + shares, work.pool[job])):
                _give_tasks(run, job, work.rows[turn % held], position, work.pool[job], False)
                turn += 1
        work.given[job] = shares
        for index in range(min(held, turn)):
            _watch(run, job, work.rows[index], 1)
    need(run, job, 0)
    _watch_job(run, job)


@kernel
def give_up(run: Run, job: int, ending: int) -> None:
    """End a job unfinished. Its containers are released as their work ends."""
    close_job(run, job, ending)
    if not run.work.release_each:
        for index in range(gather_held(run, job)):
            _watch(run, job, run.work.rows[index], 1)
