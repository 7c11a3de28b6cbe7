"""The quota rule at the commit layer. A job is judged and charged with its first container.

Nothing happens between a verdict and its commit, so parallel schedulers cannot overspend together.
"""

import numpy as np

from conflict_sched.cluster.cell import fits, permits
from conflict_sched.commit.layer import Transaction
from conflict_sched.commit.quota import accounts as quota
from conflict_sched.commit.quota.accounts import NO_JOB, Book, next_passing
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Flags, FloatGrid, Floats, Ints, State
from conflict_sched.simulation.attempt import PROCEED, REJECT, SETTLED
from conflict_sched.simulation.jobs.queue import enqueue_at
from conflict_sched.simulation.jobs.retry import back_off
from conflict_sched.simulation.state import NONE, Run


class Gate(State):
    run: Run
    book: Book
    request: FloatGrid  # each job's CPU and memory, in the workload's units
    work_conserving: bool
    period: float  # 0 if there is one that never ends
    period_start: float
    period_end: float
    let_through: int  # the attempt that passed last, until its outcome has been booked

    # For each job:
    holds: Ints  # attempts that were turned back
    failed: Ints  # `Cell.changes` when it last passed but found no room

    # For each grant, in order:
    grants: int
    job: Ints
    time: Floats
    start: Floats  # of its period
    waived: Flags


def on_enqueued(gate: Gate, job: int) -> int:
    settle(gate)
    if gate.book.stage[job] == quota.FUTURE:
        seconds = gate.run.jobs.tasks[job] * gate.run.jobs.estimate[job]
        quota.arrive(gate.book, job, gate.request[job, 0], gate.request[job, 1], seconds)
    return 0


def on_committed(gate: Gate, scheduler: int) -> int:
    settle(gate)
    return 0


def on_closed(gate: Gate, job: int) -> int:
    settle(gate)
    if quota.ARRIVED <= gate.book.stage[job] <= quota.SEEN:
        quota.withdraw(gate.book, job)
    return 0


def verdict(gate: Gate, scheduler: int) -> int:
    settle(gate)
    run = gate.run
    decision = run.desks[scheduler].scheduler.decision
    job, plan = decision.job, decision.plan
    if gate.book.stage[job] == quota.GONE:
        return PROCEED
    if run.now >= gate.period_end:
        _begin_period(gate)
    finding = quota.judge(gate.book, job)
    waived = finding == quota.OVER_SHARE and gate.work_conserving and not _in_demand(gate, plan)
    if finding == quota.PASSES or waived:
        gate.let_through = plan.attempt
        gate.time[gate.grants], gate.waived[gate.grants] = run.now, waived
        return PROCEED
    # No rival took the room, so these claims are not conflicts.
    run.attempts.claims[plan.attempt] = 0
    gate.holds[job] += 1
    time = _next_chance(gate, job, finding)
    if time == np.inf:
        return REJECT
    enqueue_at(run, job, time)
    return SETTLED


@kernel
def settle(gate: Gate) -> None:
    """Book the outcome of the attempt that was let through.

    Every hook starts here, as none follows an attempt that fails or that other rules commit.
    """
    row, attempts = gate.let_through, gate.run.attempts
    if row == NONE:
        return
    gate.let_through, job = NONE, int(attempts.job[row])
    if attempts.accepted[row] > 0:
        quota.grant(gate.book, job)
        gate.job[gate.grants], gate.start[gate.grants] = job, gate.period_start
        gate.grants += 1
    elif attempts.claims[row] == 0:
        gate.failed[job] = gate.run.cell.changes


@kernel
def _begin_period(gate: Gate) -> None:
    quota.reset(gate.book)
    number = np.floor(gate.run.now / gate.period)
    if (number + 1) * gate.period <= gate.run.now:  # the division rounded down
        number += 1
    gate.period_start, gate.period_end = number * gate.period, (number + 1) * gate.period


@kernel
def _in_demand(gate: Gate, plan: Transaction) -> bool:
    """Whether a job that is within its quota could use room that this plan claims."""
    if plan.count + plan.extra_count == 0:
        return False
    job = next_passing(gate.book, NO_JOB)
    while job != NO_JOB:
        if gate.failed[job] != gate.run.cell.changes and _could_use(gate.run, job, plan):
            return True
        job = next_passing(gate.book, job)
    return False


@inline
def _could_use(run: Run, job: int, plan: Transaction) -> bool:
    for claim in range(plan.count):
        machine = int(plan.machines[claim])
        roomy = fits(run.public, machine, run.jobs.shape[job], 1)
        if roomy and permits(run.cell, run.jobs.constraint[job], machine):
            return True
    return plan.count == 0  # the plan's machines are in its payload, where they cannot be read


@kernel
def _next_chance(gate: Gate, job: int, finding: int) -> float:
    """When a job that was turned back should try again. Infinity if nothing could help it."""
    run = gate.run
    if finding == quota.NEVER:
        return np.inf
    if finding == quota.OVER_LIMIT:
        return gate.period_end
    time = run.now + back_off(run, job, False)
    if gate.book.unseen == 0 and next_passing(gate.book, NO_JOB) == NO_JOB:
        # Deadlock. No counter will move until a job arrives or the period ends.
        arrival = run.jobs.submit[run.arrived] if run.arrived < run.jobs.submit.size else np.inf
        time = max(time, arrival)
    return min(time, gate.period_end)
