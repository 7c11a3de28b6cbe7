"""The phases of a decision: sizing, placement, further candidates, preemption and devices."""

import numpy as np

from conflict_sched.cluster.cell import slots
from conflict_sched.cluster.devices import NO_DEVICES, PREFERRED
from conflict_sched.cluster.neighbours import PLAIN, count_in, rules_of
from conflict_sched.cluster.room import add_room, copy_room, tightest_in
from conflict_sched.commit.transaction import NO_MACHINE
from conflict_sched.compiled.kernels import call, inline, kernel
from conflict_sched.schedulers.decision import (
    BOTH,
    MACHINES,
    SIZE,
    Decision,
    Scheduler,
    complete,
    is_put_off,
    set_size,
)


@kernel
def decide(scheduler: Scheduler) -> None:
    """Answer the question: fill in `containers`, `wanted`, the plan and `notes`."""
    decision = scheduler.decision
    if decision.outcomes.count > 0:
        call(scheduler.observer, 0)
    _count_assumed(decision, 1)
    if decision.question in (BOTH, SIZE):
        _choose_size(scheduler)
    if decision.question in (BOTH, MACHINES):
        _choose_machines(scheduler)
    _count_assumed(decision, -1)


@inline
def _count_assumed(decision: Decision, change: int) -> None:
    assumed = decision.assumed
    for row in range(assumed.count):
        count_in(decision.cell.neighbours, assumed.kind[row], assumed.machine[row], change)


@kernel
def _choose_size(scheduler: Scheduler) -> None:
    decision = scheduler.decision
    jobs, job = decision.jobs, decision.job
    for note in range(decision.notes.size):
        decision.notes[note] = np.nan
    if decision.containers == 0:
        size = jobs.tasks[job] if jobs.gang[job] else call(scheduler.sizing, job)
        set_size(decision, 1 if is_put_off(decision) else size)  # it spends no time on placing


@kernel
def _choose_machines(scheduler: Scheduler) -> None:
    decision = scheduler.decision
    plan, job = decision.plan, decision.job
    plan.count, plan.victims.count, plan.whole = 0, 0, decision.jobs.gang[job]
    if is_put_off(decision) or decision.wanted == 0:
        return
    kind = rules_of(decision.cell.neighbours, decision.jobs.constraint[job])
    if kind == PLAIN:
        call(scheduler.placement, job)
    else:
        _place_one_by_one(scheduler, kind)
    _clear_taken(decision)
    if plan.whole and not complete(decision):
        plan.count = 0
    if plan.others.shape[1] > 0 and plan.count > 0:
        _add_candidates(scheduler)
    call(scheduler.review, job)
    if decision.may_evict and not complete(decision):
        _preempt(scheduler, kind)
    if decision.cell.device > 0:
        _choose_devices(scheduler)


@kernel
def _choose_devices(scheduler: Scheduler) -> None:
    """Unless the placement names devices, a claim prefers the tightest in the scheduler's view."""
    decision = scheduler.decision
    plan, cell, room, running = decision.plan, decision.cell, decision.room, decision.running
    for machine in plan.machines[: plan.count]:
        copy_room(room, machine, cell.free, machine)
    for victim in plan.victims.claim[: plan.victims.count]:
        claims, shape = running.claims, running.shape[running.claims.job[victim]]
        add_room(cell, room, claims.machine[victim] + 0, shape, claims.devices[victim], 1)
    for claim in range(plan.count):
        place = plan.machines[claim] + 0
        devices = call(scheduler.devices, place)
        if devices == NO_DEVICES:
            devices = tightest_in(cell, room, place, plan.shape) | PREFERRED
        plan.devices[claim] = devices
        add_room(cell, room, place, plan.shape, devices, -1)


@inline
def _clear_taken(decision: Decision) -> None:
    for claim in range(decision.plan.count):
        decision.taken[decision.plan.machines[claim]] = 0


@kernel
def _place_again(scheduler: Scheduler, containers: int) -> int:
    """Have the placement plan so many containers beside those in `taken`. Returns how many it did.

    They are at the front of the plan's machines, so the caller must have put those aside.
    """
    decision = scheduler.decision
    wanted, fresh, count = decision.wanted, decision.fresh, decision.plan.count
    # Once a container is planned, its shape stands.
    decision.wanted, decision.fresh, decision.plan.count = containers, fresh and count == 0, 0
    decision.is_repeated = True
    call(scheduler.placement, decision.job)
    placed, decision.is_repeated = decision.plan.count, False
    decision.wanted, decision.fresh, decision.plan.count = wanted, fresh, count
    return placed


@kernel
def _place_one_by_one(scheduler: Scheduler, kind: int) -> None:
    """Each container changes where the next may go, which no placement needs to know."""
    decision = scheduler.decision
    plan, neighbours, aside = decision.plan, decision.cell.neighbours, decision.aside
    while not complete(decision) and _place_again(scheduler, 1):
        aside[plan.count] = plan.machines[0]
        count_in(neighbours, kind, plan.machines[0] + 0, 1)
        plan.count += 1
    for claim in range(plan.count):
        plan.machines[claim] = aside[claim]
        count_in(neighbours, kind, aside[claim] + 0, -1)


@kernel
def _add_candidates(scheduler: Scheduler) -> None:
    """A claim's next candidate is where it would go if all those named so far were full."""
    decision = scheduler.decision
    plan, taken, aside = decision.plan, decision.taken, decision.aside
    for claim in range(plan.count):
        aside[claim] = plan.machines[claim]
    placed = plan.count
    for rank in range(plan.others.shape[1]):
        for machine in plan.machines[:placed]:
            taken[machine] = slots(decision.cell, machine + 0, plan.shape)
        placed = _place_again(scheduler, plan.count) if placed > 0 else 0
        for claim in range(plan.count):
            plan.others[claim, rank] = plan.machines[claim] if claim < placed else NO_MACHINE
    for claim in range(plan.count):
        plan.machines[claim], taken[aside[claim]] = aside[claim], 0
        for machine in plan.others[claim]:
            if machine != NO_MACHINE:
                taken[machine] = 0


@kernel
def _preempt(scheduler: Scheduler, kind: int) -> None:
    """A job with rules about its neighbours evicts only for a first container of its plan."""
    decision = scheduler.decision
    plan, wanted, count = decision.plan, decision.wanted, decision.plan.count
    if kind != PLAIN:
        if count > 0 or (plan.whole and wanted > 1):
            return
        decision.wanted = 1
    call(scheduler.preemption, decision.job)
    decision.wanted = wanted
    if plan.count > count:  # its victims were chosen for these very machines
        for claim in range(plan.count):
            for rank in range(plan.others.shape[1]):
                plan.others[claim, rank] = NO_MACHINE
