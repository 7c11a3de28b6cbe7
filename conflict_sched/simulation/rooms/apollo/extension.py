"""Apollo: no claim is rejected. It queues on its machine, and is duplicated if it waits too long.

The scheduler's placement chooses among the machines that have room, where no wait is expected.
The rest of a request goes to the machines with the least expected wait.
"""

import math
from typing import Any

import numpy as np

from conflict_sched.cluster.cell import Cell, catch_up, copy_machine, slots_on_devices
from conflict_sched.cluster.devices import NO_DEVICES, PREFERRED
from conflict_sched.cluster.fit import DOWN
from conflict_sched.cluster.requests import fits_on
from conflict_sched.commit.claims import LAPSED
from conflict_sched.commit.layer import take_one
from conflict_sched.compiled.heap import Heap, pop, push
from conflict_sched.compiled.kernels import Hook, call, hook, inline, kernel
from conflict_sched.compiled.random import Random, below, stream, uniform
from conflict_sched.compiled.state import Floats, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.result.record import Tables
from conflict_sched.schedulers.decision import Decision, is_in_time, is_put_off, take
from conflict_sched.simulation.core.claims import is_pending, set_covers
from conflict_sched.simulation.core.events import ALLOCATE, REVIEW, handle, schedule
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.notices import (
    ANSWERED,
    CLOSED,
    COMMITTED,
    REFRESHED,
    SATISFIED,
    SHOWN,
    STARTED,
    STOPPED,
    SWITCHED,
    unpair,
    use_room,
)
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.core.waiting import longer, lose_patience, requeue
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.rooms.apollo.queues import (
    Queues,
    cancel_all,
    count_running,
    empty_loads,
    empty_queues,
    expected_run_time,
    is_overdue,
    join,
    serve,
)
from conflict_sched.simulation.rooms.machine_queue import mark
from conflict_sched.simulation.setup import Draft, Setup

# A scheduler weighs so many machines, and two more for each container, from a random one on.
_CANDIDATES = 64
# Expected waits are raised at random by up to this share, to keep schedulers apart.
_NOISE = 0.1


class _Waits(Table):
    seconds: Floats


class _Estimator(State):
    loads: Cell  # as the scheduler last saw them
    seen: int
    random: Random
    with_room: int  # the plan's first claims, which expect no wait
    first_wait: int  # the row in `waits` of the next


class _Apollo(State):
    run: Run
    queues: Queues
    serve: Hook
    estimators: list[_Estimator]
    waits: _Waits
    best: Heap
    barred: Ints  # the last attempt that was to duplicate a claim queued on each machine
    review_delay: Floats  # of each job; 0 while no review is due
    grace: float
    duplicate_seconds: Floats  # spent deciding on duplicates, for each job


def extend(draft: Draft) -> Extension:
    return _MachineQueues()


class _MachineQueues(Extension):
    def install(self, run: Run, setup: Setup) -> None:
        queues = empty_queues(run)
        estimators = [
            _Estimator(
                loads=empty_loads(run) if state.refresh else queues.loads,
                random=stream(setup.scenario.seed, "apollo", scheduler),
            )
            for scheduler, state in enumerate(run.schedulers)
        ]
        self._state = apollo = _Apollo(
            run=run,
            queues=queues,
            serve=hook(serve, queues),
            estimators=estimators,
            waits=_Waits(),
            best=Heap(),
            barred=np.full(len(setup.machines), NONE),
            review_delay=np.zeros(len(run.jobs.submit)),
            duplicate_seconds=np.zeros(len(run.jobs.submit)),
            grace=setup.scenario.commit.duplicate_after,
        )
        heard = (
            ANSWERED,
            COMMITTED,
            STARTED,
            STOPPED,
            SWITCHED,
            SATISFIED,
            CLOSED,
            REFRESHED,
            SHOWN,
        )
        use_room(run, hook(_take_or_queue, apollo), heard, hook(_hear, apollo))
        handle(run, REVIEW, hook(_review, apollo))
        handle(run, ALLOCATE, apollo.serve)

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        notes = self._state.queues.notes.columns()
        (rows,) = np.nonzero(~np.isnan(notes["joined"]))
        claims = {name: column[rows] for name, column in (run.claims.columns() | notes).items()}
        jobs = tables["jobs"]["measured"].to_numpy()
        measured, started = jobs[claims["job"]], claims["state"] != LAPSED
        waited = np.where(started, claims["start"], claims["end"]) - claims["joined"]
        duplicate = claims["duplicate"] & measured
        summary["queued_claims"] = int((measured & ~duplicate & (waited > 0)).sum())
        summary["duplicates"] = int(duplicate.sum())
        summary["duplicates_won"] = int((duplicate & started).sum())
        summary["duplicate_decision_time"] = float(self._state.duplicate_seconds[jobs].sum())
        summary["cancelled_queue_time"] = float(waited[measured & ~started].sum())


def _hear(apollo: _Apollo, kind: int, subject: int) -> int:
    queues = apollo.queues
    if kind in (STARTED, STOPPED):
        count_running(queues, subject)
    elif kind in (SATISFIED, CLOSED):
        cancel_all(queues, subject)
    elif kind == ANSWERED:
        _add_waits(apollo, subject)
    elif kind == COMMITTED:
        _sent(apollo, subject)
    elif kind == SWITCHED:
        mark(queues.on_machines, subject)
    elif kind == REFRESHED:
        estimator = apollo.estimators[subject]
        estimator.seen = catch_up(estimator.loads, queues.loads, estimator.seen)
    else:
        scheduler, machine = unpair(subject)
        copy_machine(apollo.estimators[scheduler].loads, queues.loads, machine)
    return 0


@kernel
def _add_waits(apollo: _Apollo, scheduler: int) -> None:
    estimator, decision = apollo.estimators[scheduler], apollo.run.schedulers[scheduler].decision
    estimator.with_room, estimator.first_wait = decision.plan.count, apollo.waits.count
    if decision.plan.count < decision.wanted and not is_put_off(decision):
        _plan_waits(apollo, estimator, decision)


@kernel
def _plan_waits(apollo: _Apollo, estimator: _Estimator, decision: Decision) -> None:
    plan, best = decision.plan, apollo.best
    for claim in range(plan.count):
        decision.taken[plan.machines[claim]] += 1
    _list_candidates(apollo, estimator, decision)
    while best.count > 0 and plan.count < decision.wanted:
        row = append(apollo.waits, 1)
        apollo.waits.seconds[row] = best.time[0]
        machine = pop(best)
        take(decision, machine)
        push(best, _expected_wait(apollo.run, estimator, decision, machine), machine, machine)
    for claim in range(plan.count):
        decision.taken[plan.machines[claim]] = 0


@kernel
def _list_candidates(apollo: _Apollo, estimator: _Estimator, decision: Decision) -> None:
    run, plan, best, queues = apollo.run, decision.plan, apollo.best, apollo.queues
    claim, constraint = _first_overdue(queues, decision.job), run.jobs.constraint[decision.job]
    while claim != NONE:
        apollo.barred[run.claims.machine[claim]] = plan.attempt
        claim = _next_overdue(queues, queues.notes.sibling[claim])
    machines, best.count = apollo.barred.size, 0
    machine = below(estimator.random, machines)
    for _ in range(machines):
        machine = machine + 1 if machine + 1 < machines else 0
        if (
            fits_on(run.cell, run.cell.capacity, machine, plan.shape, constraint)
            and decision.cell.free[machine, 0] != DOWN
            and is_in_time(decision, machine)
            and apollo.barred[machine] != plan.attempt
        ):
            push(best, _expected_wait(run, estimator, decision, machine), machine, machine)
            if best.count >= _CANDIDATES + 2 * (decision.wanted - plan.count):
                return


@kernel
def _expected_wait(run: Run, estimator: _Estimator, decision: Decision, machine: int) -> float:
    """The time in which the machine is expected to release what one more container lacks."""
    loads, shape, planned = estimator.loads.free, decision.plan.shape, decision.taken[machine]
    own, wait = expected_run_time(run, decision.job, decision.containers), 0.0
    cell, rates = run.cell, run.cell.free.shape[1]
    for resource in range(shape.size):
        lacking = float(shape[resource]) * (planned + 1) - loads[machine, resource]
        is_gpu = cell.device > 0 and resource == cell.gpu
        if is_gpu and slots_on_devices(cell, loads, machine, shape) <= planned:
            lacking = max(lacking, float(min(shape[resource], cell.device)))  # it is in fragments
        if lacking > 0:
            rate = loads[machine, rates + resource] + float(shape[resource]) * planned / own
            wait = max(wait, lacking / rate if rate > 0 else own)
    return wait * (1 + _NOISE * uniform(estimator.random))


@kernel
def _next_overdue(queues: Queues, claim: int) -> int:
    """From a claim on, the job's first that is overdue and has no duplicate."""
    notes = queues.notes
    while claim != NONE and not (is_overdue(queues.run, claim) and notes.twin[claim] == NONE):
        claim = notes.sibling[claim]
    return claim


@inline
def _first_overdue(queues: Queues, job: int) -> int:
    return _next_overdue(queues, queues.first_claim[job])


def _take_or_queue(apollo: _Apollo, scheduler: int) -> int:
    """Apollo's room at commit: a claim takes it if it can, and otherwise queues for it."""
    run, queues, estimator = apollo.run, apollo.queues, apollo.estimators[scheduler]
    plan, receipt = run.layer.transactions[scheduler], run.layer.receipt
    job = plan.job
    twin, direct = _first_overdue(queues, job), 0
    if twin != NONE:
        apollo.duplicate_seconds[job] += run.now - run.schedulers[scheduler].decision.now
    for claim in range(plan.count):
        machine = plan.machines[claim] + 0
        if run.cell.device > 0:  # no claim is rejected, so none can insist on its devices
            is_placed = claim < estimator.with_room
            plan.devices[claim] = plan.devices[claim] | PREFERRED if is_placed else NO_DEVICES
        if twin == queues.on_machines.head[machine] == NONE and take_one(
            run.cell, plan, claim, direct
        ):
            direct += 1
        elif twin != NONE:
            join(queues, plan, machine, math.inf, twin)
            twin = _next_overdue(queues, twin)
        else:
            beyond = claim - estimator.with_room
            expected = apollo.waits.seconds[estimator.first_wait + beyond] if beyond >= 0 else 0.0
            join(queues, plan, machine, run.now + 2 * expected + apollo.grace, NONE)
    receipt.accepted, receipt.started = plan.count, direct
    return 0


@kernel
def _sent(apollo: _Apollo, scheduler: int) -> None:
    job = apollo.run.schedulers[scheduler].decision.job
    call(apollo.serve, 0)
    if apollo.queues.first_claim[job] != NONE and apollo.review_delay[job] == 0:
        _review_later(apollo, job)


@kernel
def _review_later(apollo: _Apollo, job: int) -> None:
    run, delay = apollo.run, apollo.review_delay
    delay[job] = longer(delay[job])
    schedule(run, run.now + delay[job], REVIEW, run.jobs.scheduler[job], job, job)


def _review(apollo: _Apollo, job: int) -> int:
    """Look over a job's queued claims, as often as `shared` would retry them."""
    run, queues, notes = apollo.run, apollo.queues, apollo.queues.notes
    if queues.first_claim[job] != NONE and run.progress.held[job] > 0:
        lose_patience(run, job)
    claim, queues.first_claim[job] = queues.first_claim[job], NONE
    while claim != NONE:
        following = notes.sibling[claim]
        if is_pending(run, claim):
            if notes.due[claim] <= run.now:
                set_covers(run, claim, 0)
            notes.sibling[claim], queues.first_claim[job] = queues.first_claim[job], claim
        claim = following
    if queues.first_claim[job] == NONE:
        apollo.review_delay[job] = 0.0
    else:
        _review_later(apollo, job)
    requeue(run, job, 0.0)
    return 0
