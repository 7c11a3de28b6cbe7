"""Gives a job's tasks to its containers, and says when their work ends."""

from conflict_sched.cluster.requests import count_slots
from conflict_sched.commit.claims import RELEASED
from conflict_sched.commit.layer import take_room
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.simulation.core.claims import begin, gather_held, is_running, lapse, stop
from conflict_sched.simulation.core.events import WORK_END, schedule
from conflict_sched.simulation.core.job_state import Work
from conflict_sched.simulation.core.jobs import DONE, close_job, has_ended, need
from conflict_sched.simulation.core.notices import GIVEN, POLLED, is_heard, pair, tell, unpair
from conflict_sched.simulation.core.pace import stretch_on, transfer_to
from conflict_sched.simulation.core.state import Run


@inline
def all_given(work: Work, job: int) -> bool:
    return work.given[job] >= (work.pool[job] if work.pull else work.shares[job])


@inline
def can_lose(work: Work) -> bool:
    return work.order.size > 0


@inline
def pool_start(run: Run, job: int) -> int:
    return run.work.first_task[job] + run.jobs.tasks[job] - run.work.pool[job]


@kernel
def redeem(run: Run, first: int, count: int, attempt: int) -> int:
    """Take room for consecutive pending claims of one job. Returns how many start. Others lapse."""
    claims, plan = run.claims, run.redeeming
    job = claims.job[first] + 0
    plan.scheduler, plan.job, plan.attempt = run.jobs.scheduler[job], job, attempt
    plan.count, plan.whole = min(count, run.progress.unplaced[job]), run.jobs.gang[job]
    for resource in range(plan.shape.size):
        plan.shape[resource] = run.progress.shape[job, resource]
    for claim in range(plan.count):
        plan.machines[claim] = claims.machine[first + claim]
        if run.cell.device > 0:
            plan.devices[claim] = claims.devices[first + claim]
    started = take_room(run.layer, plan)
    for claim in range(plan.count):
        claims.machine[first + claim] = plan.machines[claim]
        if run.cell.device > 0:
            claims.devices[first + claim] = plan.devices[claim]
    for claim in range(first + started, first + count):
        lapse(run, claim)
    if started > 0:
        start(run, job, first, started)
    return started


@kernel
def start(run: Run, job: int, first: int, count: int) -> None:
    """Put to work consecutive claims that have their room; at most as many as the job needs."""
    work, progress, now = run.work, run.progress, run.now
    if progress.widest[job] == 0:
        work.shares[job] = progress.containers[job]
    begin(run, job, first, count)
    end, pool, given = run.claims.end, work.pool[job], work.given[job]
    stride = pool if work.pull else work.shares[job]
    if run.pace.varies or can_lose(work) or work.task_duration.size > 0:
        for claim in range(count):
            end[first + claim] = now
            _give_tasks(run, job, first + claim, given + claim, stride, True)
    else:
        rounds, longer, duration = pool // stride, pool % stride, work.duration[job]
        for claim in range(count):
            # Bookings add the two lengths first too, and so agree with this to the last bit.
            length = run.pace.startup + duration * (rounds + (given + claim < longer))
            end[first + claim] = now + length
    work.given[job] += count
    _watch(run, job, first, count)
    _watch_job(run, job)
    take_over_if_no_slot_is_left(run, job)


@inline
def take_over_if_no_slot_is_left(run: Run, job: int) -> None:
    if run.progress.unplaced[job] > 0 and run.work.makes_do and _holds_every_slot(run, job):
        take_over(run, job)


@inline
def _holds_every_slot(run: Run, job: int) -> bool:
    """Then it would keep the whole cell idle, waiting for slots that cannot exist."""
    cell, held, constraint = run.usable, run.progress.held[job], run.jobs.constraint[job]
    shape = run.progress.shape[job]
    return count_slots(cell, cell.free, cell.machines, shape, constraint, held + 1) <= held


@kernel
def _give_tasks(run: Run, job: int, claim: int, position: int, stride: int, new: bool) -> None:
    """Have a container run every stride-th task of the pool from a position, after its work."""
    work, claims, pace = run.work, run.claims, run.pace
    stretch, time = 1.0, max(claims.end[claim], run.now)
    work.idle[job] += time - claims.end[claim]
    startup = pace.startup * new
    if pace.varies:
        machine = claims.machine[claim] + 0
        stretch = stretch_on(pace, job, machine, run.progress.shape[job, 0])
        if new:
            time = time + pace.round_trip + transfer_to(pace, job, machine)
    first, durations, is_kept = pool_start(run, job), work.task_duration, can_lose(work)
    for place in range(first + position, first + work.pool[job], stride):
        task = work.order[place] if is_kept else place
        seconds = stretch * (durations[task] if durations.size > 0 else work.duration[job])
        began, time, startup = time + startup, time + (startup + seconds), 0.0
        if is_kept:
            work.task_before[task], claims.task[claim] = claims.task[claim], task
            work.task_start[task], work.task_end[task] = began, time
    claims.end[claim] = time + startup


@kernel
def _watch(run: Run, job: int, first: int, count: int) -> None:
    """Note that some claims have new work, and ask to hear of its end if anything follows then."""
    work, end = run.work, run.claims.end
    may_pull = work.pull and (can_lose(work) or not all_given(work, job))
    each = may_pull or work.release_each or has_ended(run, job)
    latest, group = work.end[job], first
    for claim in range(first, first + count):
        if claim + 1 == first + count or end[claim + 1] != end[claim]:
            if end[claim] >= latest:
                latest, work.end_is_bound[job] = end[claim], False
            if each:
                expect_end(run, job, max(end[claim], run.now), group, claim + 1 - group)
            group = claim + 1
    work.end[job], run.busy_until = latest, max(run.busy_until, latest)
    if is_heard(run, GIVEN):
        for claim in range(first, first + count):
            tell(run, GIVEN, claim)


@inline
def expect_end(run: Run, job: int, time: float, first: int, count: int) -> None:
    """The event is harmless if by then the claims have stopped or have more work."""
    schedule(run, time, WORK_END, run.jobs.scheduler[job], job, pair(count, first))


@kernel
def _watch_job(run: Run, job: int) -> None:
    work, progress = run.work, run.progress
    if work.pull and progress.unplaced[job] > work.pool[job] - work.given[job]:
        need(run, job, work.pool[job] - work.given[job])
    if all_given(work, job):
        if work.end_is_bound[job]:
            work.end[job], work.end_is_bound[job] = run.now, False
            for index in range(gather_held(run, job)):
                work.end[job] = max(work.end[job], run.claims.end[run.gathered[index]])
        if not work.release_each:
            expect_end(run, job, max(work.end[job], run.now), 0, 0)


@kernel
def end_work(run: Run, job: int, value: int) -> None:
    """The event that `expect_end` asks for."""
    work, now, is_open = run.work, run.now, not has_ended(run, job)
    count, first = unpair(value)
    tell(run, POLLED, job)
    if work.pull and is_open and not all_given(work, job):
        _pull(run, job, first, count)
    if work.release_each or not is_open:
        stop(run, job, first, count, now, RELEASED)
    elif work.pull and all_given(work, job):
        work.has_idle[job] = True
    if is_open and all_given(work, job) and work.end[job] <= now:
        _finish(run, job)


@kernel
def _finish(run: Run, job: int) -> None:
    blocks, block = run.blocks, run.work.first_block[job]
    while run.progress.held[job] > 0:
        stop(run, job, blocks.first[block] + 0, blocks.size[block] + 0, run.now, RELEASED)
        block = blocks.following[block]
    close_job(run, job, DONE)


@kernel
def _pull(run: Run, job: int, first: int, count: int) -> None:
    work, end = run.work, run.claims.end
    group, excess = first, run.progress.held[job] - run.progress.target[job]
    for claim in range(first, first + count):
        idle = is_running(run, claim) and end[claim] <= run.now
        if idle and work.elastic and excess > 0:
            idle, excess = False, excess - 1  # it is given no task, and so is released
        # A task that takes no time leaves its container idle at once.
        while idle and end[claim] <= run.now and not all_given(work, job):
            _give_tasks(run, job, claim, work.given[job], work.pool[job], False)
            work.given[job] += 1
        if not idle:
            _watch(run, job, group, claim - group)
            group = claim + 1
    _watch(run, job, group, first + count - group)
    _watch_job(run, job)


@kernel
def take_over(run: Run, job: int) -> None:
    """The containers that a job holds take over the tasks of those that it could not place."""
    work = run.work
    if not work.pull:
        tell(run, POLLED, job)
        held, shares, given = gather_held(run, job), work.shares[job], work.given[job]
        turn = 0
        for round_start in range(0, work.pool[job], shares):
            for position in range(round_start + given, min(round_start + shares, work.pool[job])):
                _give_tasks(run, job, run.gathered[turn % held], position, work.pool[job], False)
                turn += 1
        work.given[job] = shares
        for index in range(min(held, turn)):
            _watch(run, job, run.gathered[index], 1)
    need(run, job, 0)
    _watch_job(run, job)


@kernel
def give_up(run: Run, job: int, ending: int) -> None:
    """End a job unfinished. Its containers are released as their work ends."""
    close_job(run, job, ending)
    if not run.work.release_each:
        for index in range(gather_held(run, job)):
            _watch(run, job, run.gathered[index], 1)
