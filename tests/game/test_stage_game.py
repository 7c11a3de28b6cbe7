"""The stage game: its costs against closed forms, and its solver against brute force."""

from itertools import product

import numpy as np
import pytest
from scipy import optimize

from conflict_sched import InputError
from conflict_sched.game import Player, StageGame, solve
from conflict_sched.game.stage.crowding import _overload
from conflict_sched.game.stage.curves import HORIZONS
from conflict_sched.game.stage.state import StageRules, empty_stage

ROOMY = [10] * 1000


def random_game(seed):
    random = np.random.default_rng(seed)
    players = [
        Player(
            int(random.integers(2, 25)),
            random.choice([0.5, 5, 200]),
            random.integers(1, 4, 2),
            queue=random.choice([0, 10]),
            arrival_rate=random.choice([0, 0.02]),
            container_time=random.choice([0, 0.1, 1]),
            deadline=random.choice([None, None, 30.0]),
        )
        for _ in range(random.integers(2, 4))
    ]
    return StageGame(
        random.integers(0, 9, (random.integers(3, 30), 2)),
        players,
        toll=random.choice([0, 0.5]),
        releases=[(random.uniform(0, 100), random.integers(0, 30, 2))],
        dispersion=random.choice([0, 0.5]),
        tasks=random.choice(["split", "pull"]),
        release=random.choice(["job", "container"]),
        detect=random.choice(["fit", "sequence"]),
        accept=random.choice(["incremental", "all-or-nothing"]),
    )


def test_brute_force_agrees_with_the_solver():
    cycles = 0
    for seed in range(150):
        game = random_game(seed)
        solution = game.solve()
        savings = [0.0]
        for player, cost in enumerate(solution.costs):
            for size in game.sizes(player):
                profile = list(solution.containers)
                profile[player] = size
                savings.append((cost - game.costs(profile)[player]) / max(cost, 1e-300))
        assert solution.regret == pytest.approx(max(savings), abs=1e-9), seed
        assert solution.cycle or solution.regret == 0, seed
        cycles += solution.cycle
    assert cycles < 15


def test_a_game_without_a_pure_equilibrium_is_flagged():
    def has_none(game):
        profiles = product(*map(game.sizes, range(len(game.players))))
        return all(game.regret(profile) > 0 for profile in profiles)

    cyclic = (game for game in map(random_game, range(3000)) if game.solve().cycle)
    game = next(filter(has_none, cyclic))
    assert game.solve().regret > 0
    mixed = solve(game.payoffs())
    assert any(strategy.max() < 1 for strategy in mixed.strategies)


def test_the_payoff_table_has_the_same_equilibrium():
    game = StageGame([2] * 20, [Player(30, 20, container_time=1), Player(12, 50, queue=3)])
    first, second = (game.sizes(p).index(k) for p, k in enumerate(game.solve().containers))
    payoffs = game.payoffs()
    assert payoffs[0][first, second] == payoffs[0][:, second].max()
    assert payoffs[1][first, second] == payoffs[1][first].max()


def test_only_the_fewest_containers_for_each_number_of_waves_are_played():
    for tasks in (1, 2, 17, 360):
        expected = sorted({-(-tasks // waves) for waves in range(1, tasks + 1)})
        assert StageGame(ROOMY, [Player(tasks, 1)]).sizes(0) == expected


def test_alone_the_cost_is_decision_time_for_the_queue_plus_run_time_plus_toll():
    game = StageGame(ROOMY, [Player(100, 7, queue=4, job_time=2, container_time=0.5)], toll=3)
    curve = game.cost_curve(0)
    k = curve.index.to_numpy()
    expected = (1 + 4) * (2 + 0.5 * k) + 7 * np.ceil(100 / k) + 3 * k
    assert curve["cost"].to_numpy() == pytest.approx(expected)
    assert game.solve().containers == (k[expected.argmin()],)


@pytest.mark.parametrize(
    ("deadline", "containers", "late"), [(45, 25, 0), (2000, 1, 0), (4, 100, 6.6)]
)
def test_a_deadline_is_met_with_the_fewest_containers(deadline, containers, late):
    solution = StageGame(ROOMY, [Player(100, 10, deadline=deadline)]).solve()
    assert solution.containers == (containers,)
    assert solution.costs == pytest.approx((late,))


def test_it_waits_for_room_only_if_some_is_coming():
    def chosen(**options):
        return StageGame([1] * 10, [Player(100, 1000)], **options).solve().containers[0]

    assert chosen() == 10
    assert chosen(releases=[(20, 200)]) == 100


def test_a_rivals_containers_come_back_when_its_job_ends():
    def cost(duration):
        players = [Player(100, 50), Player(100, duration, containers=100)]
        return StageGame([1] * 100, players).costs([100, 100])[0]

    assert cost(5) < 100
    assert cost(10**6) > 1000


def test_later_jobs_make_a_long_job_leave_room():
    def chosen(rate):
        return StageGame([1] * 1000, [Player(1000, 3000, arrival_rate=rate)]).solve().containers[0]

    assert chosen(0) == 1000 > chosen(1e-4) > chosen(1e-2)


@pytest.mark.parametrize("supply", [3.0, 40.0, 150.0, 1000.0])
def test_the_delay_of_overload_is_that_of_the_best_allocation(supply):
    points, rates = [8, 10, 12], np.array([5.0, 1.0, 0.2])
    work = HORIZONS[points] ** 2
    later = empty_stage(1, 1, 1, StageRules(), False).later
    later.unit[0], later.load[0], later.roots[0, points] = 1, rates @ work, rates * work**0.5
    # A job of each kind gets a part of the containers that would finish it within the horizon.
    best = optimize.minimize(
        lambda logs: np.log(rates @ np.exp(-logs)),
        np.full(3, -1.0),
        bounds=[(-10, 0)] * 3,
        constraints={
            "type": "ineq",
            "fun": lambda logs: 1 - rates @ (work * np.exp(logs)) / supply,
        },
        tol=1e-12,
    )
    assert _overload(later, 0, supply) == pytest.approx(rates @ np.expm1(-best.x), abs=1e-3)


def test_the_plot_shows_costs_and_best_responses_that_cross_at_the_solution():
    game = StageGame([2] * 20, [Player(30, 20, name="batch"), Player(12, 50)])
    costs, _, responses = game.plot().axes
    assert costs.lines[0].get_ydata() == pytest.approx(game.cost_curve(0)["cost"].to_numpy())
    for line in responses.lines:
        assert list(game.solve().containers) in line.get_xydata().tolist()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Player(0, 1), "tasks must be"),
        (lambda: Player(5, float("nan")), "duration must be"),
        (lambda: Player(5, 1, containers=6), "containers must be"),
        (lambda: StageGame([], [Player(5, 1)]), "for each machine"),
        (lambda: StageGame([1, -1], [Player(5, 1)]), "negative"),
        (lambda: StageGame([1], []), "players must be"),
        (lambda: StageGame([[1, 1]], [Player(5, 1)]), "1 resources, but free has 2"),
        (lambda: StageGame([1], [Player(5, 1)], tasks="pul"), "pull"),
        (lambda: StageGame([1], [Player(5, 1)], history=-1), "history must be"),
        (lambda: StageGame([1], [Player(5, 1)], releases=[3]), r"\(seconds, amount\)"),
        (lambda: StageGame([1], [Player(5, 1)]).costs([1, 1]), "must list 1 sizes"),
        (lambda: StageGame([1], [Player(5, 1)]).costs([6]), "size of player 0"),
        (lambda: StageGame([1], [Player(5, 1)]).sizes(1), "player must be"),
        (lambda: StageGame([1], [Player(10**4, 1)] * 4).payoffs(), "too many payoffs"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(InputError, match=message):
        build()
