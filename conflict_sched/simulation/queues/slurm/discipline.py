"""Gives the core the jobs that Slurm's passes choose, each with a view of the machines left it."""

import numpy as np

from conflict_sched.cluster.fit import DOWN
from conflict_sched.cluster.partitions import job_partitions, setting_of
from conflict_sched.compiled.heap import Heap, pop, push
from conflict_sched.compiled.kernels import call, hook
from conflict_sched.compiled.state import FlagGrid, Ints, State
from conflict_sched.scenario.defaults import site_of
from conflict_sched.simulation.core.events import PASS, handle
from conflict_sched.simulation.core.freeing import next_decision
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.jobs import has_claims
from conflict_sched.simulation.core.notices import EMPTIED, STOPPED, SWITCHED, observe
from conflict_sched.simulation.core.ranks import FIRST_TIER
from conflict_sched.simulation.core.state import BY_SHADOW, IN_TURN, Discipline, Run
from conflict_sched.simulation.queues.reservation import longest_stay
from conflict_sched.simulation.queues.slurm.order import empty_order, keep, new_priorities
from conflict_sched.simulation.queues.slurm.passes import (
    BACKFILL,
    NO_PASS,
    Pass,
    begin,
    is_kept_from,
    next_job,
)
from conflict_sched.simulation.queues.slurm.plan import empty_plan
from conflict_sched.simulation.queues.slurm.timers import (
    Timers,
    new_timers,
    note_change,
    note_cut_short,
    take_due,
)
from conflict_sched.simulation.queues.usage import Usage
from conflict_sched.simulation.queues.withheld import Withheld, show_all, withhold
from conflict_sched.simulation.setup import Setup


class _Queue(State):
    current: Pass
    timers: Timers
    withheld: Withheld
    parts: Heap  # whose leaders have just started, so that they wait for no pass
    chosen: int  # the job that the pass in hand last gave


class _Queues(State):
    run: Run
    queues: list[_Queue]


def with_passes(run: Run, setup: Setup, schedulers: list[int], usage: Usage) -> list[Discipline]:
    """One for each of these schedulers, which need cells of their own in their decisions."""
    settings, jobs = setup.scenario.slurm, setup.workload.jobs
    members, partition = job_partitions(jobs, setup.machines)
    groups = _overlapping(members)
    tier = setting_of(jobs, site_of(setup.scenario), "tier")
    priorities, length = new_priorities(run, settings, usage, partition, tier), np.zeros(len(jobs))
    queues = [
        _Queue(
            current=Pass(
                run=run,
                order=empty_order(priorities),
                plan=empty_plan(run, settings),
                queue_depth=settings.default_queue_depth,
                most_tested=settings.bf_max_job_test,
                partition=partition,
                length=length,
                members=members,
                group=groups,
                planned=np.zeros(len(members)),
                is_closed=np.zeros(len(members)),
                is_waiting=np.zeros(len(members)),
                least=np.zeros_like(run.cell.total),
                roomy=run.cell.machines.copy(),
            ),
            timers=new_timers(run, scheduler, settings),
            withheld=Withheld(room=1),
            parts=Heap(room=1),
        )
        for scheduler in schedulers
    ]
    freeing = STOPPED if run.work.release_each or setup.can_lose else EMPTIED
    observe(run, (freeing, SWITCHED), hook(_hear_of_room, _Queues(run=run, queues=queues)))
    handle(run, PASS, hook(_wake_scheduler, run))
    hooks = {"admit": _admit, "pick": _pick, "review": _review, "restrict": _restrict}
    return [
        Discipline(is_ranked=True, **{name: hook(one, queue) for name, one in hooks.items()})  # type: ignore[call-overload]
        for queue in queues
    ]


def _overlapping(members: FlagGrid) -> Ints:
    """A number for each partition, which is the same for those that shared machines join."""
    groups = np.arange(len(members))
    for partition, own in enumerate(members):
        joined = groups[members[:, own].any(axis=1)]
        groups[np.isin(groups, joined)] = groups[partition]
    return groups


def _hear_of_room(state: _Queues, _kind: int, _subject: int) -> int:
    for index in range(len(state.queues)):
        timers = state.queues[index].timers
        note_change(timers, state.run.now + timers.cleanup)
    return 0


def _wake_scheduler(run: Run, scheduler: int) -> int:
    """The PASS event. A scheduler that is busy finds the pass due when it next picks a job."""
    if not run.schedulers[scheduler].busy:
        next_decision(run, scheduler)
    if not run.schedulers[scheduler].busy:  # a pass over no jobs, which still restarts its timer
        call(run.schedulers[scheduler].discipline.pick, scheduler)
    return 0


def _admit(queue: _Queue, job: int) -> int:
    """A job that holds some of its containers asks for the rest at once."""
    run = queue.current.run
    if has_claims(run, job):
        return 0
    queue.current.length[job] = longest_stay(run, job)
    if run.ranks.tier[job] == FIRST_TIER and run.progress.attempts[job] == 0:
        push(queue.parts, run.now, job, job)
    else:
        keep(queue.current.order, job)
        note_change(queue.timers, run.now)
    return 1


def _review(queue: _Queue, job: int) -> int:
    return int(queue.current.order.priorities.is_kept[job])


def _pick(queue: _Queue, scheduler: int) -> int:
    current, queue.chosen = queue.current, NONE
    if queue.parts.count > 0:
        return pop(queue.parts)
    while queue.chosen == NONE:
        if current.kind == NO_PASS:
            kind = take_due(queue.timers)
            if kind == NO_PASS:
                break
            begin(current, kind)
        queue.chosen = next_job(current)
        if current.is_cut_short:
            current.is_cut_short = False
            note_cut_short(queue.timers)
    return queue.chosen


def _restrict(queue: _Queue, scheduler: int, _is_asked_again: int) -> int:
    current, own = queue.current, queue.current.run.schedulers[scheduler]
    view, job = own.decision.cell, own.decision.job
    show_all(queue.withheld, own)
    own.passing = BY_SHADOW if job == queue.chosen and current.kind == BACKFILL else IN_TURN
    if job == queue.chosen and current.plan.is_marked:
        for machine in range(view.free.shape[0]):
            if is_kept_from(current, job, machine):
                for resource in range(view.total.size):
                    view.used[resource] += max(view.free[machine, resource], 0)
                    view.free[machine, resource] = DOWN
                withhold(queue.withheld, view, machine)
    return 0
