"""The `random` and `first-fit` placements."""

import numpy as np

from conflict_sched.cluster.cell import Cell
from conflict_sched.compiled.kernels import Hook, hook, kernel
from conflict_sched.compiled.random import Random, below, stream
from conflict_sched.compiled.state import Int32s, State
from conflict_sched.schedulers.decision import Decision, complete, has_room, take
from conflict_sched.schedulers.index import NONE, Index, build_index, next_with_room, update
from conflict_sched.schedulers.site import Site

# After so many blind draws in a row without room, listing the machines with room is quicker.
_MISSES = 128


class _Search(State):
    decision: Decision
    index: Index
    random: Random
    candidates: Int32s


def random(site: Site) -> Hook:
    return hook(_random, _search(site))


def first_fit(site: Site) -> Hook:
    return hook(_first_fit, _search(site))


def _search(site: Site) -> _Search:
    return _Search(
        decision=site.decision,
        index=site.shared(build_index),
        random=stream(site.scenario.seed, "placement", site.decision.scheduler),
        candidates=site.shared(_scratch),
    )


def _scratch(cell: Cell) -> Int32s:
    return np.empty(len(cell.free), np.int32)


def _random(search: _Search, job: int) -> int:
    decision, random = search.decision, search.random
    machines, misses = decision.taken.size, 0
    while not complete(decision) and misses < _MISSES:
        machine = below(random, machines)
        if has_room(decision, machine):
            take(decision, machine)
            misses = 0
        else:
            misses += 1
    if not complete(decision):
        _draw_from_list(search)
    return 0


@kernel
def _draw_from_list(search: _Search) -> None:
    decision, candidates = search.decision, search.candidates
    update(search.index)
    count, machine = 0, next_with_room(search.index, decision, 0)
    while machine != NONE:
        candidates[count] = machine
        count += 1
        machine = next_with_room(search.index, decision, machine + 1)
    while count > 0 and not complete(decision):
        drawn = below(search.random, count)
        take(decision, candidates[drawn])
        if not has_room(decision, candidates[drawn]):
            count -= 1
            candidates[drawn] = candidates[count]


def _first_fit(search: _Search, job: int) -> int:
    decision = search.decision
    update(search.index)
    start = 0
    while not complete(decision):
        machine = next_with_room(search.index, decision, start)
        if machine == NONE:
            break
        while not complete(decision) and has_room(decision, machine):
            take(decision, machine)
        start = machine + 1
    return 0
