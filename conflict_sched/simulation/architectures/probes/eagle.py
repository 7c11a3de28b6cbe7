"""Eagle: short probes avoid long work and keep their places, and the least work goes first."""

import math

from conflict_sched.compiled.kernels import kernel
from conflict_sched.compiled.state import Floats, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.simulation.architectures.probes.machines import drop
from conflict_sched.simulation.architectures.probes.sampling import begin_sample, draw
from conflict_sched.simulation.architectures.probes.sparrow import probes_for
from conflict_sched.simulation.architectures.probes.state import (
    MESSAGES,
    REFUSED,
    Probes,
    add_probe,
    dispatch,
    is_long,
)
from conflict_sched.simulation.state import NONE

#: A probe may be overtaken by tasks whose estimates add up to this many times its own.
_ALLOWANCE = 5


class Claims(Table):
    time: Floats
    job: Ints


class Overtaken(Table):
    """A row for each of the machines' `Entries`."""

    seconds: Floats


class Eagle(State):
    probes: Probes
    overtaken: Overtaken
    #: Machines hear of a claim two delays later. Those from `heard` on are not yet known.
    claims: Claims
    heard: int
    unheard: Ints  # of each job
    newest_map: int


def send_short(eagle: Eagle, job: int, tasks: int) -> int:
    probes, machines = eagle.probes, eagle.probes.length.size
    first, count = probes.queues.entries.count, probes_for(probes, tasks)
    eagle.newest_map = 0
    left = _send_round(eagle, job, count, machines, NONE, True)
    if left == count and probes.sampler.count == 0:
        return 0
    dispatch(probes, job, first, 1)
    first = probes.queues.entries.count
    left = _send_round(eagle, job, left, machines, eagle.newest_map, True)
    left = _send_round(eagle, job, left, probes.reserved, NONE, False)
    _send_round(eagle, job, left, machines, NONE, False)  # if no reserved machine suits the job
    dispatch(probes, job, first, 2)
    return tasks


@kernel
def _send_round(eagle: Eagle, job: int, count: int, high: int, clear_at: int, avoid: bool) -> int:
    """Returns how many probes are still to be sent."""
    probes, left = eagle.probes, count
    begin_sample(probes, job, high, clear_at)
    for _ in range(count):
        machine = draw(probes)
        if machine == NONE:
            break
        eagle.newest_map = max(eagle.newest_map, probes.map[machine])
        if avoid and probes.long_tasks[machine] > 0:
            probes.counts[job, REFUSED] += 1
            probes.counts[job, MESSAGES] += 2
        else:
            add_probe(probes, job, machine)
            left -= 1
    return left


def note_claim(eagle: Eagle, job: int, machine: int) -> int:
    claim = append(eagle.claims, 1)
    eagle.claims.time[claim], eagle.claims.job[claim] = eagle.probes.run.now, job
    eagle.unheard[job] += 1
    entries, entry = eagle.probes.queues.entries, eagle.probes.queues.head[machine]
    while entry != eagle.probes.serving:
        eagle.overtaken.seconds[entry] += eagle.probes.run.jobs.estimate[job]
        entry = entries.behind[entry]
    return 0


def choose(eagle: Eagle, machine: int) -> int:
    """Drop the probes of jobs with no task left, and pick among the rest."""
    probes, entries, run = eagle.probes, eagle.probes.queues.entries, eagle.probes.run
    _catch_up(eagle)
    entry, ahead, chosen = probes.queues.head[machine], NONE, NONE
    least = allowance = math.inf
    while entry != NONE:
        job, following = int(entries.job[entry]), entries.behind[entry]
        estimate, unclaimed = run.jobs.estimate[job], run.progress.promised[job]
        if unclaimed == 0:
            drop(probes, entry, ahead)
        elif ahead == NONE and is_long(probes, job):
            break
        else:
            work = (unclaimed + eagle.unheard[job]) * estimate
            if work < least and estimate <= allowance:
                chosen, least = ahead, work
            if not is_long(probes, job):
                allowance = min(allowance, _ALLOWANCE * estimate - eagle.overtaken.seconds[entry])
            ahead = entry
        entry = following
    return chosen


@kernel
def _catch_up(eagle: Eagle) -> None:
    probes, claims = eagle.probes, eagle.claims
    while (
        eagle.heard < claims.count and claims.time[eagle.heard] + 2 * probes.delay <= probes.run.now
    ):
        eagle.unheard[claims.job[eagle.heard]] -= 1
        eagle.heard += 1
    if eagle.heard == claims.count:
        eagle.heard = claims.count = 0
    first = append(eagle.overtaken, probes.queues.entries.count - eagle.overtaken.count)
    eagle.overtaken.seconds[first : eagle.overtaken.count] = 0.0
