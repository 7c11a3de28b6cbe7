"""Keeps the board's account of recent arrivals, commits and finishes, for policies that read it."""

import math

import numpy as np

from conflict_sched.compiled.kernels import hook, inline, kernel
from conflict_sched.compiled.state import Flags, Floats, State
from conflict_sched.game.stage.curves import POINTS, add_length, horizon_after
from conflict_sched.game.stage.run_time import run_length, straggling
from conflict_sched.schedulers.jobs import FINISHED
from conflict_sched.simulation.core.notices import (
    ARRIVED,
    ASKED,
    CLOSED,
    CONCLUDED,
    ENQUEUED,
    observe,
)
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.setup import Draft, Setup

#: Sums are halved at these counts, so that they follow a workload that changes.
_ARRIVALS_KEPT, _COMMITS_KEPT, _WAITS_KEPT = 4096, 256, 128
#: No one job may teach that estimates are wrong by more than this factor.
_WORST_ERROR = 32.0


class _Keeper(State):
    run: Run
    stale: int  # roughly, the containers that have come or gone since the last forecast
    deadlines: float
    log_allowed: float
    is_unstarted: Flags  # for each job: `Board.unstarted` counts it
    is_blocked: Flags  # for each job, if there are stages: it came before its parents had finished

    # Sums over finished jobs, for the line y = bias * (1 + dispersion * x). y is run time over
    # estimate, and x is `straggling`.
    n: float
    x: float
    xx: float
    y: float
    xy: float
    log_y: float
    log_y_squared: float


def extend(draft: Draft) -> Extension:
    return _Trends()


class _Trends(Extension):
    def install(self, run: Run, setup: Setup) -> None:
        if run.board.detailed:
            # As if four jobs, two at x = 0 and two at x = 1, had run exactly as estimated.
            keeper, run.board.bias = _Keeper(run=run, n=4, x=2, xx=2, y=4, xy=2), 1.0
            keeper.is_unstarted = np.zeros(len(run.jobs.submit), bool)
            heard = [ARRIVED, ASKED, CONCLUDED, CLOSED]
            if setup.workload.graph is not None:
                keeper.is_blocked = np.zeros(len(run.jobs.submit), bool)
                heard.append(ENQUEUED)
            observe(run, heard, hook(_hear, keeper))


def _hear(keeper: _Keeper, kind: int, subject: int) -> int:
    if kind == ASKED:
        _asked(keeper, subject)
    elif kind == CONCLUDED:
        _concluded(keeper, subject)
    elif kind == ARRIVED:
        _arrived(keeper, subject)
    elif kind == CLOSED:
        _closed(keeper, subject)
    elif keeper.is_blocked[subject]:
        keeper.is_blocked[subject] = False
        _ready(keeper, subject)
    return 0


@kernel
def _arrived(keeper: _Keeper, job: int) -> None:
    run = keeper.run
    board, jobs, now = run.board, run.jobs, run.now
    if board.arrived == 0:
        board.opened, board.arrivals_since, board.commits_since = jobs.submit[0], now, now
    elif board.arrived >= _ARRIVALS_KEPT:
        board.arrived, board.arrivals_since = board.arrived / 2, (board.arrivals_since + now) / 2
        _halve(board.arrived_at)
        _halve(board.deciding)
        _halve(board.work)
    board.arrived += 1
    for sharer in range(board.sharers):
        board.arrived_at[jobs.scheduler[job] + sharer] += 1 / board.sharers
    for resource in range(board.work.size):
        board.work[resource] += jobs.estimate[job] * jobs.tasks[job] * jobs.shape[job, resource]
    if run.progress.awaited.size > 0 and run.progress.awaited[job] > 0:
        keeper.is_blocked[job] = True
    else:
        _ready(keeper, job)


@kernel
def _ready(keeper: _Keeper, job: int) -> None:
    """What a deadline allows counts from when its job is ready, as its response time does."""
    board, jobs, now = keeper.run.board, keeper.run.jobs, keeper.run.now
    _count_unstarted(keeper, job, True)
    if jobs.deadline[job] > now:
        keeper.deadlines += 1
        keeper.log_allowed += math.log(jobs.deadline[job] - now)
        board.allowed = math.exp(keeper.log_allowed / keeper.deadlines)


@inline
def _count_unstarted(keeper: _Keeper, job: int, is_unstarted: bool) -> None:
    keeper.run.board.unstarted += int(is_unstarted) - int(keeper.is_unstarted[job])
    keeper.is_unstarted[job] = is_unstarted


@kernel
def _asked(keeper: _Keeper, scheduler: int) -> None:
    run = keeper.run
    board, decision = run.board, run.schedulers[scheduler].decision
    # Rivals are not told how far an elastic job has come, and take its request to be small.
    board.wanted[scheduler] = max(decision.wanted, int(not decision.fresh))
    waited = run.now - run.attempts.ready[decision.plan.attempt]
    board.waited += (waited - board.waited) / _WAITS_KEPT
    if decision.containers == 0 and run.jobs.tasks[decision.job] > 1:
        # A forecast reads every running job, so it waits until enough has happened to pay for it.
        keeper.stale += 16
        if keeper.stale >= run.progress.holding:
            _forecast(run)
            keeper.stale = 0


@kernel
def _concluded(keeper: _Keeper, number: int) -> None:
    run = keeper.run
    board, jobs, now, receipt = run.board, run.jobs, run.now, run.layer.receipt
    decision, accepted = run.decisions[number], receipt.accepted
    job, scheduler = decision.job, decision.scheduler
    board.rejected[scheduler] += receipt.claims - accepted
    # Every transaction has the same lag, so that does not change which of two lands first.
    seconds = max(now - run.attempts.start[decision.plan.attempt] - run.lag, 0.0)
    board.deciding[scheduler] += seconds
    if accepted == 0:
        return
    _count_unstarted(keeper, job, False)
    if board.commits >= _COMMITS_KEPT:
        board.commits, board.commits_since = board.commits / 2, (board.commits_since + now) / 2
        board.containers /= 2
        board.container_seconds /= 2
        _halve(board.claimed)
        _halve(board.decided)
    if decision.fresh:
        board.started[scheduler] += jobs.tasks[job]
    keeper.stale += accepted
    board.commits += 1
    board.containers += accepted
    board.container_seconds += accepted * jobs.estimate[job]
    add_length(board.decided, seconds, accepted)
    for resource in range(board.claimed.size):
        board.claimed[resource] += float(accepted) * jobs.shape[job, resource]


@kernel
def _closed(keeper: _Keeper, job: int) -> None:
    run = keeper.run
    progress, tasks, estimate = run.progress, run.jobs.tasks[job], run.jobs.estimate[job]
    keeper.stale += progress.containers[job]
    _count_unstarted(keeper, job, False)
    in_one_wave = (
        progress.containers[job] == tasks and progress.started[job] == progress.placed[job]
    )
    if progress.status[job] == FINISHED and in_one_wave and estimate > 0:
        ratio = (run.now - progress.started[job] - run.pace.startup) / estimate
        _learn(keeper, straggling(float(tasks)), min(max(ratio, 1 / _WORST_ERROR), _WORST_ERROR))


@inline
def _learn(keeper: _Keeper, x: float, y: float) -> None:
    keeper.n += 1
    keeper.x += x
    keeper.xx += x * x
    keeper.y += y
    keeper.xy += x * y
    keeper.log_y += math.log(y)
    keeper.log_y_squared += math.log(y) ** 2
    board, n = keeper.run.board, keeper.n
    slope = (n * keeper.xy - keeper.x * keeper.y) / (n * keeper.xx - keeper.x**2)
    slope = min(max(slope, 0.0), 0.75 * keeper.y / keeper.x)  # which keeps the bias above 0
    board.bias = (keeper.y - slope * keeper.x) / n
    board.dispersion = slope / board.bias
    board.spread = math.sqrt(max(keeper.log_y_squared / n - (keeper.log_y / n) ** 2, 0.0))


@kernel
def _forecast(run: Run) -> None:
    board, jobs, progress = run.board, run.jobs, run.progress
    released = board.released
    for resource in range(released.shape[0]):
        for point in range(POINTS):
            released[resource, point] = 0.0
    for holder in range(progress.holding):
        job = progress.holders[holder]
        length = run_length(
            jobs.tasks[job], float(progress.containers[job]), board.dispersion, False
        )
        # A job that is overdue is expected to go on for as long again.
        end = progress.started[job] + run.pace.startup + board.bias * jobs.estimate[job] * length
        point = horizon_after(abs(end - run.now))
        for resource in range(released.shape[0]):
            released[resource, point] += float(progress.held[job]) * progress.shape[job, resource]
    for resource in range(released.shape[0]):
        for point in range(1, POINTS):
            released[resource, point] += released[resource, point - 1]


@inline
def _halve(values: Floats) -> None:
    for index in range(values.size):
        values[index] /= 2
