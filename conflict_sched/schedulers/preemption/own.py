"""A user's preemption policy names containers in order, and the plan evicts those that it needs.

The cell cannot know whom the policy would evict, so the shadow time of `easy` counts on no
evictions.
"""

from collections.abc import Iterable

import numpy as np

from conflict_sched.commit.claims import RUNNING
from conflict_sched.compiled.kernels import Hook, entry, python_hook
from conflict_sched.compiled.state import Ints
from conflict_sched.scenario.custom import METHODS, Custom
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, complete
from conflict_sched.schedulers.preemption.plan import (
    EvictingPlan,
    add_victim,
    close_plan,
    open_plan,
    shared_plan,
    switch_fellows,
    take_freed,
)
from conflict_sched.schedulers.preemption.victims import cover_claims
from conflict_sched.schedulers.users.hooks import failure
from conflict_sched.schedulers.users.view import Container, Job, View


def by_own_policy(context: Context, custom: Custom) -> Hook:
    method = custom.method(METHODS["preemption"], context.scheduler.own["preemption"])
    view, decision, plan = View(context, "preemption"), context.decision, shared_plan(context)

    def ask(job: Job) -> Ints:
        try:
            answer = method(job, decision.wanted - decision.plan.count, view)
            if not isinstance(answer, Iterable):
                raise ValueError(f"{answer!r} should be a list, which may be empty")
            return np.array([_claim_of(decision, one) for one in answer], np.int64)
        except Exception as error:
            raise failure(f"The preemption policy {custom.name}", job, error) from error

    def preempt(index: int) -> int:
        placed = decision.plan.count
        entry(open_plan)(plan, decision)
        named = np.zeros(0, np.int64) if complete(decision) else ask(Job(context, index))
        decision.plan.searched = len(named) > 0
        entry(_evict_in_order)(plan, decision, named)
        if decision.plan.victims.count == 0:  # so the placement had its reasons to leave any room
            decision.plan.count = placed
        return 0

    return python_hook(preempt)


def _claim_of(decision: Decision, container: object) -> int:
    if not isinstance(container, Container):
        raise ValueError(f"{container!r} is not one of view.containers")
    claims, claim = decision.running.claims, container.number
    if not (0 <= claim < decision.running.links.count and claims.state[claim] == RUNNING):
        raise ValueError(f"{container!r} is not running")
    if claims.job[claim] == decision.job:
        raise ValueError(f"{container!r} is the job's own")
    return claim


def _evict_in_order(plan: EvictingPlan, decision: Decision, named: Ints) -> None:
    """Take victims until there is room, and then spare each that is not needed, the last first."""
    cover_claims(plan.choice)
    is_victim = plan.choice.marks.is_victim
    needed, slots, count = decision.wanted - decision.plan.count, 0, 0
    for claim in named:
        if slots < needed and not is_victim[claim]:
            slots += switch_fellows(plan, decision, claim, True)
            named[count], count = claim, count + 1
    needed = min(needed, slots)
    for index in range(count - 1, -1, -1):
        slots += switch_fellows(plan, decision, named[index], False)
        if slots < needed:
            slots += switch_fellows(plan, decision, named[index], True)
    for claim in named[:count]:
        if is_victim[claim]:
            add_victim(plan, decision, claim)
    take_freed(plan, decision)
    close_plan(plan, decision)
