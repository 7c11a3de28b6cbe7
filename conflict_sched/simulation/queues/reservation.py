"""The room that is kept for the head of a line. It comes from estimates, never true durations.

A running job is expected to take its estimate for each wave of tasks on the most containers that it
has held, with any slow-down and transfer time. The reservation takes first room that is busy now,
then room that is partly busy, then free room, each from the lowest-numbered machine up.
"""

import math

import numpy as np

from conflict_sched.cluster.cell import device_columns, slots_in_room
from conflict_sched.cluster.devices import pieces
from conflict_sched.cluster.fit import slots_in
from conflict_sched.cluster.requests import fits_on, slots_on
from conflict_sched.cluster.room import add_room, copy_room
from conflict_sched.commit.claims import RESERVED
from conflict_sched.compiled.heap import Heap, pop, push
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Int32s, IntGrid, Ints, State
from conflict_sched.schedulers.decision import decision_time
from conflict_sched.schedulers.preemption.rights import may_evict, may_preempt
from conflict_sched.simulation.core.claims import gather_held
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.pace import stretch_on, transfer_to
from conflict_sched.simulation.core.state import Run

#: The order in which the head's containers are given the room that is free at the shadow time.
_BUSY, _PARTLY_BUSY, _FREE = range(3)


class Reservation(State):
    run: Run
    #: Where all containers are alike and may go anywhere, the cell is one pool of so many slots.
    #: Counting then answers most questions, which on a large cell is far quicker.
    pool: int
    ends: Heap  # of jobs, and of claims on an offer as -1 - claim
    oldest_pending: int

    # What it was made for:
    head: int
    changes: int  # of the cell
    pending: int
    by_machine: bool

    shadow: float  # the earliest time at which the head is expected to have room
    free_slots: int  # of a pool, now
    spare_slots: int  # beside the head's, then
    # If `by_machine`:
    future: IntGrid  # what is free then
    spare: IntGrid  # what is free both now and, beside the head, then
    reserved: Ints  # the head's containers on each machine
    machines: Int32s  # the first `count` have any
    count: int
    freed: IntGrid  # one row of scratch


def empty_reservation(run: Run, is_pool: bool) -> Reservation:
    free = run.cell.free
    return Reservation(
        run=run,
        pool=slots_in(run.bare.free, slice(None), run.jobs.shape[0]).sum()
        if is_pool and run.cell.device == 0
        else 0,
        ends=Heap(),
        head=NONE,
        future=np.empty_like(free),
        spare=np.empty_like(free),
        reserved=np.zeros(len(free)),
        machines=np.zeros(len(free)),
        freed=free[:1].copy(),
    )


@kernel
def longest_stay(run: Run, job: int) -> float:
    """From the start of its decision to its end, whatever size it gets and wherever it runs."""
    jobs, shape = run.jobs, run.smallest.shape[job]
    work = longest = jobs.estimate[job] * (1 if jobs.gang[job] else jobs.tasks[job])
    if run.pace.varies:
        longest = 0.0
        for machine in run.cell.machines:
            if fits_on(run.bare, run.bare.capacity, machine, shape, jobs.constraint[job]):
                longest = max(longest, _time_on(run, job, machine + 0, shape[0], work))
    deciding = decision_time(jobs, job, jobs.tasks[job]) + run.lag + run.service_time
    return deciding + run.pace.startup + longest


@inline
def _time_on(run: Run, job: int, machine: int, cpu: int, work: float) -> float:
    return transfer_to(run.pace, job, machine) + work * stretch_on(run.pace, job, machine, cpu)


@kernel
def expected_end(run: Run, job: int) -> float:
    progress = run.progress
    longest = work = run.jobs.estimate[job] * math.ceil(run.jobs.tasks[job] / progress.widest[job])
    if run.pace.varies:
        longest = 0.0
        for index in range(gather_held(run, job)):
            machine = run.claims.machine[run.gathered[index]] + 0
            longest = max(longest, _time_on(run, job, machine, progress.shape[job, 0], work))
    return max(progress.placed[job] + run.pace.startup + longest, run.now)


@kernel
def reserve(reservation: Reservation, head: int, by_machine: bool) -> None:
    """Bring it up to date. Outside a pool it is always made `by_machine`."""
    run, by_machine = reservation.run, by_machine or reservation.pool == 0
    is_current = (
        reservation.head == head
        and reservation.changes == run.cell.changes
        and reservation.pending == run.claims.count + run.progress.all_pending
        and reservation.shadow > run.now
    )
    if not is_current or (by_machine and not reservation.by_machine):
        reservation.head, reservation.changes = head, run.cell.changes
        reservation.pending = run.claims.count + run.progress.all_pending
        reservation.by_machine = by_machine
        _find_shadow(reservation)
        if by_machine:
            _choose_machines(reservation)


@kernel
def _find_shadow(reservation: Reservation) -> None:
    run, ends, head = reservation.run, reservation.ends, reservation.head
    progress, together = run.progress, run.smallest.together[head]
    evicts = may_preempt(run.rights, head, run.smallest.shape[head], together)
    ends.count, reservation.free_slots = 0, reservation.pool
    for job in progress.holders[: progress.holding]:
        is_victim = evicts and may_evict(run.rights, head, job)
        push(ends, run.now if is_victim else expected_end(run, job), job, job)
        reservation.free_slots -= progress.held[job]
    slots = _slots_now(reservation) if reservation.by_machine else reservation.free_slots
    spare, shadow = slots - together, run.now
    while ends.count > 0 and (spare < 0 or ends.time[0] <= shadow):
        shadow, ending = ends.time[0], pop(ends)
        if ending < 0:
            spare += _add_room(reservation, run.claims.job[-1 - ending] + 0, -1 - ending, 1)
        elif reservation.by_machine:
            for index in range(gather_held(run, ending)):
                spare += _add_room(reservation, ending, run.gathered[index], 1)
        else:
            spare += progress.held[ending]
    reservation.shadow, reservation.spare_slots = shadow if spare >= 0 else math.inf, spare


@inline
def _slots(reservation: Reservation, room: IntGrid, machine: int) -> int:
    run, head = reservation.run, reservation.head
    return slots_on(run.cell, room, machine, run.smallest.shape[head], run.jobs.constraint[head])


@kernel
def _slots_now(reservation: Reservation) -> int:
    """Make `future` and `spare` what is free now. Claims on an offer have all but started."""
    run, slots = reservation.run, 0
    free, claims, future = run.cell.free, run.claims, reservation.future
    for machine in range(free.shape[0]):
        copy_room(future, machine, free, machine)
    first, reservation.oldest_pending = reservation.oldest_pending, claims.count
    if run.progress.all_pending > 0:
        for claim in range(claims.count - 1, first - 1, -1):
            if claims.state[claim] == RESERVED:
                job, reservation.oldest_pending = claims.job[claim] + 0, claim
                _add_room(reservation, job, claim, -1)
                push(reservation.ends, run.now + longest_stay(run, job), job, -1 - claim)
    for machine in range(free.shape[0]):
        copy_room(reservation.spare, machine, future, machine)
        slots += _slots(reservation, future, machine)
    return slots


@kernel
def _add_room(reservation: Reservation, job: int, claim: int, sign: int) -> int:
    """Add a claim's room to `future`. Returns the slots that the head gains."""
    run = reservation.run
    machine, shape = run.claims.machine[claim] + 0, run.progress.shape[job]
    before = _slots(reservation, reservation.future, machine)
    add_room(run.cell, reservation.future, machine, shape, run.claims.devices[claim], sign)
    return _slots(reservation, reservation.future, machine) - before


@kernel
def _choose_machines(reservation: Reservation) -> None:
    """Reserve as little as it can of what is free now, and take that out of `spare`."""
    run, reserved, head = reservation.run, reservation.reserved, reservation.head
    for machine in reservation.machines[: reservation.count]:
        reserved[machine] = 0
    left = run.smallest.together[head] if reservation.shadow < math.inf else 0
    reservation.count = 0
    for kind in range(_FREE + 1):
        for machine in range(reserved.size):
            if left == 0:
                break
            more = min(_slots_of_kind(reservation, machine, kind) - reserved[machine], left)
            if more > 0:
                if reserved[machine] == 0:
                    reservation.machines[reservation.count] = machine
                    reservation.count += 1
                reserved[machine], left = reserved[machine] + more, left - more
    shape, spare = run.smallest.shape[head], reservation.spare
    for machine in reservation.machines[: reservation.count]:
        for resource in range(shape.size):
            beside = reservation.future[machine, resource] - reserved[machine] * shape[resource]
            spare[machine, resource] = min(spare[machine, resource], beside)
        if run.cell.device > 0:
            _reserve_devices(reservation, machine + 0)


@kernel
def _reserve_devices(reservation: Reservation, machine: int) -> None:
    """Each of the head's devices is the one of which it keeps least from others now."""
    cell = reservation.run.cell
    needed, piece = pieces(reservation.run.smallest.shape[reservation.head, cell.gpu], cell.device)
    then = reservation.future[machine, device_columns(cell)]
    spare = reservation.spare[machine, device_columns(cell)]
    for _ in range(needed * reservation.reserved[machine]):
        best, least = 0, cell.device + 1
        for number in range(then.size):
            kept = max(spare[number] - (then[number] - piece), 0)
            if then[number] >= piece and kept < least:
                best, least = number, kept
        then[best] -= piece
        spare[best] = min(spare[best], then[best])


@inline
def _slots_of_kind(reservation: Reservation, machine: int, kind: int) -> int:
    """The head's slots on a machine at the shadow time that are of this kind or an earlier one."""
    future, now, freed = reservation.future, reservation.spare, reservation.freed
    slots = _slots(reservation, future, machine)
    if slots == 0 or kind == _FREE:
        return slots
    if kind == _PARTLY_BUSY:
        return slots - _slots(reservation, now, machine)
    for resource in range(freed.shape[1]):
        freed[0, resource] = future[machine, resource] - now[machine, resource]
    run = reservation.run
    return min(slots_in_room(run.cell, freed, 0, run.smallest.shape[reservation.head]), slots)
