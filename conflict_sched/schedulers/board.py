"""The board: what schedulers may know of each other. The cell writes it, in event order.

It has a fixed size whatever the cell's, since the actor engines send it with every decision.
"""

import numpy as np

from conflict_sched.compiled.kernels import kernel
from conflict_sched.compiled.state import Floats, Ints, State
from conflict_sched.schedulers.jobs import Jobs, Progress

IDLE = -1


class Board(State):
    """One entry for each scheduler."""

    queue: Ints  # jobs waiting
    job: Ints  # the job being decided, or IDLE
    since: Floats  # when that decision began
    committed: Ints  # containers, in all
    #: Whether some scheduler's sizing plays the game, and so needs more than the above.
    detailed: bool


def empty_board(schedulers: int, resources: int, detailed: bool) -> Board:
    return Board(
        queue=np.zeros(schedulers),
        job=np.full(schedulers, IDLE),
        since=np.zeros(schedulers),
        committed=np.zeros(schedulers),
        detailed=detailed,
    )


@kernel
def note_arrival(board: Board, jobs: Jobs, progress: Progress, job: int, now: float) -> None:
    """A job has been submitted. The engine itself keeps `queue`."""


@kernel
def note_decision(board: Board, jobs: Jobs, progress: Progress, job: int, now: float) -> None:
    """A scheduler is about to decide on a job, and will read the board next."""
    scheduler = jobs.scheduler[job]
    board.job[scheduler], board.since[scheduler] = job, now


@kernel
def note_commit(
    board: Board, jobs: Jobs, progress: Progress, job: int, now: float, claims: int, accepted: int
) -> None:
    """An attempt has ended, and `progress` shows it. With no claims it found no room."""
    scheduler = jobs.scheduler[job]
    board.job[scheduler] = IDLE
    board.committed[scheduler] += accepted


@kernel
def note_finish(board: Board, jobs: Jobs, progress: Progress, job: int, now: float) -> None:
    """A job's last task has ended."""
