"""An attempt on the cell's side: from handing a job to its scheduler to acting on the answer."""

import numpy as np

from conflict_sched.cluster.cell import copy_machine
from conflict_sched.commit.layer import commit
from conflict_sched.compiled.heap import pop
from conflict_sched.compiled.kernels import call, kernel
from conflict_sched.compiled.table import append
from conflict_sched.schedulers.board import note_commit, note_decision
from conflict_sched.schedulers.decision import decision_time
from conflict_sched.schedulers.jobs import REJECTED
from conflict_sched.simulation.events import COMMIT, schedule
from conflict_sched.simulation.jobs.queue import first_waiting, list_waiting, next_decision, wanted
from conflict_sched.simulation.jobs.retry import retry
from conflict_sched.simulation.jobs.tasks import give_up, start_containers
from conflict_sched.simulation.state import NONE, Run

#: What `Rules.verdict` may answer: go on to commit; drop the claims as a conflict and retry; end
#: the job as rejected; or leave the job, and the attempt's `accepted`, to the rules that answered.
PROCEED, REFUSE, REJECT, SETTLED = range(4)


@kernel
def begin_attempt(run: Run, scheduler: int) -> bool:
    """Put the queue's next job to the scheduler's decision. Returns False if there is none."""
    desk, job = run.desks[scheduler], first_waiting(run, scheduler)
    if job == NONE:
        return False
    decision, progress, attempts = desk.scheduler.decision, run.progress, run.attempts
    plan, row, stale = decision.plan, append(attempts, 1), desk.refresh > 0
    attempts.job[row], attempts.ready[row], attempts.start[row] = job, desk.queue.time[0], run.now
    attempts.snapshot[row] = desk.view_time if stale else run.now
    plan.attempt, plan.serial = row, desk.view_serial if stale else run.layer.serial
    pop(desk.queue)
    run.board.queue[scheduler] = desk.queue.count

    decision.now, decision.job, decision.attempts = run.now, job, progress.attempts[job]
    decision.fresh = not run.work.fixed[job]
    decision.containers = 0 if decision.fresh else progress.containers[job]
    decision.wanted = max(wanted(run, job), 0)
    for resource in range(plan.shape.size):
        plan.shape[resource] = progress.shape[job, resource]
    if decision.waiting.size > 0:
        decision.waiting_count = list_waiting(run, scheduler)
    note_decision(run.board, run.jobs, progress, job, run.now)
    return True


@kernel
def await_decision(run: Run, scheduler: int) -> None:
    """The size is known, and with it the time at which the transaction is submitted."""
    decision = run.desks[scheduler].scheduler.decision
    ready = decision.now + decision_time(run.jobs, decision.job, decision.wanted)
    schedule(run, ready, COMMIT, scheduler, decision.job, scheduler)


@kernel
def submit(run: Run, scheduler: int) -> int:
    """The COMMIT event: a decision is complete, or has had its turn at the commit layer."""
    desk = run.desks[scheduler]
    decision = desk.scheduler.decision
    if not desk.submitted:
        run.attempts.decided[decision.plan.attempt] = run.now
        if run.service_time > 0 and decision.plan.count + decision.plan.extra_count > 0:
            run.layer_free = max(run.layer_free, run.now) + run.service_time
            schedule(run, run.layer_free, COMMIT, scheduler, decision.job, scheduler)
            desk.submitted = True
            return 0
    desk.submitted = False
    end_attempt(run, scheduler)
    next_decision(run, scheduler)
    return 0


@kernel
def end_attempt(run: Run, scheduler: int) -> None:
    """Commit the scheduler's plan, start what is accepted, and see to the rest."""
    desk = run.desks[scheduler]
    decision = desk.scheduler.decision
    plan, verdict = decision.plan, judge(run, scheduler)
    if verdict == PROCEED and plan.count > 0:
        plan.count = commit(run.layer, plan)
        if plan.count > 0:
            accept(run, scheduler)
            start_containers(run, decision.job, plan.machines, plan.count)
            learn(run, scheduler)
    conclude(run, scheduler, verdict)


@kernel
def judge(run: Run, scheduler: int) -> int:
    """Record the decision, and put it to the extensions. Returns their verdict."""
    decision = run.desks[scheduler].scheduler.decision
    plan, job, progress, attempts = decision.plan, decision.job, run.progress, run.attempts
    if decision.fresh:
        progress.containers[job] = progress.unplaced[job] = decision.containers
    # Requests may have lapsed while the scheduler was deciding.
    plan.count = max(min(plan.count, progress.unplaced[job] - progress.promised[job]), 0)
    progress.attempts[job] += 1
    row = plan.attempt
    attempts.end[row], attempts.containers[row] = run.now, decision.containers
    attempts.requested[row], attempts.claims[row] = decision.wanted, plan.count
    attempts.accepted[row] = 0
    for note in range(decision.notes.size):
        attempts.notes[row, note] = decision.notes[note]
    for rules in range(run.rule_count):
        verdict = call(run.rules[rules].verdict, scheduler)
        if verdict != PROCEED:
            return verdict
    return PROCEED


@kernel
def accept(run: Run, scheduler: int) -> None:
    """The plan's claims are granted, now or as a promise."""
    decision = run.desks[scheduler].scheduler.decision
    plan, job = decision.plan, decision.job
    run.attempts.accepted[plan.attempt], run.work.fixed[job] = plan.count, True
    for resource in range(plan.shape.size):
        run.progress.shape[job, resource] = plan.shape[resource]
    for rules in range(run.rule_count):
        call(run.rules[rules].committed, scheduler)


@kernel
def learn(run: Run, scheduler: int) -> None:
    """However old its view, a scheduler learns the state of the machines that it has just won."""
    desk = run.desks[scheduler]
    if desk.refresh > 0:
        plan = desk.scheduler.decision.plan
        for claim in range(plan.count):
            copy_machine(desk.scheduler.decision.cell, run.public, plan.machines[claim])


@kernel
def conclude(run: Run, scheduler: int, verdict: int) -> None:
    decision = run.desks[scheduler].scheduler.decision
    job, row = decision.job, decision.plan.attempt
    claims, accepted = np.int64(run.attempts.claims[row]), np.int64(run.attempts.accepted[row])
    if verdict == REJECT:
        give_up(run, job, REJECTED)
    if verdict != SETTLED:
        retry(run, job, bool(claims > 0), not decision.fresh)
    note_commit(run.board, run.jobs, run.progress, job, run.now, claims, accepted)  # type: ignore[arg-type]
