"""Sets up the stage game from what one decision may see: its snapshot and the board."""

import math

from conflict_sched.cluster.cell import fits, permits
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.random import Random, uniform
from conflict_sched.compiled.state import State
from conflict_sched.game.stage.curves import POINTS, flow
from conflict_sched.game.stage.state import Participant, Stage
from conflict_sched.schedulers.board import IDLE, dispersion
from conflict_sched.schedulers.decision import Decision

#: The most players in a game. Of more busy rivals than fit, the next in order play.
MAX_PLAYERS = 18
MAX_SAMPLE = 1024
#: Steps of this share of the cell spread a sample evenly, however long it grows.
_GOLDEN = (math.sqrt(5) - 1) / 2


class Nash(State):
    decision: Decision
    stage: Stage  # scratch space, which schedulers may share
    random: Random
    contested: bool  # other schedulers claim on the same machines, from snapshots of their own
    solves: bool
    #: The share of the sampled machines that the job may use.
    permitted: float


@kernel
def draw_sample(policy: Nash, enough: int) -> bool:
    """Sample machines until `enough` have room for the job. Returns whether any in the cell has."""
    decision, sample = policy.decision, policy.stage.sample
    cell, shape = decision.cell, decision.plan.shape
    constraint, machines = decision.jobs.constraint[decision.job], cell.free.shape[0]
    whole = machines <= 2 * enough
    position, seen, found, allowed = uniform(policy.random), 0, 0, 0
    sample.count = 0
    while seen < (machines if whole else MAX_SAMPLE) and (whole or found < enough):
        position += _GOLDEN - (position >= 1 - _GOLDEN)
        machine = seen if whole else min(int(position * machines), machines - 1)
        seen += 1
        if permits(cell, constraint, machine) and cell.free[machine, 0] >= 0:
            allowed += 1
            found += fits(cell, machine, shape, 1)
            _add_machine(policy, machine)
    sample.weight, policy.permitted = machines / max(seen, 1), allowed / max(seen, 1)
    if found > 0 or whole:
        return found > 0
    # Missing the last slots would be costly: a job that expects no room asks for one container.
    for machine in range(machines):
        if fits(cell, machine, shape, 1) and permits(cell, constraint, machine):
            _add_machine(policy, machine)
            return True
    return False


@inline
def _add_machine(policy: Nash, machine: int) -> None:
    sample, free = policy.stage.sample, policy.decision.cell.free
    for resource in range(free.shape[1]):
        sample.free[resource, sample.count] = free[machine, resource]
    sample.count += 1


@kernel
def add_players(policy: Nash) -> None:
    """Add the deciding scheduler first, then the idle rivals as one, then each busy rival."""
    decision, stage = policy.decision, policy.stage
    board, cell = decision.board, decision.cell
    for resource in range(cell.total.size):
        stage.worth[resource] = 1 / max(cell.total[resource] - cell.used[resource], 1)
    stage.dispersion, stage.players = dispersion(board), 0
    stage.history = decision.now - board.arrivals_since
    _add_job(
        policy, decision.scheduler, decision.job, decision.wanted if decision.containers else 0
    )
    schedulers = board.job.size
    if board.commits > 0:
        _add_typical(policy)
    for step in range(1, schedulers if policy.contested else 0):
        rival = (decision.scheduler + step) % schedulers
        if board.job[rival] != IDLE and stage.players < MAX_PLAYERS:
            _add_job(policy, rival, board.job[rival], board.wanted[rival])


@kernel
def _add_job(policy: Nash, scheduler: int, job: int, wanted: int) -> None:
    decision, stage = policy.decision, policy.stage
    jobs, board, participant = decision.jobs, decision.board, stage.participants[stage.players]
    participant.tasks, participant.duration = jobs.tasks[job], jobs.estimate[job]
    participant.slack = jobs.deadline[job] - decision.now
    participant.job_time, participant.container_time = jobs.job_time[job], jobs.container_time[job]
    participant.queue, participant.idle = board.queue[scheduler], False
    participant.size = wanted if wanted else participant.tasks
    participant.fixed = wanted > 0 or jobs.gang[job] or participant.tasks == 1
    if not (policy.solves or participant.fixed or stage.players == 0):
        share = (board.committed[scheduler] + 1) / (board.started[scheduler] + 1)
        participant.size, participant.fixed = math.ceil(min(share, 1.0) * participant.tasks), True
    for resource in range(jobs.shape.shape[1]):
        participant.contest.own.shape[resource] = jobs.shape[job, resource]
    _expect_later_jobs(policy, participant, board.arrived_at[scheduler] - 1)
    stage.players += 1


@kernel
def _add_typical(policy: Nash) -> None:
    """The jobs yet to arrive at the rivals, as one player whose job is the mean recent request."""
    decision, stage = policy.decision, policy.stage
    board, participant, first = (
        decision.board,
        stage.participants[stage.players],
        stage.participants[0],
    )
    participant.size = participant.tasks = math.ceil(board.containers / board.commits)
    participant.duration, participant.slack = board.container_seconds / board.containers, math.nan
    participant.job_time, participant.container_time = first.job_time, first.container_time
    participant.queue, participant.idle, participant.fixed = (
        0.0,
        True,
        participant.tasks == 1 or not policy.solves,
    )
    for resource in range(board.claimed.size):
        participant.contest.own.shape[resource] = board.claimed[resource] / board.containers
    others = board.arrived - board.arrived_at[decision.scheduler] if policy.contested else 0.0
    # Only a decision that is shorter than the player's own can begin later and still commit first.
    flow(board.decided, decision.now - board.commits_since, True, participant.commits)
    for point in range(POINTS):
        participant.commits[point] *= others / (board.arrived * participant.tasks)
    _expect_later_jobs(policy, participant, board.arrived / board.job.size)
    stage.players += 1


@kernel
def _expect_later_jobs(policy: Nash, participant: Participant, arrived: float) -> None:
    """Its later jobs come at its own rate, and resemble the recent jobs of all schedulers."""
    history, arrived = policy.stage.history, max(arrived, 0.0)
    participant.arrival_rate = arrived / history if history > 0 else 0.0
    participant.share = arrived / max(policy.decision.board.arrived, 1.0)
    if not policy.contested:
        # All its jobs come to the part of the cell that it sees.
        participant.share = min(participant.share / max(policy.permitted, 1e-9), 1.0)


@kernel
def expect_releases(policy: Nash) -> None:
    stage, board = policy.stage, policy.decision.board
    for resource in range(board.claimed.size):
        for point in range(POINTS):
            stage.released[resource, point] = board.released[resource, point] * policy.permitted
