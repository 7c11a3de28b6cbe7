"""From scores to a plan. Every scoring placement ends here, and so honours `ranking.top`."""

from functools import partial

import numpy as np

from conflict_sched.cluster.fit import fits_in
from conflict_sched.compiled.heap import Heap, pop, push
from conflict_sched.compiled.kernels import Hook, call, hook, inline, kernel
from conflict_sched.compiled.random import Random, below, stream
from conflict_sched.compiled.state import Floats, Int32s, State
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, complete, has_room, take
from conflict_sched.schedulers.placement.scoring.shortlist import SCORER, Shortlist, shortlist_for
from conflict_sched.schedulers.placement.scoring.weighing import weighed


class _Picker(State):
    decision: Decision
    shortlist: Shortlist
    score: Hook
    rescore: Hook
    afresh: bool
    top: int
    random: Random
    leaders: Heap  # with the worst of them first
    waiting: Heap  # with the best first
    pool: Int32s  # the `top` best, as places in the shortlist


def placement(
    context: Context, score: Hook, rescore: Hook | None = None, afresh: bool = False
) -> Hook:
    """The placement that follows the scores.

    `score(length)` fills in the shortlist, which may leave out all but its `length` best. Without
    `rescore(place)`, a machine keeps its score for the whole plan and so is filled before the next.
    With `afresh`, `score` is called for each container, and must count those in the plan.
    """
    context.common[SCORER] = score
    pick, rescore = partial(_picking, context, afresh), rescore or Hook()
    return weighed(context, score, rescore, afresh, pick) if context.plays else pick(score, rescore)


def _picking(context: Context, afresh: bool, score: Hook, rescore: Hook) -> Hook:
    top = min(context.scenario.ranking.top, len(context.machines))
    picker = _Picker(
        decision=context.decision,
        shortlist=shortlist_for(context),
        score=score,
        rescore=rescore,
        afresh=afresh,
        top=top,
        random=stream(context.scenario.seed, "ranking", context.decision.scheduler),
        leaders=Heap(),
        waiting=Heap(),
        pool=np.zeros(top),
    )
    return hook(_place, picker)


@kernel
def list_machines_with_room(decision: Decision, shortlist: Shortlist) -> None:
    """`has_room` for an empty plan, with all that the machines have in common read once."""
    free, shape, machines, count = decision.cell.free, decision.plan.shape, shortlist.machines, 0
    allowed = decision.cell.allowed[decision.jobs.constraint[decision.job]]
    for machine in range(machines.size):
        machines[count] = machine
        count += fits_in(free, machine, shape, 1) & allowed[machine]
    shortlist.count = count
    if decision.cell.device > 0:
        _keep_those_with_room(decision, shortlist)


def _place(picker: _Picker, job: int) -> int:
    decision = picker.decision
    _pick(picker, 1 if picker.afresh else decision.wanted)
    while picker.afresh and picker.shortlist.count > 0 and not complete(decision):
        _pick(picker, 1)
    return 0


@kernel
def _pick(picker: _Picker, containers: int) -> None:
    decision, pool, waiting = picker.decision, picker.pool, picker.waiting
    # Each container displaces one machine at most, so no other can ever be among the top few.
    length, goal = containers + picker.top - 1, decision.plan.count + containers
    call(picker.score, decision.taken.size if decision.is_repeated else length)
    if decision.is_repeated:
        _keep_those_with_room(decision, picker.shortlist)
    _queue_leaders(picker, length)
    pooled = 0
    while decision.plan.count < goal and pooled + waiting.count > 0:
        while pooled < picker.top and waiting.count > 0:
            pool[pooled] = pop(waiting)
            pooled += 1
        drawn = below(picker.random, pooled)
        place = int(pool[drawn])
        pooled -= 1
        pool[drawn] = pool[pooled]
        machine = int(picker.shortlist.machines[place])
        take(decision, machine)
        if decision.plan.count < goal and has_room(decision, machine):
            call(picker.rescore, place)
            _queue(picker, place)


@kernel
def _keep_those_with_room(decision: Decision, shortlist: Shortlist) -> None:
    """Scores are made for an empty plan, and some take no notice of neighbours."""
    machines, scores, count = shortlist.machines, shortlist.scores, 0
    for place in range(shortlist.count):
        machines[count], scores[count] = machines[place], scores[place]
        count += has_room(decision, machines[place] + 0)
    shortlist.count = count


@kernel
def _queue_leaders(picker: _Picker, length: int) -> None:
    leaders, scores = picker.leaders, picker.shortlist.scores
    bar, first, end = -np.inf, 0, picker.shortlist.count
    if length == 1 and end > 0:  # the usual case, which needs no heap
        first = _best(scores, end)
        end = first + 1
    for place in range(first, end):
        if scores[place] > bar:
            if leaders.count == length:
                pop(leaders)
            push(leaders, scores[place], -place, place)
            if leaders.count == length:
                bar = leaders.time[0]
    picker.waiting.count = 0
    while leaders.count > 0:
        _queue(picker, pop(leaders))


@inline
def _best(scores: Floats, count: int) -> int:
    best, highest = 0, -np.inf
    for place in range(count):
        if scores[place] > highest:
            best, highest = place, scores[place]
    return best


@inline
def _queue(picker: _Picker, place: int) -> None:
    push(picker.waiting, -picker.shortlist.scores[place], place, place)
