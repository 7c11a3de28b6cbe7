"""Apollo's queued claims, which start in order, each as soon as it fits."""

import math

import numpy as np

from conflict_sched.cluster.cell import Cell, adjust, empty_cell, fits, touch
from conflict_sched.cluster.fit import DOWN
from conflict_sched.commit.transaction import Transaction
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Flags, Floats, Int8s, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.scenario.tables.simulation import FIRST_DELAY
from conflict_sched.simulation.architectures.machine_queues import (
    MachineQueues,
    empty_machine_queues,
    line_up,
    mark,
    new_entry,
    start_one,
    take_out,
)
from conflict_sched.simulation.jobs.life import promise
from conflict_sched.simulation.jobs.retry import requeue
from conflict_sched.simulation.state import NONE, Run

#: An OVERDUE claim keeps its place, but no longer counts as promised, so its job asks for another.
WAITING, OVERDUE, STARTED, CANCELLED = range(4)


class Claims(Table):
    """Those that had to queue. Each has the same row among the machines' `Entries`."""

    state: Int8s
    joined: Floats
    left: Floats
    due: Floats
    duplicate: Flags
    twin: Ints  # whichever of the two starts first cancels the other
    sibling: Ints  # the job's next


class Queues(State):
    run: Run
    claims: Claims
    first_claim: Ints  # of each job
    on_machines: MachineQueues
    #: What each machine publishes. For R resources its first R columns are what is free less what
    #: is queued, and the rest how much of each its containers are expected to release a second.
    loads: Cell
    queued: Cell  # `free` holds the queued demand


def empty_queues(run: Run) -> Queues:
    free = run.cell.free
    return Queues(
        run=run,
        claims=Claims(),
        first_claim=np.full(len(run.jobs.submit), NONE),
        on_machines=empty_machine_queues(run),
        loads=empty_loads(run),
        queued=empty_cell(np.zeros_like(free)),
    )


def empty_loads(run: Run) -> Cell:
    return empty_cell(np.hstack([run.cell.capacity, np.zeros_like(run.cell.capacity)]))


@inline
def expected_run_time(run: Run, job: int, containers: int) -> float:
    return max(run.jobs.estimate[job] * math.ceil(run.jobs.tasks[job] / containers), 1.0)


@inline
def count_running(queues: Queues, job: int, machine: int, change: int) -> None:
    """A container has started or been released."""
    run = queues.run
    shape = run.progress.shape[job]
    pace = 1 / expected_run_time(run, job, run.progress.containers[job])
    for resource in range(shape.size):
        queues.loads.free[machine, shape.size + resource] += change * int(shape[resource] * pace)
    mark(queues.on_machines, machine)


@kernel
def join(queues: Queues, plan: Transaction, machine: int, due: float, twin: int) -> None:
    claims, run, job = queues.claims, queues.run, plan.job
    claim = append(claims, 1)
    claims.state[claim] = WAITING
    claims.joined[claim], claims.left[claim], claims.due[claim] = run.now, run.now, due
    claims.duplicate[claim], claims.twin[claim] = twin != NONE, twin
    if twin != NONE:
        claims.twin[twin] = claim
    claims.sibling[claim], queues.first_claim[job] = queues.first_claim[job], claim
    line_up(queues.on_machines, new_entry(queues.on_machines, job, machine))
    adjust(queues.queued, machine, plan.shape, -1)
    mark(queues.on_machines, machine)


@kernel
def _leave(queues: Queues, claim: int, state: int) -> None:
    claims, progress, entries = queues.claims, queues.run.progress, queues.on_machines.entries
    job, machine = entries.job[claim], entries.machine[claim]
    promise(queues.run, job, -1 if claims.state[claim] == WAITING else 0)
    claims.state[claim], claims.left[claim] = state, queues.run.now
    if claims.twin[claim] != NONE:
        claims.twin[claims.twin[claim]] = NONE
    adjust(queues.queued, machine, progress.shape[job], 1)
    mark(queues.on_machines, machine)


@kernel
def cancel_all(queues: Queues, job: int) -> int:
    claim, queues.first_claim[job] = queues.first_claim[job], NONE
    while claim != NONE:
        if queues.claims.state[claim] <= OVERDUE:
            _leave(queues, claim, CANCELLED)
        claim = queues.claims.sibling[claim]
    return 0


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
    run, claims, on_machines = queues.run, queues.claims, queues.on_machines
    while on_machines.head[machine] != NONE:
        claim = on_machines.head[machine]
        job = int(on_machines.entries.job[claim])
        if claims.state[claim] > OVERDUE:
            take_out(on_machines, claim, NONE)
        elif run.cell.free[machine, 0] == DOWN:
            _leave(queues, claim, CANCELLED)
            requeue(run, job, FIRST_DELAY)
        elif fits(run.cell, machine, run.progress.shape[job], 1):
            twin = claims.twin[claim]
            _leave(queues, claim, STARTED)
            if twin != NONE:
                _leave(queues, twin, CANCELLED)
            start_one(on_machines, job, machine)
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
