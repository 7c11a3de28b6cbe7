"""Counts of each machine's containers, for the placements that rank by them."""

import numpy as np

from conflict_sched.compiled.kernels import hook, inline
from conflict_sched.compiled.state import Ints, State
from conflict_sched.scenario.policies import built_in
from conflict_sched.schedulers.placement.scoring.usage import HELD, STARTED
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.setup import Draft, Setup
from conflict_sched.simulation.state import Run, listen


class _Counts(State):
    held: Ints
    started: Ints


class _Counter(State):
    live: _Counts
    views: list[_Counts]  # each scheduler's, which is the live one unless its view is stale


def extend(draft: Draft) -> Extension | None:
    policies = (built_in("placement", placement) for placement in draft.placements)
    return _ContainerCounts(draft) if any(one and one.counts for one in policies) else None


class _ContainerCounts(Extension):
    in_view = (HELD, STARTED)

    def __init__(self, draft: Draft) -> None:
        self.ledgers = {name: np.zeros(len(draft.machines), np.int64) for name in self.in_view}

    def install(self, run: Run, setup: Setup) -> None:
        ledgers = (setup.ledgers, *(state.ledgers for state in run.schedulers))
        live, *views = (_Counts(held=own[HELD], started=own[STARTED]) for own in ledgers)
        counter = _Counter(live=live, views=views)
        listen(run, started=hook(_add, counter), released=hook(_remove, counter))
        if any(state.refresh for state in run.schedulers):
            listen(run, refreshed=hook(_refresh, counter), shown=hook(_show, counter))


def _add(counter: _Counter, job: int, machine: int) -> int:
    counter.live.held[machine] += 1
    counter.live.started[machine] += 1
    return 0


def _remove(counter: _Counter, job: int, machine: int) -> int:
    counter.live.held[machine] -= 1
    return 0


def _refresh(counter: _Counter, scheduler: int) -> int:
    for machine in range(counter.live.held.size):
        _show(counter, scheduler, machine)
    return 0


@inline
def _show(counter: _Counter, scheduler: int, machine: int) -> int:
    view, live = counter.views[scheduler], counter.live
    view.held[machine], view.started[machine] = live.held[machine], live.started[machine]
    return 0
