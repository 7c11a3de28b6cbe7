"""Sizing rules that do not count conflicts. Their answers are held to 1..tasks by the caller."""

import math

from conflict_sched.cluster.requests import slots_on
from conflict_sched.compiled.kernels import Hook, hook, kernel
from conflict_sched.compiled.state import State
from conflict_sched.scenario.tables.simulation import FIRST_DELAY
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision
from conflict_sched.schedulers.sizing.patience import may_wait, most_waits

# So that 0.07 of 100 tasks is 7, though the product of the doubles is a little more.
_SLACK = 1e-9


class _Rule(State):
    decision: Decision
    value: float
    most_waits: float


def maximum(context: Context) -> Hook:
    return fraction(context, 1.0)


def minimum(context: Context) -> Hook:
    return cap(context, 1.0)


def fraction(context: Context, share: float) -> Hook:
    return hook(_fraction, _Rule(decision=context.decision, value=share))


def cap(context: Context, limit: float) -> Hook:
    return hook(_cap, _Rule(decision=context.decision, value=limit))


def global_cap(context: Context, utilisation: float) -> Hook:
    return hook(_global_cap, _Rule(decision=context.decision, value=utilisation))


def relative(context: Context, factor: float) -> Hook:
    return hook(_relative, _Rule(decision=context.decision, value=factor))


def root(context: Context, seconds: float) -> Hook:
    return hook(_root, _Rule(decision=context.decision, value=seconds))


def free(context: Context, share: float) -> Hook:
    return hook(_free, _Rule(decision=context.decision, value=share))


def patient(context: Context, share: float) -> Hook:
    rule = _Rule(decision=context.decision, value=share, most_waits=most_waits(context))
    return hook(_patient, rule)


def _fraction(rule: _Rule, job: int) -> int:
    return math.ceil(rule.value * rule.decision.jobs.tasks[job] - _SLACK)


def _cap(rule: _Rule, job: int) -> int:
    return int(min(rule.value, rule.decision.jobs.tasks[job]))


def _relative(rule: _Rule, job: int) -> int:
    jobs = rule.decision.jobs
    return int(min(rule.value * jobs.base[job] + _SLACK, jobs.tasks[job]))


def _global_cap(rule: _Rule, job: int) -> int:
    jobs, cell = rule.decision.jobs, rule.decision.cell
    size = float(jobs.tasks[job])
    for resource in range(cell.total.size):
        if jobs.shape[job, resource] > 0:
            room = rule.value * cell.total[resource] - cell.used[resource]
            room += rule.decision.held * rule.decision.plan.shape[resource]
            size = min(size, max(room, 0.0) / jobs.shape[job, resource] + _SLACK)
    return max(int(size), jobs.base[job])


def _root(rule: _Rule, job: int) -> int:
    jobs = rule.decision.jobs
    tasks = jobs.tasks[job]
    return math.ceil(min(math.sqrt(tasks * jobs.estimate[job] / rule.value), tasks))


def _free(rule: _Rule, job: int) -> int:
    return _share_of_slots(rule, job)


@kernel
def _share_of_slots(rule: _Rule, job: int) -> int:
    decision = rule.decision
    cell, tasks, found = decision.cell, decision.tasks, decision.held
    if tasks == 1:
        return 1
    for machine in range(cell.free.shape[0]):
        found += slots_on(
            cell, cell.free, machine, decision.plan.shape, decision.jobs.constraint[job]
        )
        if rule.value * found >= tasks:
            return tasks
    return math.ceil(rule.value * found - _SLACK)


def _patient(rule: _Rule, job: int) -> int:
    decision, size = rule.decision, _share_of_slots(rule, job)
    cell, shape, tasks = decision.cell, decision.plan.shape, decision.tasks
    if not (0 < size < tasks and may_wait(decision, rule.most_waits)):
        return size
    in_use = 0.0  # slots that running containers keep from the job
    for resource in range(shape.size):
        if shape[resource] > 0:
            in_use = max(in_use, cell.used[resource] / shape[resource])
    roomy = min(size + rule.value * in_use, decision.jobs.widest[job])
    loss = decision.jobs.estimate[job] * (math.ceil(tasks / size) - math.ceil(tasks / roomy))
    waited = decision.now - decision.ready
    if waited < loss:
        decision.plan.wait = max(waited / 8, FIRST_DELAY)
    return size
