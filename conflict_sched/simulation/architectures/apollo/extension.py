"""Apollo: no claim is rejected. It queues on its machine, and is duplicated if it waits too long.

The scheduler's placement chooses among the machines that have room, where no wait is expected.
The rest of a request goes to the machines with the least expected wait.
"""

import math
from typing import Any

import numpy as np

from conflict_sched.cluster.cell import Cell, catch_up, copy_machine, fits, permits
from conflict_sched.cluster.fit import DOWN
from conflict_sched.commit.layer import take_one
from conflict_sched.compiled.heap import Heap, pop, push
from conflict_sched.compiled.kernels import Hook, call, hook, kernel
from conflict_sched.compiled.random import Random, below, stream, uniform
from conflict_sched.compiled.state import Floats, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.result.record import Tables
from conflict_sched.schedulers.decision import Decision, is_put_off, take
from conflict_sched.simulation.architectures.apollo.claims import (
    OVERDUE,
    STARTED,
    WAITING,
    Claims,
    Queues,
    cancel_all,
    count_running,
    empty_loads,
    empty_queues,
    expected_run_time,
    join,
    serve,
)
from conflict_sched.simulation.architectures.machine_queues import mark
from conflict_sched.simulation.events import ALLOCATE, REVIEW, handle, schedule
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.jobs.life import promise
from conflict_sched.simulation.jobs.retry import longer, lose_patience, requeue
from conflict_sched.simulation.setup import Draft, Setup
from conflict_sched.simulation.state import NONE, Run, listen

# A scheduler weighs so many machines, and two more for each container, from a random one on.
_CANDIDATES = 64
# Expected waits are raised at random by up to this share, to keep schedulers apart.
_NOISE = 0.1


class _Waits(Table):
    seconds: Floats


class _Planner(State):
    loads: Cell  # as the scheduler last saw them
    seen: int
    random: Random
    with_room: int  # the plan's first claims, which expect no wait
    first_wait: int  # the row in `waits` of the next


class _Apollo(State):
    run: Run
    queues: Queues
    serve: Hook
    planners: list[_Planner]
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
        planners = [
            _Planner(
                loads=empty_loads(run) if state.refresh else queues.loads,
                random=stream(setup.scenario.seed, "apollo", scheduler),
            )
            for scheduler, state in enumerate(run.schedulers)
        ]
        self._state = apollo = _Apollo(
            run=run,
            queues=queues,
            serve=hook(serve, queues),
            planners=planners,
            waits=_Waits(),
            best=Heap(),
            barred=np.full(len(setup.machines), NONE),
            review_delay=np.zeros(len(run.jobs.submit)),
            duplicate_seconds=np.zeros(len(run.jobs.submit)),
            grace=setup.scenario.commit.duplicate_after,
        )
        run.layer.other_room = hook(_take_or_queue, apollo)
        handle(run, REVIEW, hook(_review, apollo))
        handle(run, ALLOCATE, apollo.serve)
        cancel = hook(cancel_all, queues)
        listen(
            run,
            answered=hook(_add_waits, apollo),
            committing=hook(_time_duplicates, apollo),
            committed=hook(_sent, apollo),
            started=hook(_started, queues),
            released=hook(_released, queues),
            switched=hook(mark, queues.on_machines),
            satisfied=cancel,
            closed=cancel,
        )
        if any(state.refresh for state in run.schedulers):
            listen(run, refreshed=hook(_refresh, apollo), shown=hook(_show, apollo))

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        claims = (
            self._state.queues.claims.columns() | self._state.queues.on_machines.entries.columns()
        )
        jobs = tables["jobs"]["measured"].to_numpy()
        measured = jobs[claims["job"]]
        waited, started = claims["left"] - claims["joined"], claims["state"] == STARTED
        duplicate = claims["duplicate"] & measured
        summary["queued_claims"] = int((measured & ~duplicate & (waited > 0)).sum())
        summary["duplicates"] = int(duplicate.sum())
        summary["duplicates_won"] = int((duplicate & started).sum())
        summary["duplicate_decision_time"] = float(self._state.duplicate_seconds[jobs].sum())
        summary["cancelled_queue_time"] = float(waited[measured & ~started].sum())


def _started(queues: Queues, job: int, machine: int) -> int:
    count_running(queues, job, machine, 1)
    return 0


def _released(queues: Queues, job: int, machine: int) -> int:
    count_running(queues, job, machine, -1)
    return 0


def _refresh(apollo: _Apollo, scheduler: int) -> int:
    planner = apollo.planners[scheduler]
    planner.seen = catch_up(planner.loads, apollo.queues.loads, planner.seen)
    return 0


def _show(apollo: _Apollo, scheduler: int, machine: int) -> int:
    copy_machine(apollo.planners[scheduler].loads, apollo.queues.loads, machine)
    return 0


def _add_waits(apollo: _Apollo, scheduler: int) -> int:
    planner, decision = apollo.planners[scheduler], apollo.run.schedulers[scheduler].decision
    planner.with_room, planner.first_wait = decision.plan.count, apollo.waits.count
    if decision.plan.count < decision.wanted and not is_put_off(decision):
        _plan_waits(apollo, planner, decision)
    return 0


@kernel
def _plan_waits(apollo: _Apollo, planner: _Planner, decision: Decision) -> None:
    plan, best = decision.plan, apollo.best
    for claim in range(plan.count):
        decision.taken[plan.machines[claim]] += 1
    _list_candidates(apollo, planner, decision)
    while best.count > 0 and plan.count < decision.wanted:
        row = append(apollo.waits, 1)
        apollo.waits.seconds[row] = best.time[0]
        machine = pop(best)
        take(decision, machine)
        push(best, _expected_wait(apollo.run, planner, decision, machine), machine, machine)
    for claim in range(plan.count):
        decision.taken[plan.machines[claim]] = 0


@kernel
def _list_candidates(apollo: _Apollo, planner: _Planner, decision: Decision) -> None:
    run, plan, best, claims = apollo.run, decision.plan, apollo.best, apollo.queues.claims
    claim = _next_overdue(claims, apollo.queues.first_claim[decision.job])
    while claim != NONE:
        apollo.barred[apollo.queues.on_machines.entries.machine[claim]] = plan.attempt
        claim = _next_overdue(claims, claims.sibling[claim])
    machines, best.count = apollo.barred.size, 0
    machine = below(planner.random, machines)
    for _ in range(machines):
        machine = machine + 1 if machine + 1 < machines else 0
        if (
            fits(run.bare, machine, plan.shape, 1)
            and decision.cell.free[machine, 0] != DOWN
            and permits(run.bare, run.jobs.constraint[decision.job], machine)
            and apollo.barred[machine] != plan.attempt
        ):
            push(best, _expected_wait(run, planner, decision, machine), machine, machine)
            if best.count >= _CANDIDATES + 2 * (decision.wanted - plan.count):
                return


@kernel
def _expected_wait(run: Run, planner: _Planner, decision: Decision, machine: int) -> float:
    """The time in which the machine is expected to release what one more container lacks."""
    loads, shape, planned = planner.loads.free, decision.plan.shape, decision.taken[machine]
    own, wait = expected_run_time(run, decision.job, decision.containers), 0.0
    for resource in range(shape.size):
        lacking = float(shape[resource]) * (planned + 1) - loads[machine, resource]
        if lacking > 0:
            rate = loads[machine, shape.size + resource] + float(shape[resource]) * planned / own
            wait = max(wait, lacking / rate if rate > 0 else own)
    return wait * (1 + _NOISE * uniform(planner.random))


@kernel
def _next_overdue(claims: Claims, claim: int) -> int:
    """From a claim on, the job's first that is overdue and has no duplicate."""
    while claim != NONE and (claims.state[claim] != OVERDUE or claims.twin[claim] != NONE):
        claim = claims.sibling[claim]
    return claim


def _time_duplicates(apollo: _Apollo, scheduler: int) -> int:
    queues, decision = apollo.queues, apollo.run.schedulers[scheduler].decision
    if _next_overdue(queues.claims, queues.first_claim[decision.job]) != NONE:
        apollo.duplicate_seconds[decision.job] += apollo.run.now - decision.now
    return 0


def _take_or_queue(apollo: _Apollo, scheduler: int) -> int:
    """Apollo's room at commit: a claim takes it if it can, and otherwise queues for it."""
    run, queues, planner = apollo.run, apollo.queues, apollo.planners[scheduler]
    plan, receipt = run.layer.transactions[scheduler], run.layer.receipt
    job = plan.job
    twin, direct = _next_overdue(queues.claims, queues.first_claim[job]), 0
    for claim in range(plan.count):
        machine = plan.machines[claim] + 0
        if twin == queues.on_machines.head[machine] == NONE and take_one(
            run.cell, machine, plan.shape
        ):
            plan.machines[claim], plan.machines[direct] = plan.machines[direct], machine
            direct += 1
        elif twin != NONE:
            join(queues, plan, machine, math.inf, twin)
            twin = _next_overdue(queues.claims, twin)
        else:
            beyond = claim - planner.with_room
            expected = apollo.waits.seconds[planner.first_wait + beyond] if beyond >= 0 else 0.0
            join(queues, plan, machine, run.now + 2 * expected + apollo.grace, NONE)
    receipt.accepted, receipt.started = plan.count, direct
    return 0


def _sent(apollo: _Apollo, scheduler: int) -> int:
    job = apollo.run.schedulers[scheduler].decision.job
    call(apollo.serve, 0)
    if apollo.queues.first_claim[job] != NONE and apollo.review_delay[job] == 0:
        _review_later(apollo, job)
    return 0


@kernel
def _review_later(apollo: _Apollo, job: int) -> None:
    run, delay = apollo.run, apollo.review_delay
    delay[job] = longer(delay[job])
    schedule(run, run.now + delay[job], REVIEW, run.jobs.scheduler[job], job, job)


def _review(apollo: _Apollo, job: int) -> int:
    """Look over a job's queued claims, as often as `shared` would retry them."""
    run, queues, claims = apollo.run, apollo.queues, apollo.queues.claims
    if queues.first_claim[job] != NONE and run.progress.held[job] > 0:
        lose_patience(run, job)
    claim, queues.first_claim[job] = queues.first_claim[job], NONE
    while claim != NONE:
        following = claims.sibling[claim]
        if claims.state[claim] == WAITING and claims.due[claim] <= run.now:
            claims.state[claim] = OVERDUE
            promise(run, job, -1)
        if claims.state[claim] <= OVERDUE:
            claims.sibling[claim], queues.first_claim[job] = queues.first_claim[job], claim
        claim = following
    if queues.first_claim[job] == NONE:
        apollo.review_delay[job] = 0.0
    else:
        _review_later(apollo, job)
    requeue(run, job, 0.0)
    return 0
