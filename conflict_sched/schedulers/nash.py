"""The sizing policies that play the stage game."""

import math

from conflict_sched.cluster.cell import Cell
from conflict_sched.compiled.kernels import Hook, hook, kernel
from conflict_sched.compiled.random import stream
from conflict_sched.game.stage_cost import conflicts, decision_time
from conflict_sched.game.stage_crowding import foresee
from conflict_sched.game.stage_solver import open_play, solve
from conflict_sched.game.stage_state import (
    FIRST_BACKOFF,
    LONGEST_BACKOFF,
    Rules,
    Stage,
    empty_stage,
)
from conflict_sched.schedulers.nash_view import (
    MAX_SAMPLE,
    MAX_SEATS,
    View,
    draw_sample,
    expect_releases,
    seat_players,
)
from conflict_sched.schedulers.notes import CYCLE, PREDICTED_CONFLICTS, REGRET
from conflict_sched.schedulers.site import Site

#: Machines with room that a sample should hold: more for a larger request, within these bounds.
_FEWEST, _MOST = 16, 192


def nash(site: Site) -> Hook:
    return _policy(site, solves=True)


def best_response(site: Site) -> Hook:
    return _policy(site, solves=False)


def _policy(site: Site, solves: bool) -> Hook:
    scenario, settings, decision = site.scenario, site.settings, site.decision
    persists = scenario.jobs.retry == "omega"
    rules = (
        ("toll", settings.toll),
        ("pull", scenario.jobs.tasks == "pull"),
        ("release_early", scenario.jobs.release == "container"),
        ("patience", 1000 if persists else scenario.jobs.patience),
        ("longest_backoff", FIRST_BACKOFF if persists else LONGEST_BACKOFF),
        ("all_or_nothing", scenario.commit.accept == "all-or-nothing"),
        ("packed", settings.placement in ("first-fit", "best-fit")),
    )
    view = View(
        decision=decision,
        stage=site.shared(_stage, rules, scenario.commit.detect == "sequence"),
        random=stream(scenario.seed, "nash", decision.scheduler),
        contested=scenario.commit.architecture not in ("monolithic", "partitioned", "offers"),
        solves=solves,
    )
    site.scheduler.review = hook(_review, view)
    return hook(_choose, view)


def _stage(cell: Cell, rules: tuple[tuple[str, float], ...], by_sequence: bool) -> Stage:
    resources = cell.free.shape[1]
    return empty_stage(MAX_SEATS, resources, MAX_SAMPLE + 1, Rules(**dict(rules)), by_sequence)


def _choose(view: View, job: int) -> int:
    decision, stage = view.decision, view.stage
    tasks = decision.jobs.tasks[job]
    # Without room every size fails alike and is chosen again, and one container fails soonest.
    if tasks == 1 or not draw_sample(view, min(_FEWEST + 2 * tasks, _MOST)):
        return 1
    _prepare(view)
    foresee(stage, decision.board.arrivals, view.permitted)
    solve(stage)
    if view.solves:
        decision.notes[REGRET], decision.notes[CYCLE] = stage.regret, stage.cycle
    seat = stage.seats[0]
    _predict(view, min(float(seat.size), seat.contest.own.slots))
    return seat.size


def _review(view: View, job: int) -> int:
    """Predict the conflicts of an attempt that had no size to choose."""
    decision = view.decision
    claims = decision.plan.count
    if claims == 0 or not view.contested:
        decision.notes[PREDICTED_CONFLICTS] = 0.0
    elif math.isnan(decision.notes[PREDICTED_CONFLICTS]):
        draw_sample(view, min(_FEWEST + 2 * (claims - 1), _MOST))
        _prepare(view)
        _predict(view, float(claims))
    return 0


@kernel
def _prepare(view: View) -> None:
    seat_players(view)
    expect_releases(view)
    open_play(view.stage)


@kernel
def _predict(view: View, claims: float) -> None:
    decision, stage = view.decision, view.stage
    seat = stage.seats[0]
    lost = conflicts(stage, 0, claims, decision_time(seat, seat.size))
    if stage.rules.all_or_nothing or decision.jobs.gang[decision.job]:
        lost = -claims * math.expm1(-lost)
    decision.notes[PREDICTED_CONFLICTS] = lost
