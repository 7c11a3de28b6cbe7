"""What a size costs a player of the stage game, given the sizes of the others."""

import math

from conflict_sched.commit.price import overlap, rise
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.game.conflicts.quick import expected_losses
from conflict_sched.game.stage.curves import time_to, value_at
from conflict_sched.game.stage.run_time import run_length
from conflict_sched.game.stage.state import Participant, Stage, StageRules

#: The terms of a cost, in seconds. The first four add up to the job's time to finish.
TERMS = (
    "deciding",
    "retrying",
    "waiting",
    "run_time",
    "lateness",
    "queue",
    "room",
    "toll",
    "workflow",
)
#: A logistic curve with this slope is within 0.01 of the normal distribution.
_NORMAL_SLOPE = 1.7

#: The price of room grows without bound as the last of it goes. So this share of the cell is added
#: to what is free, and the price stops rising when this share of that is taken.
_LEAST_FREE, _MOST_TAKEN = 0.002, 0.95
#: A scheduler that has been busier than this is taken to be in a burst, which will end.
_BUSIEST = 0.75


@inline
def decision_time(participant: Participant, size: float) -> float:
    return participant.job_time + participant.container_time * max(size - participant.held, 0)


@inline
def claims_of(participant: Participant, size: int) -> float:
    return min(float(max(size - participant.held, 0)), participant.contest.own.slots)


@inline
def offer_room(stage: Stage, resource: int, total: float, free: float, load: float) -> None:
    """Set a resource's price, from what the cell has and what arrivals would keep busy of it."""
    total = max(total, 1e-100)
    stage.least[resource] = _LEAST_FREE * total
    stage.free[resource] = max(free, 0.0) + stage.least[resource]
    # Work beyond what the cell can run does not make it any fuller, but keeps it full for longer.
    overload = max(load / total, 1.0)
    stage.price[resource] = stage.rules.price * load / overload / stage.free[resource]
    stage.horizon[resource] = stage.rules.horizon * stage.elapsed * overload


@inline
def kept(stage: Stage) -> float:
    """The share of released room that a job expects to find still free, as others want it too."""
    return 1 / (stage.rules.caution + math.sqrt(stage.unstarted))


@inline
def freed_within(stage: Stage, participant: Participant, seconds: float) -> float:
    """The slots that a player expects to gain."""
    resource = participant.resource
    released = value_at(stage.released[resource], seconds)
    return released * kept(stage) / participant.contest.own.shape[resource]


@inline
def jobs_behind(stage: Stage, participant: Participant, seconds: float) -> float:
    """How many jobs a decision of this length delays: all until its scheduler is next idle."""
    arriving = participant.arrival_rate * min(seconds, stage.history) / 2
    return (participant.queue + arriving) / (1 - min(participant.busy, _BUSIEST))


@kernel
def commits_within(stage: Stage, participant: Participant, seconds: float) -> float:
    """Containers that a player commits during a rival's decision, unseen by that rival."""
    claims = claims_of(participant, participant.size)
    if participant.idle:
        return claims * (value_at(participant.commits, seconds) + stage.unseen)
    own = decision_time(participant, participant.size)
    return claims if seconds >= own else claims * seconds / own


@kernel
def conflicts(stage: Stage, player: int, claims: float, seconds: float) -> float:
    """The claims that a player expects to lose, if its decision takes so many seconds."""
    participant, bulk, spared = stage.participants[player], 0.0, 1.0
    if claims <= 0 or participant.rival_bulk <= 0:
        return 0.0
    for other in range(stage.players):
        if other != player:
            rival = stage.participants[other]
            containers = commits_within(stage, rival, seconds)
            bulk += containers * rival.bulk
            if stage.rules.packed and containers > 0:
                # Both fill the same machines first, so the smaller request is lost whole.
                size = claims_of(rival, rival.size)
                hit = containers / size * min(size * rival.bulk / (claims * participant.bulk), 1.0)
                spared *= math.exp(-hit) if rival.idle else 1 - hit
    if not stage.rules.packed:
        rivals = bulk / participant.rival_bulk
        spared = 1 - expected_losses(stage.sample, participant.contest, claims, rivals) / claims
    exposure = stage.correction
    if stage.lanes > 0:  # only the claims that its lanes cannot hold meet rivals as they would
        inside = min(stage.lanes * participant.contest.own.slots / claims, 1.0)
        exposure *= 1 - inside * (1 - stage.straying)
    return claims * (1 - max(spared, 1e-9) ** exposure)


@kernel
def cost(stage: Stage, player: int, size: int) -> float:
    """Also leaves each of the `TERMS` in `stage.terms`."""
    participant = stage.participants[player]
    lost = conflicts(stage, player, claims_of(participant, size), decision_time(participant, size))
    return cost_if(stage, participant, size, lost, taken_by_rivals(stage, player), 0.0, 0.0)


@inline
def least_cost(stage: Stage, participant: Participant, size: int) -> float:
    """The cost with no rivals, which can only add to it."""
    return cost_if(stage, participant, size, 0.0, 0.0, 0.0, 0.0)


@inline
def taken_by_rivals(stage: Stage, player: int) -> float:
    """The share of the free room that the other deciding schedulers claim."""
    taken = 0.0
    for other in range(stage.players):
        rival = stage.participants[other]
        if other != player and not rival.idle:
            taken += claims_of(rival, rival.size) * rival.share
    return taken


@inline
def lateness(stage: Stage, participant: Participant, finish: float) -> float:
    """The cost of a miss, times its chance if the finish time is log-normal about this one."""
    if math.isnan(participant.slack):
        return 0.0
    if participant.slack <= 0:
        return stage.miss
    return stage.miss / (
        1 + (participant.slack / max(finish, 1e-9)) ** (_NORMAL_SLOPE / stage.spread)
    )


@kernel
def cost_if(
    stage: Stage,
    participant: Participant,
    size: int,
    lost: float,
    taken: float,
    delay: float,
    freed: float,
) -> float:
    """The cost if it loses so many claims, and rivals take that share of the free room.

    It decides after `delay` seconds, when it has `freed` slots more than now.
    """
    rules, terms = stage.rules, stage.terms
    slots = participant.contest.own.slots + participant.held + freed
    first = decision_time(participant, size)
    retries, again = _retries(rules, participant, size, lost)
    retrying = again + retries * (rules.retry_delay + rules.lag + stage.wait)
    waiting, containers = _wait_for_room(stage, participant, size - slots), float(size)
    if waiting > rules.longest_wait:  # it makes do with the containers that it has
        waiting, containers = rules.longest_wait, max(slots, 1.0)
    if rules.pull:  # the containers that it has work through the tasks meanwhile
        alone = participant.duration * participant.tasks * (1 / max(slots, 1.0) - 1 / size)
        waiting = max(min(waiting * (size - slots) / size, alone), 0.0)
    length = run_length(participant.tasks, containers, stage.dispersion, rules.pull)
    running = rules.startup + participant.duration * length
    finish = delay + first + rules.lag + retrying + waiting + running

    holding = running if rules.all_or_nothing else retrying + waiting + running
    if rules.release_early:
        holding = rules.startup + participant.duration * participant.tasks / size
    if rules.priced:
        room = overlap(holding, stage.elapsed) * _rate(stage, participant, size, taken, freed)
    else:
        room = _room(stage, participant, size, holding, taken, freed)
    behind = jobs_behind(stage, participant, first)
    terms[0], terms[1], terms[2], terms[3] = first + rules.lag, retrying, delay + waiting, running
    terms[4], terms[5] = lateness(stage, participant, finish), (first + again) * behind
    terms[6], terms[7], terms[8] = room, rules.toll * size, _wait_for_others(participant, finish)
    return finish + terms[4] + terms[5] + terms[6] + terms[7] + terms[8]


@inline
def _wait_for_others(participant: Participant, finish: float) -> float:
    """How much longer its workflow is expected to wait for other stages than for this one."""
    if participant.doubt <= 0:
        return 0.0
    early = (participant.workflow_slack - finish) / participant.doubt
    return participant.doubt * (max(early, 0.0) + math.log1p(math.exp(-abs(early))))


@inline
def _retries(
    rules: StageRules, participant: Participant, size: int, lost: float
) -> tuple[float, float]:
    """The further attempts that lost claims lead to, and the seconds spent deciding them."""
    first = decision_time(participant, size)
    if rules.all_or_nothing:
        retries = math.expm1(min(lost, 30.0))
        return retries, retries * first
    retries = seconds = 0.0
    if lost > 1e-3:
        # A retry is a shorter decision, so it loses a smaller share of its claims.
        exposed = decision_time(participant, participant.held + max(lost, 1.0)) + rules.staleness
        share = min(1 - (1 - lost / size) ** (exposed / max(first + rules.staleness, 1e-9)), 0.9)
        while lost > 1e-3:
            chance = -math.expm1(-lost)
            retries += chance
            seconds += chance * participant.job_time + lost * participant.container_time
            lost *= share
    return retries, seconds


@inline
def _wait_for_room(stage: Stage, participant: Participant, lacking: float) -> float:
    shape, wait = participant.contest.own.shape, 0.0
    if lacking > 0:
        for resource in range(shape.size):
            needed = lacking * shape[resource] / kept(stage)
            wait = max(wait, time_to(stage.released[resource], needed))
    return wait


@inline
def _rate(stage: Stage, participant: Participant, size: int, taken: float, freed: float) -> float:
    """What the cell would charge for each second, if half the rivals' claims come first."""
    rate = 0.0
    for resource in range(stage.unit.size):
        share = stage.occupied[resource] + (1 - stage.occupied[resource]) * min(taken, 1.0) / 2
        container = participant.contest.own.shape[resource] * stage.unit[resource]
        rate += rise(max(share - freed * container, 0.0), size * container)
    return rate


@inline
def _room(
    stage: Stage, participant: Participant, size: int, holding: float, taken: float, freed: float
) -> float:
    """What the containers cost the jobs that arrive while they are held."""
    horizon = stage.horizon[participant.resource]
    if participant.price * horizon <= 0:
        return 0.0
    growth = 1 + freed * participant.share  # of the free room
    added = _crowding(taken + size * participant.share / growth) - _crowding(taken)
    return participant.price / growth * overlap(holding, horizon) * added


@inline
def _crowding(taken: float) -> float:
    """A job that fills a share of the free room takes 1 / (1 - taken) times as long in the rest."""
    share = min(taken, _MOST_TAKEN)
    stretch = 1 / (1 - share)
    return stretch + (taken - share) * stretch * stretch
