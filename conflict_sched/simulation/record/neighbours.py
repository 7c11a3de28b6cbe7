"""Counts the jobs that kube-scheduler might have started by evicting a neighbour."""

import numpy as np

from conflict_sched.cluster.neighbours import TALLY
from conflict_sched.compiled.state import Flags
from conflict_sched.schedulers.preemption.rights import goes_by_priority
from conflict_sched.simulation.core.state import Run


def outranking_neighbours(run: Run, measured: Flags) -> int:
    """Jobs that may evict and yet found no room, and whose rules count a job of lower priority."""
    neighbours, priority = run.cell.neighbours, run.jobs.priority
    if not (neighbours.kind.size and goes_by_priority(run.rights)):
        return 0
    kinds = np.arange(len(neighbours.first_rule) - 1)

    def lowest(size: int, places: np.ndarray, values: np.ndarray) -> np.ndarray:
        found = np.full(size, priority.max())
        np.minimum.at(found, places, values)
        return found

    ran = ~np.isnan(run.progress.started)
    of_kind = lowest(len(kinds), neighbours.kind[ran], priority[ran])
    counted = of_kind.repeat(np.diff(neighbours.first_tally))
    of_tally = lowest(len(neighbours.row), neighbours.tallies, counted)
    ruled = kinds.repeat(np.diff(neighbours.first_rule))
    in_rules = lowest(len(kinds), ruled, of_tally[neighbours.rules[:, TALLY]])
    has_waited = measured & run.jobs.preempts & (run.waiting.fruitless > 0)
    return int((has_waited & (priority > in_rules[neighbours.kind])).sum())
