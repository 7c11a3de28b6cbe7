"""A queue on each machine, for the architectures whose claims wait there for their room."""

import numpy as np

from conflict_sched.commit.transaction import Transaction
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Flags, Int32s, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.simulation.attempt import redeem
from conflict_sched.simulation.events import ALLOCATE, schedule
from conflict_sched.simulation.state import NONE, Run


class Entries(Table):
    job: Int32s
    machine: Int32s
    behind: Int32s  # the next in the machine's queue


class MachineQueues(State):
    run: Run
    entries: Entries
    head: Ints
    tail: Ints
    changed: Ints  # machines to look at, of which there are `changes`
    changes: int
    is_changed: Flags
    one: Transaction  # for the claim that is starting


def empty_machine_queues(run: Run) -> MachineQueues:
    machines, resources = run.cell.free.shape
    return MachineQueues(
        run=run,
        entries=Entries(),
        head=np.full(machines, NONE),
        tail=np.full(machines, NONE),
        changed=np.zeros(machines),
        is_changed=np.zeros(machines),
        one=Transaction(machines=np.zeros(1), shape=np.zeros(resources), count=1),
    )


@inline
def new_entry(queues: MachineQueues, job: int, machine: int) -> int:
    """One that is on its way to a machine, until it is made to `line_up`."""
    entry = append(queues.entries, 1)
    queues.entries.job[entry], queues.entries.machine[entry] = job, machine
    return entry


@inline
def line_up(queues: MachineQueues, entry: int) -> None:
    machine = queues.entries.machine[entry]
    if queues.head[machine] == NONE:
        queues.head[machine] = entry
    else:
        queues.entries.behind[queues.tail[machine]] = entry
    queues.entries.behind[entry], queues.tail[machine] = NONE, entry


@inline
def take_out(queues: MachineQueues, entry: int, ahead: int) -> None:
    """`ahead` is the entry before it in its queue, or NONE."""
    machine, behind = queues.entries.machine[entry], queues.entries.behind[entry]
    if ahead == NONE:
        queues.head[machine] = behind
    else:
        queues.entries.behind[ahead] = behind
    if behind == NONE:
        queues.tail[machine] = ahead


@inline
def mark(queues: MachineQueues, machine: int) -> int:
    """Have an ALLOCATE event look at a machine, once the event in hand is done with."""
    if not queues.is_changed[machine]:
        if queues.changes == 0:
            schedule(queues.run, queues.run.now, ALLOCATE, 0, 0, 0)
        queues.is_changed[machine], queues.changed[queues.changes] = True, machine
        queues.changes += 1
    return 0


@kernel
def start_one(queues: MachineQueues, job: int, machine: int) -> None:
    run, one = queues.run, queues.one
    one.job, one.scheduler, one.machines[0] = job, run.jobs.scheduler[job], machine
    for resource in range(one.shape.size):
        one.shape[resource] = run.progress.shape[job, resource]
    redeem(run, one)
