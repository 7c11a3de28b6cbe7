"""Completes a plan that found too little free room, with claims that evict.

Placements see free room alone, so this runs with the cell, as a scheduler's answer is taken.
"""

from conflict_sched.cluster.cell import fits, permits
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.random import Random, below
from conflict_sched.compiled.state import FloatGrid, IntGrid, Ints, State
from conflict_sched.compiled.table import append
from conflict_sched.schedulers.decision import (
    SIZE,
    Decision,
    complete,
    fill,
    is_put_off,
    take,
)
from conflict_sched.simulation.preemption.victims import (
    SCORES,
    Rules,
    Victims,
    add_room,
    choose,
    may_preempt,
    score,
)


class Planner(State):
    rules: Rules
    random: Random
    victims: list[Victims]  # of each scheduler's open transaction
    freed: IntGrid  # by the plan in hand, on each machine

    #: The first `count` of `machines` could take a container, with these scores.
    machines: Ints
    scores: FloatGrid
    count: int
    cursor: int
    unseen: int


def candidates_among(machines: int) -> int:
    """As in Kubernetes: a tenth of the machines, and at least 100."""
    return min(max(machines // 10, 100), machines)


def add_evictions(planner: Planner, scheduler: int) -> int:
    rules, victims = planner.rules, planner.victims[scheduler]
    run, decision = rules.run, rules.run.schedulers[scheduler].decision
    plan, victims.count = decision.plan, 0
    if decision.question == SIZE or is_put_off(decision) or complete(decision):
        return 0
    if not may_preempt(rules, decision.job, plan.shape):
        return 0
    for claim in range(plan.count):
        decision.taken[plan.machines[claim]] += 1
    for machine in range(decision.taken.size if plan.whole else 0):
        fill(decision, machine)  # a gang's placement keeps nothing of an incomplete plan
    _claim_by_eviction(planner, decision)
    for claim in range(plan.count):
        decision.taken[plan.machines[claim]] = 0
        planner.freed[plan.machines[claim]][:] = 0
    for row in victims.row[: victims.count]:
        rules.evictions.tenants.doomed[row] = False
        rules.planned[run.jobs.scheduler[rules.evictions.tenants.job[row]]][:] = 0
    rules.planned[scheduler][:] = 0
    if plan.whole and not complete(decision):
        plan.count = victims.count = 0
    return 0


@kernel
def _claim_by_eviction(planner: Planner, decision: Decision) -> None:
    rules, plan = planner.rules, decision.plan
    planner.count, planner.unseen = 0, decision.taken.size
    planner.cursor = below(planner.random, planner.unseen)
    while not complete(decision):
        for resource in range(plan.shape.size):
            rules.planned[decision.scheduler, resource] = plan.count * plan.shape[resource]
        if not (may_preempt(rules, decision.job, plan.shape) and _gather(planner, decision)):
            return
        best = _best(planner)
        if _consider(planner, decision, best):
            _claim(planner, decision, planner.machines[best])
        if not _consider(planner, decision, best):
            planner.count -= 1
            planner.machines[best] = planner.machines[planner.count]
            for place in range(SCORES):
                planner.scores[best, place] = planner.scores[planner.count, place]


@kernel
def _gather(planner: Planner, decision: Decision) -> bool:
    """Go on round the cell until there are enough candidates. Returns whether there are any."""
    bare, constraint = planner.rules.run.bare, decision.jobs.constraint[decision.job]
    while planner.count < planner.machines.size and planner.unseen > 0:
        machine = planner.machines[planner.count] = planner.cursor
        planner.cursor, planner.unseen = (machine + 1) % decision.taken.size, planner.unseen - 1
        if permits(bare, constraint, machine) and fits(bare, machine, decision.plan.shape, 1):
            planner.count += _consider(planner, decision, planner.count)
    return planner.count > 0


@kernel
def _consider(planner: Planner, decision: Decision, candidate: int) -> bool:
    rules, machine, shape = planner.rules, planner.machines[candidate], decision.plan.shape
    for resource in range(shape.size):
        free = decision.cell.free[machine, resource] + planner.freed[machine, resource]
        rules.room[0, resource] = free - decision.taken[machine] * shape[resource]
    feasible = choose(rules, decision.job, shape, machine)
    if feasible:
        score(rules, planner.scores[candidate])
    return feasible


@inline
def _best(planner: Planner) -> int:
    scores, best = planner.scores, 0
    for candidate in range(1, planner.count):
        place = 0
        while place < SCORES - 1 and scores[candidate, place] == scores[best, place]:
            place += 1
        best = candidate if scores[candidate, place] < scores[best, place] else best
    return best


@kernel
def _claim(planner: Planner, decision: Decision, machine: int) -> None:
    rules, victims = planner.rules, planner.victims[decision.scheduler]
    tenants = rules.evictions.tenants
    take(decision, machine)
    for row in rules.victims.row[: rules.victims.count]:
        last = append(victims, 1)
        victims.row[last], tenants.doomed[row] = row, True
        add_room(rules, planner.freed[machine], row, 1)
        add_room(rules, rules.planned[rules.run.jobs.scheduler[tenants.job[row]]], row, -1)
