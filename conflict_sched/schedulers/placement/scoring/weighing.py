"""Puts the placement game between a placement's scores and the picking of machines."""

import math
from collections.abc import Callable

import numpy as np

from conflict_sched.compiled.kernels import Hook, call, hook, inline, kernel
from conflict_sched.compiled.state import Floats, Int32s, State
from conflict_sched.scenario.policies import built_in
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.notes import PLACEMENT_REGRET
from conflict_sched.schedulers.placement.game import (
    DRAWS,
    PACKS,
    SPREADS,
    Player,
    correction,
    player,
    read_lanes,
    spare_slots,
)
from conflict_sched.schedulers.placement.scoring.shortlist import Shortlist, shortlist_for


class _Offers(State):
    """For each machine of the shortlist, what its next claim would be. Schedulers share this."""

    score: Floats  # the placement's own
    risk: Floats
    taken: Int32s  # what the plan had there when it was weighed


class _Weighing(State):
    player: Player
    shortlist: Shortlist
    offers: _Offers
    score: Hook
    rescore: Hook
    pick: Hook
    span: float  # of the placement's scores, or 0 to go by those of the shortlist
    samples: bool  # its shortlist has only some of the machines with room
    # Of the shortlist in hand:
    is_open: bool
    unit: float
    least: float  # payoff of a claim so far
    # Of the plan in hand:
    regret: float
    risked: float


def weighed(
    context: Context, score: Hook, rescore: Hook, afresh: bool, pick: Callable[[Hook, Hook], Hook]
) -> Hook:
    """`pick(score, rescore)` builds the placement that follows any two such hooks."""
    policy, machines = built_in("placement", context.settings.placement), len(context.machines)
    assert policy is not None
    fills = policy.packs or not (rescore.function or afresh)
    if _Offers not in context.common:
        context.common[_Offers] = _Offers(
            score=np.zeros(machines), risk=np.zeros(machines), taken=np.zeros(machines)
        )
    state = _Weighing(
        player=player(context, DRAWS if policy.draws else PACKS if fills else SPREADS),
        shortlist=shortlist_for(context),
        offers=context.common[_Offers],
        score=score,
        rescore=rescore,
        span=policy.span,
        samples=afresh,
    )
    state.pick = pick(hook(_score, state), hook(_rescore, state))
    return hook(_place, state)


def _place(state: _Weighing, job: int) -> int:
    decision, state.regret, state.risked = state.player.decision, 0.0, 0.0
    call(state.pick, job)
    _close(state)
    # Later calls in the decision are for further candidates, or for a ruled job's next container.
    if decision.plan.count > 0 and math.isnan(decision.notes[PLACEMENT_REGRET]):
        decision.notes[PLACEMENT_REGRET] = state.regret
        state.player.expected += state.risked / correction(state.player)
    return 0


def _score(state: _Weighing, _length: int) -> int:
    shortlist, machines = state.shortlist, state.offers.score.size
    _close(state)
    call(state.score, machines)
    low, high = math.inf, -math.inf
    for score in shortlist.scores[: shortlist.count]:
        low, high = min(low, score), max(high, score)
    span = state.span if state.span > 0 else high - low
    state.unit, state.least, state.is_open = 1 / span if span > 0 else 0.0, math.inf, True
    read_lanes(state.player, machines if state.samples else shortlist.count)
    for place in range(shortlist.count):
        _weigh(state, place)
    return 0


def _rescore(state: _Weighing, place: int) -> int:
    machine = state.shortlist.machines[place] + 0
    _note_claim(state, machine)
    state.shortlist.scores[place] = state.offers.score[machine]
    call(state.rescore, place)
    _weigh(state, place)
    return 0


@inline
def _weigh(state: _Weighing, place: int) -> None:
    own, offers, scores = state.player, state.offers, state.shortlist.scores
    machine = state.shortlist.machines[place] + 0
    lane, spare = own.lane[machine], spare_slots(own, machine)
    offers.score[machine], offers.risk[machine] = scores[place], own.risk[lane, spare]
    offers.taken[machine] = own.decision.taken[machine]
    scores[place] = scores[place] * state.unit - own.feared[lane]


@inline
def _payoff(state: _Weighing, machine: int) -> float:
    return state.offers.score[machine] * state.unit - state.offers.risk[machine]


@inline
def _note_claim(state: _Weighing, machine: int) -> None:
    state.least = min(state.least, _payoff(state, machine))
    state.risked += state.offers.risk[machine]


@kernel
def _close(state: _Weighing) -> None:
    """The regret is the most that moving one claim would gain, if the rivals keep to theirs."""
    if not state.is_open:
        return
    shortlist, taken, best = state.shortlist, state.player.decision.taken, -math.inf
    for place in range(shortlist.count):
        machine = shortlist.machines[place] + 0
        if taken[machine] > state.offers.taken[machine]:
            _note_claim(state, machine)
        else:
            best = max(best, _payoff(state, machine))
    state.regret, state.is_open = max(state.regret, best - state.least), False
