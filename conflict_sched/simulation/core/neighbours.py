"""Keeps the tallies of neighbours, and has sleepers look wherever a change may admit them."""

import numpy as np

from conflict_sched.cluster.neighbours import (
    APART,
    SKEW,
    TALLY,
    UNCOUNTED,
    change_tally,
    note_start,
    note_stop,
)
from conflict_sched.compiled.kernels import call, hook, kernel
from conflict_sched.compiled.state import Flags, State
from conflict_sched.simulation.core.freeing import mark_freed
from conflict_sched.simulation.core.notices import STARTED, STOPPED, observe
from conflict_sched.simulation.core.state import Run


class _Tallying(State):
    run: Run
    # For each tally:
    is_spread: Flags
    is_wide: Flags  # some domain has several machines


def install_tallies(run: Run) -> None:
    neighbours = run.cell.neighbours
    rules, counted = neighbours.rules, (neighbours.domains != UNCOUNTED).sum(axis=1)
    state = _Tallying(
        run=run,
        is_spread=np.isin(np.arange(len(neighbours.row)), rules[rules[:, SKEW] != APART, TALLY]),
        is_wide=counted[neighbours.row] > np.diff(neighbours.first_count),
    )
    observe(run, (STARTED, STOPPED), hook(_hear, state))


def _hear(state: _Tallying, notice: int, claim: int) -> int:
    run, neighbours = state.run, state.run.cell.neighbours
    job, machine = run.claims.job[claim], run.claims.machine[claim] + 0
    kind = neighbours.kind[job]
    for place in range(neighbours.first_tally[kind], neighbours.first_tally[kind + 1]):
        tally = neighbours.tallies[place]
        least = neighbours.least[tally]
        change_tally(neighbours, tally, machine, 1 if notice == STARTED else -1)
        if notice == STARTED:
            note_start(neighbours, tally, machine, run.progress.decider[job], run.now)
        else:
            note_stop(neighbours, tally, machine, run.now)
        if run.sleep.count == 0:
            continue
        if notice == STOPPED or neighbours.least[tally] > least:
            call(run.sleep.unbar, tally)
        if notice == STOPPED and state.is_wide[tally]:
            _look_at(run, tally, machine, False)
        elif state.is_spread[tally] and neighbours.least[tally] > least:
            _look_at(run, tally, machine, True)
    return 0


@kernel
def _look_at(run: Run, tally: int, machine: int, everywhere: bool) -> None:
    domains = run.cell.neighbours.domains[run.cell.neighbours.row[tally]]
    for other in range(domains.size):
        if domains[other] != UNCOUNTED and (everywhere or domains[other] == domains[machine]):
            mark_freed(run, other)
