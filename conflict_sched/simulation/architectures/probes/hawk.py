"""Hawk: long jobs go where there is least long work, and idle machines steal short probes."""

from conflict_sched.cluster.cell import slots
from conflict_sched.compiled.heap import pop, push
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.random import below
from conflict_sched.compiled.state import Floats, State
from conflict_sched.simulation.architectures.machine_queues import line_up, mark, take_out
from conflict_sched.simulation.architectures.probes.sampling import could_run
from conflict_sched.simulation.architectures.probes.state import (
    MESSAGES,
    STOLEN,
    Probes,
    add_probe,
    dispatch,
    is_long,
)
from conflict_sched.simulation.state import NONE

_STEAL_TRIES, _MOST_STOLEN = 10, 10_000


class Centre(State):
    probes: Probes
    work: Floats  # of long tasks, expected on each machine


def send_long(centre: Centre, job: int, tasks: int) -> int:
    """On a machine with several slots, work counts per slot. Eagle does the same."""
    probes, heap, first = centre.probes, centre.probes.heap, centre.probes.queues.entries.count
    _measure_work(centre)
    heap.count = 0
    # A job that suits no unreserved machine would otherwise never run.
    for machine in range(centre.work.size - 1, -1, -1):
        if machine == probes.reserved - 1 and heap.count > 0:
            break
        if could_run(probes.run, job, machine):
            _offer(centre, job, machine)
    for _ in range(tasks if heap.count > 0 else 0):
        machine = pop(heap)
        add_probe(probes, job, machine)
        centre.work[machine] += probes.run.jobs.estimate[job]
        _offer(centre, job, machine)
    dispatch(probes, job, first, 1)
    return probes.queues.entries.count - first


@inline
def _offer(centre: Centre, job: int, machine: int) -> None:
    run = centre.probes.run
    wait = centre.work[machine] / slots(run.bare, machine, run.progress.shape[job])
    push(centre.probes.heap, wait, machine, machine)


@kernel
def _measure_work(centre: Centre) -> None:
    probes, running, kept = centre.probes, centre.probes.running, 0
    run, containers = probes.run, probes.run.work.containers
    for machine in range(centre.work.size):
        centre.work[machine] = probes.long_queued[machine]
    for task in range(running.count):
        row, job, start = running.row[task], running.job[task], running.start[task]
        if containers.held[row]:
            left = max(run.jobs.estimate[job] - (run.now - start), 0.0)
            centre.work[containers.machine[row]] += left + 2 * probes.delay
            running.row[kept], running.job[kept], running.start[kept] = row, job, start
            kept += 1
    running.count = kept


def steal(probes: Probes, thief: int) -> int:
    unreserved = probes.length.size - probes.reserved
    for _ in range(_STEAL_TRIES):
        victim = probes.reserved + below(probes.sampler.random, unreserved)
        has_both = (probes.length[victim] > 0) & (probes.long_tasks[victim] > 0)
        if has_both and _take_run(probes, thief, victim):
            break
    return 0


@kernel
def _take_run(probes: Probes, thief: int, victim: int) -> bool:
    """The first unbroken run of short probes that is behind a long task, running or queued."""
    queues, entries = probes.queues, probes.queues.entries
    entry, ahead, blocked = queues.head[victim], NONE, probes.long_running[victim] > 0
    while entry != NONE and (is_long(probes, entries.job[entry]) or not blocked):
        blocked |= is_long(probes, entries.job[entry])
        ahead, entry = entry, entries.behind[entry]
    while entry != NONE and probes.length[thief] < _MOST_STOLEN:
        job, following = int(entries.job[entry]), entries.behind[entry]
        if is_long(probes, job) or not could_run(probes.run, job, thief):
            break
        take_out(queues, entry, ahead)
        entries.machine[entry] = thief
        line_up(queues, entry)
        probes.length[victim] -= 1
        probes.length[thief] += 1
        probes.counts[job, STOLEN] += 1
        probes.counts[job, MESSAGES] += 1
        entry = following
    if ahead == NONE and probes.length[thief] > 0:  # what is now in front may fit
        mark(queues, victim)
    return probes.length[thief] > 0
