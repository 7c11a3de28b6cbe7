"""Hawk: long jobs go where there is least long work, and idle machines steal short probes.

Long tasks keep off the reserved machines unless no other suits them. A failed try to steal is not
counted among the messages.
"""

from conflict_sched.cluster.cell import slots
from conflict_sched.compiled.heap import pop, push
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.random import below
from conflict_sched.compiled.state import Floats, Ints, State
from conflict_sched.simulation.core.claims import is_pending, is_running
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.rooms.machine_queue import behind, line_up, mark, take_out
from conflict_sched.simulation.rooms.probes.sampling import could_run
from conflict_sched.simulation.rooms.probes.state import (
    MESSAGES,
    STOLEN,
    Probes,
    add_probe,
    dispatch,
    is_long,
)

_STEAL_TRIES, _MOST_STOLEN = 10, 10_000


class Stealing(State):
    probes: Probes
    #: Of each machine, a long probe up to which its queue has no short one behind a long one.
    searched: Ints


class Centre(State):
    probes: Probes
    work: Floats  # of long tasks, expected on each machine


def send_long(centre: Centre, job: int, tasks: int) -> int:
    """On a machine with several slots, work counts per slot. Eagle does the same."""
    probes, heap, first = centre.probes, centre.probes.heap, centre.probes.run.claims.count
    _measure_work(centre)
    heap.count = 0
    for low, high in ((probes.reserved, centre.work.size), (0, probes.reserved)):
        if heap.count == 0:  # a job that suits no unreserved machine would otherwise never run
            for machine in range(low, high):
                if could_run(probes.run, job, machine):
                    _offer(centre, job, machine)
    for _ in range(tasks if heap.count > 0 else 0):
        machine = pop(heap)
        add_probe(probes, job, machine)
        centre.work[machine] += probes.run.jobs.estimate[job]
        _offer(centre, job, machine)
    sent = probes.run.claims.count - first
    dispatch(probes, job, first, sent, 1)
    return sent


@inline
def _offer(centre: Centre, job: int, machine: int) -> None:
    run = centre.probes.run
    wait = centre.work[machine] / slots(run.bare, machine, run.progress.shape[job])
    push(centre.probes.heap, wait, machine, machine)


@kernel
def _measure_work(centre: Centre) -> None:
    probes, running, kept = centre.probes, centre.probes.running, 0
    run, claims = probes.run, probes.run.claims
    for machine in range(centre.work.size):
        centre.work[machine] = probes.long_queued[machine]
    for claim in running.claim[: running.count]:
        if is_running(run, claim):
            left = max(run.jobs.estimate[claims.job[claim]] - (run.now - claims.start[claim]), 0.0)
            centre.work[claims.machine[claim]] += left + 2 * probes.delay
            running.claim[kept], kept = claim, kept + 1
    running.count = kept


def steal(stealing: Stealing, thief: int) -> int:
    probes = stealing.probes
    unreserved = probes.length.size - probes.reserved
    for _ in range(_STEAL_TRIES):
        victim = probes.reserved + below(probes.sampler.random, unreserved)
        has_both = (probes.length[victim] > 0) & (probes.long_tasks[victim] > 0)
        if has_both and _take_run(probes, thief, victim, _find_run(stealing, victim)):
            break
    return 0


@kernel
def _find_run(stealing: Stealing, victim: int) -> int:
    """The probe ahead of the first short one that is behind a long task, running or queued."""
    probes, ahead = stealing.probes, int(stealing.searched[victim])
    queues, job = probes.queues, probes.run.claims.job
    if probes.long_running[victim] > 0 and not is_long(probes, job[queues.head[victim]]):
        return NONE
    if ahead != NONE and not is_pending(probes.run, ahead):
        ahead = NONE
    probe, blocked = behind(queues, victim, ahead), ahead != NONE
    while probe != NONE and (is_long(probes, job[probe]) or not blocked):
        blocked |= is_long(probes, job[probe])
        ahead, probe = probe, int(queues.links.behind[probe])
    stealing.searched[victim] = ahead if blocked else NONE
    return ahead


@kernel
def _take_run(probes: Probes, thief: int, victim: int, ahead: int) -> bool:
    """Take the unbroken run of short probes that is behind `ahead`."""
    queues, claims = probes.queues, probes.run.claims
    probe = behind(queues, victim, ahead)
    while probe != NONE and probes.length[thief] < _MOST_STOLEN:
        job, following = int(claims.job[probe]), queues.links.behind[probe]
        if is_long(probes, job) or not could_run(probes.run, job, thief):
            break
        take_out(queues, probe, ahead)
        line_up(queues, probe, thief)
        probes.length[victim] -= 1
        probes.length[thief] += 1
        probes.counts[job, STOLEN] += 1
        probes.counts[job, MESSAGES] += 1
        probe = following
    if ahead == NONE and probes.length[thief] > 0:  # what is now in front may fit
        mark(queues, victim)
    return probes.length[thief] > 0
