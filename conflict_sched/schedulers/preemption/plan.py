"""A plan while victims are added to it: the room that they free, and which it can do without."""

import numpy as np

from conflict_sched.cluster.cell import fits_room, slots_in_room
from conflict_sched.cluster.requests import could_fit_on
from conflict_sched.cluster.room import add_room, deduct
from conflict_sched.commit.claims import RUNNING
from conflict_sched.compiled.heap import Heap, pop, push
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import IntGrid, State
from conflict_sched.compiled.table import append
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, complete, fill, is_in_time, may_add, take
from conflict_sched.schedulers.placement.index import (
    NONE,
    Index,
    build_index,
    next_with_room,
    update,
)
from conflict_sched.schedulers.preemption.rights import FAIR, may_preempt, new_rights, plan_change
from conflict_sched.schedulers.preemption.victims import Choice, empty_choice, push_victim


class EvictingPlan(State):
    choice: Choice
    index: Index
    freed: IntGrid  # by its victims, on each machine
    in_free_room: int  # its first claims
    order: Heap  # scratch


def shared_plan(context: Context) -> EvictingPlan:
    """It is clean between decisions, so the schedulers that read one cell share it."""
    decision, key = context.decision, (EvictingPlan, id(context.decision.cell))
    if key not in context.common:
        rights = new_rights(context.scenario.commit, decision.jobs, decision.cell, decision.running)
        context.common[key] = EvictingPlan(
            choice=empty_choice(rights),
            index=context.shared(build_index),
            freed=np.zeros_like(decision.cell.free),
            order=Heap(),
        )
    return context.common[key]


@kernel
def open_plan(plan: EvictingPlan, decision: Decision) -> None:
    """Take up the plan where the placement left it, and claim any free room that it left."""
    proposed = decision.plan
    for claim in range(proposed.count):
        decision.taken[proposed.machines[claim]] += 1
    # A gang's placement keeps nothing of an incomplete plan, and others may decline machines.
    update(plan.index)
    machine = next_with_room(plan.index, decision, 0)
    while machine != NONE and not (is_in_time(decision, machine) and fill(decision, machine)):
        machine = next_with_room(plan.index, decision, machine + 1)
    plan.in_free_room = proposed.count


@kernel
def close_plan(plan: EvictingPlan, decision: Decision) -> None:
    """Leave the scratch space clean. A gang that is still incomplete asks for nothing."""
    proposed = decision.plan
    for claim in range(proposed.count):
        decision.taken[proposed.machines[claim]] = 0
    for victim in proposed.victims.claim[: proposed.victims.count]:
        _mark(plan, decision, victim, False)
    if proposed.whole and not complete(decision):
        proposed.count = proposed.victims.count = 0


@inline
def put_room(plan: EvictingPlan, decision: Decision, machine: int) -> None:
    """What the plan leaves of a machine, in `Choice.room`."""
    cell, room = decision.cell, plan.choice.room
    for column in range(room.shape[1]):
        room[0, column] = cell.free[machine, column] + plan.freed[machine, column]
    if decision.taken[machine] > 0:
        deduct(cell, room, 0, decision.plan.shape, decision.taken[machine] + 0)


@kernel
def add_victim(plan: EvictingPlan, decision: Decision, claim: int) -> int:
    """With all its fellows, if it is a gang's. Returns the number of containers."""
    victims, before = decision.plan.victims, decision.plan.victims.count
    for one in _fellows(decision, claim):
        if decision.running.claims.state[one] == RUNNING:
            row = append(victims, 1)
            victims.claim[row] = one
            _mark(plan, decision, one, True)
    return victims.count - before


@inline
def _fellows(decision: Decision, claim: int) -> range:
    job = decision.running.claims.job[claim]
    first = decision.running.first[job] if decision.jobs.gang[job] else claim + 0
    return range(first, first + (decision.jobs.tasks[job] if decision.jobs.gang[job] else 1))


@kernel
def _mark(plan: EvictingPlan, decision: Decision, claim: int, is_victim: bool) -> None:
    claims, marks = decision.running.claims, plan.choice.marks
    change, job = int(is_victim) - int(marks.is_victim[claim]), claims.job[claim]
    marks.is_victim[claim], shape = is_victim, decision.running.shape[job]
    machine, devices = claims.machine[claim] + 0, claims.devices[claim]
    add_room(decision.cell, plan.freed, machine, shape, devices, change)
    plan_change(plan.choice.rights, job, shape, -change)


@inline
def _suits(decision: Decision, machine: int) -> bool:
    constraint = decision.jobs.constraint[decision.job]
    could_fit = could_fit_on(decision.cell, machine, decision.plan.shape, constraint)
    return could_fit and is_in_time(decision, machine) and may_add(decision, machine) > 0


@kernel
def take_freed(plan: EvictingPlan, decision: Decision) -> None:
    """Claim what the victims so far leave on their machines, in order of number."""
    proposed, rights = decision.plan, plan.choice.rights
    for victim in proposed.victims.claim[: proposed.victims.count]:
        machine = int(decision.running.claims.machine[victim])
        push(plan.order, 0.0, machine, machine)
    while plan.order.count > 0:
        machine = pop(plan.order)
        while _suits(decision, machine) and not complete(decision):
            put_room(plan, decision, machine)
            may_take = rights.rule != FAIR or may_preempt(
                rights, decision.job, proposed.shape, proposed.count + 1
            )
            if not (may_take and fits_room(decision.cell, plan.choice.room, 0, proposed.shape, 1)):
                break
            take(decision, machine)


@kernel
def spare_needless(plan: EvictingPlan, decision: Decision) -> None:
    """A gang frees more than the container that chose it needs, so other victims may be spared."""
    proposed, choice, victims = decision.plan, plan.choice, decision.plan.victims
    needed, wanted = proposed.count - plan.in_free_room, decision.wanted
    for claim in range(plan.in_free_room, proposed.count):
        decision.taken[proposed.machines[claim]] -= 1
    decision.wanted, proposed.count = proposed.count, plan.in_free_room
    for victim in victims.claim[: victims.count]:
        _mark(plan, decision, victim, False)
    last_job = -1
    for victim in victims.claim[: victims.count]:
        job = decision.running.claims.job[victim]
        if job != last_job or not decision.jobs.gang[job]:
            push_victim(choice, victim, victim, -1)
        last_job = job
    slots = 0
    for victim in victims.claim[: victims.count]:
        slots += _switch(plan, decision, victim, True)
    while choice.order.count > 0:
        victim = pop(choice.order)
        slots += switch_fellows(plan, decision, victim, False)
        if slots < needed:
            slots += switch_fellows(plan, decision, victim, True)
    _drop_spared(plan, decision)
    take_freed(plan, decision)
    decision.wanted = wanted


@kernel
def switch_fellows(plan: EvictingPlan, decision: Decision, claim: int, is_victim: bool) -> int:
    gained = 0
    for one in _fellows(decision, claim):
        if decision.running.claims.state[one] == RUNNING:
            gained += _switch(plan, decision, one, is_victim)
    return gained


@kernel
def _switch(plan: EvictingPlan, decision: Decision, claim: int, is_victim: bool) -> int:
    """Make a container a victim, or spare it. Returns the slots that the plan gains by that."""
    machine, shape = int(decision.running.claims.machine[claim]), decision.plan.shape
    put_room(plan, decision, machine)
    most = may_add(decision, machine)
    before = min(slots_in_room(decision.cell, plan.choice.room, 0, shape), most)
    _mark(plan, decision, claim, is_victim)
    put_room(plan, decision, machine)
    after = min(slots_in_room(decision.cell, plan.choice.room, 0, shape), most)
    return (after - before) * _suits(decision, machine)


@inline
def _drop_spared(plan: EvictingPlan, decision: Decision) -> None:
    victims, kept = decision.plan.victims, 0
    for victim in victims.claim[: victims.count]:
        victims.claim[kept] = victim
        kept += plan.choice.marks.is_victim[victim]
    victims.count = kept
