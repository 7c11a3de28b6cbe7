"""An attempt on the cell's side: the question, the answer, and its outcome at commit."""

import math

from conflict_sched.cluster.affinity import matches
from conflict_sched.cluster.devices import PREFERRED
from conflict_sched.commit.layer import commit, hold
from conflict_sched.commit.transaction import NO_MACHINE, SCHEDULER, UNTIL
from conflict_sched.compiled.kernels import call, inline, kernel
from conflict_sched.compiled.random import below
from conflict_sched.compiled.state import Int32s
from conflict_sched.schedulers.board import IDLE
from conflict_sched.schedulers.decision import (
    BOTH,
    MACHINES,
    SIZE,
    Decision,
    decision_time,
    is_put_off,
)
from conflict_sched.schedulers.preemption.rights import FAIR, NO_RULE
from conflict_sched.simulation.core.attempt_log import new_row, note_wait, record_attempt
from conflict_sched.simulation.core.claims import add_started
from conflict_sched.simulation.core.elastic import note_attempt
from conflict_sched.simulation.core.events import COMMIT, LAND, schedule
from conflict_sched.simulation.core.freeing import next_decision, wake_soon
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.jobs import (
    count_attempt,
    fix_shape,
    is_elastic,
    make_do,
    resize,
    ungiven,
    wanted,
)
from conflict_sched.simulation.core.notices import (
    ANSWERED,
    ASKED,
    COMMITTED,
    CONCLUDED,
    SETTLED,
    tell,
)
from conflict_sched.simulation.core.queue import list_waiting, take_next
from conflict_sched.simulation.core.snapshots import learn
from conflict_sched.simulation.core.state import BY_SHADOW, IN_SPARE, IN_TURN, Run
from conflict_sched.simulation.core.tasks import start
from conflict_sched.simulation.core.waiting import retry


@kernel
def begin_attempt(run: Run, scheduler: int) -> bool:
    """Ask the scheduler about its queue's next job. Returns False if there is none."""
    job = take_next(run, scheduler)
    if job == NONE:
        return False
    state, attempts = run.schedulers[scheduler], run.attempts
    decision, row = state.decision, new_row(run, scheduler)
    attempts.job[row], attempts.scheduler[row], attempts.start[row] = job, scheduler, run.now
    attempts.ready[row], attempts.snapshot[row] = run.waiting.ready[job], run.now

    plan = decision.plan
    plan.job, plan.attempt, plan.serial = job, row, run.layer.serial
    plan.count, plan.victims.count, plan.wait, plan.searched = 0, 0, 0.0, False
    _describe_job(run, decision, job)
    if state.refresh > 0:
        call(run.show, scheduler)
    decision.assumed.count = 0
    if not state.waits:
        call(run.show_own, scheduler)
    call(state.discipline.restrict, scheduler, 0)
    has_right = run.rights.rule != NO_RULE and run.jobs.preempts[job]
    decision.may_evict = has_right and state.passing == IN_TURN
    if decision.waiting.size > 0:
        decision.waiting_count = list_waiting(run, scheduler)
    run.board.job[scheduler], run.board.since[scheduler] = job, run.now
    tell(run, ASKED, scheduler)
    _ask(run, scheduler, SIZE if run.places_late else BOTH)
    return True


@inline
def _describe_job(run: Run, decision: Decision, job: int) -> None:
    progress, shape = run.progress, decision.plan.shape
    shape[0] = progress.shape[job, 0]
    for resource in range(1, shape.size):
        shape[resource] = run.jobs.shape[job, resource]
    decision.job, decision.attempts = job, progress.attempts[job]
    decision.fresh, decision.ready = not progress.fixed[job], progress.ready[job]
    decision.tasks, decision.held = run.jobs.tasks[job], 0
    decision.containers, decision.wanted = progress.containers[job], wanted(run, job)
    if decision.fresh:
        decision.containers = decision.wanted = 0
    elif is_elastic(run, job):
        decision.containers = decision.wanted = 0
        decision.tasks = progress.held[job] + ungiven(run, job)
        decision.held = progress.held[job] + progress.pending[job]


@inline
def _ask(run: Run, scheduler: int, question: int) -> None:
    decision = run.schedulers[scheduler].decision
    decision.now, decision.first_candidate = run.now, run.first_candidate
    decision.question, run.asked = question, scheduler


@kernel
def take_answer(run: Run, scheduler: int) -> bool:
    """Send the answer on its way to the commit layer. Returns True if it is there already."""
    state = run.schedulers[scheduler]
    decision = state.decision
    if decision.plan.searched:
        run.first_candidate = below(run.random, run.cell.machines.size)
    tell(run, ANSWERED, scheduler)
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
    """The COMMIT event. Returns whether the transaction is complete, and has reached the layer."""
    state = run.schedulers[scheduler]
    decision = state.decision
    if decision.question == SIZE:
        run.attempts.snapshot[decision.plan.attempt] = run.now
        call(state.discipline.restrict, scheduler, 1)
        decision.may_evict &= state.passing == IN_TURN  # a new head may have come since
        _ask(run, scheduler, MACHINES)
        return False
    has_request = decision.plan.count > 0 or run.layer.books
    state.submitted = has_request and run.lag + run.service_time > 0 and not state.submitted
    if not state.submitted:
        return True
    run.layer_free = max(run.layer_free, run.now + run.lag) + run.service_time
    schedule(
        run, run.layer_free, COMMIT if state.waits else LAND, scheduler, decision.job, scheduler
    )
    if not state.waits:
        call(run.send, scheduler)
        state.submitted = False
        _go_on(run, scheduler)
    return False


@inline
def _go_on(run: Run, scheduler: int) -> None:
    run.board.job[scheduler] = IDLE
    next_decision(run, scheduler)


@kernel
def end_attempt(run: Run, number: int) -> None:
    """Carry out the commands of one of `Run.decisions`, and see to what the job still lacks."""
    decision, receipt, run.concluding = run.decisions[number], run.layer.receipt, number
    plan, job, scheduler, progress = decision.plan, decision.job, decision.scheduler, run.progress
    count_attempt(run, job, decision.containers)
    if is_put_off(decision):
        receipt.accepted = receipt.started = 0
        hold(receipt, SCHEDULER, UNTIL, run.now + plan.wait)
        # An elastic job has yet to be given its new size, so it is to be asked again.
        progress.outdated[job] = not decision.fresh
    else:
        if not decision.fresh and is_elastic(run, job):
            resize(run, job, decision.containers)
        # Requests may have lapsed while the scheduler was deciding.
        plan.count = max(min(plan.count, progress.unplaced[job] - progress.pending[job]), 0)
        if run.pace.spares_gpus:
            _spare_gpus(run, decision)
        if run.cell.device > 0 and run.schedulers[scheduler].passing == IN_SPARE:
            _keep_to_devices(run, decision)
        commit(run.layer, number, run.attempts.snapshot[plan.attempt], run.now)
    record_attempt(run, decision)
    if not run.on_offer:  # where claims may yet lapse, before the offer is answered
        tell(run, SETTLED, plan.attempt)
    if receipt.accepted > 0:
        _take_accepted(run, number)
    learn(run, scheduler, plan.machines, receipt.claims)
    if plan.others.shape[1] > 0:
        for claim in range(receipt.claims):
            learn(run, scheduler, plan.others[claim], _count_named(plan.others[claim]))
    retry(run, job, receipt, not decision.fresh)
    note_wait(run, decision)
    run.board.committed[scheduler] += receipt.accepted
    if number == scheduler:  # otherwise it went on when it sent the transaction
        _go_on(run, scheduler)
    call(run.sleep.lift, job)
    if run.work.elastic:
        note_attempt(run, job)
    tell(run, CONCLUDED, number)


@inline
def _count_named(machines: Int32s) -> int:
    count = 0
    while count < machines.size and machines[count] != NO_MACHINE:
        count += 1
    return count


@inline
def _spare_gpus(run: Run, decision: Decision) -> None:
    """A lone container leaves GPUs that it cannot use. Several share one shape, and keep theirs."""
    plan, job = decision.plan, decision.job
    may_grow = is_elastic(run, job) and run.jobs.tasks[job] > 1
    is_lone = plan.count == 1 and decision.containers == 1 and not may_grow
    if not is_lone:
        return
    is_suited, named = matches(run.pace.affinity, job, plan.machines[0] + 0), 0
    plan.shape[run.pace.gpu] *= is_suited
    if run.cell.device > 0:
        plan.devices[0] *= is_suited
    for rank in range(plan.others.shape[1]):  # that shape is right only for machines alike in this
        other, plan.others[0, rank] = plan.others[0, rank] + 0, NO_MACHINE
        if other != NO_MACHINE and matches(run.pace.affinity, job, other) == is_suited:
            plan.others[0, named], named = other, named + 1


@kernel
def _keep_to_devices(run: Run, decision: Decision) -> None:
    """Any device but those that the plan was made for might be reserved for the head of a line."""
    plan = decision.plan
    if plan.shape[run.cell.gpu] > 0:
        for claim in range(plan.count):
            plan.devices[claim] &= ~PREFERRED
            plan.others[claim, :] = NO_MACHINE


@inline
def _take_accepted(run: Run, number: int) -> None:
    plan, receipt = run.decisions[number].plan, run.layer.receipt
    state, job = run.schedulers[plan.scheduler], plan.job
    fix_shape(run, job, plan.shape)
    if state.passing == BY_SHADOW:  # waiting for more would take it past the shadow time
        make_do(run, job, receipt.accepted)
    if receipt.started > 0:
        start(run, job, add_started(run, plan, receipt.started), receipt.started)
    if run.rights.rule == FAIR and run.sleep.count > 0:
        wake_soon(run)
    tell(run, COMMITTED, number)
