"""`fair`: the next job is that of the owner who holds the least dominant share of the cell.

With a half-life it is that of the owner who has used the least.
"""

import math

import numpy as np

from conflict_sched.cluster.cell import dominant_share
from conflict_sched.compiled.kernels import FloatHook, hook, inline
from conflict_sched.compiled.state import Flags, IntGrid, Ints, State
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.notices import STARTED, STOPPED, observe
from conflict_sched.simulation.core.ranks import is_ahead
from conflict_sched.simulation.core.state import Discipline, Run
from conflict_sched.simulation.queues.usage import Usage, used_by


class _Owners(State):
    run: Run
    usage: Usage
    is_fair: Flags  # for each scheduler
    held: IntGrid  # by owner and resource
    # For each job:
    owner: Ints
    lane: Ints  # there is one for each owner and tier at each scheduler
    behind: Ints
    # For each lane:
    head: Ints
    tail: Ints
    next_lane: Ints  # of the scheduler's that have jobs waiting
    first_lane: Ints  # for each scheduler


def by_share(run: Run, is_fair: list[bool], usage: Usage) -> tuple[Discipline, FloatHook]:
    """Also returns a hook that gives the share of a job's owner."""
    owner = usage.owner
    keys = np.column_stack([owner, run.jobs.scheduler, run.ranks.tier])
    lanes, lane = np.unique(keys, axis=0, return_inverse=True)
    owners = _Owners(
        run=run,
        usage=usage,
        is_fair=is_fair,
        held=np.zeros((owner.max(initial=0) + 1, run.cell.total.size)),
        owner=owner,
        lane=lane,
        behind=np.empty_like(lane),
        first_lane=np.full(len(is_fair), NONE),
        **{name: np.full(len(lanes), NONE) for name in ("head", "tail", "next_lane")},
    )
    observe(run, (STARTED, STOPPED), hook(_count, owners))
    discipline = Discipline(is_ranked=True, admit=hook(_admit, owners), pick=hook(_pick, owners))
    return discipline, hook(_share, owners)


def _count(owners: _Owners, kind: int, claim: int) -> int:
    job, change = owners.run.claims.job[claim], 1 if kind == STARTED else -1
    shape = owners.run.progress.shape[job]
    for resource in range(shape.size):
        owners.held[owners.owner[job], resource] += change * shape[resource]
    return 0


@inline
def _share(owners: _Owners, job: int, _: int) -> float:
    if not owners.is_fair[owners.run.jobs.scheduler[job]]:
        return 0.0
    if owners.usage.mean_life:
        return used_by(owners.usage, owners.owner[job])
    return dominant_share(owners.run.cell, owners.held[owners.owner[job]])


def _admit(owners: _Owners, job: int) -> int:
    lane, scheduler = owners.lane[job], owners.run.jobs.scheduler[job]
    if owners.head[lane] == NONE:
        owners.head[lane] = job
        owners.next_lane[lane], owners.first_lane[scheduler] = owners.first_lane[scheduler], lane
    else:
        owners.behind[owners.tail[lane]] = job
    owners.tail[lane], owners.behind[job] = job, NONE
    return 1


def _pick(owners: _Owners, scheduler: int) -> int:
    best, least, before_best = NONE, math.inf, NONE
    lane, before = owners.first_lane[scheduler], NONE
    while lane != NONE:
        job = owners.head[lane]
        share = _share(owners, job, 0)
        if best == NONE or is_ahead(owners.run.ranks, job, share, best, least):
            best, least, before_best = job, share, before
        before, lane = lane, owners.next_lane[lane]
    lane = owners.lane[best]
    owners.head[lane] = owners.behind[best]
    if owners.head[lane] == NONE and before_best == NONE:
        owners.first_lane[scheduler] = owners.next_lane[lane]
    elif owners.head[lane] == NONE:
        owners.next_lane[before_best] = owners.next_lane[lane]
    return best
