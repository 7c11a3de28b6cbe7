"""The built-in rules' phase of a decision: it completes a plan with claims that evict."""

import numpy as np

from conflict_sched.cluster.requests import could_fit_on
from conflict_sched.compiled.kernels import Hook, hook, inline, kernel
from conflict_sched.compiled.state import FloatGrid, Ints, State
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, complete, is_in_time, may_add, take
from conflict_sched.schedulers.preemption.blocks import (
    MachineBlocks,
    empty_blocks,
    may_use_blocks,
    pass_blocks,
)
from conflict_sched.schedulers.preemption.plan import (
    EvictingPlan,
    add_victim,
    close_plan,
    open_plan,
    put_room,
    shared_plan,
    spare_needless,
    take_freed,
)
from conflict_sched.schedulers.preemption.rights import FAIR, may_preempt
from conflict_sched.schedulers.preemption.victims import (
    SCORES,
    choose,
    score,
)


class _Search(State):
    plan: EvictingPlan
    #: The first `count` of `machines` could take a container, with these scores.
    machines: Ints
    scores: FloatGrid
    count: int
    cursor: int
    unseen: int
    blocks: MachineBlocks
    uses_blocks: bool
    passed: int  # candidates that are not listed, since a neighbour is better


class _Preempter(State):
    decision: Decision
    search: _Search


def candidates_among(machines: int) -> int:
    """As in Kubernetes: a tenth of the machines, and at least 100."""
    return min(max(machines // 10, 100), machines)


def by_rule(context: Context) -> Hook:
    decision, key = context.decision, (_Search, id(context.decision.cell))
    if key not in context.common:
        plan, count = shared_plan(context), candidates_among(len(decision.cell.free))
        context.common[key] = _Search(
            plan=plan,
            blocks=empty_blocks(plan.choice.rights),
            machines=np.zeros(count),
            scores=np.zeros((count, SCORES)),
        )
    return hook(_preempt, _Preempter(decision=decision, search=context.common[key]))


def _preempt(preempter: _Preempter, job: int) -> int:
    decision, search = preempter.decision, preempter.search
    plan, rights = search.plan, search.plan.choice.rights
    if not may_preempt(rights, job, decision.plan.shape, 1):
        return 0
    open_plan(plan, decision)
    decision.plan.searched, evicts_gang = True, False
    search.count, search.cursor, search.unseen = 0, decision.first_candidate, decision.taken.size
    search.uses_blocks, search.passed = may_use_blocks(search.blocks, decision), 0
    while _may_take_one(search, decision) and _gather(search, decision):
        best = _best(search)
        has_gang = _consider(search, decision, best) and _claim(
            search, decision, search.machines[best]
        )
        if has_gang:
            evicts_gang = True
            take_freed(plan, decision)
        # A gang's going changes its other machines, and any eviction changes the fair shares.
        if has_gang or rights.rule == FAIR:
            for candidate in range(search.count - 1, -1, -1):
                _review(search, decision, candidate)
        else:
            _review(search, decision, best)
    if evicts_gang:
        spare_needless(plan, decision)
    close_plan(plan, decision)
    return 0


@inline
def _may_take_one(search: _Search, decision: Decision) -> bool:
    rights, plan = search.plan.choice.rights, decision.plan
    return not complete(decision) and may_preempt(rights, decision.job, plan.shape, plan.count + 1)


@kernel
def _gather(search: _Search, decision: Decision) -> bool:
    """Go on round the cell until there are enough candidates. Returns whether there are any."""
    cell, shape = decision.cell, decision.plan.shape
    constraint = decision.jobs.constraint[decision.job]
    while search.count + search.passed < search.machines.size and search.unseen > 0:
        machine, step = _next_machine(search, decision)
        search.machines[search.count], search.passed = machine, search.passed + step - 1
        search.cursor, search.unseen = (
            (search.cursor + step) % cell.machines.size,
            search.unseen - step,
        )
        if could_fit_on(cell, machine, shape, constraint):
            search.count += is_in_time(decision, machine) and _consider(
                search, decision, search.count
            )
    return search.count > 0


@inline
def _next_machine(search: _Search, decision: Decision) -> tuple[int, int]:
    """The next to consider, and how many machines it stands for."""
    first, wanted = search.cursor, search.machines.size - search.count - search.passed
    left = min(wanted, search.unseen, decision.taken.size - first)
    return pass_blocks(search.blocks, decision, first, left) if search.uses_blocks else (first, 1)


@kernel
def _consider(search: _Search, decision: Decision, candidate: int) -> bool:
    choice, machine = search.plan.choice, search.machines[candidate]
    put_room(search.plan, decision, machine)
    feasible = may_add(decision, machine) > 0 and choose(
        choice, decision.job, decision.plan.shape, machine
    )
    if feasible:
        score(choice, search.scores[candidate])
    return feasible


@kernel
def _review(search: _Search, decision: Decision, candidate: int) -> None:
    """Score a candidate again. If it will no longer do, the last takes its place."""
    if not _consider(search, decision, candidate):
        search.count -= 1
        search.machines[candidate] = search.machines[search.count]
        for place in range(SCORES):
            search.scores[candidate, place] = search.scores[search.count, place]


@inline
def _best(search: _Search) -> int:
    scores, best = search.scores, 0
    for candidate in range(1, search.count):
        place = 0
        while place < SCORES - 1 and scores[candidate, place] == scores[best, place]:
            place += 1
        best = candidate if scores[candidate, place] < scores[best, place] else best
    return best


@kernel
def _claim(search: _Search, decision: Decision, machine: int) -> bool:
    """With the victims last chosen. Returns whether a gang is among them."""
    candidates, has_gang = search.plan.choice.candidates, False
    take(decision, machine)
    for row in range(candidates.count):
        if candidates.chosen[row]:
            has_gang |= add_victim(search.plan, decision, candidates.claim[row]) > 1
    return has_gang
