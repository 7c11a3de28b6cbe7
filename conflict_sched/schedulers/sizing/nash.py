"""The sizing policies that play the stage game."""

import math

from conflict_sched.cluster.cell import Cell
from conflict_sched.compiled.kernels import Hook, hook, kernel
from conflict_sched.compiled.random import stream
from conflict_sched.game.stage.cost import conflicts, decision_time
from conflict_sched.game.stage.crowding import foresee
from conflict_sched.game.stage.solver import open_play, solve
from conflict_sched.game.stage.state import (
    Stage,
    StageRules,
    empty_stage,
)
from conflict_sched.scenario.policies import built_in
from conflict_sched.scenario.tables.simulation import FIRST_DELAY, LONGEST_DELAY, OMEGA_ATTEMPTS
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.notes import CYCLE, PREDICTED_CONFLICTS, REGRET
from conflict_sched.schedulers.sizing.stage_setup import (
    MAX_PLAYERS,
    MAX_SAMPLE,
    Nash,
    add_players,
    draw_sample,
    expect_releases,
)

#: Machines with room that a sample should hold: more for a larger request, within these bounds.
_FEWEST, _MOST = 16, 192


def nash(context: Context) -> Hook:
    return _policy(context, solves=True)


def best_response(context: Context) -> Hook:
    return _policy(context, solves=False)


def _policy(context: Context, solves: bool) -> Hook:
    scenario, settings, decision = context.scenario, context.settings, context.decision
    persists = scenario.jobs.retry == "omega"
    placement = built_in("placement", settings.placement)
    rules = (
        ("toll", settings.toll),
        ("pull", scenario.jobs.tasks == "pull"),
        ("release_early", scenario.jobs.release == "container"),
        ("patience", OMEGA_ATTEMPTS if persists else scenario.jobs.patience),
        ("longest_backoff", FIRST_DELAY if persists else LONGEST_DELAY),
        ("all_or_nothing", scenario.commit.accept == "all-or-nothing"),
        ("packed", bool(placement and placement.packs)),
    )
    policy = Nash(
        decision=decision,
        stage=context.shared(_stage, rules, scenario.commit.detect == "sequence"),
        random=stream(scenario.seed, "nash", decision.scheduler),
        contested=scenario.commit.traits.conflicts,
        solves=solves,
    )
    context.scheduler.review = hook(_review, policy)
    return hook(_choose, policy)


def _stage(cell: Cell, rules: tuple[tuple[str, float], ...], by_sequence: bool) -> Stage:
    resources = cell.free.shape[1]
    return empty_stage(
        MAX_PLAYERS, resources, MAX_SAMPLE + 1, StageRules(**dict(rules)), by_sequence
    )


def _choose(policy: Nash, job: int) -> int:
    decision, stage = policy.decision, policy.stage
    tasks = decision.jobs.tasks[job]
    # Without room every size fails alike and is chosen again, and one container fails soonest.
    if tasks == 1 or not draw_sample(policy, min(_FEWEST + 2 * tasks, _MOST)):
        return 1
    _prepare(policy)
    foresee(stage, decision.board.arrivals, policy.permitted)
    solve(stage)
    if policy.solves:
        decision.notes[REGRET], decision.notes[CYCLE] = stage.regret, stage.cycle
    participant = stage.participants[0]
    _predict(policy, min(float(participant.size), participant.contest.own.slots))
    return participant.size


def _review(policy: Nash, job: int) -> int:
    """Predict the conflicts of an attempt that had no size to choose."""
    decision = policy.decision
    claims = decision.plan.count
    if claims == 0 or not policy.contested:
        decision.notes[PREDICTED_CONFLICTS] = 0.0
    elif math.isnan(decision.notes[PREDICTED_CONFLICTS]):
        draw_sample(policy, min(_FEWEST + 2 * (claims - 1), _MOST))
        _prepare(policy)
        _predict(policy, float(claims))
    return 0


@kernel
def _prepare(policy: Nash) -> None:
    add_players(policy)
    expect_releases(policy)
    open_play(policy.stage)


@kernel
def _predict(policy: Nash, claims: float) -> None:
    decision, stage = policy.decision, policy.stage
    participant = stage.participants[0]
    lost = conflicts(stage, 0, claims, decision_time(participant, participant.size))
    if stage.rules.all_or_nothing or decision.jobs.gang[decision.job]:
        lost = -claims * math.expm1(-lost)
    decision.notes[PREDICTED_CONFLICTS] = lost
