"""What a size costs a player of the stage game, given the sizes of the others."""

import math

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.game.conflicts.quick import expected_losses
from conflict_sched.game.stage.crowding import crowding
from conflict_sched.game.stage.curves import value_at
from conflict_sched.game.stage.run_time import run_length
from conflict_sched.game.stage.state import Participant, Stage
from conflict_sched.scenario.tables.simulation import FIRST_DELAY

#: Containers. With fewer than this expected to be left, a job counts as placed.
_PLACED = 0.01


@inline
def decision_time(participant: Participant, containers: float) -> float:
    return participant.job_time + participant.container_time * containers


@kernel
def run_time(stage: Stage, participant: Participant, containers: float) -> float:
    """From the start of containers that start together to the end of the job's last task."""
    return participant.duration * run_length(
        participant.tasks, containers, stage.dispersion, stage.rules.pull
    )


@kernel
def commits_within(participant: Participant, seconds: float) -> float:
    """The containers that a player is expected to commit while a rival decides for this long."""
    claims = min(float(participant.size), participant.contest.own.slots)
    if participant.idle:
        return claims * value_at(participant.commits, seconds)
    # Its decision is under way, and as likely to end at any moment of its length as at another.
    own = decision_time(participant, participant.size)
    return claims if seconds >= own else claims * seconds / own


@kernel
def conflicts(stage: Stage, player: int, claims: float, seconds: float) -> float:
    """How many of a player's claims are at fault, if it decides for this long."""
    participant, bulk = stage.participants[player], 0.0
    for other in range(stage.players):
        if other != player:
            bulk += (
                commits_within(stage.participants[other], seconds) * stage.participants[other].bulk
            )
    if bulk <= 0 or participant.rival_bulk <= 0:
        return 0.0
    if stage.rules.packed:
        return min(claims, bulk / participant.bulk)
    lost = expected_losses(stage.sample, participant.contest, claims, bulk / participant.rival_bulk)
    return min(claims, lost) * _unrelieved(stage, participant, seconds)


@inline
def _unrelieved(stage: Stage, participant: Participant, seconds: float) -> float:
    """The chance that no container ends on a contested machine meanwhile, and makes room again."""
    own, slots = participant.contest.own, math.inf
    if participant.contest.by_sequence or own.slots <= 0:
        return 1.0
    for resource in range(own.shape.size):
        if own.shape[resource] > 0:
            slots = min(slots, value_at(stage.released[resource], seconds) / own.shape[resource])
    return math.exp(-slots / own.layers[0])


@kernel
def least_cost(stage: Stage, participant: Participant, size: int) -> float:
    """A bound that `cost` never falls below, whatever the others do."""
    seconds = decision_time(participant, size)
    # A job that finds too little room runs on fewer containers, with fewer stragglers.
    finish = seconds + participant.duration * -(-participant.tasks // size)
    return _objective(stage, participant, size, finish, _queueing(stage, participant, seconds))


@inline
def _objective(
    stage: Stage, participant: Participant, size: int, finish: float, to_others: float
) -> float:
    own = (
        finish + to_others
        if math.isnan(participant.slack)
        else max(finish - participant.slack, 0.0)
    )
    return own + stage.rules.toll * size


@inline
def _queueing(stage: Stage, participant: Participant, seconds: float) -> float:
    """What one decision costs the jobs in the queue, and those that join it meanwhile."""
    return seconds * (
        participant.queue + participant.arrival_rate * min(seconds, stage.history) / 2
    )


@kernel
def cost(stage: Stage, player: int, size: int) -> float:
    participant, rules = stage.participants[player], stage.rules
    slots, first = participant.contest.own.slots, decision_time(participant, size)
    queueing = _queueing(stage, participant, first)
    if slots <= 0:
        # Nothing can be placed, and the size is chosen again. Only this decision's time counts.
        return _objective(
            stage, participant, size, first + participant.tasks * participant.duration, queueing
        )
    claims = min(float(size), slots)
    lost = conflicts(stage, player, claims, first)
    start = first
    if rules.all_or_nothing:
        tries = math.exp(min(lost, 30.0))
        start, queueing, lost = first * tries + FIRST_DELAY * (tries - 1), queueing * tries, 0.0
    held, finish, retrying = _place_rest(stage, player, size, start, claims - lost, lost / claims)
    holding = (
        participant.tasks * participant.duration / held if rules.release_early else finish - start
    )
    later = crowding(stage, player, held, holding)
    return _objective(stage, participant, size, finish, queueing + retrying + later)


@kernel
def _place_rest(
    stage: Stage, player: int, size: int, start: float, held: float, loss: float
) -> tuple[float, float, float]:
    """Follow the attempts after the first, which lost this share of its claims.

    Returns the containers held in the end, the job's finish time and the cost to the queue.
    """
    participant, rules = stage.participants[player], stage.rules
    work, first = participant.tasks * participant.duration, decision_time(participant, size)
    now, backoff, queueing, lateness, attempts = start, FIRST_DELAY, 0.0, 0.0, 0
    while size - held > _PLACED and attempts < rules.patience:
        if (
            rules.pull
            and (now - start) * held - lateness >= work - size * participant.duration / 2 > 0
        ):
            break
        # Later attempts are taken several at a time, so that patience costs only its logarithm.
        several = min(1 + attempts // 4, rules.patience - attempts)
        wanted = size - held
        needed, seconds = min(wanted, 1.0), decision_time(participant, max(wanted, 1.0))
        now += several * needed * (backoff + seconds)
        queueing += several * needed * _queueing(stage, participant, seconds)
        claims = min(wanted, max(_room(stage, player, now - seconds) - held, 0.0))
        # However the first attempt went, a retry is as likely to commit before a rival as after.
        placed = claims * (1 - min(loss * min(seconds / max(first, 1e-9), 1.0), 0.5))
        held, lateness = held + placed, lateness + placed * (now - start)
        fruitless = claims < needed * several / 2
        backoff = min(backoff * 2.0**several, rules.longest_backoff) if fruitless else FIRST_DELAY
        attempts += several
    whole = size - held <= _PLACED
    held = float(size) if whole else max(held, 1.0)
    finish = start + run_time(stage, participant, held)
    if rules.pull:
        return held, finish + lateness / held, queueing
    each = participant.duration * -(-participant.tasks // size)
    # Tasks without a container wait until patience runs out, and are then shared round.
    last = now + (each if whole else (work - held * work / size) / held)
    return held, max(finish + lateness / held, last), queueing


@kernel
def _room(stage: Stage, player: int, seconds: float) -> float:
    """The slots that a player can have had by then, if its rivals are served first."""
    own = stage.participants[player].contest.own
    gained = math.inf
    for resource in range(own.shape.size):
        if own.shape[resource] > 0:
            net = value_at(stage.released[resource], seconds)
            net -= _asked(stage, player, resource, seconds)
            gained = min(gained, net / own.shape[resource])
    return own.slots + gained


@inline
def _asked(stage: Stage, player: int, resource: int, seconds: float) -> float:
    """What the rivals that are deciding now can claim of a resource, and will still hold then."""
    asked = 0.0
    for other in range(stage.players):
        participant = stage.participants[other]
        claims = min(float(participant.size), participant.contest.own.slots)
        running = seconds - decision_time(participant, participant.size)
        if (
            other != player
            and not participant.idle
            and running * claims < participant.tasks * participant.duration
        ):
            asked += claims * participant.contest.own.shape[resource]
    return asked
