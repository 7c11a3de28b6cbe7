"""Whom one container would evict on one machine, and how bad that would be."""

import numpy as np

from conflict_sched.cluster.cell import fits_room
from conflict_sched.cluster.room import add_room
from conflict_sched.commit.running import NONE
from conflict_sched.compiled.heap import Heap, pop, push
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Flags, Floats, IntGrid, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.schedulers.preemption.rights import (
    BORG,
    FAIR,
    KUBERNETES,
    Rights,
    keeps_share,
    may_evict,
    plan_change,
    size_of,
    standing,
)

SCORES = 4
_SIZE_SHIFT = 32


class Candidates(Table):
    """What may be evicted on a machine, the lowest first. A gang is one row."""

    claim: Ints  # of a gang, its newest there
    containers: Ints  # on this machine
    allowed: Flags
    chosen: Flags


class Marks(Table):
    """A row for each claim."""

    is_victim: Flags  # of the plan in hand


class Choice(State):
    rights: Rights
    marks: Marks
    order: Heap
    candidates: Candidates
    room: IntGrid  # one row: the machine's, with that of the chosen candidates


def empty_choice(rights: Rights) -> Choice:
    room = np.zeros_like(rights.cell.free[:1])
    return Choice(rights=rights, marks=Marks(), order=Heap(), candidates=Candidates(), room=room)


@inline
def cover_claims(choice: Choice) -> None:
    """Give `marks` a row for each claim that has started."""
    marks = choice.marks
    first = append(marks, choice.rights.running.links.count - marks.count)
    marks.is_victim[first : marks.count] = False


@inline
def push_victim(choice: Choice, claim: int, value: int, sign: int) -> None:
    """Into `order`: the lowest first, then the smallest and the latest. -1 reverses that."""
    rights, victim = choice.rights, choice.rights.running.claims.job[claim]
    tie = (size_of(rights, victim) << _SIZE_SHIFT) - int(claim)
    push(choice.order, sign * standing(rights, victim), sign * tie, value)


@kernel
def choose(choice: Choice, job: int, shape: Ints, machine: int) -> bool:
    """Choose candidates to make `room` for one container. Returns whether it then fits."""
    candidates, rule = choice.candidates, choice.rights.rule
    _list_candidates(choice, job, machine)
    while True:
        for row in range(candidates.count):
            if rule == KUBERNETES or not _fits(choice, shape):
                _set(choice, row, candidates.allowed[row])
        if not _fits(choice, shape):
            return False
        if rule != BORG:
            _reprieve(choice, shape)
        excess = _highest_beyond_share(choice) if rule == FAIR else NONE
        if excess == NONE:
            return True
        candidates.allowed[excess] = False
        for row in range(candidates.count):
            _set(choice, row, False)


@kernel
def _list_candidates(choice: Choice, job: int, machine: int) -> None:
    rights, candidates = choice.rights, choice.candidates
    claims, older = rights.running.claims, rights.running.links.older
    claim = rights.running.newest[machine]
    cover_claims(choice)
    while claim != NONE:
        victim, following, containers = claims.job[claim], older[claim] + 0, 1
        while rights.jobs.gang[victim] and following != NONE and claims.job[following] == victim:
            following, containers = older[following] + 0, containers + 1
        if not choice.marks.is_victim[claim] and may_evict(rights, job, victim):
            push_victim(choice, claim, containers << _SIZE_SHIFT | int(claim), 1)
        claim = following
    candidates.count = 0
    append(candidates, choice.order.count)
    for row in range(candidates.count):
        value = pop(choice.order)
        candidates.containers[row], candidates.claim[row] = divmod(value, 1 << _SIZE_SHIFT)
        candidates.allowed[row], candidates.chosen[row] = True, False


@kernel
def _set(choice: Choice, row: int, chosen: bool) -> None:
    candidates, running = choice.candidates, choice.rights.running
    change, claim = int(chosen) - int(candidates.chosen[row]), candidates.claim[row]
    shape = running.shape[running.claims.job[claim]]
    for _ in range(candidates.containers[row]):
        add_room(choice.rights.cell, choice.room, 0, shape, running.claims.devices[claim], change)
        claim = running.links.older[claim] + 0
    candidates.chosen[row] = chosen


@inline
def _fits(choice: Choice, shape: Ints) -> bool:
    return fits_room(choice.rights.cell, choice.room, 0, shape, 1)


@inline
def _reprieve(choice: Choice, shape: Ints) -> None:
    """Put back each victim that still fits, from the highest down."""
    for row in range(choice.candidates.count - 1, -1, -1):
        if choice.candidates.chosen[row]:
            _set(choice, row, False)
            _set(choice, row, not _fits(choice, shape))


@kernel
def _highest_beyond_share(choice: Choice) -> int:
    """Of the chosen whose party would fall below an equal share, the last. Or NONE."""
    candidates, rights, highest = choice.candidates, choice.rights, NONE
    _plan_chosen(choice, -1)
    for row in range(candidates.count):
        victim = rights.running.claims.job[candidates.claim[row]]
        if candidates.chosen[row] and not keeps_share(rights, victim, 0):
            highest = row
    _plan_chosen(choice, 1)
    return highest


@kernel
def _plan_chosen(choice: Choice, sign: int) -> None:
    candidates, rights = choice.candidates, choice.rights
    for row in range(candidates.count):
        if candidates.chosen[row]:
            victim = rights.running.claims.job[candidates.claim[row]]
            plan_change(
                rights, victim, rights.running.shape[victim], sign * size_of(rights, victim)
            )


@kernel
def score(choice: Choice, scores: Floats) -> None:
    """How bad the chosen victims are. The first score that differs decides, and less is better."""
    rights, candidates, claims = choice.rights, choice.candidates, choice.rights.running.claims
    top, total, start, count = -1e300, 0.0, 0.0, 0
    for row in range(candidates.count):
        if candidates.chosen[row]:
            victim, start = claims.job[candidates.claim[row]], claims.start[candidates.claim[row]]
            top, size = standing(rights, victim), size_of(rights, victim)
            total, count = total + top * size, count + size
    scores[0], scores[1], scores[2], scores[3] = top, count, total, -start
    if rights.rule == KUBERNETES:
        scores[1], scores[2] = total + 2.0**31 * count, count
