"""A scheduler's waiting jobs, read in order of priority.

There is a lane for each partition, and under fair share for each owner in it. Within a lane the
order never changes, so a pass costs only the jobs that it reads, however long the queue is.
"""

import numpy as np
import pandas as pd

from conflict_sched.compiled.heap import Heap, pop, push
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Flags, Floats, Int32s, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.scenario.tables.slurm import SlurmSettings
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.ranks import JobHeap, pop_job, push_job
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.queues.usage import Usage, used_by

#: Seconds between calculations of fair share: Slurm's PriorityCalcPeriod.
CALCULATION_PERIOD = 300.0


class Priorities(State):
    """What all the schedulers share."""

    run: Run
    usage: Usage
    age_weight: float
    max_age: float
    calculated: float
    factor: Floats  # for each owner, the share of owners who have used at least as much
    owners: Heap  # scratch

    # For each job:
    level: Ints  # a job of a lower one always comes first
    lane: Ints
    is_kept: Flags
    # For each lane:
    top: Int32s
    is_listed: Flags
    heap: JobHeap  # stands for each lane's in turn


class _Numbers(Table):
    number: Ints


class Order(State):
    priorities: Priorities
    lanes: _Numbers  # that have jobs, and some that had
    merging: Heap  # the lanes that the pass has yet to read from
    #: The jobs that it has taken out of their lanes. Those that it has started are NONE.
    read: _Numbers


def new_priorities(
    run: Run, settings: SlurmSettings, usage: Usage, partition: Ints, tier: Ints
) -> Priorities:
    """`partition` and its `tier` are each job's."""
    is_fair, jobs = usage.mean_life > 0, len(partition)
    levels = (run.ranks.tier, -tier, -run.jobs.priority * (not is_fair))
    lanes = (run.jobs.scheduler, partition, usage.owner * is_fair)
    level, lane = (
        pd.DataFrame(dict(enumerate(keys))).groupby([0, 1, 2]).ngroup() for keys in (levels, lanes)
    )
    left, right = np.empty(jobs, np.int32), np.empty(jobs, np.int32)
    return Priorities(
        run=run,
        usage=usage,
        age_weight=settings.age_weight * is_fair,
        max_age=settings.max_age,
        calculated=-np.inf,
        factor=np.zeros(usage.held.size),
        owners=Heap(room=1),
        level=level,
        lane=lane,
        is_kept=np.zeros(jobs),
        top=np.full(lane.max() + 1, NONE),
        is_listed=np.zeros(lane.max() + 1),
        heap=JobHeap(ranks=run.ranks, left=left, right=right),
    )


def empty_order(priorities: Priorities) -> Order:
    return Order(
        priorities=priorities, lanes=_Numbers(room=1), merging=Heap(room=1), read=_Numbers(room=1)
    )


@kernel
def keep(order: Order, job: int) -> None:
    priorities, lane = order.priorities, order.priorities.lane[job]
    priorities.run.ranks.rank[job], priorities.is_kept[job] = priorities.level[job], True
    priorities.heap.top = priorities.top[lane]
    push_job(priorities.heap, job)
    priorities.top[lane] = priorities.heap.top
    if not priorities.is_listed[lane]:
        priorities.is_listed[lane], row = True, append(order.lanes, 1)
        order.lanes.number[row] = lane


@kernel
def open_pass(order: Order) -> None:
    priorities, lanes, listed = order.priorities, order.lanes, 0
    if (
        priorities.usage.mean_life
        and priorities.run.now >= priorities.calculated + CALCULATION_PERIOD
    ):
        _calculate_shares(priorities)
    for lane in lanes.number[: lanes.count]:
        priorities.is_listed[lane] = priorities.top[lane] != NONE
        if priorities.is_listed[lane]:
            lanes.number[listed], listed = lane, listed + 1
            merge_lane(order, lane)
    lanes.count = listed


@kernel
def _calculate_shares(priorities: Priorities) -> None:
    """As Slurm's Fair Tree, for owners with equal shares: by rank, and equals rank alike."""
    owners, count = priorities.owners, priorities.factor.size
    for owner in range(count):
        push(owners, used_by(priorities.usage, owner), owner, owner)
    least, factor = -1.0, 1.0
    while owners.count > 0:
        if owners.time[0] > least:
            least, factor = owners.time[0], owners.count / count
        priorities.factor[pop(owners)] = factor
    priorities.calculated = priorities.run.now


@kernel
def merge_lane(order: Order, lane: int) -> None:
    """Let the pass go on to the lane's next job."""
    priorities, run, job = order.priorities, order.priorities.run, order.priorities.top[lane]
    if job != NONE:
        age = min((run.now - run.progress.ready[job]) / priorities.max_age, 1.0)
        weighed = priorities.factor[priorities.usage.owner[job]] + priorities.age_weight * age
        place = priorities.level[job] * (2 + priorities.age_weight) - weighed
        push(order.merging, place, run.ranks.tie[job], lane)


@kernel
def read_next(order: Order) -> int:
    """The next job of those merging. The rest of its lane is read only after `merge_lane`."""
    priorities, lane = order.priorities, pop(order.merging)
    priorities.heap.top, row = priorities.top[lane], append(order.read, 1)
    job = order.read.number[row] = pop_job(priorities.heap)
    priorities.top[lane] = priorities.heap.top
    return job


@inline
def let_go(order: Order, row: int) -> int:
    """The job in a row of `read` is to be decided."""
    job = int(order.read.number[row])
    order.read.number[row], order.priorities.is_kept[job] = NONE, False
    return job


@kernel
def close_pass(order: Order) -> None:
    for row in range(order.read.count - 1, -1, -1):
        if order.read.number[row] != NONE:
            keep(order, order.read.number[row])
    order.read.count = order.merging.count = 0
