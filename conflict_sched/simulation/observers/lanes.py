"""Lends lanes to the schedulers that play the placement game, from what the board shows."""

import math

import numpy as np

from conflict_sched.compiled.kernels import hook, inline, kernel
from conflict_sched.compiled.state import Flags, FloatGrid, Floats, State
from conflict_sched.schedulers.decision import Decision, decision_time
from conflict_sched.schedulers.placement.lanes import (
    ATTEMPT,
    CLAIMS,
    CROWD,
    DUE,
    HOLDER,
    LANES,
    SHOWN,
    TRANSACTIONS,
    UNSEEN_CLAIMS,
    UNSEEN_TRANSACTIONS,
    empty_lanes,
    is_own,
    is_rivals,
    unseen,
)
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.notices import ASKED, CONCLUDED, observe
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.setup import Draft, Setup

#: Lanes are to hold this many times the room that a job is expected to claim, since some of what
#: is free is in pieces that are too small.
_SLACK = 2.0
#: Averages are over about so many attempts.
_REMEMBERED = 16


class _Lender(State):
    run: Run
    plays: Flags  # for each scheduler
    lanes: FloatGrid
    crowd: Floats
    staleness: float  # of the stalest view
    #: For each power of two of tasks: the containers that such jobs have asked for, per task.
    asked: Floats


def extend(draft: Draft) -> Extension | None:
    return _Lanes(draft) if any(draft.plays) else None


class _Lanes(Extension):
    def __init__(self, draft: Draft) -> None:
        lanes, crowd = empty_lanes(len(draft.names), len(draft.machines))
        self.published = {LANES: lanes, CROWD: crowd}

    def install(self, run: Run, setup: Setup) -> None:
        lender = _Lender(
            run=run,
            plays=setup.plays,
            lanes=setup.published[LANES],
            crowd=setup.published[CROWD],
            staleness=max(state.refresh for state in run.schedulers),
            asked=np.ones(64),
        )
        observe(run, (ASKED, CONCLUDED), hook(_hear, lender))


def _hear(lender: _Lender, kind: int, number: int) -> int:
    decision = lender.run.decisions[number]
    if kind == CONCLUDED:
        _concluded(lender, decision)
    elif lender.plays[decision.scheduler]:
        _note_crowd(lender, decision.scheduler)
        _lend(lender, decision)
    return 0


@inline
def _size_class(decision: Decision) -> int:
    return math.frexp(decision.jobs.tasks[decision.job])[1]


@kernel
def _note_crowd(lender: _Lender, scheduler: int) -> None:
    crowd, (claims, transactions) = lender.crowd, unseen(lender.lanes, scheduler, lender.run.now)
    crowd[UNSEEN_CLAIMS] += (claims - crowd[UNSEEN_CLAIMS]) / _REMEMBERED
    crowd[UNSEEN_TRANSACTIONS] += (transactions - crowd[UNSEEN_TRANSACTIONS]) / _REMEMBERED


@kernel
def _lend(lender: _Lender, decision: Decision) -> None:
    """An equal share of the lanes, and more for a large job while rivals leave any open."""
    run, lanes, cell = lender.run, lender.lanes, decision.cell
    claims = float(decision.wanted)
    if decision.containers == 0:
        claims = max(lender.asked[_size_class(decision)] * decision.tasks - decision.held, 1.0)
    share = 0.0
    for resource in range(cell.total.size):
        free = max(cell.total[resource] - cell.used[resource], 1)
        share = max(share, claims * decision.plan.shape[resource] / free)
    least, open_lanes = max(lanes.shape[0] // lender.plays.size, 1), 0
    for lane in range(lanes.shape[0]):
        open_lanes += not is_rivals(lanes, lane, decision.scheduler, run.now)
    count = max(math.ceil(min(_SLACK * share * lanes.shape[0], open_lanes)), least)
    seconds = decision_time(decision.jobs, decision.job, int(claims)) + run.lag + run.service_time
    # Of its own earlier claims there, those of about one decision have come into view since.
    kept = lender.staleness / max(seconds + lender.staleness, 1e-9)
    for _ in range(count):
        lane = _next_lane(lanes, decision, run.now)
        earlier = kept * is_own(lanes, lane, decision.scheduler, run.now)
        lanes[lane, CLAIMS] = earlier * lanes[lane, CLAIMS] + claims / count
        lanes[lane, TRANSACTIONS] = earlier * lanes[lane, TRANSACTIONS] + 1 / count
        lanes[lane, HOLDER], lanes[lane, ATTEMPT] = decision.scheduler, decision.plan.attempt
        lanes[lane, DUE], lanes[lane, SHOWN] = run.now + seconds, math.inf


@inline
def _is_lent_to(lanes: FloatGrid, lane: int, decision: Decision) -> bool:
    """The row of an attempt that has ended may be used again."""
    return lanes[lane, ATTEMPT] == decision.plan.attempt and lanes[lane, SHOWN] == math.inf


@kernel
def _next_lane(lanes: FloatGrid, decision: Decision, now: float) -> int:
    """One where only this scheduler knows what is claimed, or else the one longest unused."""
    best, least, scheduler = NONE, (2, 0.0), decision.scheduler
    for lane in range(lanes.shape[0]):
        kind = int(is_rivals(lanes, lane, scheduler, now)) - int(
            is_own(lanes, lane, scheduler, now)
        )
        if (kind, lanes[lane, DUE]) < least and not _is_lent_to(lanes, lane, decision):
            best, least = lane, (kind, lanes[lane, DUE])
    return best


@kernel
def _concluded(lender: _Lender, decision: Decision) -> None:
    run, lanes, claims = lender.run, lender.lanes, lender.run.layer.receipt.claims
    for lane in range(lanes.shape[0]):
        if _is_lent_to(lanes, lane, decision):
            lanes[lane, DUE], lanes[lane, SHOWN] = run.now, run.now + lender.staleness
    if decision.fresh and claims > 0:
        asked, size = lender.asked, _size_class(decision)
        share = decision.containers / decision.jobs.tasks[decision.job]
        asked[size] += (share - asked[size]) * 4 / _REMEMBERED
