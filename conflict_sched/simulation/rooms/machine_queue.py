"""A queue on each machine, for the architectures whose claims wait there for their room."""

import numpy as np

from conflict_sched.commit.claims import ON_MACHINE
from conflict_sched.compiled.kernels import inline
from conflict_sched.compiled.state import Flags, Int32s, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.simulation.core.claims import move
from conflict_sched.simulation.core.events import ALLOCATE, schedule
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.state import Run


class _Links(Table):
    """A row for each claim."""

    behind: Int32s  # the next in its machine's queue


class MachineQueues(State):
    run: Run
    links: _Links
    head: Ints
    tail: Ints
    changed: Ints  # machines to look at, of which there are `changes`
    changes: int
    is_changed: Flags


def empty_machine_queues(run: Run) -> MachineQueues:
    machines, run.claims.detailed = len(run.cell.free), True
    return MachineQueues(
        run=run,
        links=_Links(room=run.claims.room),
        head=np.full(machines, NONE),
        tail=np.full(machines, NONE),
        changed=np.zeros(machines),
        is_changed=np.zeros(machines),
    )


@inline
def keep_up(table: Table, run: Run) -> int:
    """Give a table that has a row for each claim its new rows. Returns the first of them."""
    return append(table, run.claims.count - table.count)


@inline
def line_up(queues: MachineQueues, claim: int, machine: int) -> None:
    keep_up(queues.links, queues.run)
    move(queues.run, claim, machine, ON_MACHINE)
    if queues.head[machine] == NONE:
        queues.head[machine] = claim
    else:
        queues.links.behind[queues.tail[machine]] = claim
    queues.links.behind[claim], queues.tail[machine] = NONE, claim


@inline
def behind(queues: MachineQueues, machine: int, ahead: int) -> int:
    """The claim after `ahead` in a machine's queue, or with NONE the first."""
    return int(queues.head[machine] if ahead == NONE else queues.links.behind[ahead])


@inline
def take_out(queues: MachineQueues, claim: int, ahead: int) -> None:
    """`ahead` is the claim before it in its queue, or NONE."""
    machine, after = queues.run.claims.machine[claim], queues.links.behind[claim]
    if ahead == NONE:
        queues.head[machine] = after
    else:
        queues.links.behind[ahead] = after
    if after == NONE:
        queues.tail[machine] = ahead


@inline
def mark(queues: MachineQueues, machine: int) -> None:
    """Have an ALLOCATE event look at a machine, once the event in hand is done with."""
    if not queues.is_changed[machine]:
        if queues.changes == 0:
            schedule(queues.run, queues.run.now, ALLOCATE, 0, 0, 0)
        queues.is_changed[machine], queues.changed[queues.changes] = True, machine
        queues.changes += 1
