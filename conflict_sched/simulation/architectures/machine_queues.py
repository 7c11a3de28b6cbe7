"""Apollo's queues on the machines: claims start in order, each as soon as it fits."""

import math

import numpy as np

from conflict_sched.cluster.cell import Cell, adjust, empty_cell, fits, touch
from conflict_sched.cluster.fit import DOWN
from conflict_sched.commit.transaction import Transaction
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Flags, Floats, Int8s, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.scenario.tables.simulation import FIRST_DELAY
from conflict_sched.simulation.attempt import redeem
from conflict_sched.simulation.events import ALLOCATE, schedule
from conflict_sched.simulation.jobs.life import promise
from conflict_sched.simulation.jobs.retry import requeue
from conflict_sched.simulation.state import NONE, Run

#: An OVERDUE claim keeps its place, but no longer counts as promised, so its job asks for another.
WAITING, OVERDUE, STARTED, CANCELLED = range(4)


class Claims(Table):
    """Those that had to queue."""

    job: Ints
    machine: Ints
    state: Int8s
    joined: Floats
    left: Floats
    due: Floats
    duplicate: Flags
    twin: Ints  # whichever of the two starts first cancels the other
    behind: Ints  # the next in the machine's queue
    sibling: Ints  # the job's next


class Queues(State):
    run: Run
    claims: Claims
    first_claim: Ints  # of each job
    head: Ints
    tail: Ints
    #: What each machine publishes. For R resources its first R columns are what is free less what
    #: is queued, and the rest how much of each its containers are expected to release a second.
    loads: Cell
    queued: Cell  # `free` holds the queued demand
    changed: Ints  # machines to look at, of which there are `changes`
    changes: int
    is_changed: Flags
    one: Transaction  # for the claim that is starting


def empty_queues(run: Run) -> Queues:
    free = run.cell.free
    return Queues(
        run=run,
        claims=Claims(),
        first_claim=np.full(len(run.jobs.submit), NONE),
        head=np.full(len(free), NONE),
        tail=np.full(len(free), NONE),
        loads=empty_loads(run),
        queued=empty_cell(np.zeros_like(free)),
        changed=np.zeros(len(free)),
        is_changed=np.zeros(len(free)),
        one=Transaction(machines=np.zeros(1), shape=np.zeros(free.shape[1]), count=1),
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
    mark(queues, machine)


@inline
def mark(queues: Queues, machine: int) -> int:
    """Have `serve` look at a machine, once the event in hand is done with."""
    if not queues.is_changed[machine]:
        if queues.changes == 0:
            schedule(queues.run, queues.run.now, ALLOCATE, 0, 0, 0)
        queues.is_changed[machine], queues.changed[queues.changes] = True, machine
        queues.changes += 1
    return 0


@kernel
def join(queues: Queues, plan: Transaction, machine: int, due: float, twin: int) -> None:
    claims, run, job = queues.claims, queues.run, plan.job
    claim = append(claims, 1)
    claims.job[claim], claims.machine[claim], claims.state[claim] = job, machine, WAITING
    claims.joined[claim], claims.left[claim], claims.due[claim] = run.now, run.now, due
    claims.duplicate[claim], claims.twin[claim] = twin != NONE, twin
    if twin != NONE:
        claims.twin[twin] = claim
    claims.sibling[claim], queues.first_claim[job] = queues.first_claim[job], claim
    if queues.head[machine] == NONE:
        queues.head[machine] = claim
    else:
        claims.behind[queues.tail[machine]] = claim
    claims.behind[claim], queues.tail[machine] = NONE, claim
    adjust(queues.queued, machine, plan.shape, -1)
    mark(queues, machine)


@kernel
def _leave(queues: Queues, claim: int, state: int) -> None:
    claims, progress = queues.claims, queues.run.progress
    job, machine = claims.job[claim], claims.machine[claim]
    promise(queues.run, job, -1 if claims.state[claim] == WAITING else 0)
    claims.state[claim], claims.left[claim] = state, queues.run.now
    if claims.twin[claim] != NONE:
        claims.twin[claims.twin[claim]] = NONE
    adjust(queues.queued, machine, progress.shape[job], 1)
    mark(queues, machine)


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
    run = queues.run
    while queues.changes > 0:
        queues.changes -= 1
        machine = queues.changed[queues.changes]
        _drain(queues, machine)
        _publish(queues, machine)
        queues.is_changed[machine] = False
    for resource in range(run.cell.total.size):
        run.public.used[resource] = run.cell.used[resource]
        run.public.total[resource] = run.cell.total[resource]
    return 0


@kernel
def _drain(queues: Queues, machine: int) -> None:
    run, claims = queues.run, queues.claims
    while queues.head[machine] != NONE:
        claim = queues.head[machine]
        job = claims.job[claim]
        if claims.state[claim] > OVERDUE:
            queues.head[machine] = claims.behind[claim]
        elif run.cell.free[machine, 0] == DOWN:
            _leave(queues, claim, CANCELLED)
            requeue(run, job, FIRST_DELAY)
        elif fits(run.cell, machine, run.progress.shape[job], 1):
            _start(queues, claim)
        else:
            return


@kernel
def _start(queues: Queues, claim: int) -> None:
    run, claims = queues.run, queues.claims
    job, twin = claims.job[claim], claims.twin[claim]
    _leave(queues, claim, STARTED)
    if twin != NONE:
        _leave(queues, twin, CANCELLED)
    one = queues.one
    one.job, one.scheduler, one.machines[0] = job, run.jobs.scheduler[job], claims.machine[claim]
    for resource in range(one.shape.size):
        one.shape[resource] = run.progress.shape[job, resource]
    redeem(run, one)


@inline
def _publish(queues: Queues, machine: int) -> None:
    public, free, empty = queues.run.public, queues.run.cell.free, queues.head[machine] == NONE
    for resource in range(free.shape[1]):
        amount = free[machine, resource]
        # Nothing may pass the queue, so a machine that has one has no room.
        public.free[machine, resource] = amount if empty else min(amount, 0)
        queues.loads.free[machine, resource] = amount - queues.queued.free[machine, resource]
    touch(public, machine)
    touch(queues.loads, machine)
