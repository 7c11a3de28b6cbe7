"""Sparrow's four ways to send a job's tasks out. Hawk's short jobs use late binding too.

Under late binding a task starts two message delays after a slot takes its probe. If the job has no
task left, the slot is still held for that long. Under batch sampling tasks arrive after three.
"""

import math

from conflict_sched.cluster.cell import slots
from conflict_sched.commit.claims import IN_FLIGHT
from conflict_sched.compiled.heap import pop, push
from conflict_sched.compiled.kernels import inline
from conflict_sched.simulation.core.claims import add_pending, lapse
from conflict_sched.simulation.core.events import REVIEW, schedule
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.notices import pair, unpair
from conflict_sched.simulation.core.waiting import requeue
from conflict_sched.simulation.rooms.probes.sampling import begin_sample, draw
from conflict_sched.simulation.rooms.probes.state import (
    BATCH,
    LATE,
    MESSAGES,
    RANDOM,
    Probes,
    add_probe,
    address,
    dispatch,
)


@inline
def probes_for(probes: Probes, tasks: int) -> int:
    return max(math.ceil(probes.ratio * tasks), probes.minimum)


def send(probes: Probes, job: int, tasks: int) -> int:
    """Returns the tasks that are now seen to, which is none if no machine that suits is up."""
    run, first = probes.run, probes.run.claims.count
    begin_sample(probes, job, probes.length.size, NONE)
    for _ in range(tasks if probes.binding == RANDOM else probes_for(probes, tasks)):
        machine = draw(probes)
        if machine == NONE:
            return 0
        if probes.binding not in (LATE, RANDOM):
            for _ in range(tasks):  # `read_loads` gives them their machines
                add_pending(run, job, NONE, IN_FLIGHT, 1)
            value = pair(tasks, first)
            schedule(run, run.now + probes.delay, REVIEW, run.jobs.scheduler[job], job, value)
            return tasks
        add_probe(probes, job, machine)
    dispatch(probes, job, first, run.claims.count - first, 1)
    return tasks


def read_loads(probes: Probes, value: int) -> int:
    """The sampled machines report their loads, and the lightest are sent a task each."""
    run, heap, (tasks, first) = probes.run, probes.heap, unpair(value)
    job = int(run.claims.job[first])
    together = tasks if probes.binding == BATCH else 1
    sampled = probes_for(probes, tasks) if probes.binding == BATCH else math.ceil(probes.ratio)
    begin_sample(probes, job, probes.length.size, NONE)
    for group in range(first, first + tasks, together):
        heap.count = 0
        for place in range(sampled):
            machine = draw(probes)
            if machine == NONE:  # they have gone down meanwhile
                for probe in range(first, first + tasks):
                    lapse(run, probe)
                requeue(run, job, 0.0)
                return 0
            load = probes.length[machine] - slots(run.cell, machine, run.progress.shape[job])
            push(heap, float(load), place, machine)
        probes.counts[job, MESSAGES] += 2 * sampled
        for probe in range(group, group + together):
            address(probes, probe, pop(heap))
    dispatch(probes, job, first, tasks, 2)
    return 0
