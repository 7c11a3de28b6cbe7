"""What a pass starts.

The main pass starts jobs in order until one cannot start, which closes its partition's machines.
The backfill pass reserves machines for each job that cannot start, and starts any that is expected
to end before its machines are needed.
"""

import math

from conflict_sched.cluster.cell import has_enough
from conflict_sched.cluster.fit import fits_in
from conflict_sched.cluster.requests import could_fit_on, slots_on
from conflict_sched.cluster.room import add_room, copy_room
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import FlagGrid, Flags, Floats, Int32s, IntGrid, Ints, State
from conflict_sched.schedulers.preemption.rights import OWN, may_evict, may_preempt
from conflict_sched.simulation.core.claims import gather_held
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.queues.slurm.order import (
    Order,
    close_pass,
    let_go,
    merge_lane,
    open_pass,
    read_next,
)
from conflict_sched.simulation.queues.slurm.plan import Plan, clear, reserve

NO_PASS, MAIN, FULL, BACKFILL = range(4)


class Pass(State):
    """A scheduler's pass in hand. It goes on after each attempt, from where it was."""

    run: Run
    order: Order
    plan: Plan
    kind: int
    queue_depth: int
    most_tested: int
    # For each job:
    partition: Ints
    length: Floats  # for which it is expected to hold its room
    # For each partition:
    members: FlagGrid
    group: Ints  # the same for those that share machines, directly or through others
    is_closed: Flags
    is_waiting: Flags  # scratch

    open: int  # partitions that have jobs, and that the main pass has not closed
    is_cut_short: bool  # the last main pass reached its depth with some still open
    # Rows of `Order.read`, in a backfill pass:
    hopeful: int  # those before it have been started, or could not start now
    planned: Ints  # for each group: its jobs before this one have had their reservations
    least: Ints  # that any of them needs
    roomy: Int32s  # the first `count` have that much free
    count: int


@kernel
def begin(state: Pass, kind: int) -> None:
    order, state.kind = state.order, kind
    open_pass(order)
    clear(state.plan)
    if kind == BACKFILL:
        _read_ahead(state)
        return
    state.open, state.is_cut_short = 0, False
    for lane in order.lanes.number[: order.lanes.count]:
        state.is_waiting[state.partition[order.priorities.top[lane]]] = False
    for lane in order.lanes.number[: order.lanes.count]:
        partition = state.partition[order.priorities.top[lane]]
        state.open += not state.is_waiting[partition]
        state.is_waiting[partition], state.is_closed[partition] = True, False


@kernel
def next_job(state: Pass) -> int:
    """The next to decide on, or NONE once the pass is over."""
    job = _next_backfilled(state) if state.kind == BACKFILL else _next_in_order(state)
    if job == NONE:
        close_pass(state.order)
        state.kind = NO_PASS
    return job


@inline
def is_kept_from(state: Pass, job: int, machine: int) -> bool:
    return bool(state.plan.free_until[machine] <= state.run.now + state.length[job])


@kernel
def _fits(state: Pass, job: int, room: IntGrid, machines: Int32s) -> bool:
    """Whether the job could start on those of some machines that the pass has left it."""
    needs, left = state.run.smallest, state.run.smallest.together[job]
    for machine in machines:
        if not is_kept_from(state, job, machine):
            left -= slots_on(state.run.cell, room, machine, needs.shape[job], needs.constraint[job])
            if left <= 0:
                return True
    return False


@inline
def _could_start(state: Pass, job: int, machines: Int32s) -> bool:
    cell, needs = state.run.cell, state.run.smallest
    has_total = has_enough(cell, needs.shape[job], needs.together[job])
    return has_total and _fits(state, job, cell.free, machines)


@inline
def _next_in_order(state: Pass) -> int:
    order, machines = state.order, state.run.cell.machines
    while state.open > 0 and order.merging.count > 0:
        if state.kind == MAIN and order.read.count > state.queue_depth:
            state.is_cut_short = True
            break
        job = read_next(order)
        partition = state.partition[job]
        if not state.is_closed[partition]:
            if _could_start(state, job, machines) or _must_be_tried(state, job):
                merge_lane(order, order.priorities.lane[job])
                return let_go(order, order.read.count - 1)
            _close(state, partition)
        if state.kind == MAIN:  # the jobs of a closed partition count towards its depth
            merge_lane(order, order.priorities.lane[job])
    return NONE


@inline
def _close(state: Pass, partition: int) -> None:
    state.is_closed[partition], state.open = True, state.open - 1
    if state.open > 0:
        state.plan.is_marked = True
        for machine in range(state.members.shape[1]):
            if state.members[partition, machine]:
                state.plan.free_until[machine] = -math.inf


@kernel
def _must_be_tried(state: Pass, job: int) -> bool:
    """It may evict enough, or else its machines are down.

    In the second case its attempt puts it to sleep or ends it, and it holds up nobody meanwhile.
    """
    run, room = state.run, state.plan.forecast.future
    cell, shape, left = run.cell, run.smallest.shape[job], run.smallest.together[job]
    if run.returns + run.usable.changes > 0:
        for machine in cell.machines:
            if could_fit_on(cell, machine, shape, run.smallest.constraint[job]):
                left -= slots_on(cell, cell.capacity, machine, shape, run.smallest.constraint[job])
        if left > 0:
            return True
    if not may_preempt(run.rights, job, shape, run.smallest.together[job]):
        return False
    for machine in range(room.shape[0]):
        copy_room(room, machine, cell.free, machine)
    for holder in run.progress.holders[: run.progress.holding]:
        # The cell cannot tell whom a user's policy would evict.
        is_victim = run.rights.rule == OWN or may_evict(run.rights, job, holder)
        for claim in run.gathered[: gather_held(run, holder) if is_victim else 0]:
            machine, devices = run.claims.machine[claim] + 0, run.claims.devices[claim]
            add_room(cell, room, machine, run.progress.shape[holder], devices, 1)
    return _fits(state, job, room, cell.machines)


@inline
def _read_ahead(state: Pass) -> None:
    order, cell, least = state.order, state.run.cell, state.least
    least[:], state.planned[:], state.hopeful, state.count = 1 << 62, 0, 0, 0
    while order.read.count < state.most_tested and order.merging.count > 0:
        job = read_next(order)
        merge_lane(order, order.priorities.lane[job])
        for resource in range(least.size):
            least[resource] = min(least[resource], state.run.smallest.shape[job, resource])
    for machine in range(cell.free.shape[0] if order.read.count else 0):
        state.roomy[state.count] = machine
        state.count += fits_in(cell.free, machine, least, 1)


@inline
def _next_backfilled(state: Pass) -> int:
    """Reservations last only for the pass. So they are made only while a later job could start,
    and only for the jobs that could want its machines."""
    read = state.order.read
    while state.hopeful < read.count:
        hopeful = read.number[state.hopeful]
        if not _could_start(state, hopeful, state.roomy[: state.count]):
            state.hopeful += 1
            continue
        group = state.group[state.partition[hopeful]]
        row = state.planned[group]
        while read.number[row] == NONE or state.group[state.partition[read.number[row]]] != group:
            row += 1
        state.planned[group] = row + 1
        if row == state.hopeful:
            state.hopeful += 1
            return let_go(state.order, row)
        reserve(state.plan, read.number[row], state.length[read.number[row]])
    return NONE
