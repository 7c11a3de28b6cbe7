"""Counts of each machine's containers, for the placements that rank by them."""

import numpy as np

from conflict_sched.compiled.kernels import hook, inline
from conflict_sched.compiled.state import Ints, State
from conflict_sched.schedulers.placement.scoring import usage
from conflict_sched.simulation.core.notices import (
    REFRESHED,
    SHOWN,
    STARTED,
    STOPPED,
    observe,
    unpair,
)
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.setup import Draft, Setup


class _Counts(State):
    held: Ints
    started: Ints


class _Counter(State):
    run: Run
    live: _Counts
    views: list[_Counts]  # each scheduler's, which is the live one unless its view is stale


def extend(draft: Draft) -> Extension | None:
    return _ContainerCounts(draft) if any(one.counts for one in draft.built_ins) else None


class _ContainerCounts(Extension):
    in_view = (usage.HELD, usage.STARTED)

    def __init__(self, draft: Draft) -> None:
        self.published = {name: np.zeros(len(draft.machines), np.int64) for name in self.in_view}

    def install(self, run: Run, setup: Setup) -> None:
        published = (setup.published, *(state.published for state in run.schedulers))
        live, *views = (
            _Counts(held=own[usage.HELD], started=own[usage.STARTED]) for own in published
        )
        counter = _Counter(run=run, live=live, views=views)
        observe(run, (STARTED, STOPPED, REFRESHED, SHOWN), hook(_hear, counter))


def _hear(counter: _Counter, kind: int, subject: int) -> int:
    live = counter.live
    if kind == REFRESHED:
        for machine in range(live.held.size):
            _show(counter, subject, machine)
    elif kind == SHOWN:
        scheduler, machine = unpair(subject)
        _show(counter, scheduler, machine)
    else:
        machine = counter.run.claims.machine[subject]
        live.held[machine] += 1 if kind == STARTED else -1
        live.started[machine] += kind == STARTED
    return 0


@inline
def _show(counter: _Counter, scheduler: int, machine: int) -> None:
    view, live = counter.views[scheduler], counter.live
    view.held[machine], view.started[machine] = live.held[machine], live.started[machine]
