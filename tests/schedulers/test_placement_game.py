"""The placement game."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import conflict_sched
from conflict_sched.scenario.policies import PLACEMENT
from conflict_sched.schedulers.placement import game
from conflict_sched.schedulers.placement.lanes import lanes_of_machines
from tests.in_process import SMALL, assert_engines_agree, crowded, run_in_process
from tests.simulation.cells import job, rows, simulate

GAME = {"schedulers.placement_game": True}
PLAYERS = [one.usage.replace(":T", ":1") for one in PLACEMENT if one.can_weigh]
NODE = {"cpu": 1, "memory": 1, "labels": "node.geolocate.io="}


@pytest.mark.parametrize("placement", [one for one in PLAYERS if not one.startswith("nomad")])
def test_schedulers_that_decide_together_keep_apart(placement):
    """Nomad's are left out: they compare too few machines to find one in their lanes."""
    jobs = [job(0, [99.0] * 3, scheduler=name) for name in "abcd"]
    keys = {"schedulers.placement": placement}
    assert simulate(jobs, [NODE] * 16, keys).summary["conflicts"] > 0
    assert simulate(jobs, [NODE] * 16, keys | GAME).summary["conflicts"] <= 3


def test_lanes_are_lent_by_the_view_and_not_by_the_live_cell():
    def machines(first_job_takes):
        jobs = [job(1, [first_job_takes] * 40, scheduler="a"), job(1200, [5.0], scheduler="c")]
        jobs += [job(1200.05, [5.0] * 8, scheduler="b"), job(2000, [5.0], scheduler="d")]
        keys = GAME | {"schedulers.refresh": 1000.0, "schedulers.placement": "random"}
        keys |= {"schedulers.job_time": 0.1, "schedulers.container_time": 0.005}
        return sorted(simulate(jobs, [1] * 64, keys).containers.query("job_id == 2")["machine"])

    assert machines(1150.0) == machines(5000.0)


@pytest.mark.parametrize("placement", ["first-fit", "best-fit", "worst-fit", "lrp", "bra", "dics"])
def test_with_no_rival_in_sight_it_places_as_it_would_without_the_game(placement):
    draw = np.random.default_rng(0)
    machines = [{"cpu": cpu, "memory": 16} for cpu in draw.permutation(np.arange(8, 20))]
    jobs = [job(10 * n, [500.0] * draw.integers(1, 4), 2, memory=1) for n in range(20)]
    keys = {"schedulers.placement": placement}
    plain, played = (simulate(jobs, machines, keys | more) for more in ({}, GAME))
    assert rows(played.containers, "job_id", "machine") == rows(
        plain.containers, "job_id", "machine"
    )
    assert played.summary["mean_placement_regret"] == 0


def test_random_stays_uniform_within_a_plan():
    jobs = [job(10 * n, [1.0] * 2) for n in range(1500)]
    held = simulate(jobs, [2] * 3, GAME | {"schedulers.placement": "random"}).containers
    together = (held.groupby("job_id")["machine"].nunique() == 1).sum()
    assert stats.binomtest(int(together), 1500, 1 / 3).pvalue > 0.001
    assert stats.chisquare(np.bincount(held["machine"])).pvalue > 0.001


def test_a_much_better_machine_is_worth_a_risk_and_a_slightly_better_one_is_not():
    def chosen(best_cpu):
        machines = [{"cpu": 100, "memory": 0}] * 4
        machines[0] = {"cpu": best_cpu, "memory": 0}
        jobs = [job(scheduler=name) for name in "ab"]
        keys = GAME | {"schedulers.placement": "best-fit"}
        return list(simulate(jobs, machines, keys).containers["machine"])

    assert chosen(5) == [0, 0]
    assert chosen(95)[0] == 0 != chosen(95)[1]


def test_the_regret_is_what_the_safest_of_the_better_machines_would_have_paid():
    """`b` keeps to its lanes. Machine 0 is better by 0.05, and is in those of `a`, who packs."""
    machines = [{"cpu": cpu, "memory": 0} for cpu in (95, 100, 100, 100)]
    jobs = [job(0, scheduler="a"), job(0, scheduler="b"), job(500, scheduler="c")]
    keys = GAME | {"schedulers.placement": "best-fit", "schedulers.each.a.job_time": 400.0}
    regret = simulate(jobs, machines, keys).attempts.set_index("job_id")["placement_regret"][1]
    # `a` commits so much later that it is next to no threat. Strays are as likely anywhere.
    first = 1.1 / 440
    assert regret == pytest.approx(0.05 - math.exp(-0.1) * -math.expm1(-first), rel=1e-6)


def test_the_game_costs_decision_time_but_only_for_those_who_play():
    keys = {"schedulers.each.a.placement_game": True, "schedulers.container_time": 0.25}
    attempts = simulate([job(), job(scheduler="b")], [2], keys).attempts
    assert list(attempts["decided_time"]) == pytest.approx([1.1 + 0.25 + 0.25, 1.25])


def test_a_scheduler_sees_nothing_of_a_rivals_choice():
    """Whatever `a` has chosen, `b` chooses alike."""

    def of_b(placement):
        jobs = [job(0, [9.0] * 3), job(0.5, [9.0] * 3, scheduler="b")]
        keys = GAME | {"schedulers.each.a.placement": placement, "schedulers.each.a.job_time": 5.0}
        return rows(
            simulate(jobs, list(range(1, 13)), keys).containers.query("job_id == 1"), "machine"
        )

    assert of_b("best-fit") == of_b("worst-fit") == of_b("random")


@pytest.mark.parametrize("mean", [0.01, 1.0, 7.5])
def test_chances_are_poisson_tails(mean):
    chances = np.zeros(12)
    game._fill_chances(chances, mean)
    assert chances == pytest.approx(stats.poisson.sf(range(12), mean), abs=1e-12)


def test_each_lane_is_an_even_sample_of_racks_that_come_in_turn():
    lanes = lanes_of_machines(1600, 16)
    shares = pd.crosstab(lanes, np.arange(1600) % 4)
    assert set(np.bincount(lanes)) == {100}
    assert shares.to_numpy() == pytest.approx(25, abs=4)


def test_nash_gains_on_short_tasks_and_expects_the_fewer_conflicts():
    plain, played = (conflict_sched.run("short-tasks", more).summary for more in ({}, GAME))
    assert played["mean_response_time"] < 0.92 * plain["mean_response_time"]
    assert played["mean_containers"] > plain["mean_containers"]
    assert played["predicted_conflicts"] == pytest.approx(played["conflicts"], rel=0.25)


def test_actors_agree_and_a_live_run_replays():
    keys, given = SMALL | GAME | {"schedulers.sizing": "nash", "commit.lag": 1.0}, crowded()
    assert assert_engines_agree(keys, workload=given).summary["mean_placement_regret"] > 0
    live = run_in_process(keys, {"run.engine": "live", "live.speed": 2000.0}, workload=given)
    assert conflict_sched.replay(live, workload=given).attempts.equals(live.attempts)


def test_it_warns_where_there_is_no_game():
    with pytest.warns(UserWarning, match="placement_game has no effect"):
        result = simulate([job()], [1], GAME | {"schedulers.placement": "slurm"})
    assert result.attempts["decided_time"][0] == 1
