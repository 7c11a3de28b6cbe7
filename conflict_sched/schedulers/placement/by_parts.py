"""ParSync's placements: take the view's parts in order of freshness or of quality.

A machine's score is its `quality` column, or without one the share of its CPU that is free.
"""

import math

import numpy as np

from conflict_sched.cluster.cell import Cell, machines_of
from conflict_sched.compiled.heap import Heap, pop, push
from conflict_sched.compiled.kernels import Hook, hook, inline, kernel
from conflict_sched.compiled.random import Random, below, stream, uniform
from conflict_sched.compiled.state import Floats, Int32s, State
from conflict_sched.errors import InputError
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, complete, has_room, take
from conflict_sched.schedulers.placement.scoring.picking import placement
from conflict_sched.schedulers.placement.scoring.plain import tie_break
from conflict_sched.schedulers.placement.scoring.shortlist import Shortlist, shortlist_for

#: The scheduling delay that `adaptive` goes by is a mean over about so many decisions.
_DECISIONS = 8
#: No machine with room is drawn less often than this share of the best.
_LEAST_SCORE = 1e-3


class _Search(State):
    decision: Decision
    random: Random
    quality: Floats  # of each machine, or empty
    threshold: float  # seconds of delay, from which freshness comes first
    delay: float
    best: float  # the highest score that a machine could have
    parts: Heap
    with_room: Int32s
    shortlist: Shortlist


def latency_first(context: Context) -> Hook:
    return adaptive(context, -math.inf)


def quality_first(context: Context) -> Hook:
    return adaptive(context, math.inf)


def adaptive(context: Context, threshold: float) -> Hook:
    quality = context.machines.get("quality")
    if quality is not None and not (quality.dtype.kind in "if" and (quality >= 0).all()):
        raise InputError("The machines' quality must be a number, and at least 0, for each.")
    search = _Search(
        decision=context.decision,
        random=stream(context.scenario.seed, "placement", context.decision.scheduler),
        quality=[] if quality is None else quality,
        best=1.0 if quality is None else max(quality.max(), 1e-300),
        threshold=threshold,
        parts=Heap(room=context.decision.ages.size),
        with_room=context.shared(_scratch),
        shortlist=shortlist_for(context),
    )
    if context.plays:
        return placement(context, hook(_score_all, search), hook(_draw_again, search))
    return hook(_place, search)


def _scratch(cell: Cell) -> Int32s:
    return np.empty(len(cell.free), np.int32)


def _place(search: _Search, job: int) -> int:
    _rank_parts(search)
    while search.parts.count > 0 and not complete(search.decision):
        _draw(search, _list_with_room(search, pop(search.parts)))
    return 0


def _score_all(search: _Search, _length: int) -> int:
    """For the placement game. Parts score by their rank, and the draw within one settles ties."""
    shortlist, parts = search.shortlist, search.parts
    shortlist.count = 0
    _rank_parts(search)
    while parts.count > 0:
        score = parts.count / search.decision.ages.size
        for machine in search.with_room[: _list_with_room(search, pop(parts))]:
            shortlist.machines[shortlist.count], shortlist.scores[shortlist.count] = machine, score
            _draw_again(search, shortlist.count)
            shortlist.count += 1
    return 0


@inline
def _draw_again(search: _Search, place: int) -> int:
    rate = max(_score(search, search.shortlist.machines[place]) / search.best, _LEAST_SCORE)
    search.shortlist.scores[place] += tie_break(search.random) / rate
    return 0


@kernel
def _rank_parts(search: _Search) -> None:
    decision, parts = search.decision, search.parts
    search.delay += (decision.now - decision.ready - search.delay) / _DECISIONS
    parts.count = 0
    for part in range(decision.ages.size):
        rank = decision.ages[part] if search.delay > search.threshold else -_mean(search, part)
        push(parts, rank, below(search.random, 1 << 30), part)


@inline
def _score(search: _Search, machine: int) -> float:
    cell = search.decision.cell
    if search.quality.size > 0:
        return search.quality[machine]
    return cell.free[machine, 0] / max(cell.capacity[machine, 0], 1)


@kernel
def _list_with_room(search: _Search, part: int) -> int:
    machines, parts, count = search.with_room.size, search.decision.ages.size, 0
    for machine in machines_of(part, machines, parts):
        search.with_room[count] = machine
        count += has_room(search.decision, machine)
    return count


@kernel
def _mean(search: _Search, part: int) -> float:
    count, total = _list_with_room(search, part), 0.0
    for machine in search.with_room[:count]:
        total += _score(search, machine)
    return total / max(count, 1)


@kernel
def _draw(search: _Search, count: int) -> None:
    """Machines in proportion to their scores, until the plan is complete or they are full."""
    decision, with_room, best = search.decision, search.with_room, 1e-300
    for machine in with_room[:count]:
        best = max(best, _score(search, machine))
    while count > 0 and not complete(decision):
        drawn = below(search.random, count)
        if uniform(search.random) < max(_score(search, with_room[drawn]) / best, _LEAST_SCORE):
            take(decision, with_room[drawn])
            if not has_room(decision, with_room[drawn]):
                count -= 1
                with_room[drawn] = with_room[count]
