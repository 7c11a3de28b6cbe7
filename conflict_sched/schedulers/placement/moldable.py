"""The `moldable` placement: a job's cores are chosen together with those of the jobs behind it.

Only the first job's part of the answer is claimed. The others are moulded again in their turn.
"""

from collections.abc import Callable

import numpy as np

from conflict_sched.cluster.cell import permits
from conflict_sched.cluster.requests import count_slots
from conflict_sched.compiled.kernels import Hook, call, hook, inline, kernel, python_hook
from conflict_sched.compiled.state import Floats, Ints, State
from conflict_sched.errors import InputError
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, complete, has_room, take
from conflict_sched.schedulers.estimates.predictor import Predictor, features
from conflict_sched.schedulers.placement.moulding import (
    Batch,
    amdahl,
    core_units,
    empty_batch,
    mould,
    requested_cores,
)
from conflict_sched.schedulers.placement.simple import first_fit

MAX_BATCH = 256


class _Moldable(State):
    decision: Decision
    batch: Batch
    core: int  # in the cell's units
    serial: float
    requested: Floats  # the cores for which each job's estimate holds
    members: Ints  # the job in each row of the batch
    machines: Ints  # the machine that each worker is
    predict: Hook  # fills in the batch's times, if there is a predictor
    first_fit: Hook


def moldable(context: Context) -> Hook:
    settings, size = context.scenario.moldable, context.settings.batch
    if size > MAX_BATCH:
        raise InputError(f"moldable needs schedulers.batch to be at most {MAX_BATCH}, not {size}.")
    if context.resources[0] != "cpu":
        raise InputError("moldable chooses cores, so workload.resources must start with cpu.")
    core = core_units(settings.core, context.scale[0])
    cores = min(int(context.decision.cell.capacity[:, 0].max()) // core, settings.max_cores)
    if cores == 0:
        raise InputError(
            f"No machine has a whole core of {settings.core:g} CPU. "
            "Set moldable.core to the size of one core in the workload's units."
        )
    state = _Moldable(
        decision=context.decision,
        batch=empty_batch(size, size, cores, len(context.resources)),
        core=core,
        serial=settings.serial_fraction,
        requested=requested_cores(context.jobs["cpu"].to_numpy(), settings.core),
        members=np.zeros(size),
        machines=np.zeros(size),
        predict=Hook(),
        first_fit=first_fit(context),
    )
    if context.scenario.predictor.model is not None:
        state.predict = python_hook(_predicted_times(context, state.batch, state.members))
    return hook(_place, state)


def _predicted_times(context: Context, batch: Batch, members: Ints) -> Callable[[int], int]:
    table = features(context.workload)
    if "moldable" not in context.common:
        context.common["moldable"] = Predictor(context.scenario, list(table))
    predictor = context.common["moldable"]
    if not predictor.ready:
        raise InputError(
            "moldable needs a predictor that has learned how cores change run time before the run. "
            "Set predictor.history to a table of earlier jobs on various numbers of cores."
        )
    cpu = context.scenario.moldable.core * np.arange(1, batch.times.shape[1] + 1)
    rows: dict[int, Floats] = {}

    def fill(count: int) -> int:
        nonlocal rows
        jobs = members[:count].tolist()
        if new := [job for job in jobs if job not in rows]:
            asked = table.iloc[np.repeat(new, len(cpu))].assign(cpu=np.tile(cpu, len(new)))
            rows |= zip(new, predictor.predict(asked).reshape(len(new), -1), strict=True)
        rows = {job: rows[job] for job in jobs}
        batch.times[:count] = list(rows.values())
        return 1

    return fill


def _place(state: _Moldable, job: int) -> int:
    decision, batch = state.decision, state.batch
    if decision.fresh:
        decision.plan.shape[0] = state.core
        batch.jobs = min(1 + decision.waiting_count, state.members.size)
        _choose_workers(state)
        if batch.workers == 0:
            return 0
        _describe_jobs(state)
        batch.most[0] = _most_cores(state)
        mould(batch)
        decision.plan.shape[0] = batch.cores[0] * state.core
        take(decision, state.machines[batch.worker[0]])
    if not complete(decision):
        call(state.first_fit, job)
    return 0


@kernel
def _choose_workers(state: _Moldable) -> None:
    """One machine for each job: those with most free cores, of all that the first job can use."""
    decision, batch, machines = state.decision, state.batch, state.machines
    free, count = decision.cell.free, 0
    for machine in range(free.shape[0]):
        if count == batch.jobs and free[machine, 0] <= free[machines[count - 1], 0]:
            continue
        if has_room(decision, machine):
            count = min(count + 1, batch.jobs)
            position = count - 1
            while position and free[machines[position - 1], 0] < free[machine, 0]:
                machines[position] = machines[position - 1]
                position -= 1
            machines[position] = machine
    batch.workers = count
    for worker in range(count):
        for resource in range(batch.room.shape[1]):
            batch.room[worker, resource] = free[machines[worker], resource]
        batch.room[worker, 0] //= state.core


@kernel
def _describe_jobs(state: _Moldable) -> None:
    decision, batch = state.decision, state.batch
    jobs = decision.jobs
    for row in range(batch.jobs):
        state.members[row] = job = decision.waiting[row - 1] if row else decision.job
        batch.most[row] = min(batch.times.shape[1], batch.room[0, 0])
        for resource in range(jobs.shape.shape[1]):
            batch.needs[row, resource] = jobs.shape[job, resource]
        for worker in range(batch.workers):
            machine = state.machines[worker]
            batch.allowed[row, worker] = permits(decision.cell, jobs.constraint[job], machine)
    if not call(state.predict, batch.jobs):
        for row in range(batch.jobs):
            job = state.members[row]
            alone = jobs.estimate[job] / amdahl(state.requested[job], state.serial)
            for index in range(batch.most[row]):
                batch.times[row, index] = alone * amdahl(index + 1.0, state.serial)


@kernel
def _most_cores(state: _Moldable) -> int:
    """The most cores, and at least one, at which all the containers wanted have room now."""
    if state.decision.is_repeated and state.decision.containers > 1:
        return 1  # they are placed one by one, and their own rules decide where the rest fit
    low, high = 1, state.batch.most[0]
    while state.decision.wanted > 1 and low < high:
        middle = (low + high + 1) // 2
        state.decision.plan.shape[0] = middle * state.core
        if _all_have_room(state.decision):
            low = middle
        else:
            high = middle - 1
    return high


@inline
def _all_have_room(decision: Decision) -> bool:
    cell, shape, wanted = decision.cell, decision.plan.shape, decision.wanted
    constraint = decision.jobs.constraint[decision.job]
    return count_slots(cell, cell.free, cell.machines, shape, constraint, wanted) == wanted
