"""Counts of each machine's containers, for the placements that rank by them."""

from typing import TYPE_CHECKING

import numpy as np

from conflict_sched.compiled.kernels import hook, inline
from conflict_sched.compiled.state import IntGrid, Ints, State
from conflict_sched.schedulers.placement.scoring.usage import HELD, STARTED, count_rows
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.state import Rules, Run

if TYPE_CHECKING:
    from conflict_sched.simulation.setup import Draft, Setup

_READERS = ("dics", "kcss", "odcs", "ahp", "ahpg", "topsis")


class _Counts(State):
    run: Run
    #: Row 0 is live. A scheduler with a stale view has a row of its own, which is as old.
    held: IntGrid
    started: IntGrid
    row: Ints  # of each scheduler


def extend(draft: "Draft") -> Extension | None:
    if any(choice in _READERS for _, choice in draft.scenario.schedulers.policies()):
        return _ContainerCounts(draft)
    return None


class _ContainerCounts(Extension):
    def __init__(self, draft: "Draft") -> None:
        self._row = count_rows(draft.scenario.schedulers, draft.names)
        shape = (self._row.max() + 1, len(draft.machines))
        self.ledgers = {HELD: np.zeros(shape, np.int64), STARTED: np.zeros(shape, np.int64)}

    def install(self, run: Run, setup: "Setup", index: int) -> Rules:
        held, started = setup.ledgers[HELD], setup.ledgers[STARTED]
        counts = _Counts(run=run, held=held, started=started, row=self._row)
        return Rules(
            started=hook(_add, counts),
            released=hook(_remove, counts),
            refreshed=hook(_refresh, counts),
        )


def _add(counts: _Counts, machine: int) -> int:
    counts.held[0, machine] += 1
    counts.started[0, machine] += 1
    _show(counts, counts.run.jobs.scheduler[counts.run.job], machine)
    return 0


def _remove(counts: _Counts, machine: int) -> int:
    counts.held[0, machine] -= 1
    return 0


def _refresh(counts: _Counts, scheduler: int) -> int:
    for machine in range(counts.held.shape[1]):
        _show(counts, scheduler, machine)
    return 0


@inline
def _show(counts: _Counts, scheduler: int, machine: int) -> None:
    row = counts.row[scheduler]
    counts.held[row, machine] = counts.held[0, machine]
    counts.started[row, machine] = counts.started[0, machine]
