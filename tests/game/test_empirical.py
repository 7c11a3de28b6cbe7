"""The empirical game, against cost functions whose equilibria are known."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conflict_sched import InputError
from conflict_sched.game.empirical.check import check_equilibrium
from conflict_sched.game.empirical.findings import Plan, play
from conflict_sched.game.empirical.search import Candidate
from conflict_sched.game.empirical.switches import Family
from conflict_sched.game.empirical.table import (
    CostTable,
    Players,
    SchedulerFigures,
    Simulator,
    Totals,
)


def simulator(cost, sizes, strategies, containers=lambda a: 1.0, heed_toll=()):
    """`cost(run, i)` is scheduler i's response time. Groups of `sizes` are alike."""
    ends = np.cumsum(sizes).tolist()
    groups = tuple(tuple(range(end - size, end)) for end, size in zip(ends, sizes, strict=True))
    everyone = range(ends[-1])
    players = Players(tuple(f"s{i}" for i in everyone), groups, tuple("abcdefgh"[:strategies]))

    def outcome(run):
        times = np.array([cost(run, i) for i in everyone], dtype=float)
        held = np.array([containers(a) for a in run.profile])
        return SchedulerFigures(times, held, np.ones(len(times)), *np.zeros((2, len(times))))

    return Simulator(players, lambda runs: list(map(outcome, runs)), heed_toll)


def solved(simulate, seeds=1, fresh=2, max_profiles=None, select="worst", **options):
    return play(
        simulate, Plan.of(simulate.players, 0, seeds, fresh, max_profiles, select), **options
    )


def played(equilibrium):
    return Counter(rule for mix in equilibrium.strategies.values() for rule in mix)


def pigou(run, i):
    """Road a takes 8.5 whatever its load, road b as long as its load, and the rest are detours."""
    own = run.profile[i]
    return run.profile.count(1) if own == 1 else 8.5 + own


def test_pigous_roads_without_the_whole_table():
    found = solved(simulator(pigou, [8], 5))
    assert played(found.equilibrium) == {"b": 8}
    assert Counter(found.optimum.sizing.values()) == {"a": 4, "b": 4}
    assert found.equilibrium.price_of_anarchy.mean == pytest.approx(8 / 6.25)
    assert found.equilibrium.converged and not found.equilibrium.refuted
    assert found.equilibrium.regret == found.equilibrium.regret_bound == 0
    assert [each.gain.mean for each in found.equilibrium.deviations] == [-0.5, -2.5, -3.5, -4.5]
    assert len(found.profiles) <= 64 < found.players.count(5) == 495


def test_many_schedulers_move_in_few_steps():
    def cost(run, i):
        return run.profile.count(1) if run.profile[i] else 137.5

    found = solved(simulator(cost, [200], 2), max_profiles=40)
    assert played(found.equilibrium) == {"a": 63, "b": 137}


def test_the_toll_that_restores_the_optimum():
    simulate = simulator(pigou, [8], 2, containers=lambda a: 1 + 9 * a)
    found = solved(simulate, find_toll=True)
    # Four stay on b where 4 + 10 * toll <= 8.5 + toll <= 5 + 10 * toll.
    assert 3.5 / 9 <= found.tolled.toll <= 4.5 / 9
    assert found.tolled.price_of_anarchy.mean == 1
    assert found.tolled.regret == 0
    assert {run.toll for run in simulate.runs} == {0}  # these rules ignore it: no run is repeated


def test_a_rule_that_acts_on_the_toll_is_simulated_at_each():
    def cost(run, i):
        return 5 if run.profile[i] == 0 else 4 - (run.toll > 0)

    simulate = simulator(cost, [2], 2, heed_toll=[1])
    found = solved(simulate, find_toll=True)
    assert found.tolled.mean_response_time.mean == 3
    assert found.tolled.toll == found.tolls[1].toll  # the lowest of those that do as well
    assert all(1 in run.profile for run in simulate.runs if run.toll)


def test_no_toll_where_selfish_play_is_already_best():
    found = solved(simulator(lambda run, i: 1 + run.profile[i], [3], 2), find_toll=True)
    assert found.tolled.toll == 0


@pytest.mark.parametrize("select, rule, price", [("worst", "b", 2), ("best", "a", 1)])
def test_selection_among_equilibria(select, rule, price):
    def cost(run, i):  # it pays to agree, and most on a
        return (
            1 + run.profile[i]
            if len(set(run.profile)) == 1 and run.profile[i] < 2
            else (20 - run.profile.count(run.profile[i]) + 10 * (run.profile[i] > 1))
        )

    found = solved(simulator(cost, [8], 5), select=select)
    assert played(found.equilibrium) == {rule: 8}
    assert found.equilibrium.price_of_anarchy.mean == price


def test_a_game_without_a_pure_equilibrium():
    losses = np.array([[2, 3, 0], [1, 2, 3], [4, 1, 2]])
    simulate = simulator(lambda run, i: losses[run.profile[i], run.profile[1 - i]], [2], 3)
    found = solved(simulate, fresh=200)
    assert found.equilibrium.converged and not found.equilibrium.refuted
    for mix in found.equilibrium.strategies.values():
        assert mix == pytest.approx({"a": 0.25, "b": 0.5, "c": 0.25})
    assert found.equilibrium.regret < found.equilibrium.regret_bound < 0.4


def test_unlike_schedulers_mix_in_their_own_ways():
    losses = np.array([[[0, 3], [1, 0]], [[5, 0], [0, 2]]])
    found = solved(simulator(lambda run, i: losses[i][run.profile], [1, 1], 2), find_toll=True)
    first, second = found.equilibrium.strategies.values()
    assert first == pytest.approx({"a": 2 / 7, "b": 5 / 7})
    assert second == pytest.approx({"a": 3 / 4, "b": 1 / 4})
    assert found.tolls[0].mean_response_time == pytest.approx((3 / 4 + 10 / 7) / 2)


def test_a_search_that_runs_out_says_so():
    found = solved(simulator(pigou, [8], 5), max_profiles=9)
    assert len(found.profiles) == 9
    assert found.equilibrium.converged  # all on b is also the best common strategy

    def cost(run, i):
        return 2 * run.profile.count(1) if run.profile[i] == 1 else 8.5 + run.profile[i]

    found = solved(simulator(cost, [8], 5), max_profiles=9)
    assert not found.equilibrium.converged and found.equilibrium.refuted
    assert found.equilibrium.regret == 6.5


@settings(max_examples=40)
@given(
    st.lists(st.integers(1, 3), min_size=1, max_size=2),
    st.integers(2, 4),
    st.integers(10, 60),
    st.integers(0, 2**32),
)
def test_what_the_search_claims_holds_by_brute_force(sizes, strategies, limit, seed):
    rng, drawn = np.random.default_rng(seed), {}

    def cost(run, i):
        lineups = map(sorted, (run.profile[: sizes[0]], run.profile[sizes[0] :]))
        key = (i < sizes[0], run.profile[i], *map(tuple, lineups))
        return drawn.setdefault(key, rng.integers(1, 6))

    simulate = simulator(cost, sizes, strategies)
    found = solved(simulate, max_profiles=limit)
    assert len(found.profiles) <= limit
    rules, run = found.players.strategies, next(iter(simulate.runs))
    mixes = np.array(
        [[mix.get(a, 0) for a in rules] for mix in found.equilibrium.strategies.values()]
    )
    gains = np.zeros(mixes.shape)
    for profile in itertools.product(*map(np.flatnonzero, mixes)):
        chance = mixes[range(len(mixes)), profile].prod()
        for i, a in np.ndindex(gains.shape):
            before, after = profile, (*profile[:i], a, *profile[i + 1 :])
            costs = [cost(run._replace(profile=each), i) for each in (before, after)]
            gains[i, a] += chance * (costs[0] - costs[1])
    assert found.equilibrium.converged == (gains.max() < 1e-8)
    assert found.equilibrium.converged or found.players.count(strategies) > limit
    if set(mixes.flat) == {0, 1}:
        assert found.equilibrium.regret == gains.max()


def test_the_jobs_that_a_scheduler_is_dealt_do_not_decide_the_game():
    def cost(run, i):
        return pigou(run, i) + np.random.default_rng([run.seed, i]).exponential(1000)

    found = solved(simulator(cost, [8], 5), seeds=2)
    assert played(found.equilibrium) == {"b": 8}
    assert found.equilibrium.deviations[0].gain.high == pytest.approx(-0.5)


def test_an_edge_of_one_scheduler_sticks_to_no_strategy():
    def cost(run, i):  # only the last scheduler is hurt by b
        return 1 + 4 * (i == 3 and run.profile[i])

    table = CostTable(simulator(cost, [4], 2), range(400), 0.0)
    table.fill([(0, 0, 0, 1)], 3)
    assert table.entries[0, 0, 0, 1].costs[0, 1].mean() == pytest.approx(2, abs=0.3)


def test_fresh_seeds_expose_a_search_that_was_misled():
    def cost(run, i):
        return 10 + (1 if run.seed < 3 else -2) * run.profile[i]

    equilibrium = solved(simulator(cost, [4], 2), seeds=3).equilibrium
    assert played(equilibrium) == {"a": 4}
    assert equilibrium.converged and equilibrium.refuted
    assert equilibrium.regret == 2


def test_the_bounds_hold_95_times_in_100_under_skewed_noise():
    def cost(run, i):  # b gains 1 on average, and c nothing
        noise = np.random.default_rng([run.seed, run.profile[i]]).gamma(4, 2)
        return (20, 27 - noise, 28 - noise)[run.profile[i]]

    def optimum(seeds):
        return np.array([np.random.default_rng([seed, 9]).gamma(16, 1) for seed in seeds])

    simulate, trials = simulator(cost, [1], 3), 300
    candidate = Candidate(np.eye(3)[:1], True, 0.0, Totals(0, 0, 0))
    checks = [
        check_equilibrium(simulate, candidate, optimum(seeds), seeds)
        for seeds in np.arange(trials * 20).reshape(trials, 20).tolist()
    ]
    assert np.mean([check.regret_bound >= 1 for check in checks]) >= 0.95
    assert np.median([check.regret_bound for check in checks]) < 5
    prices = [check.price_of_anarchy for check in checks]
    assert np.mean([price.low <= 20 / 16 <= price.high for price in prices]) > 0.92


def test_stranded_jobs_do_not_pass_for_gains():
    def cost(run, i):  # b gains 1, and any run may strand a job of any scheduler
        stranded = np.random.default_rng([run.seed, i, *run.profile]).random() < 0.05
        return 20 - run.profile[i] + 40 * stranded

    simulate, trials = simulator(cost, [8], 2), 60
    candidate = Candidate(np.eye(2)[[0] * 8], True, 0.0, Totals(0, 0, 0))
    gains = [
        check_equilibrium(simulate, candidate, np.ones(50), seeds).deviations[0].gain
        for seeds in np.arange(trials * 50).reshape(trials, 50).tolist()
    ]
    assert np.mean([gain.mean for gain in gains]) == pytest.approx(1, abs=0.4)
    assert np.mean([gain.high >= 1 for gain in gains]) >= 0.95
    paired = 40 * np.sqrt(2 * 0.05 * 0.95 / 50)
    assert np.std([gain.mean for gain in gains]) < 0.85 * paired


@pytest.mark.parametrize("gain, stable", [(0.9, True), (1.1, False)])
def test_a_gain_within_its_standard_error_leaves_a_profile_stable(gain, stable):
    def cost(run, i):
        return 10 - run.profile[i] * (gain + (-1) ** run.seed)

    assert CostTable(simulator(cost, [1], 2), range(2), 0.0).is_stable((0,)) == stable


@pytest.mark.parametrize(
    "options, words",
    [
        ({"seeds": 0}, "seeds should be a whole number from 1"),
        ({"fresh": 1}, "fresh_seeds should be a whole number from 2"),
        ({"seeds": 2.5}, "not 2.5"),
        ({"max_profiles": 8}, "from 9 to 100,000"),
        ({"max_profiles": 500, "seeds": 10_000}, "4,950,008 runs"),
        ({"select": "wrost"}, "Did you mean 'worst'"),
    ],
)
def test_bad_plans(options, words):
    with pytest.raises(InputError, match=words):
        solved(simulator(pigou, [8], 5), **options)


@pytest.mark.parametrize("best", [0.03, 1.7, 40.0])
def test_the_search_finds_the_best_switch_in_a_family_bolder_or_meeker(best):
    def cost(run, i):
        value = float(simulate.labels[run.profile[i]]) if run.profile[i] else 1.0
        return 10 + np.log(value / best) ** 2

    simulate = simulator(cost, [3], 1)
    family = Family(0.01, 100, lambda value: simulate.add(repr(value)))
    (deviation,) = solved(simulate, families=[family]).equilibrium.deviations
    assert float(deviation.sizing) == pytest.approx(best, rel=0.25)
    assert deviation.gain.mean == pytest.approx(np.log(best) ** 2, abs=0.04)


def test_seeds_are_added_only_where_they_decide_the_answer():
    def cost(run, i):
        noise = np.random.default_rng([run.seed, run.profile[i]]).normal(0, 8)
        return [100, 100 + noise, 150 + noise][run.profile[i]]

    def check(extra_runs):
        simulate, everyone_on_a = simulator(cost, [2], 3), np.eye(3)[[0, 0]]
        candidate = Candidate(everyone_on_a, True, 0.0, Totals(100, 1, 0))
        return check_equilibrium(simulate, candidate, np.ones(10), range(10), extra_runs=extra_runs)

    assert not check(0).established
    close, far = check(1000).deviations
    assert check(1000).established and 10 == far.seeds < close.seeds < 500
    assert check(22).deviations[0].seeds == 20
