"""Sets up the stage game from what one decision may see: its snapshot and the board."""

import math

from conflict_sched.cluster.cell import fits, part_of, permits, slots_on_devices
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.random import Random, uniform
from conflict_sched.compiled.state import FloatGrid, Ints, State
from conflict_sched.game.stage.cost import offer_room
from conflict_sched.game.stage.curves import POINTS, ended_by
from conflict_sched.game.stage.state import Stage
from conflict_sched.game.stage.waiting import Wait
from conflict_sched.schedulers.board import IDLE, offered_load
from conflict_sched.schedulers.decision import Decision
from conflict_sched.schedulers.placement.lanes import STRAYING, own_share
from conflict_sched.schedulers.placement.moulding import amdahl

#: The most players in a game. Of more busy rivals than fit, the next in order play.
MAX_PLAYERS = 18
MAX_SAMPLE = 1024
SOLVE, ANSWER, IGNORE = range(3)
#: Steps of this share of the cell spread a sample evenly, however long it grows.
_GOLDEN = (math.sqrt(5) - 1) / 2


class Nash(State):
    decision: Decision
    stage: Stage  # scratch space, which schedulers may share
    random: Random
    wait: Wait
    most_waits: float  # attempts after which a job may wait for room no more
    contested: bool  # other schedulers claim on the same machines, from snapshots of their own
    queues_claims: bool  # a claim that finds no room waits on its machine
    rivals: int  # how it treats them: SOLVE, ANSWER or IGNORE
    #: The share of the sampled machines that the job may use.
    permitted: float
    core: int  # in the cell's units
    serial: float  # the share of a task that more cores do not speed up
    expected: float  # conflicts that its model has predicted so far, before any correction
    #: If its view is refreshed in parts: the sampled machines with room in each. Else it is empty.
    roomy: Ints
    fresh_first: bool
    lanes: FloatGrid  # it has no rows unless its placement plays the placement game
    # For explanations:
    played: int  # the attempt of its last game
    player_jobs: Ints  # the job of each player, or IDLE


@inline
def correction(policy: Nash) -> float:
    """The scheduler's conflicts so far over its model's, which is near 1 until there are some."""
    decision = policy.decision
    return (decision.board.rejected[decision.scheduler] + 20) / (policy.expected + 20)


@kernel
def draw_sample(policy: Nash, enough: int) -> bool:
    """Sample machines until `enough` have room for the job. Returns whether any in the cell has."""
    decision, sample = policy.decision, policy.stage.sample
    cell, shape = decision.cell, decision.plan.shape
    constraint, machines = decision.jobs.constraint[decision.job], cell.free.shape[0]
    whole = machines <= 2 * enough
    position, seen, found, allowed = uniform(policy.random), 0, 0, 0
    sample.count, policy.roomy[:] = 0, 0
    while seen < (machines if whole else MAX_SAMPLE) and (whole or found < enough):
        position += _GOLDEN - (position >= 1 - _GOLDEN)
        machine = seen if whole else min(int(position * machines), machines - 1)
        seen += 1
        if permits(cell, constraint, machine) and cell.free[machine, 0] >= 0:
            allowed += 1
            found += fits(cell, machine, shape, 1)
            _add_machine(policy, machine)
    sample.weight, policy.permitted = machines / max(seen, 1), max(allowed, 1) / max(seen, 1)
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
    sample, cell, shape = policy.stage.sample, policy.decision.cell, policy.decision.plan.shape
    free = cell.free
    for resource in range(shape.size):
        sample.free[resource, sample.count] = max(free[machine, resource], 0)
    if cell.device > 0 and shape[cell.gpu] > 0:  # the job has no use for fragments
        usable = slots_on_devices(cell, free, machine + 0, shape) * shape[cell.gpu]
        sample.free[cell.gpu, sample.count] = min(sample.free[cell.gpu, sample.count], usable)
    sample.count += 1
    if policy.roomy.size > 0 and fits(cell, machine, shape, 1):
        policy.roomy[part_of(machine, free.shape[0], policy.roomy.size)] += 1


@kernel
def _age_of_claims(policy: Nash) -> float:
    """The mean age of the parts of the view where the job's claims would fall."""
    decision, parts = policy.decision, policy.roomy.size
    needed = decision.tasks / policy.stage.sample.weight if policy.fresh_first else math.inf
    freshest, machines, total = 0, 0.0, 0.0
    for part in range(parts):
        freshest = part if decision.ages[part] < decision.ages[freshest] else freshest
    for step in range(parts):
        part = (freshest - step) % parts  # parts are refreshed in order
        taken = min(policy.roomy[part], needed - machines)
        machines, total = machines + taken, total + taken * decision.ages[part]
    return total / machines if machines > 0 else 0.0


@kernel
def add_players(policy: Nash) -> None:
    """Add the deciding scheduler first, then the idle rivals as one, then each busy rival."""
    decision, stage = policy.decision, policy.stage
    board = decision.board
    _read_board(policy)
    _add_job(
        policy, decision.scheduler, decision.job, decision.wanted if decision.containers else 0
    )
    schedulers = board.job.size
    if policy.rivals == IGNORE or not policy.contested:
        return
    if board.commits > 0:
        _add_typical(policy)
    for step in range(1, schedulers):
        rival = (decision.scheduler + step) % schedulers
        if board.job[rival] != IDLE and stage.players < MAX_PLAYERS:
            _add_job(policy, rival, board.job[rival], board.wanted[rival])


@kernel
def _add_job(policy: Nash, scheduler: int, job: int, wanted: int) -> None:
    decision, stage = policy.decision, policy.stage
    jobs, board, participant = decision.jobs, decision.board, stage.participants[stage.players]
    is_own = stage.players == 0
    participant.tasks = decision.tasks if is_own else jobs.tasks[job]
    participant.held = decision.held if is_own else 0
    participant.duration = board.bias * jobs.estimate[job]
    policy.player_jobs[stage.players] = job
    participant.slack = jobs.deadline[job] - decision.now
    participant.workflow_slack = decision.workflow_slack
    participant.doubt = decision.doubt * is_own
    participant.job_time, participant.container_time = jobs.job_time[job], jobs.container_time[job]
    participant.queue, participant.idle = board.queue[scheduler] / board.sharers, False
    participant.size = participant.held + wanted if wanted else participant.tasks
    participant.fixed = wanted > 0 or jobs.gang[job] or participant.tasks == 1
    if not (policy.rivals == SOLVE or participant.fixed or is_own):
        share = (board.committed[scheduler] + 1) / (board.started[scheduler] + 1)
        participant.size, participant.fixed = math.ceil(min(share, 1.0) * participant.tasks), True
    for resource in range(jobs.shape.shape[1]):
        participant.contest.own.shape[resource] = jobs.shape[job, resource]
    if is_own and jobs.cpu_range.size > 0 and jobs.cpu_range[job, 0] < jobs.cpu_range[job, 1]:
        cpu = participant.contest.own.shape[0] = decision.plan.shape[0]
        stated = amdahl(jobs.shape[job, 0] / policy.core, policy.serial)
        participant.duration *= amdahl(cpu / policy.core, policy.serial) / stated
    per_second = 1 / stage.history if stage.history > 0 else 0.0
    participant.arrival_rate = max(board.arrived_at[scheduler] - 1, 0.0) * per_second
    participant.busy = board.deciding[scheduler] * per_second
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
    participant.queue = participant.arrival_rate = participant.busy = 0.0
    participant.idle, participant.fixed, participant.doubt = True, True, 0.0
    policy.player_jobs[stage.players] = IDLE
    for resource in range(board.claimed.size):
        participant.contest.own.shape[resource] = board.claimed[resource] / board.containers
    others = board.arrived - board.arrived_at[decision.scheduler]
    # Only a decision that is shorter than the player's own can begin later and still commit first.
    rate = others / (
        board.arrived * participant.tasks * max(decision.now - board.commits_since, 1.0)
    )
    ended_by(board.decided, rate, participant.commits)
    stage.unseen = rate * board.containers * stage.rules.staleness
    stage.players += 1


@kernel
def _read_board(policy: Nash) -> None:
    decision, stage = policy.decision, policy.stage
    board, cell, rules, now = decision.board, decision.cell, stage.rules, decision.now
    stage.players, stage.correction, stage.wait = 0, correction(policy), board.waited
    stage.lanes, stage.straying = own_share(policy.lanes, decision.scheduler, now), STRAYING
    if policy.roomy.size > 0:
        rules.staleness = _age_of_claims(policy) + rules.lag
    stage.dispersion, stage.spread = board.dispersion, math.hypot(board.spread, rules.doubt)
    stage.miss = rules.miss * board.allowed
    stage.elapsed, stage.unstarted = now - board.opened, max(board.unstarted - decision.fresh, 0)
    stage.history = now - board.arrivals_since
    # A job that may use only some machines is taken to meet as large a part of everything else.
    part, jobs, job = policy.permitted, decision.jobs, decision.job
    for resource in range(cell.total.size):
        own = jobs.estimate[job] * jobs.tasks[job] * jobs.shape[job, resource]
        total, load = part * cell.total[resource], part * offered_load(board, resource, now, own)
        free = total - part * cell.used[resource] + decision.held * decision.plan.shape[resource]
        offer_room(stage, resource, total, free, load)
        stage.price[resource] *= part
        if rules.priced:
            whole = board.capacity[resource]
            used = cell.used[resource] - decision.held * decision.plan.shape[resource]
            stage.occupied[resource], stage.unit[resource] = max(used, 0) / whole, 1 / whole
        for point in range(POINTS):
            stage.released[resource, point] = part * board.released[resource, point]
