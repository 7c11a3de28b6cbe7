"""Passes over a block of machines at once, where the search for one container's victim allows it.

A tenth of a large cell is many machines to weigh for each small job. But if on every machine of a
block the lowest container would alone make room, all are candidates, and the best is known.
"""

import math

import numpy as np

from conflict_sched.cluster.cell import ANYWHERE, behind, changed, fits_room
from conflict_sched.cluster.room import add_room, copy_room
from conflict_sched.commit.running import NONE
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Flags, Floats, IntGrid, Ints, State
from conflict_sched.schedulers.decision import Decision
from conflict_sched.schedulers.preemption.rights import Rights, goes_by_priority, may_evict

BLOCK = 16


class MachineBlocks(State):
    rights: Rights
    seen: int  # changes of the cell
    room: IntGrid  # one row of scratch
    # For each block:
    is_current: Flags
    least: IntGrid  # that any machine has free once its lowest container is evicted
    highest: Ints  # the job of the highest of those containers, or NONE if a machine has none
    best: Ints  # the machine whose container is the lowest, and of those the latest to start
    priority: Ints  # of that container
    start: Floats


def empty_blocks(rights: Rights) -> MachineBlocks:
    machines, resources = rights.cell.free.shape
    count = machines // BLOCK + 1
    return MachineBlocks(
        rights=rights,
        room=np.zeros((1, resources)),
        is_current=np.zeros(count),
        least=np.zeros((count, resources)),
        highest=np.zeros(count),
        best=np.zeros(count),
        priority=np.zeros(count),
        start=np.zeros(count),
    )


@kernel
def may_use_blocks(blocks: MachineBlocks, decision: Decision) -> bool:
    """Whether they serve for this decision. If so, they are told what has changed."""
    cell, is_free = decision.cell, decision.jobs.constraint[decision.job] == ANYWHERE
    # A stale view's log does not show where containers have started since.
    is_plain = is_free and decision.time_limits.size == 0 and not decision.plan.is_stale
    if not (is_plain and decision.wanted == 1 and goes_by_priority(blocks.rights)):
        return False
    if behind(cell, blocks.seen):
        blocks.is_current[:] = False
    else:
        for change in range(blocks.seen, cell.changes):
            blocks.is_current[changed(cell, change) // BLOCK] = False
    blocks.seen = cell.changes
    return True


@kernel
def pass_blocks(
    blocks: MachineBlocks, decision: Decision, first: int, most: int
) -> tuple[int, int]:
    """From a machine on, the best in a run of such blocks, and the run's length up to `most`.

    Where there is no such block, that is the one machine.
    """
    best, count = NONE, 0
    while first % BLOCK == 0 and count + BLOCK <= most:
        block = (first + count) // BLOCK
        if not blocks.is_current[block]:
            _read_block(blocks, block)
        highest = blocks.highest[block]
        if highest == NONE or not may_evict(blocks.rights, decision.job, highest):
            break
        if not fits_room(decision.cell, blocks.least, block, decision.plan.shape, 1):
            break
        own = blocks.priority[block], -blocks.start[block]
        if best == NONE or own < (blocks.priority[best], -blocks.start[best]):
            best = block
        count += BLOCK
    return (first, 1) if best == NONE else (blocks.best[best], count)


@kernel
def _read_block(blocks: MachineBlocks, block: int) -> None:
    rights, running = blocks.rights, blocks.rights.running
    priority, free, highest, best = (
        rights.jobs.priority,
        rights.cell.free,
        NONE,
        (1 << 62, math.inf),
    )
    blocks.is_current[block], blocks.highest[block] = True, NONE
    for machine in range(block * BLOCK, (block + 1) * BLOCK):
        claim = _lowest(rights, machine)
        if claim == NONE:
            return
        job = running.claims.job[claim] + 0
        copy_room(blocks.room, 0, free, machine)
        add_room(rights.cell, blocks.room, 0, running.shape[job], running.claims.devices[claim], 1)
        for resource in range(free.shape[1]):
            room = blocks.room[0, resource]
            least = room if highest == NONE else blocks.least[block, resource]
            blocks.least[block, resource] = min(least, room)
        if highest == NONE or priority[job] > priority[highest]:
            highest = job
        if (priority[job], -running.claims.start[claim]) < best:
            best, blocks.best[block] = (priority[job], -running.claims.start[claim]), machine
    blocks.highest[block], blocks.priority[block], blocks.start[block] = highest, best[0], -best[1]


@inline
def _lowest(rights: Rights, machine: int) -> int:
    """The first container to be evicted there, or NONE if there is none or a gang has any."""
    running, priority, jobs = rights.running, rights.jobs.priority, rights.running.claims.job
    claim, lowest = running.newest[machine], NONE
    while claim != NONE:
        if rights.jobs.gang[jobs[claim]] and rights.jobs.tasks[jobs[claim]] > 1:
            return NONE
        if lowest == NONE or priority[jobs[claim]] < priority[jobs[lowest]]:
            lowest = claim
        claim = running.links.older[claim] + 0
    return lowest
