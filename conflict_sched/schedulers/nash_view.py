"""Sets up the stage game from what one decision may see: its snapshot and the board."""

import math

from conflict_sched.cluster.cell import fits, permits
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.random import Random, uniform
from conflict_sched.compiled.state import State
from conflict_sched.game.stage_curves import POINTS, flow
from conflict_sched.game.stage_state import Seat, Stage
from conflict_sched.schedulers.board import IDLE, dispersion
from conflict_sched.schedulers.decision import Decision

#: The most players in a game. Of more busy rivals than fit, the next in order are seated.
MAX_SEATS = 18
MAX_SAMPLE = 1024
#: Steps of this share of the cell spread a sample evenly, however long it grows.
_GOLDEN = (math.sqrt(5) - 1) / 2


class View(State):
    decision: Decision
    stage: Stage  # scratch space, which schedulers may share
    random: Random
    contested: bool  # other schedulers claim on the same machines, from snapshots of their own
    solves: bool
    #: The share of the sampled machines that the job may use.
    permitted: float


@kernel
def draw_sample(view: View, enough: int) -> bool:
    """Sample machines until `enough` have room for the job. Returns whether any in the cell has."""
    decision, sample = view.decision, view.stage.sample
    cell, shape = decision.cell, decision.plan.shape
    constraint, machines = decision.jobs.constraint[decision.job], cell.free.shape[0]
    whole = machines <= 2 * enough
    position, seen, found, allowed = uniform(view.random), 0, 0, 0
    sample.count = 0
    while seen < (machines if whole else MAX_SAMPLE) and (whole or found < enough):
        position += _GOLDEN - (position >= 1 - _GOLDEN)
        machine = seen if whole else min(int(position * machines), machines - 1)
        seen += 1
        if permits(cell, constraint, machine) and cell.free[machine, 0] >= 0:
            allowed += 1
            found += fits(cell, machine, shape, 1)
            _add_machine(view, machine)
    sample.weight, view.permitted = machines / max(seen, 1), allowed / max(seen, 1)
    if found > 0 or whole:
        return found > 0
    # Missing the last slots would be costly: a job that expects no room asks for one container.
    for machine in range(machines):
        if fits(cell, machine, shape, 1) and permits(cell, constraint, machine):
            _add_machine(view, machine)
            return True
    return False


@inline
def _add_machine(view: View, machine: int) -> None:
    sample, free = view.stage.sample, view.decision.cell.free
    for resource in range(free.shape[1]):
        sample.free[resource, sample.count] = free[machine, resource]
    sample.count += 1


@kernel
def seat_players(view: View) -> None:
    """Seat the deciding scheduler first, then the idle rivals as one, then each busy rival."""
    decision, stage = view.decision, view.stage
    board, cell = decision.board, decision.cell
    for resource in range(cell.total.size):
        stage.worth[resource] = 1 / max(cell.total[resource] - cell.used[resource], 1)
    stage.dispersion, stage.players = dispersion(board), 0
    stage.history = decision.now - board.arrivals_since
    _seat_job(view, decision.scheduler, decision.job, decision.wanted if decision.containers else 0)
    schedulers = board.job.size
    if board.commits > 0:
        _seat_typical(view)
    for step in range(1, schedulers if view.contested else 0):
        rival = (decision.scheduler + step) % schedulers
        if board.job[rival] != IDLE and stage.players < MAX_SEATS:
            _seat_job(view, rival, board.job[rival], board.wanted[rival])


@kernel
def _seat_job(view: View, scheduler: int, job: int, wanted: int) -> None:
    decision, stage = view.decision, view.stage
    jobs, board, seat = decision.jobs, decision.board, stage.seats[stage.players]
    seat.tasks, seat.duration = jobs.tasks[job], jobs.estimate[job]
    seat.slack = jobs.deadline[job] - decision.now
    seat.job_time, seat.container_time = jobs.job_time[job], jobs.container_time[job]
    seat.queue, seat.idle = board.queue[scheduler], False
    seat.size = wanted if wanted else seat.tasks
    seat.fixed = wanted > 0 or jobs.gang[job] or seat.tasks == 1
    if not (view.solves or seat.fixed or stage.players == 0):
        share = (board.committed[scheduler] + 1) / (board.started[scheduler] + 1)
        seat.size, seat.fixed = math.ceil(min(share, 1.0) * seat.tasks), True
    for resource in range(jobs.shape.shape[1]):
        seat.contest.own.shape[resource] = jobs.shape[job, resource]
    _expect_later_jobs(view, seat, board.arrived_at[scheduler] - 1)
    stage.players += 1


@kernel
def _seat_typical(view: View) -> None:
    """The jobs yet to arrive at the rivals, as one player whose job is the mean recent request."""
    decision, stage = view.decision, view.stage
    board, seat, first = decision.board, stage.seats[stage.players], stage.seats[0]
    seat.size = seat.tasks = math.ceil(board.containers / board.commits)
    seat.duration, seat.slack = board.container_seconds / board.containers, math.nan
    seat.job_time, seat.container_time = first.job_time, first.container_time
    seat.queue, seat.idle, seat.fixed = 0.0, True, seat.tasks == 1 or not view.solves
    for resource in range(board.claimed.size):
        seat.contest.own.shape[resource] = board.claimed[resource] / board.containers
    others = board.arrived - board.arrived_at[decision.scheduler] if view.contested else 0.0
    # Only a decision that is shorter than the player's own can begin later and still commit first.
    flow(board.decided, decision.now - board.commits_since, True, seat.commits)
    for point in range(POINTS):
        seat.commits[point] *= others / (board.arrived * seat.tasks)
    _expect_later_jobs(view, seat, board.arrived / board.job.size)
    stage.players += 1


@kernel
def _expect_later_jobs(view: View, seat: Seat, arrived: float) -> None:
    """Its later jobs come at its own rate, and resemble the recent jobs of all schedulers."""
    history, arrived = view.stage.history, max(arrived, 0.0)
    seat.arrival_rate = arrived / history if history > 0 else 0.0
    seat.share = arrived / max(view.decision.board.arrived, 1.0)
    if not view.contested:
        # All its jobs come to the part of the cell that it sees.
        seat.share = min(seat.share / max(view.permitted, 1e-9), 1.0)


@kernel
def expect_releases(view: View) -> None:
    stage, board = view.stage, view.decision.board
    for resource in range(board.claimed.size):
        for point in range(POINTS):
            stage.released[resource, point] = board.released[resource, point] * view.permitted
