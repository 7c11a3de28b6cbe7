"""Choose cores and workers for a batch of jobs, so that the slowest ends as soon as it can.

It keeps the longest prefix of the jobs that fits on one core each. For ascending thresholds of
time, it gives each job the fewest cores that meet the threshold, until they pack. Then it hands out
the spare cores.
"""

from typing import Any

import numpy as np

from conflict_sched.cluster.fit import fits_in
from conflict_sched.cluster.units import to_units
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import FlagGrid, FloatGrid, Floats, IntGrid, Ints, State

NO_WORKER = -1


class Batch(State):
    """The first `jobs` and `workers` rows are the question. `cores` and `worker` are the answer."""

    jobs: int
    workers: int
    times: FloatGrid  # on 1, 2, ... cores
    most: Ints  # cores that each job may have
    needs: IntGrid  # (jobs, resources). The first column is set to the cores being tried
    room: IntGrid  # (workers, resources), with cores first
    allowed: FlagGrid  # (jobs, workers)

    cores: Ints
    worker: Ints

    order: Ints
    left: IntGrid
    opened: Ints  # workers, in the order of their first job


def empty_batch(jobs: int, workers: int, cores: int, resources: int) -> Batch:
    return Batch(
        times=np.zeros((jobs, cores)),
        most=np.full(jobs, cores),
        needs=np.zeros((jobs, resources)),
        room=np.zeros((workers, resources)),
        allowed=np.ones((jobs, workers)),
        cores=np.zeros(jobs),
        worker=np.zeros(jobs),
        order=np.zeros(jobs),
        left=np.zeros((workers, resources)),
        opened=np.zeros(workers),
    )


def core_units(core: float, scale: float) -> int:
    """One core in the cell's units, rounded down as they are. Any larger would fit no machine."""
    return max(int(to_units(core, scale, 2.0**50)), 1)


def requested_cores(cpu: Floats, core: float) -> Floats:
    """The cores on which a job takes its recorded time. Less than one counts as one."""
    return np.maximum(cpu / core, 1.0)


@inline
def amdahl(cores: Any, serial: float) -> Any:
    """A task's time on this many cores, as a share of its time on one."""
    return serial + (1 - serial) / cores


@kernel
def mould(batch: Batch) -> int:
    """Schedule the longest prefix of the jobs that fits, and return its length."""
    for job in range(batch.jobs):
        batch.cores[job] = 1
    count = batch.jobs
    while count and not _pack(batch, count):
        count -= 1
    if count:
        # It ends at the latest when the threshold allows each job a single core.
        _fewest_cores(batch, count, _lowest_threshold(batch, count))
        while not _pack(batch, count):
            _fewest_cores(batch, count, _next_threshold(batch, count))
        _hand_out_spare_cores(batch, count)
        _pack(batch, count)
    return count


@kernel
def _lowest_threshold(batch: Batch, count: int) -> float:
    threshold = 0.0
    for job in range(count):
        quickest = np.inf
        for index in range(batch.most[job]):
            quickest = min(quickest, batch.times[job, index])
        threshold = max(threshold, quickest)
    return threshold


@kernel
def _next_threshold(batch: Batch, count: int) -> float:
    """The lowest time at which some job can do with fewer cores."""
    threshold = np.inf
    for job in range(count):
        for index in range(batch.cores[job] - 1):
            threshold = min(threshold, batch.times[job, index])
    return threshold


@kernel
def _fewest_cores(batch: Batch, count: int, threshold: float) -> None:
    for job in range(count):
        cores = 1
        while batch.times[job, cores - 1] > threshold:
            cores += 1
        batch.cores[job] = cores


@kernel
def _hand_out_spare_cores(batch: Batch, count: int) -> None:
    """Earlier jobs go first. No job is given cores that would slow it down."""
    for job in range(count):
        had = batch.cores[job]
        for cores in range(batch.most[job], had - 1, -1):
            batch.cores[job] = cores
            if batch.times[job, cores - 1] <= batch.times[job, had - 1] and _pack(batch, count):
                break


@kernel
def _pack(batch: Batch, count: int) -> bool:
    """Widest job first, each on the least loaded worker in use that has room, or on a new one."""
    spare = 0
    for worker in range(batch.workers):
        spare += batch.room[worker, 0]
    for job in range(count):
        spare -= batch.cores[job]
        batch.needs[job, 0] = batch.cores[job]
    if spare < 0:
        return False
    for worker in range(batch.workers):
        for resource in range(batch.room.shape[1]):
            batch.left[worker, resource] = batch.room[worker, resource]
    _sort_by_cores(batch, count)
    opened = 0
    for position in range(count):
        job = batch.order[position]
        worker = _least_loaded(batch, job, opened)
        if worker == NO_WORKER:
            worker = _smallest_unused(batch, job)
            if worker == NO_WORKER:
                return False
            batch.opened[opened] = worker
            opened += 1
        batch.worker[job] = worker
        for resource in range(batch.room.shape[1]):
            batch.left[worker, resource] -= batch.needs[job, resource]
    return True


@inline
def _sort_by_cores(batch: Batch, count: int) -> None:
    order, cores = batch.order, batch.cores
    for job in range(count):
        position = job
        while position and cores[order[position - 1]] < cores[job]:
            order[position] = order[position - 1]
            position -= 1
        order[position] = job


@inline
def _load(batch: Batch, worker: int) -> int:
    return batch.room[worker, 0] - batch.left[worker, 0]


@inline
def _holds(batch: Batch, worker: int, job: int) -> bool:
    return batch.allowed[job, worker] and fits_in(batch.left, worker, batch.needs[job], 1)


@inline
def _least_loaded(batch: Batch, job: int, opened: int) -> int:
    best = NO_WORKER
    for position in range(opened):
        worker = batch.opened[position]
        lighter = best == NO_WORKER or _load(batch, worker) < _load(batch, best)
        if lighter and _holds(batch, worker, job):
            best = worker
    return best


@inline
def _smallest_unused(batch: Batch, job: int) -> int:
    best = NO_WORKER
    for worker in range(batch.workers):
        smaller = best == NO_WORKER or batch.room[worker, 0] < batch.room[best, 0]
        if smaller and _load(batch, worker) == 0 and _holds(batch, worker, job):
            best = worker
    return best
