"""Jobs on their way to a decision: arrivals, retries and the schedulers' queues."""

from conflict_sched.cluster.cell import Cell, permits, slots
from conflict_sched.compiled.heap import pop, push
from conflict_sched.compiled.kernels import call, inline, kernel
from conflict_sched.schedulers.board import note_arrival
from conflict_sched.schedulers.jobs import OPEN, UNSCHEDULABLE
from conflict_sched.simulation.events import DECIDE, ENQUEUE, schedule
from conflict_sched.simulation.jobs.containers import close_job
from conflict_sched.simulation.state import NONE, Run


@kernel
def arrive(run: Run) -> None:
    job = run.arrived
    run.arrived += 1
    if run.judge_fit and not could_start(run, run.bare, job):
        close_job(run, job, UNSCHEDULABLE)
        return
    note_arrival(run.board, run.jobs, run.progress, job, run.now)
    enqueue(run, job)


@kernel
def could_start(run: Run, cell: Cell, job: int) -> bool:
    """Whether the job's smallest allowed request fits."""
    jobs, shape = run.jobs, run.progress.shape[job]
    needed = jobs.tasks[job] if jobs.gang[job] else 1
    for machine in range(cell.free.shape[0]):
        if permits(cell, jobs.constraint[job], machine):
            needed -= slots(cell, machine, shape)
            if needed <= 0:
                return True
    return False


@kernel
def enqueue(run: Run, job: int) -> None:
    scheduler = run.jobs.scheduler[job]
    desk = run.desks[scheduler]
    run.retries.pending[job] = True
    push(desk.queue, run.now, run.retries.order[job], job)
    run.board.queue[scheduler] = desk.queue.count
    if not desk.busy:
        next_decision(run, scheduler)
    for rules in range(run.rule_count):
        call(run.rules[rules].enqueued, job)


@kernel
def enqueue_at(run: Run, job: int, time: float) -> None:
    run.retries.pending[job] = True
    schedule(run, time, ENQUEUE, run.jobs.scheduler[job], job, 0)


@kernel
def next_decision(run: Run, scheduler: int) -> None:
    """The scheduler is free to go on."""
    desk = run.desks[scheduler]
    desk.busy = desk.queue.count > 0
    if desk.busy:
        schedule(run, run.now, DECIDE, scheduler, 0, scheduler)


@inline
def wanted(run: Run, job: int) -> int:
    """Containers to place, or -1 if the job is yet to be sized."""
    progress = run.progress
    if progress.status[job] != OPEN:
        return 0
    return max(progress.unplaced[job] - progress.promised[job], 0) if run.work.fixed[job] else -1


@kernel
def first_waiting(run: Run, scheduler: int) -> int:
    """The job at the front of the queue, or NONE. Jobs that want nothing more leave it here."""
    queue = run.desks[scheduler].queue
    while queue.count > 0 and wanted(run, queue.value[0]) == 0:
        run.retries.pending[pop(queue)] = False
    run.board.queue[scheduler] = queue.count
    return queue.value[0] if queue.count > 0 else NONE


@kernel
def list_waiting(run: Run, scheduler: int) -> int:
    """Put the queue's next jobs in the decision's `waiting`, in order. Returns their number."""
    desk = run.desks[scheduler]
    queue, waiting = desk.queue, desk.scheduler.decision.waiting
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
