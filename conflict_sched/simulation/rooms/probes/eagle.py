"""Eagle: short probes avoid long work and keep their places, and the least work goes first."""

import math

from conflict_sched.compiled.kernels import kernel
from conflict_sched.compiled.state import Floats, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.rooms.machine_queue import keep_up
from conflict_sched.simulation.rooms.probes.machines import drop
from conflict_sched.simulation.rooms.probes.sampling import begin_sample, draw
from conflict_sched.simulation.rooms.probes.sparrow import probes_for
from conflict_sched.simulation.rooms.probes.state import (
    MESSAGES,
    REFUSED,
    Probes,
    add_probe,
    dispatch,
    is_long,
)

#: A probe may be overtaken by tasks whose estimates add up to this many times its own.
_ALLOWANCE = 5


class Yields(Table):
    time: Floats
    job: Ints


class Overtaken(Table):
    """A row for each claim."""

    seconds: Floats


class Eagle(State):
    probes: Probes
    overtaken: Overtaken
    #: Machines hear of a task taken two delays later. Those from `heard` on are not yet known.
    yields: Yields
    heard: int
    unheard: Ints  # of each job
    newest_map: int


def send_short(eagle: Eagle, job: int, tasks: int) -> int:
    probes, machines = eagle.probes, eagle.probes.length.size
    claims = probes.run.claims
    first, count = claims.count, probes_for(probes, tasks)
    eagle.newest_map = 0
    left = _send_round(eagle, job, count, machines, NONE, True)
    if left == count and probes.sampler.count == 0:
        return 0
    dispatch(probes, job, first, claims.count - first, 1)
    first = claims.count
    left = _send_round(eagle, job, left, machines, eagle.newest_map, True)
    left = _send_round(eagle, job, left, probes.reserved, NONE, False)
    _send_round(eagle, job, left, machines, NONE, False)  # if no reserved machine suits the job
    dispatch(probes, job, first, claims.count - first, 2)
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


def note_served(eagle: Eagle, served: int) -> int:
    run, queues = eagle.probes.run, eagle.probes.queues
    job, row = run.claims.job[served], append(eagle.yields, 1)
    eagle.yields.time[row], eagle.yields.job[row] = run.now, job
    eagle.unheard[job] += 1
    probe = queues.head[run.claims.machine[served]]
    while probe != served:
        eagle.overtaken.seconds[probe] += run.jobs.estimate[job]
        probe = queues.links.behind[probe]
    return 0


def choose(eagle: Eagle, machine: int) -> int:
    """Drop the probes of jobs with no task left, and pick among the rest."""
    probes, links, run = eagle.probes, eagle.probes.queues.links, eagle.probes.run
    _catch_up(eagle)
    probe, ahead, chosen = probes.queues.head[machine], NONE, NONE
    least = allowance = math.inf
    while probe != NONE:
        job, following = int(run.claims.job[probe]), links.behind[probe]
        estimate, unclaimed = run.jobs.estimate[job], run.progress.unplaced[job]
        if unclaimed == 0:
            drop(probes, probe, ahead)
        elif ahead == NONE and is_long(probes, job):
            break
        else:
            work = (unclaimed + eagle.unheard[job]) * estimate
            if work < least and estimate <= allowance:
                chosen, least = ahead, work
            if not is_long(probes, job):
                allowance = min(allowance, _ALLOWANCE * estimate - eagle.overtaken.seconds[probe])
            ahead = probe
        probe = following
    return chosen


@kernel
def _catch_up(eagle: Eagle) -> None:
    probes, yields = eagle.probes, eagle.yields
    while (
        eagle.heard < yields.count and yields.time[eagle.heard] + 2 * probes.delay <= probes.run.now
    ):
        eagle.unheard[yields.job[eagle.heard]] -= 1
        eagle.heard += 1
    if eagle.heard == yields.count:
        eagle.heard = yields.count = 0
    first = keep_up(eagle.overtaken, probes.run)
    eagle.overtaken.seconds[first : eagle.overtaken.count] = 0.0
