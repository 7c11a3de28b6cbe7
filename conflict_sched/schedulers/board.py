"""The board: what schedulers may know of each other. The cell writes it, in event order.

It has a fixed size whatever the cell's, since the actor engines send it with every decision.
"""

import numpy as np

from conflict_sched.compiled.kernels import inline
from conflict_sched.compiled.state import FloatGrid, Floats, Ints, State
from conflict_sched.game.stage.curves import POINTS

IDLE = -1


class Board(State):
    queue: Ints  # jobs waiting, for each scheduler
    sharers: int  # schedulers that serve each queue: one, or all
    job: Ints  # the job being decided, or IDLE
    since: Floats  # when that decision began
    committed: Ints  # containers, in all
    capacity: Floats  # by resource, which `commit.price` goes by. It is empty if there is no price
    #: Whether some policy reads what follows, which `simulation.extensions.trends` then keeps.
    detailed: bool
    wanted: Ints  # what the job being decided still lacks, or 0 if its size is yet to be chosen
    started: Ints  # tasks of the jobs that the committed containers were for
    rejected: Ints  # claims

    # Recent arrivals.
    opened: float  # the first of all
    arrivals_since: float
    arrived: float
    arrived_at: Floats  # each scheduler
    work: Floats  # estimated, in seconds of each resource
    deciding: Floats  # seconds that each scheduler has spent on attempts meanwhile
    unstarted: int  # jobs that are ready, and have yet to get a container
    waited: float  # seconds in a queue before an attempt, on average
    allowed: float  # the geometric mean of the seconds that deadlines allow

    # Recent transactions that placed something.
    commits_since: float
    commits: float
    containers: float
    container_seconds: float
    claimed: Floats  # of each resource
    decided: Floats  # containers, by the length of their decision

    # What finished jobs have shown.
    bias: float  # true task durations, over their estimates
    dispersion: float  # the standard deviation of a job's task durations, over their mean
    spread: float  # the standard deviation of the logarithm of run time over estimate

    released: FloatGrid  # (resources, horizons): what the running jobs are expected to give back


def empty_board(
    schedulers: int, resources: int, detailed: bool, priced: bool = False, sharers: int = 1
) -> Board:
    board = Board(
        sharers=sharers,
        queue=np.zeros(schedulers),
        job=np.full(schedulers, IDLE),
        since=np.zeros(schedulers),
        committed=np.zeros(schedulers),
        capacity=np.ones(resources * priced),
        detailed=detailed,
    )
    if detailed:
        board.wanted, board.started, board.rejected = np.zeros((3, schedulers), np.int64)
        board.arrived_at, board.deciding = np.zeros((2, schedulers))
        board.claimed, board.work = np.zeros((2, resources))
        board.decided, board.released = np.zeros(POINTS), np.zeros((resources, POINTS))
    return board


@inline
def offered_load(board: Board, resource: int, now: float, own: float) -> float:
    """How much of a resource the recent arrivals would keep busy. `own` is this job's work."""
    # One large job among a few small ones is little sign of more like it.
    others, seconds = max(board.work[resource] - own, 0.0), now - board.arrivals_since
    work = others + min(own, others * (board.arrived - 1))
    return board.bias * work * (1 - 1 / board.arrived) / seconds if seconds > 0 else 0.0
