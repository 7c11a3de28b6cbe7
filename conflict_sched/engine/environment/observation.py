"""What an agent sees, and what its action means. A trained agent's policy uses the same."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conflict_sched.cluster.cell import utilisation
from conflict_sched.compiled.kernels import entry, inline, kernel
from conflict_sched.compiled.state import Floats
from conflict_sched.schedulers.board import IDLE, offered_load
from conflict_sched.schedulers.decision import Decision
from conflict_sched.schedulers.users.view import Job, View

#: Each lies from 0 to 1. Counts and seconds are given as log10(1 + x) / 6.
FEATURES = (
    "tasks",
    "estimate",
    "free_slots",  # as if all that is free were on one machine
    "utilisation",
    "offered_load",  # of CPU, over twice the capacity
    "queue",
    "busy_rivals",  # as a share of the schedulers
    "slack",  # until the deadline, and 1 without one
    "attempts",
    "container_time",  # in milliseconds
)
Observation = NDArray[np.float32]


@kernel
def fill_observation(decision: Decision, out: Floats) -> None:
    jobs, job, cell, board = decision.jobs, decision.job, decision.cell, decision.board
    slots, busy = math.inf, -1
    for resource in range(cell.total.size):
        if jobs.shape[job, resource] > 0:
            free = cell.total[resource] - cell.used[resource]
            slots = min(slots, free / jobs.shape[job, resource])
    for scheduler in range(board.job.size):
        busy += board.job[scheduler] != IDLE
    load = offered_load(board, 0, decision.now, 0.0) / max(cell.total[0], 1)
    slack = jobs.deadline[job] - decision.now
    out[0], out[1] = _scaled(float(jobs.tasks[job])), _scaled(jobs.estimate[job])
    out[2], out[3], out[4] = _scaled(slots), min(utilisation(cell), 1.0), min(load / 2, 1.0)
    out[5], out[6] = _scaled(float(board.queue[decision.scheduler])), busy / board.job.size
    out[7], out[8] = 1.0 if math.isnan(slack) else _scaled(slack), _scaled(float(decision.attempts))
    out[9] = _scaled(1000 * jobs.container_time[job])


@inline
def _scaled(value: float) -> float:
    return min(math.log10(1 + max(value, 0.0)) / 6, 1.0)


def containers_for(action: Any, sizes: Sequence[int] | None) -> int:
    """An action is a number of containers, or with `sizes` the place of one in that list."""
    number = operator.index(action)
    if number < 0 or (sizes is not None and number >= len(sizes)):
        most = "" if sizes is None else f" to {len(sizes) - 1}"
        raise ValueError(f"an action is a whole number from 0{most}, not {number}")
    return max(number, 1) if sizes is None else sizes[number]


@dataclass(frozen=True, repr=False)
class Agent:
    """A sizing policy that asks a function of the observation for each action."""

    act: Callable[[Observation], Any]
    sizes: Sequence[int] | None
    least_tasks: int

    def __repr__(self) -> str:
        return "agent"

    def size(self, job: Job, view: View) -> int:
        if job.tasks < self.least_tasks:
            return 1
        features = np.empty(len(FEATURES))
        entry(fill_observation)(view._decision, features)
        return containers_for(self.act(features.astype(np.float32)), self.sizes)
