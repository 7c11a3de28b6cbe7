"""The stage game: its costs against closed forms, and its solver against brute force."""

import numpy as np
import pytest
from scipy import stats

from conflict_sched import InputError
from conflict_sched.game import Player, StageGame
from conflict_sched.game.stage import solver
from conflict_sched.game.stage.constants import CONSTANTS

ROOMY = [10] * 1000
P, H, C, M, E = (CONSTANTS[name] for name in ("price", "horizon", "caution", "miss", "doubt"))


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


def test_a_game_without_a_pure_equilibrium_is_flagged(monkeypatch):
    def pennies(stage, player, size):
        """The first player wants the other's size, and the second any but the other's."""
        matched = size == stage.participants[1 - player].size
        return 10.0 if matched != player else 20.0 + 20 * player

    monkeypatch.setattr(solver, "cost", pennies)
    monkeypatch.setattr(solver, "least_cost", lambda *_: 0.0)
    stage = StageGame(ROOMY, [Player(2, 1), Player(2, 1)])._stage
    solver.solve(stage)  # called from Python, a kernel runs as Python
    assert stage.cycle
    assert stage.regret == 0.5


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


@pytest.mark.parametrize("deadline", [4, 45, 2000])
def test_a_deadline_adds_the_cost_of_a_miss_times_its_chance(deadline):
    curve = StageGame(ROOMY, [Player(100, 10, deadline=deadline)]).cost_curve(0)
    finish = 0.1 + 0.005 * curve.index + 10 * np.ceil(100 / curve.index)
    chance = stats.norm.cdf(np.log(finish / deadline) / E)
    assert (curve["lateness"] / (M * deadline)).to_numpy() == pytest.approx(chance, abs=0.01)


def test_a_tight_deadline_outbids_later_jobs():
    def chosen(deadline):
        player = Player(1000, 300, arrival_rate=1e-3, deadline=deadline)
        return StageGame([1] * 1000, [player]).solve().containers[0]

    assert chosen(500) > chosen(None) == chosen(1e9)


def test_the_cost_of_room_is_the_manuals_formula():
    players = [Player(200, 50, 2, arrival_rate=0.01), Player(30, 9, containers=30)]
    game = StageGame([10] * 60, players, releases=[(1e5, 400)], history=500)
    curve = game.cost_curve(0).loc[:100]

    free = 600 + 0.002 * 1000
    price = P * (0.01 * 200 * 50 * 2) / free
    held, horizon = curve["retrying"] + curve["run_time"], H * 500
    added = free / (free - 30 - 2 * curve.index) - free / (free - 30)
    expected = price * held * horizon / (held + horizon) * added
    assert curve["room"].to_numpy() == pytest.approx(expected.to_numpy())
    assert curve["cost"].to_numpy() == pytest.approx(curve.iloc[:, 3:].sum(axis=1) + curve.run_time)


def test_a_job_waits_until_several_times_its_lack_has_been_released():
    def waiting(released, **options):
        game = StageGame([1] * 10, [Player(20, 9)], releases=[(100, released)], **options)
        return game.cost_curve(0)["waiting"][20]

    # Releases are spread between the powers of two around their time.
    assert waiting(100) == pytest.approx(64 + 64 * C * 10 / 100)
    assert waiting(20) == 50 * 60
    assert waiting(20, patience=3) == 3 * 60


def test_pulled_tasks_wait_only_for_the_share_of_the_size_that_lacks_room():
    game = StageGame([1] * 10, [Player(40, 90)], releases=[(100, 200)], tasks="pull")
    waiting = game.cost_curve(0)["waiting"]
    assert waiting[10] == 0
    assert waiting[20] == pytest.approx((64 + 64 * C * 10 / 200) * 10 / 20)
    assert waiting[40] == pytest.approx((64 + 64 * C * 30 / 200) * 30 / 40)


@pytest.mark.parametrize(("tasks", "uneven_waves"), [("split", 9), ("pull", 1)])
def test_pulled_tasks_straggle_only_in_the_last_wave(tasks, uneven_waves):
    curve = StageGame(ROOMY, [Player(90, 7)], dispersion=0.5, tasks=tasks).cost_curve(0)
    expected = 7 * (9 + 0.5 * np.sqrt(2 * uneven_waves * np.log(10)))
    assert curve["run_time"][10] == pytest.approx(expected)


def test_each_retry_costs_a_pause_and_another_decision():
    players = [Player(10, 9, job_time=2, container_time=0), Player(10, 9, containers=10)]
    row = StageGame([1] * 100, players, accept="all-or-nothing").cost_curve(0).loc[10]
    assert row["conflicts"] == pytest.approx(10 * 10 / 100, rel=0.01)
    # An attempt succeeds if a Poisson number of its claims, none, is lost.
    assert row["retrying"] == pytest.approx((np.exp(row["conflicts"]) - 1) * (1 + 2))


def test_it_waits_for_room_only_if_some_is_coming():
    def chosen(**options):
        return StageGame([1] * 10, [Player(100, 1000)], **options).solve().containers[0]

    assert chosen() == 10
    assert chosen(releases=[(20, 400)]) == 100


def test_later_jobs_make_a_long_job_leave_room():
    def chosen(rate):
        return StageGame([1] * 1000, [Player(9000, 3000, arrival_rate=rate)]).solve().containers[0]

    assert chosen(0) == 1000 > chosen(1e-5) > chosen(1e-2)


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
