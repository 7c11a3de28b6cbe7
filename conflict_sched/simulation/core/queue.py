"""Jobs on their way to a decision: arrivals, and the schedulers' queues."""

import math

from conflict_sched.cluster.requests import could_start_in
from conflict_sched.compiled.heap import pop, push
from conflict_sched.compiled.kernels import call, inline, kernel
from conflict_sched.simulation.core.freeing import call_idle, keeper_of
from conflict_sched.simulation.core.job_state import (
    ACTIVE,
    DECIDING,
    FOR_CLAIMS,
    FOR_CONFLICT,
    FOR_QUOTA,
    NONE,
    ON_CLAIMS,
    QUEUED,
    WAITING,
)
from conflict_sched.simulation.core.jobs import TOO_LARGE, close_job, has_claims, set_state, wanted
from conflict_sched.simulation.core.notices import ARRIVED, ENQUEUED, tell
from conflict_sched.simulation.core.ranks import pop_job, push_job
from conflict_sched.simulation.core.state import Run, SchedulerState


@kernel
def arrive(run: Run) -> None:
    job = run.arrived
    run.arrived += 1
    # Pods differ within a job, so only their placement can tell whether it could fit.
    if not run.layer.books:
        if not could_start_in(run.smallest, job, run.bare):
            close_job(run, job, TOO_LARGE)
            return
        if run.smallest.shape[job, 0] < run.progress.shape[job, 0]:
            _fit_request(run, job)
    tell(run, ARRIVED, job)
    if run.progress.awaited.size == 0 or run.progress.awaited[job] == 0:
        make_ready(run, job)


@inline
def make_ready(run: Run, job: int) -> None:
    """The job has arrived, and its parents have finished."""
    run.progress.ready[job] = run.now
    if not call(run.stays_blocked, job):
        enqueue(run, job)


@kernel
def _fit_request(run: Run, job: int) -> None:
    """Lower the job's CPU to the most that an empty cell holds, if its request is beyond that."""
    smallest, least = run.smallest, run.smallest.shape[job, 0]
    fits, middle = least, run.progress.shape[job, 0]
    too_much = middle + 1
    while too_much - fits > 1:
        smallest.shape[job, 0] = middle
        if could_start_in(smallest, job, run.bare):
            fits = middle
        else:
            too_much = middle
        middle = (fits + too_much) // 2
    state = run.schedulers[run.jobs.scheduler[job]]
    may_shrink = state.moulds or (state.chooses_cpu and not run.jobs.gang[job])
    run.progress.shape[job, 0], smallest.shape[job, 0] = fits, least if may_shrink else fits


@kernel
def enqueue(run: Run, job: int) -> None:
    scheduler = run.jobs.scheduler[job]
    state = run.schedulers[scheduler]
    set_state(run, job, QUEUED)
    run.waiting.ready[job] = run.now
    goes_first = run.waiting.retry_delay == 0 and run.waiting.reason[job] == FOR_CONFLICT
    if state.discipline.is_ranked and run.waiting.reason[job] == FOR_QUOTA:
        push(state.over_quota, run.now, run.ranks.tie[job], job)
        state.kept += 1
    elif _admit(run, state, job):
        state.kept += 1
    else:
        _push(run, state, job, -math.inf if goes_first else run.now)
    _post_length(run, scheduler)
    call_idle(run, scheduler)
    tell(run, ENQUEUED, job)


@inline
def _admit(run: Run, state: SchedulerState, job: int) -> bool:
    run.waiting.reason[job] = NONE
    return call(state.discipline.admit, job) != 0


@inline
def _push(run: Run, state: SchedulerState, job: int, ready: float) -> None:
    if not state.discipline.is_ranked:
        run.ranks.rank[job] = ready
    push_job(state.queue, job)


@inline
def _post_length(run: Run, keeper: int) -> None:
    state = run.schedulers[keeper]
    for sharer in range(run.board.sharers):
        run.board.queue[keeper + sharer] = state.queue.count + state.kept


@kernel
def first_waiting(run: Run, scheduler: int) -> int:
    """The job at the front of the queue, or NONE. Jobs that want nothing more leave it here."""
    state = run.schedulers[scheduler]
    queue = state.queue
    while queue.count > 0:
        if wanted(run, queue.top) == 0:
            rest(run, pop_job(queue))
        elif state.discipline.review.function and not has_claims(run, queue.top):
            # It was let ahead of the line for its containers, and has lost them since.
            state.kept += _admit(run, state, pop_job(queue))
        else:
            break
    while queue.count == 0 and _pick(run, scheduler):
        if wanted(run, queue.top) == 0:
            rest(run, pop_job(queue))
    _post_length(run, scheduler)
    return queue.top


@inline
def rest(run: Run, job: int) -> None:
    """The job has nothing to ask for: it has all that it needs, or pending claims for the rest."""
    has_all = run.progress.unplaced[job] == 0
    set_state(run, job, ACTIVE if has_all else WAITING)
    run.waiting.reason[job], run.waiting.wakes[job] = NONE if has_all else FOR_CLAIMS, ON_CLAIMS


@inline
def _pick(run: Run, scheduler: int) -> bool:
    """Move a kept job to the queue. One over its quota has its turn only when no other can."""
    state, job = run.schedulers[scheduler], NONE
    while job == NONE and state.kept > 0:
        if state.kept > state.over_quota.count:
            job = call(state.discipline.pick, scheduler)
        if job != NONE or state.over_quota.count == 0:
            break
        job = pop(state.over_quota)
        if _admit(run, state, job):
            job = NONE
    if job != NONE:
        state.kept -= 1
        _push(run, state, job, run.now)
    return job != NONE


@kernel
def take_next(run: Run, scheduler: int) -> int:
    """Remove the job to decide on next. Returns it, or NONE."""
    keeper = keeper_of(run, scheduler)
    job = first_waiting(run, keeper)
    if job != NONE:
        set_state(run, pop_job(run.schedulers[keeper].queue), DECIDING)
        run.progress.decider[job] = scheduler
        _post_length(run, keeper)
    return job


@kernel
def list_waiting(run: Run, scheduler: int) -> int:
    """Put the queue's next jobs in the decision's `waiting`, in order. Returns their number."""
    queue, listed = run.schedulers[keeper_of(run, scheduler)].queue, 0
    waiting = run.decisions[scheduler].waiting
    while queue.count > 0 and listed < waiting.size:
        job = pop_job(queue)
        push(run.order, 0.0, 0, job)
        if wanted(run, job) != 0:
            waiting[listed] = job
            listed += 1
    while run.order.count > 0:
        push_job(queue, pop(run.order))
    return listed
