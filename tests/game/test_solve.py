import itertools
import json
from fractions import Fraction
from functools import reduce
from math import comb
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conflict_sched import InputError, game
from conflict_sched.game.finite.homotopy import mixed_equilibrium
from conflict_sched.game.finite.normal_form import alike_players
from conflict_sched.game.finite.symmetric import Lineups, SymmetricGame

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CASES = json.loads((Path(__file__).parents[1] / "cases" / "games.json").read_text())
PENNIES = np.array([np.eye(2), -np.eye(2)])


def regret(payoffs, strategies):
    """By definition: the best that a player could get from a pure strategy, less what it gets."""
    assert all(mix.min() >= 0 and mix.sum() == pytest.approx(1, abs=1e-14) for mix in strategies)
    chances = reduce(np.multiply.outer, strategies)
    return max(
        (chances * (table.take([other], axis=i) - table)).sum()
        for i, table in enumerate(np.asarray(payoffs, dtype=float))
        for other in range(table.shape[i])
    )


def tabulate(payoff, shape):
    cells = [[payoff(i, profile) for profile in np.ndindex(shape)] for i in range(len(shape))]
    return np.reshape(cells, (len(shape), *shape))


def without_pure_equilibrium(draw):
    while True:
        payoffs = draw()
        best = [table == table.max(axis=i, keepdims=True) for i, table in enumerate(payoffs)]
        if not np.all(best, axis=0).any():
            return payoffs


@pytest.mark.parametrize("name", CASES)
def test_games_that_broke_other_solvers(name):
    case = CASES[name]
    payoffs = np.array([case["A"], case["B"]])
    known = [np.array([float(Fraction(p)) for p in x + y]) for x, y in case["extreme_equilibria"]]
    answer = game.solve(payoffs)
    assert answer.converged
    assert max(answer.regret, regret(payoffs, answer.strategies)) <= 1e-12 * np.ptp(payoffs)
    assert any(np.allclose(np.concatenate(answer.strategies), each, atol=1e-6) for each in known)
    assert len(answer.pure_equilibria) == sum(set(each) <= {0, 1} for each in known)


@pytest.mark.parametrize("name", CASES)
def test_the_path_alone_solves_them_too(name):
    payoffs = np.array([CASES[name]["A"], CASES[name]["B"]], dtype=float)
    mixes = mixed_equilibrium(SymmetricGame.of(payoffs, ((0,), (1,))), deadline=np.inf)
    assert regret(payoffs, mixes) <= 1e-10 * np.ptp(payoffs)


@settings(max_examples=40)
@given(st.lists(st.integers(2, 4), min_size=2, max_size=4), st.integers(0, 2**32), st.booleans())
def test_random_games_that_need_mixing(shape, seed, ties):
    rng, size = np.random.default_rng(seed), (len(shape), *shape)
    payoffs = without_pure_equilibrium(
        lambda: rng.integers(0, 3, size) if ties else rng.normal(size=size)
    )
    answer = game.solve(payoffs)
    assert answer.converged
    assert regret(payoffs, answer.strategies) <= 1e-9 * np.ptp(payoffs)


@given(st.lists(st.integers(1, 3), min_size=1, max_size=3), st.integers(0, 2**32))
def test_every_pure_equilibrium_is_listed(shape, seed):
    payoffs = np.random.default_rng(seed).integers(0, 3, (len(shape), *shape))
    stable = [
        list(profile)
        for profile in np.ndindex(*shape)
        if regret(payoffs, [np.eye(s)[a] for s, a in zip(shape, profile, strict=True)]) == 0
    ]
    assert game.solve(payoffs).pure_equilibria.tolist() == stable


def test_a_narrow_game_is_not_solved_by_listing_its_supports():
    tilt = np.linspace(-1, 1, 40)
    payoffs = np.array([[tilt, -tilt], [-tilt, tilt]])
    assert regret(payoffs, game.solve(payoffs).strategies) < 1e-12


def test_a_ring_of_matching_pennies_has_one_equilibrium():
    # Jordan's game: two players want to match the next one, and the third to differ from the first.
    payoffs = tabulate(lambda i, s: float((s[i] == s[(i + 1) % 3]) != (i == 2)), (2, 2, 2))
    answer = game.solve(payoffs)
    assert np.allclose(answer.strategies, 0.5, atol=1e-12)
    assert np.allclose(answer.payoffs, 0.5)


@pytest.mark.parametrize("scale, offset", [(1e-200, 0), (1e200, 0), (1, 1e15)])
def test_units_do_not_matter(scale, offset):
    payoffs = np.array([[[3, 0], [0, 1]], [[0, 2], [5, 0]]])[..., None]
    answer = game.solve([*(payoffs * scale + offset), np.zeros((2, 2, 1))])
    assert answer.converged
    assert np.allclose(answer.strategies[:2], [[5 / 7, 2 / 7], [1 / 4, 3 / 4]])


def test_a_huge_penalty_does_not_hide_the_small_payoffs():
    payoffs = np.full((3, 3, 3, 1), -1e14)
    payoffs[:2, :2, :2, 0] = [[[3, 0], [0, 1]], [[0, 2], [5, 0]]]
    payoffs[0, :2, 2] = payoffs[1, 2, :2] = [[1], [0]]
    payoffs[0, 2, 2] = payoffs[1, 2, 2] = -2e14
    assert np.allclose(game.solve(payoffs).strategies[0], [5 / 7, 2 / 7, 0])


def test_alike_players_are_found_and_play_alike():
    beats = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]])

    def payoff(i, s):  # players 0, 2 and 3 play each other, and player 1 plays pennies with them
        crowd = [s[j] for j in (0, 2, 3)]
        if i == 1:
            return crowd.count(s[1])
        return sum(beats[s[i], other] for other in crowd) - 5 * (s[i] == s[1])

    payoffs = tabulate(payoff, (3, 3, 3, 3))
    assert alike_players(payoffs) == ((0, 2, 3), (1,))
    answer = game.solve(payoffs)
    assert not len(answer.pure_equilibria)
    assert np.array_equal(answer.strategies[0], answer.strategies[3])
    assert regret(payoffs, answer.strategies) < 1e-10
    payoffs[1, 0, 0, 1, 2] += 1  # now an outsider can tell them apart
    assert len(alike_players(payoffs)) == 4


def test_lineups_count_profiles_once():
    lineups = Lineups(5, 6)
    assert len(lineups.choices) == comb(10, 5) == 252
    mix = np.arange(1, 7) / 21
    exact = dict.fromkeys(map(tuple, lineups.choices), 0.0)
    for profile in itertools.product(range(6), repeat=5):
        exact[tuple(sorted(profile))] += mix[list(profile)].prod()
    assert np.allclose(lineups.chances(mix), list(exact.values()))


@pytest.mark.parametrize("rule, choice", [("first", 0), ("best", 1), ("fairest", 2), ("worst", 3)])
def test_selection_rules(rule, choice):
    answer = game.solve([np.diag([3, 9, 4, 1]), np.diag([2, 1, 4, 1])], select=rule)
    assert [mix.argmax() for mix in answer.strategies] == [choice, choice]


def test_the_plot_shows_each_mix():
    (axes,) = game.solve([[[3, 0], [0, 1]], [[0, 2], [5, 0]]]).plot().axes
    assert [bar.get_width() for bar in axes.patches] == pytest.approx([5 / 7, 2 / 7, 1 / 4, 3 / 4])


def test_a_spent_budget_is_reported():
    rng = np.random.default_rng(0)
    payoffs = without_pure_equilibrium(lambda: rng.normal(size=(3, 4, 4, 4)))
    with pytest.warns(RuntimeWarning, match="No equilibrium within"):
        answer = game.solve(payoffs, budget=0)
    assert not answer.converged
    assert answer.regret == pytest.approx(regret(payoffs, answer.strategies))
    assert "budget ran out" in repr(answer)
    assert "budget ran out" in answer._repr_html_()


@pytest.mark.parametrize(
    "payoffs, words",
    [
        (None, "one array for each player"),
        ([], "not 0"),
        ([[1, 2], [3, 4]], "2 arrays need 2 axes"),
        ([np.zeros((2, 3)), np.zeros((3, 2))], r"payoffs\[1\] has shape \(3, 2\)"),
        ([np.zeros((2, 0))] * 2, "Player 1 has no strategy"),
        ([[[1, 2], [3]], np.eye(2)], "rectangular"),
        ([np.eye(2), np.eye(2) * 1j], "real numbers"),
        ([np.eye(2), [[0, 1], [np.nan, 0]]], r"payoffs\[1\] is NaN at \(1, 0\)"),
        ([[[0, -np.inf], [0, 0]], np.eye(2)], "finite"),
        ([np.broadcast_to(0, (10**5, 10**5))] * 2, "limit"),
    ],
)
def test_bad_payoffs(payoffs, words):
    with pytest.raises(InputError, match=words):
        game.solve(payoffs)


def test_bad_options():
    with pytest.raises(InputError, match="fairest"):
        game.solve(PENNIES, select="fair")
    with pytest.raises(InputError, match="seconds"):
        game.solve(PENNIES, budget=float("nan"))


def test_nfg_lists_payoffs_in_the_order_of_gambits_manual(tmp_path):
    # Selten's game, which the manual gives as "1 1 0 2 0 2 1 1 0 3 2 0".
    payoffs = [[[1, 1], [0, 0], [0, 2]], [[1, 1], [2, 3], [2, 0]]]
    game.write_nfg(payoffs, tmp_path / "g.nfg", title='a \n"b"\\', players=[" x", "y\0"])
    head, body = (tmp_path / "g.nfg").read_text().split("\n\n")
    assert head == 'NFG 1 R "a \\"b\\"/" { "x" "y" }\n{ { "0" "1" "2" } { "0" "1" } }'
    assert " ".join(body.split()) == "1 1 0 2 0 2 1 1 0 3 2 0"


def test_nfg_keeps_every_digit_without_exponents(tmp_path):
    payoffs = np.random.default_rng(0).normal(size=(3, 2, 3, 2)) ** 31
    game.write_nfg(payoffs, tmp_path / "g.nfg")
    body = (tmp_path / "g.nfg").read_text().split("\n\n")[1]
    assert "e" not in body
    assert np.array_equal(np.array(body.split(), float).reshape(payoffs.shape, order="F"), payoffs)
    with pytest.raises(InputError, match="3 players"):
        game.write_nfg(payoffs, tmp_path / "g.nfg", players=["x"])
