"""Random machines that could run a job. A scheduler knows what each has, and which are down."""

from conflict_sched.cluster.requests import could_fit_on
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.random import below
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.rooms.probes.state import Probes, had_long_work

# After so many blind draws in a row that will not do, listing the machines that will is quicker.
_MISSES = 32


@inline
def could_run(run: Run, job: int, machine: int) -> bool:
    return could_fit_on(run.cell, machine, run.progress.shape[job], run.jobs.constraint[job])


@inline
def begin_sample(probes: Probes, job: int, high: int, clear_at: int) -> None:
    """Among the first `high` machines, and unless `clear_at` is NONE those clear in that map."""
    sampler = probes.sampler
    sampler.job, sampler.high, sampler.map, sampler.count = job, high, clear_at, NONE
    sampler.round += 1


@inline
def _will_do(probes: Probes, machine: int) -> bool:
    sampler = probes.sampler
    return could_run(probes.run, sampler.job, machine) and (
        sampler.map == NONE or not had_long_work(probes, machine, sampler.map)
    )


@kernel
def draw(probes: Probes) -> int:
    """The next machine, or NONE if none will do. Without replacement, all come before any again."""
    sampler = probes.sampler
    for _ in range(_MISSES if sampler.count == NONE and sampler.high > 0 else 0):
        machine = below(sampler.random, sampler.high)
        is_new = sampler.replacement or sampler.drawn[machine] != sampler.round
        if is_new and _will_do(probes, machine):
            sampler.drawn[machine] = sampler.round
            return machine
    if sampler.count == NONE:
        _list(probes)
    if sampler.count == 0:
        return NONE
    if sampler.left == 0 or sampler.replacement:
        sampler.left = sampler.count
    listed, place, last = sampler.listed, below(sampler.random, sampler.left), sampler.left - 1
    listed[place], listed[last], sampler.left = listed[last], listed[place], last
    return int(listed[last])


@kernel
def _list(probes: Probes) -> None:
    sampler, listed = probes.sampler, probes.sampler.listed
    sampler.count = sampler.left = 0
    for machine in range(sampler.high):
        if _will_do(probes, machine):
            listed[sampler.count] = machine
            if sampler.drawn[machine] != sampler.round:
                listed[sampler.count], listed[sampler.left] = listed[sampler.left], machine
                sampler.left += 1
            sampler.count += 1
