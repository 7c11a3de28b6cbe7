"""Jobs that start together, as the parts of Slurm's heterogeneous jobs do.

The largest part leads, and stands in the queue for all. Its claims are accepted only if they leave
room for the others, which are blocked until then and then go ahead of every other job.
"""

import math

import numpy as np
import pandas as pd

from conflict_sched.cluster.requests import slots_on
from conflict_sched.cluster.room import add_room, copy_room, deduct
from conflict_sched.commit.layer import Check, hold
from conflict_sched.commit.transaction import (
    BACK_OFF,
    CANNOT_FIT,
    SCHEDULER,
    UNTIL_FREED,
    devices_for,
)
from conflict_sched.compiled.kernels import hook, inline, kernel
from conflict_sched.compiled.state import IntGrid, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.simulation.core.job_state import BLOCKED, NONE
from conflict_sched.simulation.core.jobs import OTHER_PARTS, close_job, has_ended
from conflict_sched.simulation.core.notices import CLOSED, STOPPED, SWITCHED, observe
from conflict_sched.simulation.core.queue import enqueue
from conflict_sched.simulation.core.ranks import FIRST_TIER
from conflict_sched.simulation.core.state import Run


class _Held(Table):
    job: Ints  # a leader that had room for itself, but not for the others


class _Parts(State):
    run: Run
    leader: Ints  # of each job that follows one, and otherwise NONE
    following: Ints  # the next smaller part of the same job, or NONE
    held: _Held
    room: IntGrid  # scratch


def install_parts(run: Run, wholes: np.ndarray) -> None:
    """`wholes` has, for each job, the name of what it is a part of, or else is empty."""
    size = (run.jobs.shape / np.maximum(run.bare.total, 1)).max(axis=1) * run.jobs.tasks
    parts = pd.Series(np.argsort(-size, kind="stable"))
    parts = parts[wholes[parts] != ""]
    by_whole = parts.groupby(wholes[parts])
    leader, following = np.full(len(size), NONE), np.full(len(size), NONE)
    leader[parts] = by_whole.transform("first").where(by_whole.cumcount() > 0, NONE)
    following[parts] = by_whole.shift(-1, fill_value=NONE)
    run.ranks.tier[leader != NONE] = FIRST_TIER
    state = _Parts(
        run=run,
        leader=leader,
        following=following,
        held=_Held(room=1),
        room=np.empty_like(run.cell.free),
    )
    run.stays_blocked = hook(_stays_blocked, state)
    check = Check(test=hook(_leaves_room, state), apply=hook(_queue_the_others, state))
    run.layer.checks = [*run.layer.checks, check]
    observe(run, (CLOSED, STOPPED, SWITCHED), hook(_hear, state))


def _stays_blocked(parts: _Parts, job: int) -> int:
    leader = parts.leader[job]
    if leader != NONE and has_ended(parts.run, leader):
        close_job(parts.run, job, OTHER_PARTS)
    return int(leader != NONE)


@inline
def _is_leading(parts: _Parts, job: int) -> bool:
    has_followers = parts.leader[job] == NONE and parts.following[job] != NONE
    return has_followers and not parts.run.progress.fixed[job]


def _leaves_room(parts: _Parts, number: int) -> int:
    run, room = parts.run, parts.room
    plan = run.layer.transactions[number]
    if plan.count == 0 or not _is_leading(parts, plan.job):
        return 0
    for machine in range(room.shape[0]):
        copy_room(room, machine, run.cell.free, machine)
    for claim in range(plan.count):
        add_room(run.cell, room, plan.machines[claim] + 0, plan.shape, devices_for(plan, claim), -1)
    part = parts.following[plan.job]
    while part != NONE and not has_ended(run, part) and _takes_room(parts, part):
        part = parts.following[part]
    if part == NONE:
        return 0
    kind = UNTIL_FREED
    if has_ended(run, part) or run.progress.holding + run.progress.all_pending + run.returns == 0:
        kind = CANNOT_FIT
    elif run.progress.holding == 0:  # so no release is due
        kind = BACK_OFF
    else:
        row = append(parts.held, 1)
        parts.held.job[row] = plan.job
    hold(run.layer.receipt, SCHEDULER, kind, math.inf)
    return 0


@kernel
def _takes_room(parts: _Parts, job: int) -> bool:
    run, room = parts.run, parts.room
    left, shape = run.smallest.together[job], run.smallest.shape[job]
    for machine in range(room.shape[0]):
        taken = min(slots_on(run.cell, room, machine, shape, run.smallest.constraint[job]), left)
        deduct(run.cell, room, machine, shape, taken)
        left -= taken
    return left == 0


def _queue_the_others(parts: _Parts, number: int) -> int:
    run, job = parts.run, parts.run.layer.transactions[number].job
    part = parts.following[job] if run.layer.receipt.accepted and _is_leading(parts, job) else NONE
    while part != NONE:
        enqueue(run, part)
        part = parts.following[part]
    return 0


def _hear(parts: _Parts, kind: int, subject: int) -> int:
    if kind == CLOSED:
        _end_the_others(parts, subject)
    else:
        for job in parts.held.job[: parts.held.count]:
            enqueue(parts.run, job)
        parts.held.count = 0
    return 0


@inline
def _end_the_others(parts: _Parts, job: int) -> None:
    run = parts.run
    part = parts.following[job] if _is_leading(parts, job) else NONE
    while part != NONE:
        if run.progress.ready[part] <= run.now and run.progress.state[part] == BLOCKED:
            close_job(run, part, OTHER_PARTS)
        part = parts.following[part]
