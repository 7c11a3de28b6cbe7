"""Gives each scheduler the queue that the scenario names, and lets jobs sleep where they should."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.compiled.kernels import FloatHook, Hook, hook, python_hook
from conflict_sched.errors import InputError
from conflict_sched.scenario.custom import METHODS, Custom
from conflict_sched.schedulers.users.hooks import failure
from conflict_sched.schedulers.users.view import Job
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.queues.backfill import install_backfilling
from conflict_sched.simulation.queues.fair import install_fair
from conflict_sched.simulation.queues.line import install_lines
from conflict_sched.simulation.queues.wake import install_waker
from conflict_sched.simulation.setup import Draft, Setup
from conflict_sched.simulation.state import NONE, Run


def extend(draft: Draft) -> Extension | None:
    queues = [draft.scenario.schedulers.of(name).queue for name in draft.names]
    if "fair" in queues and "owner" not in draft.workload.jobs:
        raise InputError('schedulers.queue = "fair" needs a workload with an owner column.')
    is_plain = set(queues) == {"ready"} and draft.scenario.jobs.retry != "wake"
    return None if is_plain or draft.workload.jobs.empty else _Disciplines(queues)


class _Disciplines(Extension):
    def __init__(self, queues: list[Any]) -> None:
        self._queues = queues

    def install(self, run: Run, setup: Setup) -> None:
        queues, jobs = self._queues, run.jobs
        for scheduler, (state, queue) in enumerate(zip(run.schedulers, queues, strict=True)):
            state.ranked = queue != "ready"
            if isinstance(queue, Custom):
                state.admit = _own_order(run, setup, scheduler)
            elif queue == "shortest":
                state.admit = hook(_by_estimate, run)
            elif queue == "priority":
                state.admit = hook(_by_priority, run)
        if "fcfs" in queues or "easy" in queues:
            lines = install_lines(run, queues)
            if "easy" in queues:
                install_backfilling(lines, _is_pool(setup))
        owners, share = np.zeros_like(jobs.tasks), FloatHook()
        if "fair" in queues:
            owners = pd.factorize(setup.workload.jobs["owner"])[0]
            share = install_fair(run, [queue == "fair" for queue in queues], owners)
        # A queue decides nothing about a full cell unless it also decides who is woken.
        retry, commit = setup.scenario.jobs.retry, setup.scenario.commit
        sleeping = [str(queue) if queue != "ready" or retry == "wake" else None for queue in queues]
        if retry != "omega" and not (setup.books or commit.traits.queues_claims):
            group = pd.factorize(np.array(sleeping, object))[0]
            if (group != NONE).any():
                install_waker(run, group, owners, share)


def _is_pool(setup: Setup) -> bool:
    jobs = setup.jobs
    varies = (
        setup.scenario.failures.enabled or len(jobs.cpu_range) or "moldable" in setup.placements
    )
    return not (varies or jobs.constraint.any() or (jobs.shape != jobs.shape[0]).any())


def _by_estimate(run: Run, job: int) -> int:
    run.retries.rank[job] = run.jobs.estimate[job]
    return 0


def _by_priority(run: Run, job: int) -> int:
    run.retries.rank[job] = -run.jobs.priority[job]
    return 0


def _own_order(run: Run, setup: Setup, scheduler: int) -> Hook:
    state = run.schedulers[scheduler]
    context = replace(setup.context(state.policies, {}), ledgers=state.ledgers)
    custom = context.settings.queue
    order = custom.method(METHODS["queue"], custom.copy(context.settings.parameters))

    def rank(index: int) -> int:
        job = Job(context, index)
        try:
            answer = order(job, run.now)
            if math.isnan(answer):
                raise ValueError("it returned NaN")
            run.retries.rank[index] = answer
        except Exception as error:
            raise failure(f"The queue policy {custom.name}", job, error) from error
        return 0

    return python_hook(rank)
