"""The simple placements as scores, which is how they play the placement game.

Without the game they find their machines through an index, and look at far fewer.
"""

import math

from conflict_sched.cluster.cell import by_resource
from conflict_sched.compiled.kernels import Hook, hook, inline
from conflict_sched.compiled.random import Random, stream, uniform
from conflict_sched.compiled.state import Floats, State
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision
from conflict_sched.schedulers.placement.scoring.picking import (
    Shortlist,
    list_machines_with_room,
    placement,
    shortlist_for,
)

#: A draw is a score so small that it only settles ties.
_DRAWN = 1e-9


class _Plain(State):
    decision: Decision
    shortlist: Shortlist
    weights: Floats  # of what is left free of each resource
    by_number: float
    random: Random


def random(context: Context) -> Hook:
    state = _state(context, 0.0, 0.0)
    return placement(context, hook(_draw_all, state), hook(_draw_again, state))


def first_fit(context: Context) -> Hook:
    return _by_scores(context, 0.0, -1.0)


def best_fit(context: Context) -> Hook:
    return _by_scores(context, -1.0, 0.0)


def worst_fit(context: Context) -> Hook:
    return _by_scores(context, 1.0, 0.0)


def _by_scores(context: Context, by_free: float, by_number: float) -> Hook:
    state = _state(context, by_free, by_number)
    return placement(context, hook(_score_all, state), hook(_score_again, state))


def _state(context: Context, by_free: float, by_number: float) -> _Plain:
    largest = by_resource(context.decision.cell).max(axis=0)
    return _Plain(
        decision=context.decision,
        shortlist=shortlist_for(context),
        weights=by_free / largest.clip(1) / max((largest > 0).sum(), 1),
        by_number=by_number / len(context.machines),
        random=stream(context.scenario.seed, "placement", context.decision.scheduler),
    )


def _draw_all(state: _Plain, _length: int) -> int:
    list_machines_with_room(state.decision, state.shortlist)
    for place in range(state.shortlist.count):
        state.shortlist.scores[place] = tie_break(state.random)
    return 0


def _draw_again(state: _Plain, place: int) -> int:
    state.shortlist.scores[place] += tie_break(state.random)
    return 0


@inline
def tie_break(random: Random) -> float:
    """Exponential steps have no memory, so each machine is as likely to be best after any."""
    return _DRAWN * math.log1p(-uniform(random))


def _score_all(state: _Plain, _length: int) -> int:
    list_machines_with_room(state.decision, state.shortlist)
    for place in range(state.shortlist.count):
        _score_again(state, place)
    return 0


@inline
def _score_again(state: _Plain, place: int) -> int:
    decision, machine = state.decision, state.shortlist.machines[place]
    score, shape = state.by_number * machine, decision.plan.shape
    for resource in range(shape.size):
        left = decision.cell.free[machine, resource] - shape[resource] * decision.taken[machine]
        score += state.weights[resource] * left
    state.shortlist.scores[place] = score
    return 0
