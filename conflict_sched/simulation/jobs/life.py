"""A job's state, from its size and containers to its final status. No other module writes it."""

from conflict_sched.commit.layer import give_back
from conflict_sched.compiled.kernels import inline, kernel, notify, notify_pair
from conflict_sched.compiled.state import Int32s, Ints
from conflict_sched.compiled.table import append
from conflict_sched.schedulers.jobs import ABANDONED, FINISHED, OPEN, REJECTED, UNSCHEDULABLE
from conflict_sched.simulation.state import NONE, Run

#: How a job can end, and the status that each gives it. `record.reasons` puts them in words.
DONE, TOO_LARGE, NO_ROOM, OVER_QUOTA, NOT_ADMITTED, OUT_OF_ATTEMPTS, LOSSES, OUTAGES = range(8)
_STATUS = (FINISHED, *[UNSCHEDULABLE] * 2, *[REJECTED] * 2, *[ABANDONED] * 3)


@inline
def wanted(run: Run, job: int) -> int:
    """Containers to place, or -1 if the job is yet to be sized."""
    progress = run.progress
    if progress.status[job] != OPEN:
        return 0
    if not progress.fixed[job] or (progress.outdated[job] and ungiven(run, job) > 0):
        return -1
    return max(progress.unplaced[job] - progress.promised[job], 0)


@inline
def ungiven(run: Run, job: int) -> int:
    """Under "pull", the tasks that no container has taken."""
    return run.work.pool[job] - run.work.given[job]


@inline
def is_elastic(run: Run, job: int) -> bool:
    """Whether a job that has started is sized anew at each attempt."""
    return run.work.elastic and not run.jobs.gang[job]


@inline
def outdate(run: Run, job: int) -> None:
    run.progress.outdated[job] = True


@inline
def count_attempt(run: Run, job: int, containers: int) -> None:
    """Until a claim is accepted, the job's size is the one that its last attempt chose."""
    progress = run.progress
    progress.attempts[job] += 1
    if not progress.fixed[job]:
        progress.containers[job] = progress.target[job] = progress.unplaced[job] = containers
    progress.outdated[job] = False


@kernel
def resize(run: Run, job: int, containers: int) -> None:
    """Give a running job a new target. It grows by claims, and shrinks as its tasks end."""
    progress = run.progress
    if progress.status[job] == OPEN:
        progress.target[job] = containers
        progress.containers[job] = max(progress.containers[job], containers)
        need(run, job, min(max(containers - progress.held[job], 0), ungiven(run, job)))


@inline
def fix_shape(run: Run, job: int, shape: Ints) -> None:
    """A claim has been accepted, so the job's size and shape now stand."""
    run.progress.fixed[job] = True
    for resource in range(shape.size):
        run.progress.shape[job, resource] = shape[resource]


@inline
def promise(run: Run, job: int, change: int) -> None:
    """Count claims that are on their way, so that the job does not ask for them again."""
    run.progress.promised[job] += change
    run.progress.promises += change


@inline
def need(run: Run, job: int, containers: int) -> None:
    """Say how many more containers the job needs than it holds."""
    run.progress.unplaced[job] = containers
    if containers == 0:
        notify(run.listeners.satisfied, job)


@kernel
def add_containers(run: Run, job: int, machines: Int32s, count: int) -> int:
    """Record containers whose claims have been applied. Returns the first row."""
    work, progress = run.work, run.progress
    containers, blocks = work.containers, work.blocks
    first, block = append(containers, count), append(blocks, 1)
    machine, held = containers.machine, containers.held
    for claim in range(count):
        machine[first + claim], held[first + claim] = machines[claim], True
    blocks.job[block], blocks.first[block], blocks.size[block] = job, first, count
    blocks.start[block], blocks.following[block] = run.now, NONE
    if work.first_block[job] == NONE:
        work.first_block[job], progress.started[job] = block, run.now
    else:
        blocks.following[work.last_block[job]] = block
    work.last_block[job], progress.placed[job] = block, run.now
    _count_held(run, job, count)
    if len(run.listeners.started) > 0:
        for claim in range(count):
            notify_pair(run.listeners.started, job, machines[claim])
    need(run, job, progress.unplaced[job] - count)
    return first


@kernel
def release(run: Run, job: int, first: int, count: int, by: float) -> None:
    """Give back those of some rows that are held and whose work ends by a time."""
    layer, shape, containers, now = run.layer, run.progress.shape[job], run.work.containers, run.now
    machine, end, held = containers.machine, containers.end, containers.held
    released, idle = 0, 0.0
    for row in range(first, first + count):
        if held[row] and end[row] <= by:
            idle += max(now - end[row], 0.0)
            end[row], held[row] = now, False
            give_back(layer, machine[row], shape)
            released += 1
            notify_pair(run.listeners.released, job, machine[row])
    run.work.idle[job] += idle
    if released:
        _count_held(run, job, -released)


@kernel
def _count_held(run: Run, job: int, change: int) -> None:
    progress, holder_at = run.progress, run.work.holder_at
    if progress.held[job] == 0:
        progress.holders[progress.holding], holder_at[job] = job, progress.holding
        progress.holding += 1
    progress.held[job] += change
    if progress.held[job] == 0:
        progress.holding -= 1
        moved = progress.holders[progress.holding]
        progress.holders[holder_at[job]], holder_at[moved] = moved, holder_at[job]
        notify(run.listeners.emptied, job)
    held = run.schedulers[run.jobs.scheduler[job]].held
    for resource in range(held.size):
        held[resource] += change * progress.shape[job, resource]


@kernel
def gather_held(run: Run, job: int) -> int:
    """Put the rows that a job holds in `work.rows`, oldest first. Returns their number."""
    work = run.work
    count, block = 0, work.first_block[job]
    while block != NONE:
        first = work.blocks.first[block]
        for row in range(first, first + work.blocks.size[block]):
            if work.containers.held[row]:
                work.rows[count] = row
                count += 1
        block = work.blocks.following[block]
    return count


@kernel
def finish_job(run: Run, job: int) -> None:
    blocks = run.work.blocks
    block = run.work.first_block[job]
    while block != NONE and run.progress.held[job] > 0:
        release(run, job, blocks.first[block], blocks.size[block], run.now)
        block = blocks.following[block]
    run.progress.finish[job] = run.now
    close_job(run, job, DONE)


@kernel
def close_job(run: Run, job: int, ending: int) -> None:
    """Give a job its final status. `tasks.give_up` does that for one that may hold containers."""
    progress = run.progress
    progress.ending[job], progress.status[job] = ending, _STATUS[ending]
    progress.unplaced[job] = min(progress.unplaced[job], progress.promised[job])
    run.closed += 1
    notify(run.listeners.closed, job)
