"""Gives each scheduler the queue that the scenario names, and lets jobs sleep where they should."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.compiled.kernels import FloatHook, Hook, hook, python_hook
from conflict_sched.compiled.state import Ints
from conflict_sched.errors import InputError
from conflict_sched.scenario.custom import METHODS, Custom
from conflict_sched.schedulers.preemption.rights import FAIR, goes_by_priority
from conflict_sched.schedulers.users.hooks import failure
from conflict_sched.schedulers.users.view import Job
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.ranks import FIRST_TIER
from conflict_sched.simulation.core.state import Discipline, Run
from conflict_sched.simulation.core.waking import install_waking
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.queues.backfill import with_backfilling
from conflict_sched.simulation.queues.fair import by_share
from conflict_sched.simulation.queues.line import empty_lines, in_line
from conflict_sched.simulation.queues.slurm.discipline import with_passes
from conflict_sched.simulation.queues.usage import track_usage
from conflict_sched.simulation.queues.workflows import by_workflow
from conflict_sched.simulation.setup import Draft, Setup


def extend(draft: Draft) -> Extension | None:
    queues = [draft.scenario.schedulers.of(name).queue for name in draft.names]
    if "fair" in queues and "owner" not in draft.workload.jobs:
        raise InputError('schedulers.queue = "fair" needs a workload with an owner column.')
    if (
        "backfill" in queues
        and draft.scenario.schedulers.half_life
        and "owner" not in draft.workload.jobs
    ):
        raise InputError("schedulers.half_life needs a workload with an owner column.")
    is_plain = set(queues) == {"ready"} and draft.scenario.jobs.retry != "wake"
    return None if is_plain or draft.workload.jobs.empty else _Disciplines(queues)


class _Disciplines(Extension):
    def __init__(self, queues: list[Any]) -> None:
        self._queues = queues

    def install(self, run: Run, setup: Setup) -> None:
        queues, jobs, retry = self._queues, run.jobs, setup.scenario.jobs.retry
        # Otherwise a job would be started only for one that is still queued to evict it.
        evicts = goes_by_priority(run.rights)
        if evicts and retry == "wake":
            queues = ["priority" if queue == "ready" else queue for queue in queues]
        by_priority = [queue == "priority" or (evicts and queue != "ready") for queue in queues]
        is_ranked = np.array(by_priority)[jobs.scheduler] & (run.ranks.tier != FIRST_TIER)
        run.ranks.tier[is_ranked] = -jobs.priority[is_ranked]

        named, traits, share = _built_in(run, setup, queues), [jobs.constraint], FloatHook()
        passing = [scheduler for scheduler, queue in enumerate(queues) if queue == "backfill"]
        if passing or "fair" in queues:
            owners = setup.workload.jobs.get("owner", np.zeros(len(jobs.submit)))
            usage = track_usage(run, pd.factorize(owners)[0], setup.scenario.schedulers.half_life)
        if "fair" in queues:
            traits.append(usage.owner)
            named["fair"], share = by_share(run, [queue == "fair" for queue in queues], usage)
        of_slurm = iter(with_passes(run, setup, passing, usage) if passing else ())
        for scheduler, (state, queue) in enumerate(zip(run.schedulers, queues, strict=True)):
            if isinstance(queue, Custom):
                state.discipline = Discipline(is_ranked=True, admit=_own(run, setup, scheduler))
            else:
                state.discipline = next(of_slurm) if queue == "backfill" else named[queue]
        run.backfilling = np.flatnonzero([queue == "easy" for queue in queues])

        # A queue decides nothing about a full cell unless it also decides who is woken.
        sleeping = [str(queue) if queue != "ready" or retry == "wake" else None for queue in queues]
        tree = pd.factorize(np.array(sleeping, object))[0]
        waits_elsewhere = setup.books or setup.scenario.commit.traits.queues_claims
        if retry != "omega" and not waits_elsewhere and (tree != NONE).any():
            traits += [jobs.preempts.astype(np.int64)] * (not jobs.preempts.all())
            traits += [jobs.priority] * evicts + [run.running.party] * (run.rights.rule == FAIR)
            install_waking(run, tree, _kinds(traits), share)


def _built_in(run: Run, setup: Setup, queues: list[Any]) -> dict[str, Discipline]:
    named = {"ready": Discipline(), "priority": Discipline(is_ranked=True)}
    if "shortest" in queues:
        named["shortest"] = Discipline(is_ranked=True, admit=hook(_by_estimate, run))
    for name in {"critical-path", "least-work"}.intersection(map(str, queues)):
        named[name] = by_workflow(run, setup, by_path=name == "critical-path")
    if "fcfs" in queues:
        named["fcfs"] = in_line(empty_lines(run))
    if "easy" in queues:
        named["easy"] = with_backfilling(run, _is_pool(run, setup))
    return named


def _kinds(traits: list[Ints]) -> Ints:
    """A number for each job, which is the same for those that have all traits in common."""
    kinds = traits[0]
    for trait in traits[1:]:
        kinds = pd.factorize(kinds * len(kinds) + pd.factorize(trait)[0])[0]
    return kinds


def _is_pool(run: Run, setup: Setup) -> bool:
    jobs = setup.jobs
    varies = setup.scenario.failures.enabled or run.pace.varies or run.on_offer
    return not (varies or jobs.constraint.any() or (jobs.shape != jobs.shape[0]).any())


def _by_estimate(run: Run, job: int) -> int:
    run.ranks.rank[job] = run.jobs.estimate[job]
    return 0


def _own(run: Run, setup: Setup, scheduler: int) -> Hook:
    state = run.schedulers[scheduler]
    context = replace(setup.context(state.policies, {}), published=state.published)
    custom = context.settings.queue
    order = custom.method(METHODS["queue"], custom.copy(context.settings.parameters))

    def rank(index: int) -> int:
        job = Job(context, index)
        try:
            answer = order(job, run.now)
            if math.isnan(answer):
                raise ValueError("it returned NaN")
            run.ranks.rank[index] = answer
        except Exception as error:
            raise failure(f"The queue policy {custom.name}", job, error) from error
        return 0

    return python_hook(rank)
