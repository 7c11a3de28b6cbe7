"""An attempt on the cell's side: the question, the answer, and its outcome at commit."""

import math

from conflict_sched.commit.layer import commit, hold, take_room
from conflict_sched.commit.transaction import SCHEDULER, UNTIL, Transaction
from conflict_sched.compiled.kernels import call, kernel, notify
from conflict_sched.schedulers.board import IDLE
from conflict_sched.schedulers.decision import BOTH, MACHINES, SIZE, decision_time, is_put_off
from conflict_sched.schedulers.notes import PUT_OFF
from conflict_sched.simulation.events import COMMIT, schedule
from conflict_sched.simulation.jobs.life import (
    count_attempt,
    fix_shape,
    is_elastic,
    promise,
    resize,
    ungiven,
    wanted,
)
from conflict_sched.simulation.jobs.queue import list_waiting, next_decision, take_next
from conflict_sched.simulation.jobs.retry import retry
from conflict_sched.simulation.jobs.tasks import start_containers
from conflict_sched.simulation.record.attempts import new_row, note_if_spare, record_attempt
from conflict_sched.simulation.snapshots import learn
from conflict_sched.simulation.state import NONE, Run


@kernel
def begin_attempt(run: Run, scheduler: int) -> bool:
    """Ask the scheduler about its queue's next job. Returns False if there is none."""
    job = take_next(run, scheduler)
    if job == NONE:
        return False
    state, progress, attempts = run.schedulers[scheduler], run.progress, run.attempts
    decision, row = state.decision, new_row(run, scheduler)
    attempts.job[row], attempts.start[row] = job, run.now
    attempts.ready[row], attempts.snapshot[row] = run.retries.ready[job], run.now

    plan = decision.plan
    plan.job, plan.attempt, plan.count, plan.serial = job, row, 0, run.layer.serial
    if state.refresh > 0:
        call(run.show, scheduler)
    for resource in range(plan.shape.size):
        plan.shape[resource] = progress.shape[job, resource]
    decision.now, decision.job, decision.attempts = run.now, job, progress.attempts[job]
    decision.fresh = not progress.fixed[job]
    decision.tasks, decision.held = run.jobs.tasks[job], 0
    decision.containers, decision.wanted = progress.containers[job], wanted(run, job)
    if decision.fresh:
        decision.containers = decision.wanted = 0
    elif is_elastic(run, job):
        decision.containers = decision.wanted = 0
        decision.tasks = progress.held[job] + ungiven(run, job)
        decision.held = progress.held[job] + progress.promised[job]
    if decision.waiting.size > 0:
        decision.waiting_count = list_waiting(run, scheduler)
    run.board.job[scheduler], run.board.since[scheduler] = job, run.now
    notify(run.listeners.asked, scheduler)
    decision.question, run.asked = SIZE if run.places_late else BOTH, scheduler
    return True


@kernel
def take_answer(run: Run, scheduler: int) -> bool:
    """Send the answer on its way to the commit layer. Returns True if it is there already."""
    state = run.schedulers[scheduler]
    decision = state.decision
    notify(run.listeners.answered, scheduler)
    if decision.question == MACHINES:
        return True
    time = decision.now + decision_time(run.jobs, decision.job, decision.wanted)
    time = time if math.isnan(state.arrival) else state.arrival
    run.attempts.decided[decision.plan.attempt] = time
    if not run.on_offer:
        schedule(run, time, COMMIT, scheduler, decision.job, scheduler)
    return run.on_offer


@kernel
def submit(run: Run, scheduler: int) -> bool:
    """The COMMIT event. Returns whether the transaction is complete, and it is its turn."""
    state = run.schedulers[scheduler]
    decision = state.decision
    if decision.question == SIZE:
        decision.now = run.attempts.snapshot[decision.plan.attempt] = run.now
        decision.question, run.asked = MACHINES, scheduler
        return False
    has_request = decision.plan.count > 0 or run.layer.books
    state.submitted = has_request and run.service_time > 0 and not state.submitted
    if state.submitted:
        run.layer_free = max(run.layer_free, run.now) + run.service_time
        schedule(run, run.layer_free, COMMIT, scheduler, decision.job, scheduler)
    return not state.submitted


@kernel
def end_attempt(run: Run, scheduler: int) -> None:
    """Commit the scheduler's plan, start what has its room, and see to the rest."""
    decision, receipt = run.schedulers[scheduler].decision, run.layer.receipt
    plan, job, progress = decision.plan, decision.job, run.progress
    count_attempt(run, job, decision.containers)
    if not decision.fresh and is_elastic(run, job) and not is_put_off(decision):
        resize(run, job, decision.containers)
    # Requests may have lapsed while the scheduler was deciding.
    plan.count = max(min(plan.count, progress.unplaced[job] - progress.promised[job]), 0)
    notify(run.listeners.committing, scheduler)
    if is_put_off(decision):
        receipt.accepted = receipt.started = 0
        hold(receipt, SCHEDULER, UNTIL, run.now + decision.notes[PUT_OFF])
    else:
        commit(run.layer, scheduler, run.now)
    record_attempt(run, scheduler)
    if not run.on_offer:  # where claims may yet lapse, before the offer is answered
        notify(run.listeners.settled, plan.attempt)
    if receipt.accepted > 0:
        fix_shape(run, job, plan.shape)
        promise(run, job, receipt.accepted - receipt.started)
        if receipt.started > 0:
            start_containers(run, job, plan.machines, receipt.started)
        notify(run.listeners.committed, scheduler)
    learn(run, scheduler, plan.machines, receipt.claims)
    retry(run, job, receipt, not decision.fresh)
    note_if_spare(run, scheduler)
    run.board.job[scheduler] = IDLE
    run.board.committed[scheduler] += receipt.accepted
    next_decision(run, scheduler)
    notify(run.listeners.concluded, scheduler)


@kernel
def redeem(run: Run, promised: Transaction) -> int:
    """Take the room for claims that were promised it, and start them. Returns how many started."""
    started = take_room(run.layer, promised)
    if started > 0:
        start_containers(run, promised.job, promised.machines, started)
    return started
