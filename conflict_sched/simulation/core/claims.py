"""A claim's life: pending, running, and then released, evicted or lapsed."""

from conflict_sched.cluster.devices import NO_DEVICES
from conflict_sched.commit.claims import LAPSED, RUNNING
from conflict_sched.commit.layer import give_back, give_back_devices
from conflict_sched.commit.running import add_running, remove_running
from conflict_sched.commit.transaction import Transaction
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import IntGrid
from conflict_sched.compiled.table import append
from conflict_sched.simulation.core.freeing import backfill_soon, mark_freed, resize_soon
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.jobs import need, note_if_cleared, review_place
from conflict_sched.simulation.core.notices import EMPTIED, STARTED, STOPPED, tell
from conflict_sched.simulation.core.state import Run


@kernel
def add_pending(run: Run, job: int, machine: int, state: int, covers: int) -> int:
    """A claim that has been accepted, and will start later. Returns its row."""
    claims = run.claims
    claim = append(claims, 1)
    claims.job[claim], claims.machine[claim], claims.state[claim] = job, machine, state
    claims.start[claim], claims.end[claim], claims.covers[claim] = run.now, run.now, 0
    set_covers(run, claim, covers)
    set_devices(run, claim, NO_DEVICES)
    return claim


@inline
def set_devices(run: Run, claim: int, devices: int) -> None:
    """Those that a pending claim is to have, as a transaction would name them."""
    if run.cell.device > 0:
        run.claims.devices[claim] = devices


def note_grants(run: Run, grants: IntGrid) -> None:
    """The next claims are a booking's pods, which have these amounts of the first resources."""
    first = append(run.grants, len(grants))
    shapes = run.grants.shape[first : run.grants.count]
    shapes[:], shapes[:, : grants.shape[1]] = 0, grants


@inline
def is_pending(run: Run, claim: int) -> bool:
    return run.claims.state[claim] < RUNNING


@inline
def is_running(run: Run, claim: int) -> bool:
    return run.claims.state[claim] == RUNNING


@inline
def move(run: Run, claim: int, machine: int, state: int) -> None:
    """A pending claim goes to another machine, or to another pending state."""
    run.claims.machine[claim], run.claims.state[claim] = machine, state


@inline
def set_covers(run: Run, claim: int, covers: int) -> None:
    """A job does not ask again for the containers that its pending claims stand for."""
    change, run.claims.covers[claim] = covers - run.claims.covers[claim], covers
    run.progress.pending[run.claims.job[claim]] += change
    run.progress.all_pending += change


@kernel
def lapse(run: Run, claim: int) -> None:
    """A pending claim will never start. If its job is then short, the caller requeues it."""
    set_covers(run, claim, 0)
    run.claims.state[claim], run.claims.end[claim] = LAPSED, run.now
    note_if_cleared(run, run.claims.job[claim] + 0)


@kernel
def add_started(run: Run, plan: Transaction, count: int) -> int:
    """Claims that take their room as they are accepted. Returns the first row, for `begin`."""
    claims = run.claims
    first = append(claims, count)
    machine, state, machines = claims.machine, claims.state, plan.machines
    for claim in range(count):
        machine[first + claim], state[first + claim] = machines[claim], RUNNING
    if run.cell.device > 0:
        for claim in range(count):
            claims.devices[first + claim] = plan.devices[claim]
    return first


@kernel
def begin(run: Run, job: int, first: int, count: int) -> None:
    """Consecutive claims that have their room become containers of the job."""
    claims, progress = run.claims, run.progress
    _add_block(run, job, first, count)
    _count_held(run, job, count)
    if claims.detailed:
        for claim in range(first, first + count):
            if is_pending(run, claim):
                set_covers(run, claim, 0)
            claims.state[claim], claims.job[claim] = RUNNING, job
            claims.start[claim], claims.task[claim] = run.now, NONE
            if run.running.newest.size > 0:
                add_running(run.running, claim)
            tell(run, STARTED, claim)
    need(run, job, progress.unplaced[job] - count)


@inline
def _add_block(run: Run, job: int, first: int, count: int) -> None:
    blocks, work, progress = run.blocks, run.work, run.progress
    block = append(blocks, 1)
    blocks.job[block], blocks.first[block], blocks.size[block] = job, first, count
    blocks.start[block], blocks.following[block] = run.now, NONE
    for resource in range(progress.shape.shape[1]):
        blocks.shape[block, resource] = progress.shape[job, resource]
    if progress.held[job] == 0:
        work.first_block[job] = block
    else:
        blocks.following[work.last_block[job]] = block
    if progress.widest[job] == 0:
        progress.started[job] = run.now
    work.last_block[job], progress.placed[job] = block, run.now


@kernel
def stop(run: Run, job: int, first: int, count: int, by: float, final: int) -> None:
    """Give back those of some claims that run and whose work ends by a time, in a final state."""
    layer, shape, claims, now = run.layer, run.progress.shape[job], run.claims, run.now
    machine, end, state = claims.machine, claims.end, claims.state
    stopped, idle, is_watched = 0, 0.0, claims.detailed or run.sleep.count + run.cell.device > 0
    for claim in range(first, first + count):
        if state[claim] == RUNNING and end[claim] <= by:
            idle += max(now - end[claim], 0.0)
            end[claim], state[claim] = now, final
            give_back(layer, machine[claim], shape)
            stopped += 1
            if is_watched:
                _note_stop(run, job, claim)
    run.work.idle[job] += idle
    if stopped:
        resize_soon(run)
        backfill_soon(run)
        _count_held(run, job, -stopped)


@kernel
def _note_stop(run: Run, job: int, claim: int) -> None:
    machine = run.claims.machine[claim] + 0
    if run.cell.device > 0:
        give_back_devices(run.layer, machine, run.progress.shape[job], run.claims.devices[claim])
    mark_freed(run, machine)
    if run.running.newest.size > 0:
        remove_running(run.running, claim)
    tell(run, STOPPED, claim)


@kernel
def _count_held(run: Run, job: int, change: int) -> None:
    progress, holder_at = run.progress, run.progress.holder_at
    held = run.schedulers[run.jobs.scheduler[job]].held
    for resource in range(held.size):
        held[resource] += change * progress.shape[job, resource]
    if progress.held[job] == 0:
        progress.holders[progress.holding], holder_at[job] = job, progress.holding
        progress.holding += 1
    progress.held[job] += change
    progress.widest[job] = max(progress.widest[job], progress.held[job])
    if progress.held[job] == 0:
        progress.holding -= 1
        moved = progress.holders[progress.holding]
        progress.holders[holder_at[job]], holder_at[moved] = moved, holder_at[job]
        if progress.unplaced[job] > 0:  # in a line it is again a job with no container
            review_place(run, job)
        tell(run, EMPTIED, job)
        note_if_cleared(run, job)


@kernel
def gather_held(run: Run, job: int) -> int:
    """Put a job's running claims in `Run.gathered`, oldest first. Returns their number."""
    blocks, count, block = run.blocks, 0, run.work.first_block[job]
    while count < run.progress.held[job]:
        for claim in range(blocks.first[block], blocks.first[block] + blocks.size[block]):
            if is_running(run, claim):
                run.gathered[count] = claim
                count += 1
        block = blocks.following[block]
    return count
