"""Containers from start to release, and the end of a job."""

from conflict_sched.cluster.cell import adjust
from conflict_sched.compiled.kernels import call, kernel
from conflict_sched.compiled.state import Int32s
from conflict_sched.compiled.table import append
from conflict_sched.schedulers.board import note_finish
from conflict_sched.schedulers.jobs import FINISHED
from conflict_sched.simulation.state import NONE, Run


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
    work.fixed[job] = True
    _count_held(run, job, count)
    for rules in range(run.rule_count):
        for claim in range(count):
            run.job = job
            call(run.rules[rules].started, machines[claim])
    return first


@kernel
def release(run: Run, job: int, first: int, count: int, by: float) -> None:
    """Give back those of some rows that are held and whose work ends by a time."""
    cell, shape, containers, now = run.cell, run.progress.shape[job], run.work.containers, run.now
    machine, end, held = containers.machine, containers.end, containers.held
    released, idle = 0, 0.0
    for row in range(first, first + count):
        if held[row] and end[row] <= by:
            idle += max(now - end[row], 0.0)
            end[row], held[row] = now, False
            adjust(cell, machine[row], shape, -1)
            released += 1
            for rules in range(run.rule_count):
                run.job = job
                call(run.rules[rules].released, machine[row])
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
    held = run.desks[run.jobs.scheduler[job]].held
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
    close_job(run, job, FINISHED)
    note_finish(run.board, run.jobs, run.progress, job, run.now)


@kernel
def close_job(run: Run, job: int, status: int) -> None:
    """Give a job its final status. `work.give_up` does that for one that may hold containers."""
    run.progress.status[job] = status
    run.progress.unplaced[job] = min(run.progress.unplaced[job], run.progress.promised[job])
    run.closed += 1
    for rules in range(run.rule_count):
        call(run.rules[rules].closed, job)
