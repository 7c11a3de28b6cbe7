"""A machine's side: probes land in its queue, and each free slot serves one."""

from conflict_sched.cluster.cell import fits_room
from conflict_sched.cluster.fit import DOWN
from conflict_sched.cluster.room import add_room, tightest_in
from conflict_sched.commit.claims import ON_MACHINE
from conflict_sched.compiled.kernels import call, inline, kernel
from conflict_sched.compiled.table import append
from conflict_sched.simulation.core.claims import add_pending, lapse, set_devices
from conflict_sched.simulation.core.events import REPLY, schedule
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.notices import SWITCHED, pair, unpair
from conflict_sched.simulation.core.tasks import redeem
from conflict_sched.simulation.rooms.machine_queue import behind, line_up, mark, take_out
from conflict_sched.simulation.rooms.probes.state import (
    EMPTY,
    LATE,
    MESSAGES,
    Probes,
    count_gone,
    count_long,
    discard,
    is_long,
    is_sticky,
)


def land(probes: Probes, value: int) -> int:
    claims, (count, first) = probes.run.claims, unpair(value)
    for probe in range(first, first + count):
        machine = int(claims.machine[probe])
        if _is_spare(probes, probe, machine):
            lapse(probes.run, probe)
        else:
            line_up(probes.queues, probe, machine)
            probes.length[machine] += 1
        if is_long(probes, claims.job[probe]):
            probes.map[machine] = probes.sent
        if not probes.queues.is_changed[machine]:
            _serve(probes, machine)
    return 0


@inline
def _is_spare(probes: Probes, probe: int, machine: int) -> bool:
    """A sticky probe just behind one of the same job would never be chosen, nor hold any back."""
    job, last = probes.run.claims.job, probes.queues.tail[machine]
    return is_sticky(probes, job[probe]) and last != NONE and job[last] == job[probe]


def hear(probes: Probes, kind: int, subject: int) -> int:
    """Of a machine that has SWITCHED, or a container that has STOPPED."""
    if kind == SWITCHED:
        mark(probes.queues, subject)
        return 0
    machine = int(probes.run.claims.machine[subject])
    if is_long(probes, probes.run.claims.job[subject]):
        probes.long_running[machine] -= 1
        count_long(probes, machine, -1)
    probes.freed[machine] = probes.idle.function != 0
    if probes.length[machine] or probes.freed[machine]:
        mark(probes.queues, machine)
    return 0


def replied(probes: Probes, value: int) -> int:
    probe, machine = unpair(value)
    _await_reply(probes, probe, machine, -1)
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
def _take_out(probes: Probes, probe: int, ahead: int) -> None:
    claims = probes.run.claims
    take_out(probes.queues, probe, ahead)
    probes.length[claims.machine[probe]] -= 1
    count_gone(probes, int(claims.job[probe]), int(claims.machine[probe]))


@inline
def drop(probes: Probes, probe: int, ahead: int) -> None:
    _take_out(probes, probe, ahead)
    discard(probes, probe)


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
        probe = behind(queues, machine, ahead)
        if probe == NONE or not _has_room(probes, int(run.claims.job[probe]), machine):
            return
        _take_probe(probes, probe, ahead)


@inline
def _could_serve(probes: Probes, machine: int) -> bool:
    """Whether it is worth choosing a probe: the least that any job needs is free."""
    return probes.run.cell.free[machine, 0] - probes.awaiting[machine, 0] >= probes.smallest


@inline
def _has_room(probes: Probes, job: int, machine: int) -> bool:
    """It leaves the machine's room in `Probes.room`."""
    cell, room = probes.run.cell, probes.room
    for column in range(room.shape[1]):
        room[0, column] = cell.free[machine, column] - probes.awaiting[machine, column]
    return fits_room(cell, room, 0, probes.run.progress.shape[job], 1)


@inline
def _await_reply(probes: Probes, probe: int, machine: int, sign: int) -> None:
    run = probes.run
    shape = run.progress.shape[run.claims.job[probe]]
    add_room(run.cell, probes.awaiting, machine, shape, run.claims.devices[probe], sign)


@inline
def _take_probe(probes: Probes, probe: int, ahead: int) -> None:
    run = probes.run
    job, machine = int(run.claims.job[probe]), int(run.claims.machine[probe])
    is_late = probes.binding == LATE
    devices = tightest_in(run.cell, probes.room, 0, run.progress.shape[job])
    set_devices(run, probe, devices)
    probes.counts[job, MESSAGES] += 2 * is_late
    if run.progress.unplaced[job] == 0:
        if is_late:
            probes.counts[job, EMPTY] += 1
            _await_reply(probes, probe, machine, 1)
            schedule(run, run.now + 2 * probes.delay, REPLY, 0, machine, pair(probe, machine))
        drop(probes, probe, ahead)
        return
    call(probes.served, probe)
    if is_sticky(probes, job):
        claim = add_pending(run, job, machine, ON_MACHINE, 0)
        set_devices(run, claim, devices)
        redeem(run, claim, 1, NONE)
        return
    if is_long(probes, job):
        _note_long_task(probes, probe, machine)
    redeem(run, probe, 1, NONE)
    _take_out(probes, probe, ahead)


@kernel
def _note_long_task(probes: Probes, claim: int, machine: int) -> None:
    task = append(probes.running, 1)
    probes.running.claim[task] = claim
    probes.long_running[machine] += 1
    count_long(probes, machine, 1)
