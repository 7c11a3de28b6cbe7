"""Calls a user's policy from the compiled loop, and checks what it returns."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from conflict_sched.cluster.units import to_units
from conflict_sched.compiled.kernels import INTERPRETED, Hook, python_hook
from conflict_sched.errors import RunError
from conflict_sched.scenario.custom import METHODS, Custom, is_marked
from conflict_sched.scenario.policies import built_in
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.users.gpus import NamedGpus
from conflict_sched.schedulers.users.outcome import take_outcomes
from conflict_sched.schedulers.users.parts import machines_of, take_all
from conflict_sched.schedulers.users.view import Job, View
from conflict_sched.settings import MAX_SECONDS

#: A job that is put off for ever would keep its run going for ever.
MAX_ATTEMPTS_PUT_OFF = 100_000


@dataclass(frozen=True)
class Later:
    """Return this from `size` to claim nothing now, and be asked again after so many seconds."""

    seconds: float = 1.0


def python_policy(context: Context, kind: str, custom: Custom) -> Hook:
    method = custom.method(METHODS[kind], context.scheduler.own[kind])
    view, decision = View(context, kind), context.decision
    parts, gpus = view._parts, NamedGpus(decision)

    def size(job: Job) -> int:
        answer = method(job, view)
        parts.adopt(answer)
        if isinstance(answer, Later | tuple):
            answer = _other_answer(context, job, answer)
        return min(max(math.ceil(answer), 1), job.tasks)

    def place(job: Job) -> int:
        answer = method(job, decision.wanted, view)
        answer = list(answer) if isinstance(answer, Iterator) else answer
        machines = machines_of(answer)
        if len(machines) > decision.wanted:
            raise ValueError(f"{len(machines)} machines for {decision.wanted} containers")
        take_all(decision, machines)
        if decision.cell.device > 0:
            gpus.note(answer)
        return 0

    def guarded(index: int) -> int:
        job = Job(context, index)
        try:
            return size(job) if kind == "sizing" else place(job)
        except Exception as error:
            raise failure(f"The {kind} policy {custom.name}", job, error) from error

    def devices(machine: int) -> int:
        try:
            return gpus.devices(machine)
        except ValueError as error:
            job = Job(context, decision.job)
            raise failure(f"The placement policy {custom.name}", job, error) from error

    if is_marked(method) and not INTERPRETED:
        from conflict_sched.schedulers.users.jitted.hook import compiled_policy

        return compiled_policy(context, kind, custom, method, view, python_hook(guarded))
    if kind == "placement":
        context.scheduler.devices = python_hook(devices)
    elif custom.mentions.has_parts:
        context.scheduler.review = python_hook(parts.review)
        for name in custom.parts(kind, context.settings.parameters):
            if (policy := built_in(kind, name)) and policy.plays_game:
                parts.follow(name)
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
    choices = context.scenario.own_choices(context.settings)
    distinct = {id(own): (choices[kind], own) for kind, own in context.scheduler.own.items()}
    listening = [(name, own.observe) for name, own in distinct.values() if hasattr(own, "observe")]

    def tell(_: int) -> int:
        for outcome in take_outcomes(context):
            for name, observe in listening:
                try:
                    observe(outcome)
                except Exception as error:
                    raise failure(f"The observe method of {name}", outcome.job, error) from error
        return 0

    return python_hook(tell)
