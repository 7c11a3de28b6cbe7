"""The `random` and `first-fit` placements."""

import numpy as np

from conflict_sched.cluster.cell import ANYWHERE, Cell
from conflict_sched.cluster.fit import fits_in
from conflict_sched.compiled.kernels import Hook, hook, inline, kernel
from conflict_sched.compiled.random import Random, below, stream
from conflict_sched.compiled.state import Int32s, Ints, State
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, complete, fill, has_room, take
from conflict_sched.schedulers.placement.index import (
    NONE,
    Index,
    build_index,
    next_with_room,
    update,
)

# After so many blind draws in a row without room, listing the machines with room is quicker.
_MISSES = 64


class _Members(State):
    """The machines of each constraint, in order. The index would not pass over the others."""

    machines: Int32s
    first: Ints
    with_room: Int32s  # scratch


class _Search(State):
    decision: Decision
    index: Index
    members: _Members
    random: Random


def random(context: Context) -> Hook:
    return hook(_random, _search(context))


def first_fit(context: Context) -> Hook:
    return hook(_first_fit, _search(context))


def _search(context: Context) -> _Search:
    return _Search(
        decision=context.decision,
        index=context.shared(build_index),
        members=context.shared(_list_members),
        random=stream(context.scenario.seed, "placement", context.decision.scheduler),
    )


def _list_members(cell: Cell) -> _Members:
    return _Members(
        machines=np.nonzero(cell.allowed)[1],
        first=np.concatenate([[0], np.cumsum(cell.allowed.sum(axis=1))]),
        with_room=np.empty(len(cell.free), np.int32),
    )


@inline
def _rows(members: _Members, constraint: int) -> slice:
    return slice(members.first[constraint], members.first[constraint + 1])


def _random(search: _Search, job: int) -> int:
    decision, random = search.decision, search.random
    constraint = decision.jobs.constraint[job]
    allowed, misses = search.members.machines[_rows(search.members, constraint)], 0
    cell, shape, taken = decision.cell, decision.plan.shape, decision.taken
    most = cell.most[constraint]
    planned, count, most_misses = (
        decision.plan.machines,
        decision.plan.count,
        min(_MISSES, allowed.size),
    )
    if decision.is_repeated or cell.device > 0:
        _draw_blindly(search, allowed, most_misses)
        count, most_misses = decision.plan.count, 0
    free = cell.free
    while count < decision.wanted and misses < most_misses:
        drawn = below(random, allowed.size)
        machine = drawn if constraint == ANYWHERE else allowed[drawn] + 0
        # This is `take` with no branch, since nothing can predict whether a random machine fits.
        fitted = int(fits_in(free, machine, shape, taken[machine] + 1) & (taken[machine] < most))
        planned[count] = machine
        taken[machine] += fitted
        count, misses = count + fitted, (misses + 1) * (1 - fitted)
    decision.plan.count = count
    if not complete(decision):
        _draw_from_list(search, _list_with_room(search, constraint))
    return 0


@kernel
def _draw_blindly(search: _Search, allowed: Int32s, most_misses: int) -> None:
    """As `_random` does, with the whole test of fit. Only devices and neighbours need it all."""
    decision, misses = search.decision, 0
    while not complete(decision) and misses < most_misses:
        machine = allowed[below(search.random, allowed.size)] + 0
        misses = 0 if has_room(decision, machine) else misses + 1
        if misses == 0:
            take(decision, machine)


@kernel
def _list_with_room(search: _Search, constraint: int) -> int:
    decision, with_room, count = search.decision, search.members.with_room, 0
    if constraint == ANYWHERE:
        update(search.index)
        machine = next_with_room(search.index, decision, 0)
        while machine != NONE:
            with_room[count] = machine
            count += 1
            machine = next_with_room(search.index, decision, machine + 1)
    else:
        for member in search.members.machines[_rows(search.members, constraint)]:
            with_room[count] = member
            count += has_room(decision, member)
    return count


@kernel
def _draw_from_list(search: _Search, count: int) -> None:
    decision, with_room = search.decision, search.members.with_room
    while count > 0 and not complete(decision):
        drawn = below(search.random, count)
        take(decision, with_room[drawn])
        if not has_room(decision, with_room[drawn]):
            count -= 1
            with_room[drawn] = with_room[count]


def _first_fit(search: _Search, job: int) -> int:
    decision, constraint = search.decision, search.decision.jobs.constraint[job]
    if constraint == ANYWHERE:
        update(search.index)
        machine = next_with_room(search.index, decision, 0)
        while machine != NONE and not fill(decision, machine):
            machine = next_with_room(search.index, decision, machine + 1)
    else:
        for member in search.members.machines[_rows(search.members, constraint)]:
            if fill(decision, member):
                break
    return 0
