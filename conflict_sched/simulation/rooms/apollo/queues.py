"""Apollo's queued claims, which start in order, each as soon as it fits."""

import math

import numpy as np

from conflict_sched.cluster.cell import Cell, adjust, by_resource, empty_cell, fits, touch
from conflict_sched.cluster.fit import DOWN
from conflict_sched.commit.claims import ON_MACHINE
from conflict_sched.commit.transaction import Transaction
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Flags, Floats, Ints, State
from conflict_sched.compiled.table import Table
from conflict_sched.scenario.tables.simulation import FIRST_DELAY
from conflict_sched.simulation.core.claims import add_pending, is_pending, is_running, lapse
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.core.tasks import redeem
from conflict_sched.simulation.core.waiting import requeue
from conflict_sched.simulation.rooms.machine_queue import (
    MachineQueues,
    empty_machine_queues,
    keep_up,
    line_up,
    mark,
    take_out,
)


class Notes(Table):
    """A row for each claim."""

    pace: Floats  # once it runs: the share of its room that it is expected to release a second
    joined: Floats  # its queue, or NaN if it had no need to. The rest is for those that had
    due: Floats
    duplicate: Flags
    twin: Ints  # whichever of the two starts first cancels the other
    sibling: Ints  # the job's next


class Queues(State):
    run: Run
    notes: Notes
    first_claim: Ints  # of each job
    on_machines: MachineQueues
    #: What each machine publishes. First comes its room, less the resources that are queued for,
    #: and then how much of each resource its containers are expected to release a second.
    loads: Cell
    queued: Cell  # `free` holds the queued demand


def empty_queues(run: Run) -> Queues:
    return Queues(
        run=run,
        notes=Notes(),
        first_claim=np.full(len(run.jobs.submit), NONE),
        on_machines=empty_machine_queues(run),
        loads=empty_loads(run),
        queued=empty_cell(np.zeros_like(run.cell.free)),
    )


def empty_loads(run: Run) -> Cell:
    return empty_cell(np.hstack([run.cell.capacity, np.zeros_like(by_resource(run.cell))]))


@inline
def expected_run_time(run: Run, job: int, containers: int) -> float:
    working = run.jobs.estimate[job] * math.ceil(run.jobs.tasks[job] / containers)
    return max(run.pace.startup + working, 1.0)


@inline
def is_overdue(run: Run, claim: int) -> bool:
    """Such a claim keeps its place, but stands for no container, so its job asks for another."""
    return is_pending(run, claim) and run.claims.covers[claim] == 0


@inline
def _add_notes(queues: Queues) -> None:
    first = keep_up(queues.notes, queues.run)
    queues.notes.joined[first : queues.notes.count] = math.nan


@kernel
def count_running(queues: Queues, claim: int) -> None:
    """A container has started or stopped."""
    run, job, machine = queues.run, queues.run.claims.job[claim], queues.run.claims.machine[claim]
    shape, change = run.progress.shape[job], 1 if is_running(run, claim) else -1
    if change > 0:
        _add_notes(queues)
        queues.notes.pace[claim] = 1 / expected_run_time(run, job, run.progress.target[job])
    for resource in range(shape.size):
        rate = int(shape[resource] * queues.notes.pace[claim])
        queues.loads.free[machine, run.cell.free.shape[1] + resource] += change * rate
    mark(queues.on_machines, machine)


@kernel
def join(queues: Queues, plan: Transaction, machine: int, due: float, twin: int) -> None:
    notes, run, job = queues.notes, queues.run, plan.job
    claim = add_pending(run, job, machine, ON_MACHINE, 1)
    _add_notes(queues)
    notes.joined[claim], notes.due[claim] = run.now, due
    notes.duplicate[claim], notes.twin[claim] = twin != NONE, twin
    if twin != NONE:
        notes.twin[twin] = claim
    notes.sibling[claim], queues.first_claim[job] = queues.first_claim[job], claim
    line_up(queues.on_machines, claim, machine)
    adjust(queues.queued, machine, plan.shape, -1)
    mark(queues.on_machines, machine)


@kernel
def _leave(queues: Queues, claim: int) -> None:
    claims, twin = queues.run.claims, queues.notes.twin
    if twin[claim] != NONE:
        twin[twin[claim]] = NONE
    adjust(queues.queued, claims.machine[claim], queues.run.progress.shape[claims.job[claim]], 1)
    mark(queues.on_machines, claims.machine[claim])


@inline
def _cancel(queues: Queues, claim: int) -> None:
    _leave(queues, claim)
    lapse(queues.run, claim)


@kernel
def cancel_all(queues: Queues, job: int) -> None:
    claim, queues.first_claim[job] = queues.first_claim[job], NONE
    while claim != NONE:
        if is_pending(queues.run, claim):
            _cancel(queues, claim)
        claim = queues.notes.sibling[claim]


def serve(queues: Queues, _: int) -> int:
    """Start what now fits on the marked machines, and publish their state."""
    run, on_machines = queues.run, queues.on_machines
    while on_machines.changes > 0:
        on_machines.changes -= 1
        machine = on_machines.changed[on_machines.changes]
        _drain(queues, machine)
        _publish(queues, machine)
        on_machines.is_changed[machine] = False
    for resource in range(run.cell.total.size):
        run.public.used[resource] = run.cell.used[resource]
        run.public.total[resource] = run.cell.total[resource]
    return 0


@kernel
def _drain(queues: Queues, machine: int) -> None:
    run, on_machines = queues.run, queues.on_machines
    while on_machines.head[machine] != NONE:
        claim = on_machines.head[machine]
        job = int(run.claims.job[claim])
        if not is_pending(run, claim):
            take_out(on_machines, claim, NONE)
        elif run.cell.free[machine, 0] == DOWN:
            _cancel(queues, claim)
            requeue(run, job, FIRST_DELAY)
        elif fits(run.cell, machine, run.progress.shape[job], 1):
            twin = queues.notes.twin[claim]
            _leave(queues, claim)
            if twin != NONE:
                _cancel(queues, twin)
            redeem(run, claim, 1, NONE)
        else:
            return


@inline
def _publish(queues: Queues, machine: int) -> None:
    public, free = queues.run.public, queues.run.cell.free
    empty = queues.on_machines.head[machine] == NONE
    for resource in range(free.shape[1]):
        amount = free[machine, resource]
        # Nothing may pass the queue, so a machine that has one has no room.
        public.free[machine, resource] = amount if empty else min(amount, 0)
        queues.loads.free[machine, resource] = amount - queues.queued.free[machine, resource]
    touch(public, machine)
    touch(queues.loads, machine)
