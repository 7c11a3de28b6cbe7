"""Sparrow's four ways to send a job's tasks out. Hawk's short jobs use late binding too."""

import math

from conflict_sched.cluster.cell import slots
from conflict_sched.compiled.heap import pop, push
from conflict_sched.compiled.kernels import inline
from conflict_sched.simulation.architectures.probes.sampling import begin_sample, draw
from conflict_sched.simulation.architectures.probes.state import (
    BATCH,
    LATE,
    MESSAGES,
    RANDOM,
    SHIFT,
    Probes,
    add_probe,
    dispatch,
)
from conflict_sched.simulation.events import REVIEW, schedule
from conflict_sched.simulation.jobs.life import promise
from conflict_sched.simulation.jobs.retry import requeue
from conflict_sched.simulation.state import NONE


@inline
def probes_for(probes: Probes, tasks: int) -> int:
    return max(math.ceil(probes.ratio * tasks), probes.minimum)


def send(probes: Probes, job: int, tasks: int) -> int:
    """Returns the tasks that are now seen to, which is none if no machine that suits is up."""
    run, first = probes.run, probes.queues.entries.count
    begin_sample(probes, job, probes.length.size, NONE)
    for _ in range(tasks if probes.binding == RANDOM else probes_for(probes, tasks)):
        machine = draw(probes)
        if machine == NONE:
            return 0
        if probes.binding not in (LATE, RANDOM):
            probes.out[job] += tasks  # until `read_loads` sends them
            value = tasks << SHIFT | job
            schedule(run, run.now + probes.delay, REVIEW, run.jobs.scheduler[job], job, value)
            break
        add_probe(probes, job, machine)
    dispatch(probes, job, first, 1)
    return tasks


def read_loads(probes: Probes, value: int) -> int:
    """The sampled machines report their loads, and the lightest are sent a task each."""
    run, job, tasks = probes.run, value & ((1 << SHIFT) - 1), value >> SHIFT
    first, heap = probes.queues.entries.count, probes.heap
    together = tasks if probes.binding == BATCH else 1
    sampled = probes_for(probes, tasks) if probes.binding == BATCH else math.ceil(probes.ratio)
    probes.out[job] -= tasks
    begin_sample(probes, job, probes.length.size, NONE)
    for _ in range(tasks // together):
        heap.count = 0
        for place in range(sampled):
            machine = draw(probes)
            if machine == NONE:  # they have gone down meanwhile
                promise(run, job, -min(tasks, run.progress.promised[job]))
                requeue(run, job, 0.0)
                return 0
            load = probes.length[machine] - slots(run.cell, machine, run.progress.shape[job])
            push(heap, float(load), place, machine)
        probes.counts[job, MESSAGES] += 2 * sampled
        for _ in range(together):
            add_probe(probes, job, pop(heap))
    dispatch(probes, job, first, 2)
    return 0
