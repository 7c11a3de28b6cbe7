"""EASY backfilling: a job may pass the head of its line if, by the estimates, it cannot delay it.

The head's shadow time is the earliest at which the running jobs' ends leave room for it. The spare
is how many more of its containers would fit then. Both come from estimates, never true durations.
"""

import math

import numpy as np

from conflict_sched.cluster.cell import has_enough, permits
from conflict_sched.cluster.fit import slots_in
from conflict_sched.compiled.heap import Heap, pop, push
from conflict_sched.compiled.kernels import hook, inline, kernel
from conflict_sched.compiled.state import IntGrid, State
from conflict_sched.schedulers.decision import decision_time
from conflict_sched.simulation.jobs.life import gather_held
from conflict_sched.simulation.jobs.queue import could_start
from conflict_sched.simulation.queues.line import KEPT, Lines
from conflict_sched.simulation.state import NONE, Run


class _Reservation(State):
    lines: Lines
    run: Run
    #: Where all containers are alike and may go anywhere, the cell is one pool of so many slots.
    pool: int
    ends: Heap
    future: IntGrid  # what would be free

    head: int
    changes: int  # of the cell, when it was made
    shadow: float
    spare: int


def install_backfilling(lines: Lines, is_pool: bool) -> None:
    run = lines.run
    slots = slots_in(run.bare.free, slice(None), run.jobs.shape[0]).sum() if is_pool else 0
    reservation = _Reservation(
        lines=lines,
        run=run,
        pool=slots,
        ends=Heap(),
        future=np.empty_like(run.cell.free),
        head=NONE,
    )
    lines.backfill = hook(_first_to_pass, reservation)


def _first_to_pass(reservation: _Reservation, head: int) -> int:
    run, lines = reservation.run, reservation.lines
    jobs, job = run.jobs, lines.behind[head]
    while job < lines.stage.size:
        together = jobs.tasks[job] if jobs.gang[job] else 1
        if lines.stage[job] == KEPT and has_enough(run.cell, run.progress.shape[job], together):
            _reserve(reservation, head)
            if _is_harmless(reservation, job) and could_start(run, run.cell, job):
                return job
        job = lines.behind[job]
    return NONE


@inline
def _is_harmless(reservation: _Reservation, job: int) -> bool:
    """Whatever size it is given, and wherever it is placed."""
    run, jobs, shapes = reservation.run, reservation.run.jobs, reservation.run.progress.shape
    tasks = jobs.tasks[job]
    start = run.now + decision_time(jobs, job, tasks)
    if start + jobs.estimate[job] * (1 if jobs.gang[job] else tasks) <= reservation.shadow:
        return True
    displaced = 0  # containers of the head, at most, by one of the job's
    for resource in range(shapes.shape[1]):
        size = shapes[reservation.head, resource]
        if size > 0:
            displaced = max(displaced, (shapes[job, resource] + size - 1) // size)
    return float(displaced) * tasks <= reservation.spare


@inline
def _reserve(reservation: _Reservation, head: int) -> None:
    run = reservation.run
    is_current = reservation.head == head and reservation.changes == run.cell.changes
    if not is_current or reservation.shadow <= run.now:
        reservation.head, reservation.changes = head, run.cell.changes
        _find_shadow(reservation)


@kernel
def _find_shadow(reservation: _Reservation) -> None:
    run, ends, head = reservation.run, reservation.ends, reservation.head
    jobs, progress, ends.count, held = run.jobs, run.progress, 0, 0
    for job in progress.holders[: progress.holding]:
        waves = 1 if jobs.gang[job] else math.ceil(jobs.tasks[job] / progress.held[job])
        push(ends, max(progress.placed[job] + jobs.estimate[job] * waves, run.now), job, job)
        held += progress.held[job]
    spare = reservation.pool - held if reservation.pool else _slots_now(reservation)
    spare, shadow = spare - (jobs.tasks[head] if jobs.gang[head] else 1), run.now
    while ends.count > 0 and (spare < 0 or ends.time[0] <= shadow):
        shadow, job = ends.time[0], pop(ends)
        spare += progress.held[job] if reservation.pool else _slots_freed(reservation, job)
    reservation.shadow, reservation.spare = shadow if spare >= 0 else math.inf, spare


@inline
def _slots(reservation: _Reservation, machine: int) -> int:
    run, head = reservation.run, reservation.head
    allowed = permits(run.cell, run.jobs.constraint[head], machine)
    return slots_in(reservation.future, machine, run.progress.shape[head]) if allowed else 0


@kernel
def _slots_now(reservation: _Reservation) -> int:
    free, slots = reservation.run.cell.free, 0
    for machine in range(free.shape[0]):
        for resource in range(free.shape[1]):
            reservation.future[machine, resource] = free[machine, resource]
        slots += _slots(reservation, machine)
    return slots


@kernel
def _slots_freed(reservation: _Reservation, job: int) -> int:
    run, slots = reservation.run, 0
    shape = run.progress.shape[job]
    for index in range(gather_held(run, job)):
        machine = int(run.work.containers.machine[run.work.rows[index]])
        slots -= _slots(reservation, machine)
        for resource in range(shape.size):
            reservation.future[machine, resource] += shape[resource]
        slots += _slots(reservation, machine)
    return slots
