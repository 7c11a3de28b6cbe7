"""When a built-in sizing may put a job off, to wait for more room."""

import math

from conflict_sched.compiled.kernels import inline
from conflict_sched.scenario.policies import built_in
from conflict_sched.scenario.tables.schedulers import BLOCKING
from conflict_sched.scenario.tables.simulation import OMEGA_FRUITLESS
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision


def most_waits(context: Context) -> float:
    """The attempts that a job may spend so. Waiting must not end it, nor hold up other jobs."""
    scenario, placement = context.scenario, built_in("placement", context.settings.placement)
    if scenario.schedulers.queue in BLOCKING or (placement and placement.books):
        return 0
    if scenario.jobs.drop or {"expires", "part_of"} & set(context.jobs):
        return 0
    return OMEGA_FRUITLESS // 4 if scenario.jobs.retry == "omega" else math.inf


@inline
def may_wait(decision: Decision, most: float) -> bool:
    return decision.fresh and decision.attempts < most
