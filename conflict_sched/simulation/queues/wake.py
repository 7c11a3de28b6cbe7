"""A job that has no container and no room sleeps, until room that it could use is released.

Room is earmarked for each job that is woken, so that one release does not wake them all. That
keeps no rival from claiming it. After the job's attempt, what it has left wakes the next.
"""

import math

import numpy as np

from conflict_sched.cluster.cell import fits, has_enough, permits
from conflict_sched.cluster.fit import DOWN, fits_in, slots_in
from conflict_sched.compiled.heap import earlier
from conflict_sched.compiled.kernels import FloatHook, call, hook, inline, kernel, notify
from conflict_sched.compiled.state import Flags, Int32s, IntGrid, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.simulation.events import WAKE, handle, schedule
from conflict_sched.simulation.jobs.queue import enqueue
from conflict_sched.simulation.queues.sleepers import Sleepers, add, empty_sleepers, remove
from conflict_sched.simulation.snapshots import learn
from conflict_sched.simulation.state import NONE, Run, listen

_PLENTY = 1 << 62


class _Earmarks(Table):
    machine: Int32s
    containers: Ints


class _Waker(State):
    run: Run
    groups: list[Sleepers]  # ranks compare only among schedulers that have the same queue
    group: Ints  # of each scheduler, or NONE if its jobs do not sleep
    share: FloatHook  # (job, 0) returns what to add to its rank now
    asleep: int
    due: bool

    changed: Int32s  # the first `changes` are the machines that may have room for a sleeper
    changes: int
    is_changed: Flags

    earmarks: _Earmarks
    first_earmark: Ints  # of each job
    earmark_count: Ints
    woken: int  # jobs that have earmarks
    earmarked: IntGrid  # by machine and resource

    most: IntGrid  # one row, which bounds what a sleeper could have, like a row of `Sleepers.least`
    room: IntGrid  # one row of scratch
    stack: Ints


def install_waker(run: Run, group: Ints, owners: Ints, share: FloatHook) -> None:
    jobs, free, count = run.jobs, run.cell.free, len(run.jobs.submit)
    together = np.where(jobs.gang, jobs.tasks, 1)
    total = np.minimum(jobs.shape[:, 0] * together.astype(float) * (1 - 1e-12), _PLENTY)
    needs = np.column_stack([jobs.shape, total.astype(np.int64)])
    # What a job may evict goes by its priority or its scheduler.
    traits = [together, jobs.constraint, owners, jobs.priority, jobs.scheduler]
    traits = traits if run.evictable.function else traits[:3]
    waker = _Waker(
        run=run,
        groups=[empty_sleepers(run.retries, needs, traits) for _ in range(group.max() + 1)],
        group=group,
        share=share,
        changed=np.zeros(len(free)),
        is_changed=np.zeros(len(free)),
        earmarks=_Earmarks(),
        first_earmark=np.zeros(count),
        earmark_count=np.zeros(count),
        earmarked=np.zeros_like(free),
        most=np.zeros((1, needs.shape[1])),
        room=np.zeros((1, free.shape[1])),
        stack=np.zeros(128),
    )
    run.retries.sleep = hook(_sleep, waker)
    handle(run, WAKE, hook(_wake, waker))
    listen(
        run,
        released=hook(_released, waker),
        switched=hook(_mark, waker),
        concluded=hook(_concluded, waker),
    )


def _sleep(waker: _Waker, job: int) -> int:
    run, progress = waker.run, waker.run.progress
    group = waker.group[run.jobs.scheduler[job]]
    # Where nothing runs, no release will come. A job that holds room must count its patience.
    if group == NONE or progress.holding == 0 or progress.held[job] + progress.promised[job] > 0:
        return 0
    if progress.shape[job, 0] != run.jobs.shape[job, 0] or _has_room(waker, job, False):
        return 0
    add(waker.groups[group], job)
    waker.asleep += 1
    run.retries.pending[job], run.retries.delay[job] = True, 0.0
    return 1


def _released(waker: _Waker, job: int, machine: int) -> int:
    return _mark(waker, machine)


@inline
def _mark(waker: _Waker, machine: int) -> int:
    if waker.asleep > 0 and not waker.is_changed[machine]:
        waker.is_changed[machine], waker.changed[waker.changes] = True, machine
        waker.changes += 1
        if not waker.due:
            waker.due = True
            schedule(waker.run, waker.run.now, WAKE, 0, 0, 0)
    return 0


def _concluded(waker: _Waker, scheduler: int) -> int:
    _lift_earmarks(waker, waker.run.schedulers[scheduler].decision.job)
    return 0


def _wake(waker: _Waker, _: int) -> int:
    run = waker.run
    job = _next_to_wake(waker)
    while job != NONE:
        _earmark(waker, job)
        state = run.schedulers[run.jobs.scheduler[job]]
        kept = state.kept
        _rouse(waker, job)
        if state.blocks and state.kept > kept:  # it is behind another, and will not use the room
            _lift_earmarks(waker, job)
        job = _next_to_wake(waker)
    for group in range(len(waker.groups) if run.progress.holding + waker.woken == 0 else 0):
        while waker.groups[group].first[1] != NONE:  # to machines that are down, for good or not
            _rouse(waker, waker.groups[group].first[1])
    for change in range(waker.changes):
        waker.is_changed[waker.changed[change]] = False
    waker.changes, waker.due = 0, False
    notify(run.listeners.freed, 0)
    return 0


@kernel
def _rouse(waker: _Waker, job: int) -> None:
    remove(waker.groups[waker.group[waker.run.jobs.scheduler[job]]], job)
    waker.asleep -= 1
    enqueue(waker.run, job)


@kernel
def _next_to_wake(waker: _Waker) -> int:
    """Of each group's first job that has room, the oldest."""
    if waker.asleep == 0:
        return NONE
    cell, most, oldest = waker.run.cell, waker.most, NONE
    evicts = waker.run.evictable.function != 0
    for resource in range(cell.total.size):
        most[0, resource] = _PLENTY if evicts else DOWN
        for machine in waker.changed[: waker.changes]:
            spare = cell.free[machine, resource] - waker.earmarked[machine, resource]
            most[0, resource] = max(most[0, resource], spare, min(cell.free[machine, resource], 0))
    most[0, cell.total.size] = _PLENTY if evicts else cell.total[0] - cell.used[0]
    for group in range(len(waker.groups)):
        job = _first_with_room(waker, waker.groups[group])
        oldest = job if oldest == NONE or NONE < job < oldest else oldest
    return oldest


@kernel
def _first_with_room(waker: _Waker, sleepers: Sleepers) -> int:
    rank, order, stack = waker.run.retries.rank, waker.run.retries.order, waker.stack
    best, best_rank, best_order, depth, stack[0] = NONE, math.inf, _PLENTY, 1, 1
    while depth > 0:
        depth -= 1
        node = stack[depth]
        job = sleepers.first[node]
        if job == NONE or not earlier(rank[job], order[job], best_rank, best_order):
            continue
        if not fits_in(waker.most, 0, sleepers.least[node], 1):
            continue
        if node < sleepers.leaves:
            ahead = 2 * node + (sleepers.first[2 * node] != job)
            stack[depth], stack[depth + 1], depth = ahead ^ 1, ahead, depth + 2
            continue
        own = rank[job] + call(waker.share, job, 0)
        if earlier(own, order[job], best_rank, best_order) and _has_room(waker, job, True):
            best, best_rank, best_order = job, own, order[job]
    return best


@inline
def _slots(waker: _Waker, job: int, machine: int, waking: bool) -> int:
    run, room, shape = waker.run, waker.room, waker.run.jobs.shape[job]
    evicts = run.evictable.function != 0
    if not fits(run.cell, machine, shape, 0 if evicts else 1):
        return 0
    if not permits(run.cell, run.jobs.constraint[job], machine):
        return 0
    call(run.evictable, job, machine)
    for resource in range(shape.size):
        amount = run.cell.free[machine, resource] + run.evictable_room[resource]
        room[0, resource] = max(amount - waking * waker.earmarked[machine, resource], 0)
    return slots_in(room, 0, shape)


@kernel
def _has_room(waker: _Waker, job: int, waking: bool) -> bool:
    """Whether the job could start. If it is `waking`, the room must be new and not earmarked."""
    run = waker.run
    needed = run.jobs.tasks[job] if run.jobs.gang[job] else 1
    if not (run.evictable.function or has_enough(run.cell, run.jobs.shape[job], needed)):
        return False
    anywhere = needed > 1 or not waking
    for place in range(waker.changed.size if anywhere else waker.changes):
        needed -= _slots(waker, job, place if anywhere else waker.changed[place], waking)
        if needed <= 0:
            return True
    return False


@kernel
def _earmark(waker: _Waker, job: int) -> None:
    """As much as the job could take. Its scheduler is shown those machines, in any view."""
    run, earmarks = waker.run, waker.earmarks
    left, shape = run.jobs.tasks[job], run.jobs.shape[job]
    anywhere, first = run.jobs.gang[job] and left > 1, earmarks.count
    for place in range(waker.changed.size if anywhere else waker.changes):
        machine = place if anywhere else waker.changed[place]
        containers = min(_slots(waker, job, machine, True), left)
        if containers > 0:
            row = append(earmarks, 1)
            earmarks.machine[row], earmarks.containers[row] = machine, containers
            for resource in range(shape.size):
                waker.earmarked[machine, resource] += containers * shape[resource]
            left -= containers
            if left == 0:
                break
    waker.first_earmark[job], waker.earmark_count[job] = first, earmarks.count - first
    waker.woken += 1
    learn(run, run.jobs.scheduler[job], earmarks.machine[first:], earmarks.count - first)


@kernel
def _lift_earmarks(waker: _Waker, job: int) -> None:
    earmarks, shape, first = waker.earmarks, waker.run.jobs.shape[job], waker.first_earmark[job]
    for row in range(first, first + waker.earmark_count[job]):
        for resource in range(shape.size):
            amount = earmarks.containers[row] * shape[resource]
            waker.earmarked[earmarks.machine[row], resource] -= amount
        _mark(waker, earmarks.machine[row])
    waker.woken -= waker.earmark_count[job] > 0
    waker.earmark_count[job] = 0
    if waker.woken == 0:
        earmarks.count = 0
