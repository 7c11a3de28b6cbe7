"""The board: what schedulers may know of each other. The cell writes it, in event order.

It has a fixed size whatever the cell's, since the actor engines send it with every decision.
"""

import numpy as np

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import FloatGrid, Floats, Ints, State
from conflict_sched.game.stage.arrivals import HELD, WORK, add_arrivals, empty_arrivals
from conflict_sched.game.stage.curves import POINTS, add_length, horizon_after
from conflict_sched.game.stage.run_time import run_length, straggling
from conflict_sched.schedulers.jobs import Jobs, Progress

IDLE = -1
#: Sums are halved when they cover this many jobs. Most work comes in a few rare jobs, so its
#: mean takes thousands to settle. Conflicts depend on what the rivals are doing just now.
_ARRIVALS_KEPT, _COMMITS_KEPT = 4096, 256


class Board(State):
    queue: Ints  # jobs waiting, for each scheduler
    job: Ints  # the job being decided, or IDLE
    since: Floats  # when that decision began
    committed: Ints  # containers, in all
    #: Whether some scheduler's sizing plays the game. If not, nothing below is kept.
    detailed: bool
    wanted: Ints  # what the job being decided still lacks, or 0 if its size is yet to be chosen
    started: Ints  # tasks of the jobs that the committed containers were for

    # Recent arrivals.
    arrivals_since: float
    arrived: float
    arrived_at: Floats  # each scheduler
    arrivals: FloatGrid  # see `stage_arrivals`

    # Recent transactions that placed something.
    commits_since: float
    commits: float
    containers: float
    container_seconds: float
    claimed: Floats  # of each resource
    decided: Floats  # containers, by the length of their decision

    # Finished jobs that had a container for each task.
    overrun: float  # how far their run time exceeded their estimate, in estimates
    straggling: float  # the same, if their tasks' standard deviation had equalled the mean

    released: FloatGrid  # (resources, horizons): what the running jobs are expected to give back
    stale: int  # roughly, the containers that have come or gone since that forecast


def empty_board(schedulers: int, resources: int, detailed: bool) -> Board:
    board = Board(
        queue=np.zeros(schedulers),
        job=np.full(schedulers, IDLE),
        since=np.zeros(schedulers),
        committed=np.zeros(schedulers),
        detailed=detailed,
    )
    if detailed:
        board.wanted = np.zeros(schedulers, np.int64)
        board.started = np.zeros(schedulers, np.int64)
        board.arrived_at, board.claimed = np.zeros(schedulers), np.zeros(resources)
        board.arrivals = empty_arrivals(resources)
        board.decided, board.released = np.zeros(POINTS), np.zeros((resources, POINTS))
    return board


@inline
def dispersion(board: Board) -> float:
    """The standard deviation of a job's task durations over their mean, as finished jobs show."""
    return max(board.overrun, 0.0) / max(board.straggling, 1.0)


@kernel
def note_arrival(board: Board, jobs: Jobs, progress: Progress, job: int, now: float) -> None:
    """A job has been submitted. The engine itself keeps `queue`."""
    if not board.detailed:
        return
    arrivals = board.arrivals
    if board.arrived == 0:
        board.arrivals_since = board.commits_since = now
    elif board.arrived >= _ARRIVALS_KEPT:
        board.arrived, board.arrivals_since = board.arrived / 2, (board.arrivals_since + now) / 2
        _halve(board.arrived_at)
        for resource in range(arrivals.shape[0]):
            _halve(arrivals[resource, WORK:])
    board.arrived += 1
    board.arrived_at[jobs.scheduler[job]] += 1
    for resource in range(arrivals.shape[0]):
        size = float(jobs.shape[job, resource])
        add_arrivals(arrivals[resource], 1.0, float(jobs.tasks[job]), jobs.estimate[job], size)


@kernel
def note_decision(board: Board, jobs: Jobs, progress: Progress, job: int, now: float) -> None:
    """A scheduler is about to decide on a job, and will read the board next."""
    scheduler = jobs.scheduler[job]
    board.job[scheduler], board.since[scheduler] = job, now
    if not board.detailed:
        return
    sized = not np.isnan(progress.started[job])
    board.wanted[scheduler] = progress.unplaced[job] if sized else 0
    if not sized and jobs.tasks[job] > 1:
        # A forecast reads every running job, so it waits until enough has happened to pay for it.
        board.stale += 16
        if board.stale >= progress.holding:
            _forecast(board, jobs, progress, now)


@kernel
def note_commit(
    board: Board, jobs: Jobs, progress: Progress, job: int, now: float, claims: int, accepted: int
) -> None:
    """An attempt has ended, and `progress` shows it. With no claims it found no room."""
    scheduler = jobs.scheduler[job]
    board.job[scheduler] = IDLE
    board.committed[scheduler] += accepted
    if not board.detailed or accepted == 0:
        return
    if board.commits >= _COMMITS_KEPT:
        board.commits, board.commits_since = board.commits / 2, (board.commits_since + now) / 2
        board.containers, board.container_seconds = (
            board.containers / 2,
            board.container_seconds / 2,
        )
        _halve(board.claimed)
        _halve(board.decided)
    if progress.started[job] == now:
        board.started[scheduler] += jobs.tasks[job]
    board.stale += accepted
    board.commits += 1
    board.containers += accepted
    board.container_seconds += accepted * jobs.estimate[job]
    add_length(board.decided, now - board.since[scheduler], accepted)
    seconds = _run_time(board, jobs, progress, job)
    for resource in range(board.claimed.size):
        amount = float(accepted) * jobs.shape[job, resource]
        board.claimed[resource] += amount
        add_length(board.arrivals[resource, HELD:], seconds, amount)


@kernel
def note_finish(board: Board, jobs: Jobs, progress: Progress, job: int, now: float) -> None:
    """A job's last task has ended."""
    if not board.detailed:
        return
    tasks, estimate = jobs.tasks[job], jobs.estimate[job]
    board.stale += progress.containers[job]
    if progress.containers[job] == tasks > 1 and progress.attempts[job] == 1 and estimate > 0:
        # The longest task cannot outlast all of them together, however wrong the estimate.
        board.overrun += min((now - progress.started[job]) / estimate, tasks) - 1
        board.straggling += straggling(float(tasks))


@kernel
def _forecast(board: Board, jobs: Jobs, progress: Progress, now: float) -> None:
    released = board.released
    for resource in range(released.shape[0]):
        for point in range(POINTS):
            released[resource, point] = 0.0
    for holder in range(progress.holding):
        job = progress.holders[holder]
        # A job that is overdue is expected to go on for as long again.
        point = horizon_after(
            abs(progress.started[job] + _run_time(board, jobs, progress, job) - now)
        )
        for resource in range(released.shape[0]):
            released[resource, point] += float(progress.held[job]) * jobs.shape[job, resource]
    for resource in range(released.shape[0]):
        for point in range(1, POINTS):
            released[resource, point] += released[resource, point - 1]
    board.stale = 0


@kernel
def _run_time(board: Board, jobs: Jobs, progress: Progress, job: int) -> float:
    containers = float(progress.containers[job])
    return jobs.estimate[job] * run_length(jobs.tasks[job], containers, dispersion(board), False)


@kernel
def _halve(values: Floats) -> None:
    for index in range(values.size):
        values[index] /= 2
