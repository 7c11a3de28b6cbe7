"""Calls a user's policy from the compiled loop, and checks what it returns."""

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from conflict_sched.cluster.units import to_units
from conflict_sched.compiled.kernels import Hook, entry, python_hook
from conflict_sched.compiled.state import Ints
from conflict_sched.errors import RunError
from conflict_sched.result.record import STATUSES
from conflict_sched.scenario.custom import METHODS, Custom
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, has_room, take
from conflict_sched.schedulers.outcomes import KINDS
from conflict_sched.schedulers.users.view import Job, Outcome, View
from conflict_sched.settings import MAX_SECONDS

#: A job that is put off for ever would keep its run going for ever.
MAX_ATTEMPTS_PUT_OFF = 100_000
_STATUSES = (*STATUSES, "open")


@dataclass(frozen=True)
class Later:
    """Return this from `size` to claim nothing now, and be asked again after so many seconds."""

    seconds: float = 1.0


def python_policy(context: Context, kind: str, custom: Custom) -> Hook:
    method = custom.method(METHODS[kind], context.scheduler.own[kind])
    view, decision = View(context, kind), context.decision

    def size(job: Job) -> int:
        answer = method(job, view)
        if isinstance(answer, Later | tuple):
            answer = _other_answer(context, job, answer)
        return min(max(math.ceil(answer), 1), job.tasks)

    def place(job: Job) -> int:
        answer = method(job, decision.wanted, view)
        machines = np.fromiter(map(operator.index, answer), np.int64)
        if len(machines) > decision.wanted:
            raise ValueError(f"{len(machines)} machines for {decision.wanted} containers")
        taken = entry(_take_all)(decision, machines)
        if taken < len(machines):
            raise ValueError(f"machine {machines[taken]} has no room for it; see view.slots")
        return 0

    def guarded(index: int) -> int:
        job = Job(context, index)
        try:
            return size(job) if kind == "sizing" else place(job)
        except Exception as error:
            raise failure(f"The {kind} policy {custom.name}", job, error) from error

    return python_hook(guarded)


def failure(who: str, job: Job, error: Exception) -> RunError:
    return RunError(f"{who} failed on job {job['job_id']} ({type(error).__name__}: {error}).")


def _other_answer(context: Context, job: Job, answer: Later | tuple[Any, ...]) -> Any:
    """Act on an answer of `size` that is more than a number. Returns the containers."""
    decision = context.decision
    if isinstance(answer, Later):
        if not 0.001 <= answer.seconds <= MAX_SECONDS:
            raise ValueError(f"Later needs from 0.001 to {MAX_SECONDS:g} s, not {answer.seconds}")
        if decision.attempts >= MAX_ATTEMPTS_PUT_OFF:
            raise ValueError(f"it is still put off after {MAX_ATTEMPTS_PUT_OFF:,} attempts")
        decision.plan.wait = answer.seconds
        return 1
    if len(answer) != 2 or not isinstance(answer[1], Mapping):
        raise ValueError(f'{answer!r} should be a number, (number, {{"cpu": x}}) or Later(seconds)')
    containers, shape = answer
    for name, amount in shape.items():
        if name not in job.shape:
            raise ValueError(f"{name!r} is not a resource")
        low, high = job.cpu_range if name == context.resources[0] else (job.shape[name],) * 2
        if not low * (1 - 1e-9) <= amount <= high * (1 + 1e-9):
            raise ValueError(f"the job allows {name} from {low:g} to {high:g}, not {amount}")
        if low < high and decision.fresh:
            units = to_units(float(amount), context.scale[0], 2.0**50)
            decision.plan.shape[0] = np.clip(units, *decision.jobs.cpu_range[decision.job])
    return containers


def observer(context: Context) -> Hook:
    """Tells the waiting outcomes, in order, to each of the scheduler's policies that listens."""
    outcomes, choices = context.decision.outcomes, context.scenario.own_choices(context.settings)
    distinct = {id(own): (choices[kind], own) for kind, own in context.scheduler.own.items()}
    listening = [(name, own.observe) for name, own in distinct.values() if hasattr(own, "observe")]

    def tell(_: int) -> int:
        rows = zip(*(column.tolist() for column in outcomes.columns().values()), strict=True)
        outcomes.count = 0
        for kind, index, *figures, status in rows:
            outcome = Outcome(KINDS[kind], Job(context, index), *figures, _STATUSES[status])  # type: ignore[call-arg]
            for name, observe in listening:
                try:
                    observe(outcome)
                except Exception as error:
                    raise failure(f"The observe method of {name}", outcome.job, error) from error
        return 0

    return python_hook(tell)


def _take_all(decision: Decision, machines: Ints) -> int:
    for machine in machines:
        if not (0 <= machine < decision.taken.size and has_room(decision, machine)):
            break
        take(decision, machine)
    return decision.plan.count
