"""Jobs on their way to a decision: arrivals, retries and the schedulers' queues."""

from conflict_sched.cluster.cell import Cell, fits, has_enough, permits, slots
from conflict_sched.compiled.heap import pop, push
from conflict_sched.compiled.kernels import call, inline, kernel, notify
from conflict_sched.simulation.events import DECIDE, ENQUEUE, schedule
from conflict_sched.simulation.jobs.life import TOO_LARGE, close_job, wanted
from conflict_sched.simulation.state import NONE, Run, SchedulerState


@kernel
def arrive(run: Run) -> None:
    job = run.arrived
    run.arrived += 1
    # Pods differ within a job, so only their placement can tell whether it could fit.
    if not run.layer.books and not could_start(run, run.bare, job):
        close_job(run, job, TOO_LARGE)
        return
    notify(run.listeners.submitted, job)
    enqueue(run, job)


@kernel
def could_start(run: Run, cell: Cell, job: int) -> bool:
    """Whether the job's smallest allowed request fits."""
    jobs, shape = run.jobs, run.progress.shape[job]
    needed = jobs.tasks[job] if jobs.gang[job] else 1
    for machine in range(cell.free.shape[0] if has_enough(cell, shape, needed) else 0):
        if fits(cell, machine, shape, 1) and permits(cell, jobs.constraint[job], machine):
            needed -= slots(cell, machine, shape)
            if needed <= 0:
                return True
    return False


@kernel
def enqueue(run: Run, job: int) -> None:
    scheduler = run.jobs.scheduler[job]
    state = run.schedulers[scheduler]
    run.retries.pending[job], run.retries.ready[job] = True, run.now
    if state.ranked and run.retries.turned_back[job]:
        push(state.deferred, run.now, run.retries.order[job], job)
        state.kept += 1
    elif call(state.admit, job):
        state.kept += 1
    else:
        _push(run, state, job)
    run.board.queue[scheduler] = state.queue.count + state.kept
    if not state.busy:
        next_decision(run, scheduler)
    notify(run.listeners.enqueued, job)


@inline
def _push(run: Run, state: SchedulerState, job: int) -> None:
    retries = run.retries
    push(state.queue, retries.rank[job] if state.ranked else run.now, retries.order[job], job)


@kernel
def enqueue_at(run: Run, job: int, time: float) -> None:
    run.retries.pending[job] = True
    schedule(run, time, ENQUEUE, run.jobs.scheduler[job], job, 0)


@kernel
def next_decision(run: Run, scheduler: int) -> None:
    """The scheduler is free to go on, unless it must wait for an offer."""
    state = run.schedulers[scheduler]
    state.busy = state.queue.count + state.kept > 0 and not run.on_offer
    if state.busy:
        schedule(run, run.now, DECIDE, scheduler, 0, scheduler)


@kernel
def first_waiting(run: Run, scheduler: int) -> int:
    """The job at the front of the queue, or NONE. Jobs that want nothing more leave it here."""
    state = run.schedulers[scheduler]
    queue = state.queue
    while queue.count > 0 or _pick(run, scheduler):
        if wanted(run, queue.value[0]) != 0:
            break
        run.retries.pending[pop(queue)] = False
    run.board.queue[scheduler] = queue.count + state.kept
    return queue.value[0] if queue.count > 0 else NONE


@inline
def _pick(run: Run, scheduler: int) -> bool:
    """Move a kept job to the queue. A deferred one has its turn only when no other can."""
    state, job = run.schedulers[scheduler], NONE
    while job == NONE and state.kept > 0:
        if state.kept > state.deferred.count:
            job = call(state.pick, scheduler)
        if job != NONE or state.deferred.count == 0:
            break
        job = pop(state.deferred)
        if call(state.admit, job):
            job = NONE
    if job != NONE:
        state.kept -= 1
        _push(run, state, job)
    return job != NONE


@kernel
def take_next(run: Run, scheduler: int) -> int:
    """Remove the job to decide on next. Returns it, or NONE."""
    job = first_waiting(run, scheduler)
    if job != NONE:
        pop(run.schedulers[scheduler].queue)
        run.board.queue[scheduler] -= 1
    return job


@kernel
def list_waiting(run: Run, scheduler: int) -> int:
    """Put the queue's next jobs in the decision's `waiting`, in order. Returns their number."""
    state = run.schedulers[scheduler]
    queue, waiting = state.queue, state.decision.waiting
    # As in a heap sort, each entry taken is kept in the row that its removal frees.
    count, listed = queue.count, 0
    while queue.count > 0 and listed < waiting.size:
        time, key = queue.time[0], queue.key[0]
        job = pop(queue)
        queue.time[queue.count], queue.key[queue.count], queue.value[queue.count] = time, key, job
        if wanted(run, job) != 0:
            waiting[listed] = job
            listed += 1
    for row in range(queue.count, count):
        push(queue, queue.time[row], queue.key[row], queue.value[row])
    return listed
