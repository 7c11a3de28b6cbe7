"""A machine's side: probes land in its queue, and each free slot serves one."""

from conflict_sched.cluster.fit import DOWN
from conflict_sched.compiled.kernels import call, inline, kernel
from conflict_sched.compiled.table import append
from conflict_sched.simulation.architectures.machine_queues import (
    line_up,
    mark,
    start_one,
    take_out,
)
from conflict_sched.simulation.architectures.probes.state import (
    EMPTY,
    LATE,
    MESSAGES,
    SHIFT,
    Probes,
    count_long,
    is_long,
    spend,
)
from conflict_sched.simulation.events import REPLY, schedule
from conflict_sched.simulation.jobs.life import promise
from conflict_sched.simulation.state import NONE


def land(probes: Probes, value: int) -> int:
    first, entries = value & ((1 << SHIFT) - 1), probes.queues.entries
    for entry in range(first, first + (value >> SHIFT)):
        machine = int(entries.machine[entry])
        line_up(probes.queues, entry)
        probes.length[machine] += 1
        if is_long(probes, entries.job[entry]):
            probes.map[machine] = probes.sent
        if not probes.queues.is_changed[machine]:
            _serve(probes, machine)
    return 0


def released(probes: Probes, job: int, machine: int) -> int:
    if is_long(probes, job):
        probes.long_running[machine] -= 1
        count_long(probes, machine, -1)
    probes.freed[machine] = probes.idle.function != 0
    return mark(probes.queues, machine) if probes.length[machine] or probes.freed[machine] else 0


def replied(probes: Probes, value: int) -> int:
    job, machine = value >> SHIFT, value & ((1 << SHIFT) - 1)
    _await_reply(probes, job, machine, -1)
    probes.freed[machine] = probes.idle.function != 0
    _serve(probes, machine)
    return 0


def serve_changed(probes: Probes, _: int) -> int:
    queues = probes.queues
    while queues.changes > 0:
        queues.changes -= 1
        machine = queues.changed[queues.changes]
        _serve(probes, machine)
        queues.is_changed[machine] = False
    return 0


@inline
def drop(probes: Probes, entry: int, ahead: int) -> None:
    entries = probes.queues.entries
    take_out(probes.queues, entry, ahead)
    probes.length[entries.machine[entry]] -= 1
    spend(probes, int(entries.job[entry]), int(entries.machine[entry]))


@kernel
def _serve(probes: Probes, machine: int) -> None:
    run, queues = probes.run, probes.queues
    while queues.head[machine] != NONE and run.cell.free[machine, 0] == DOWN:
        drop(probes, queues.head[machine], NONE)
    if probes.freed[machine] and queues.head[machine] == NONE:
        call(probes.idle, machine)
    probes.freed[machine] = False
    while queues.head[machine] != NONE and _could_serve(probes, machine):
        ahead = call(probes.choose, machine) if probes.choose.function else NONE
        entry = queues.head[machine] if ahead == NONE else queues.entries.behind[ahead]
        if entry == NONE or not _has_room(probes, int(queues.entries.job[entry]), machine):
            return
        _take_probe(probes, entry, ahead)


@inline
def _could_serve(probes: Probes, machine: int) -> bool:
    """Whether it is worth choosing a probe: the least that any job needs is free."""
    return probes.run.cell.free[machine, 0] - probes.awaiting[machine, 0] >= probes.smallest


@inline
def _has_room(probes: Probes, job: int, machine: int) -> bool:
    shape, free, room = probes.run.progress.shape[job], probes.run.cell.free, True
    for resource in range(shape.size):
        room &= free[machine, resource] - probes.awaiting[machine, resource] >= shape[resource]
    return room


@inline
def _await_reply(probes: Probes, job: int, machine: int, sign: int) -> None:
    for resource in range(probes.awaiting.shape[1]):
        probes.awaiting[machine, resource] += sign * probes.run.progress.shape[job, resource]


@inline
def _take_probe(probes: Probes, entry: int, ahead: int) -> None:
    run, entries = probes.run, probes.queues.entries
    job, machine = int(entries.job[entry]), int(entries.machine[entry])
    is_late, is_short = probes.binding == LATE, not is_long(probes, job)
    probes.counts[job, MESSAGES] += 2 * is_late
    if run.progress.promised[job] > 0:
        promise(run, job, -1)
        if not is_short:
            _note_long_task(probes, job, machine)
        probes.serving = entry
        start_one(probes.queues, job, machine)
        if probes.sticky and is_short:
            return
    elif is_late:
        probes.counts[job, EMPTY] += 1
        _await_reply(probes, job, machine, 1)
        schedule(run, run.now + 2 * probes.delay, REPLY, 0, machine, job << SHIFT | machine)
    drop(probes, entry, ahead)


@kernel
def _note_long_task(probes: Probes, job: int, machine: int) -> None:
    running = probes.running
    task = append(running, 1)
    running.row[task], running.job[task] = probes.run.work.containers.count, job
    running.start[task] = probes.run.now
    probes.long_running[machine] += 1
    count_long(probes, machine, 1)
