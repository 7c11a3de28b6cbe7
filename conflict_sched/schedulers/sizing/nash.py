"""The sizing policies that play the stage game."""

import math

import numpy as np

from conflict_sched.cluster.cell import Cell
from conflict_sched.compiled.kernels import Hook, hook, kernel
from conflict_sched.compiled.random import stream
from conflict_sched.game.stage.cost import (
    claims_of,
    conflicts,
    cost,
    decision_time,
    taken_by_rivals,
)
from conflict_sched.game.stage.solver import best_unopposed, open_play, open_player, solve
from conflict_sched.game.stage.state import (
    Stage,
    StageRules,
    empty_stage,
)
from conflict_sched.game.stage.waiting import Wait, find_wait, next_look
from conflict_sched.scenario.policies import built_in
from conflict_sched.scenario.tables.simulation import LONGEST_DELAY
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.notes import CYCLE, PREDICTED_CONFLICTS, REGRET
from conflict_sched.schedulers.placement.lanes import LANES
from conflict_sched.schedulers.placement.moulding import core_units
from conflict_sched.schedulers.sizing.patience import may_wait, most_waits
from conflict_sched.schedulers.sizing.stage_setup import (
    ANSWER,
    IGNORE,
    MAX_PLAYERS,
    MAX_SAMPLE,
    SOLVE,
    Nash,
    add_players,
    correction,
    draw_sample,
)

#: Machines with room that a sample should hold: more for a larger request, within these bounds.
_FEWEST, _MOST = 16, 192
#: The most amounts of CPU that are tried for a job that states a range.
_SHAPES = 8


def nash(context: Context) -> Hook:
    return _policy(context, SOLVE)


def best_response(context: Context) -> Hook:
    return _policy(context, ANSWER)


def solo(context: Context) -> Hook:
    return _policy(context, IGNORE)


def _policy(context: Context, rivals: int) -> Hook:
    scenario, settings, decision = context.scenario, context.settings, context.decision
    persists = scenario.jobs.retry == "omega"
    placement = built_in("placement", settings.placement)
    in_parts = settings.sync == "partitioned" and settings.refresh > 0
    rules = (
        ("toll", settings.toll),
        ("pull", scenario.jobs.pulls),
        ("release_early", scenario.jobs.releases_each),
        ("longest_wait", math.inf if persists else scenario.jobs.patience * LONGEST_DELAY),
        ("all_or_nothing", scenario.commit.accept == "all-or-nothing"),
        ("packed", bool(placement and placement.packs)),
        # In parts, each decision sets it.
        ("staleness", -1.0 if in_parts else settings.refresh / 2 + scenario.commit.lag),
        ("startup", scenario.jobs.startup),
        ("lag", scenario.commit.lag),
        ("retry_delay", scenario.commit.retry_delay),
        ("priced", scenario.commit.price != "none"),
    )
    players = min(len(context.names) + 1, MAX_PLAYERS)  # the idle rivals are one more
    policy = Nash(
        decision=decision,
        stage=context.shared(_stage, players, rules, scenario.commit.detect == "sequence"),
        random=stream(scenario.seed, "nash", decision.scheduler),
        contested=scenario.commit.traits.conflicts,
        wait=Wait(),
        most_waits=most_waits(context),
        queues_claims=scenario.commit.traits.queues_claims,
        rivals=rivals,
        played=-1,
        roomy=np.zeros(decision.ages.size * in_parts),
        fresh_first=bool(placement and placement.fresh_first),
        lanes=context.published[LANES] if context.plays else np.empty((0, 0)),
        core=core_units(scenario.moldable.core, context.scale[0]),
        serial=scenario.moldable.serial_fraction,
        player_jobs=np.zeros(MAX_PLAYERS),
    )
    context.scheduler.review = hook(_review, policy)
    return hook(_choose, policy)


def _stage(
    cell: Cell, players: int, rules: tuple[tuple[str, float], ...], by_sequence: bool
) -> Stage:
    resources = cell.total.size
    return empty_stage(players, resources, MAX_SAMPLE + 1, StageRules(**dict(rules)), by_sequence)


def _choose(policy: Nash, job: int) -> int:
    decision, stage, ranges = policy.decision, policy.stage, policy.decision.jobs.cpu_range
    if decision.fresh and ranges.size > 0 and ranges[job, 0] < ranges[job, 1]:
        _choose_shape(policy, ranges[job, 0], ranges[job, 1])
    # Without room every size fails alike and is chosen again, and one container fails soonest.
    if decision.tasks == 1 or not _open(policy):
        return 1
    participant, policy.wait.cost = stage.participants[0], math.inf
    if may_wait(decision, policy.most_waits):
        age, widest = decision.now - decision.ready, decision.jobs.widest[job]
        find_wait(stage, participant, age, widest, policy.wait)
    if policy.wait.cost < participant.opening_cost:  # rivals can only make it dearer to start now
        return _put_off(policy)
    _play(policy)
    policy.played = decision.plan.attempt
    if policy.rivals == SOLVE:
        decision.notes[REGRET], decision.notes[CYCLE] = stage.regret, stage.cycle
    if policy.wait.cost < math.inf and _is_crowded_out(policy):
        return _put_off(policy)
    _predict(policy, claims_of(participant, participant.size))
    return participant.size


@kernel
def _is_crowded_out(policy: Nash) -> bool:
    """There will be rivals later too, so only a great loss of room is worth a wait."""
    stage = policy.stage
    taken = taken_by_rivals(stage, 0)
    return (
        taken > 0 and best_unopposed(stage, stage.participants[0], taken)[1] > 2 * policy.wait.cost
    )


@kernel
def _put_off(policy: Nash) -> int:
    """Returns the size that it would start with, for a user's policy that goes by that alone."""
    decision = policy.decision
    decision.plan.wait = next_look(policy.wait, decision.now - decision.ready)
    decision.notes[PREDICTED_CONFLICTS] = 0.0
    return policy.stage.participants[0].size


@kernel
def _open(policy: Nash) -> bool:
    """Returns False if there is no game, because the job neither has nor can get a container."""
    decision = policy.decision
    has_room = draw_sample(policy, min(_FEWEST + 2 * decision.tasks, _MOST))
    if not (has_room or decision.held > 0 or policy.queues_claims or decision.may_evict):
        return False
    add_players(policy)
    open_player(policy.stage, policy.stage.participants[0])
    return True


@kernel
def _play(policy: Nash) -> None:
    open_play(policy.stage, 1)
    solve(policy.stage)


@kernel
def _choose_shape(policy: Nash, low: int, high: int) -> None:
    """Play the game for amounts of CPU from `low` to `high`, and keep the one that costs least."""
    shape, stage, word = policy.decision.plan.shape, policy.stage, policy.random.word[0]
    best, least = low, math.inf
    for step in range(_SHAPES):
        cores = round(low * (high / low) ** (step / (_SHAPES - 1)) / policy.core)
        cpu = low if step == 0 else high if step == _SHAPES - 1 else cores * policy.core
        if step == 0 or shape[0] < cpu <= high:
            shape[0] = cpu
            if _open(policy) and stage.participants[0].contest.own.slots > 0:
                _play(policy)
                own = cost(stage, 0, stage.participants[0].size)
                if own < least:
                    best, least = cpu, own
            policy.random.word[0] = word  # so that each is judged on the same machines
    shape[0] = best


def _review(policy: Nash, job: int) -> int:
    """Predict the conflicts of an attempt that had no size to choose."""
    decision = policy.decision
    claims = decision.plan.count
    if claims == 0 or not policy.contested:
        decision.notes[PREDICTED_CONFLICTS] = 0.0
    elif math.isnan(decision.notes[PREDICTED_CONFLICTS]):
        draw_sample(policy, min(_FEWEST + 2 * (claims - 1), _MOST))
        add_players(policy)
        open_play(policy.stage, 0)
        _predict(policy, float(claims))
    policy.expected += decision.notes[PREDICTED_CONFLICTS] / correction(policy)
    return 0


@kernel
def _predict(policy: Nash, claims: float) -> None:
    decision, stage = policy.decision, policy.stage
    participant = stage.participants[0]
    lost = conflicts(stage, 0, claims, decision_time(participant, participant.size))
    if stage.rules.all_or_nothing or decision.jobs.gang[decision.job]:
        lost = -claims * math.expm1(-lost)
    decision.notes[PREDICTED_CONFLICTS] = lost
