"""`nash` and `best-response` in whole runs."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched.game import Player, StageGame
from conflict_sched.workload import from_pandas

CROWDED = {
    "workload": {"jobs": 600},
    "cluster": {"share": 0.25, "background": 0.6},
    "schedulers": {"container_time": 0.1},
}


def run(jobs, machines=20, changes=None, **overrides):
    plain = {"submit_time": 0, "scheduler": "s0", "cpu": 1, "memory": 1}
    table = pd.DataFrame([plain | {"job_id": index} | job for index, job in enumerate(jobs)])
    cell = pd.DataFrame({"count": [machines], "cpu": 4, "memory": 4})
    return conflict_sched.run({"schedulers": overrides}, changes, workload=from_pandas(table, cell))


def test_it_plays_its_part_of_the_game_that_a_user_can_build():
    jobs = [{"tasks": 60, "duration": 9}, {"tasks": 70, "duration": 30, "scheduler": "s1"}]
    players = [Player(job["tasks"], job["duration"], (1, 1), container_time=0.5) for job in jobs]
    alone = StageGame([[4, 4]] * 20, players[:1]).solve().containers[0]
    game = StageGame([[4, 4]] * 20, players[::-1])
    profile = game.solve().containers
    first = run(jobs, container_time=0.5).attempts.groupby("job_id").first()
    assert first["containers"].tolist() == [alone, profile[0]]
    assert first["predicted_conflicts"][1] == pytest.approx(game.conflicts(profile)[0])


def test_a_toll_gives_the_square_root_rule():
    # 400 * 4 / k + 1 * k is least at 40.
    result = run([{"tasks": 400, "duration": 4}], 200, container_time=0, toll=1.0)
    assert result.jobs["containers"].tolist() == [40]


def test_pulling_shortens_the_wait_for_room_by_the_share_that_is_free():
    # 10 of the 80 slots are free. Under either rule the rest would come at the same time.
    jobs = [{"tasks": 70, "duration": 100, "gang": True}]
    jobs += [{"tasks": 20, "duration": 500, "submit_time": 1}]
    line = {"schedulers.queue": "fcfs", "schedulers.count": 1}  # where no job is put off
    split, pull = (
        run(jobs, changes=line | {"jobs.tasks": rule}).explain(1).costs["waiting"][20]
        for rule in ("split", "pull")
    )
    assert pull == pytest.approx(split * 10 / 20)
    assert split > 0


def test_a_job_that_releases_each_container_pays_for_the_room_of_its_work():
    earlier = [{"tasks": 1, "duration": 50, "submit_time": 10 * n} for n in range(20)]
    job = {"tasks": 40, "duration": 50, "submit_time": 200}
    keys = {"jobs.tasks": "pull", "jobs.release": "container"}
    game = run([*earlier, job], changes=keys).explain(20)
    price, horizon, share = (game.setting[name] for name in ("price", "horizon", "share"))

    k = game.costs.index.to_numpy()
    held = 40 * 50 / k
    expected = price * held * horizon / (held + horizon) * (1 / (1 - k * share) - 1)
    assert game.costs["room"].to_numpy() == pytest.approx(expected)
    assert expected.min() > 0


def test_under_a_price_it_expects_half_of_a_rivals_claims_to_come_first():
    # Half of the 80 slots are held, and a gang of 16 is being placed when the last job is sized.
    jobs = [
        {"tasks": 40, "duration": 1e4, "gang": True},
        {"tasks": 16, "duration": 1e4, "gang": True, "submit_time": 100, "scheduler": "s1"},
        {"tasks": 12, "duration": 30, "submit_time": 100.01},
    ]
    costs = run(jobs, changes={"commit.price": "congestion"}).explain(2).costs

    def potential(share):
        return 10 * share**8 / (1 - 0.98 * share)

    before = (40 + 40 * 16 / (40 + 0.002 * 80) / 2) / 80
    rise = 2 * (potential(before + costs.index / 80) - potential(before))  # for cpu and memory
    held = costs["retrying"] + costs["run_time"]
    expected = rise * held * 100.01 / (held + 100.01)
    assert costs["room"].to_numpy() == pytest.approx(expected.to_numpy())


@pytest.mark.parametrize(
    "architecture", ["shared", "monolithic", "partitioned", "offers", "apollo"]
)
@pytest.mark.parametrize(
    "before", [[], [{"tasks": 1, "duration": 0.5}], [{"tasks": 1, "duration": 0.1}] * 3]
)
def test_a_lone_job_on_an_idle_cell_asks_for_all_that_helps_it(architecture, before):
    jobs = [*before, {"tasks": 8, "duration": 100, "submit_time": 5 if before[1:] else 1}]
    result = run(jobs, 8 if before else 2, {"commit.architecture": architecture})
    assert result.jobs["containers"].iloc[-1] == 8


def test_it_learns_how_wrong_estimates_are():
    lessons = [{"tasks": 1, "duration": 16, "estimate": 1, "submit_time": 0}] * 200
    job = {"tasks": 64, "duration": 16, "estimate": 1, "submit_time": 1e6}
    result = run([*lessons, job], 200, container_time=1)
    # 64 * d / k + k is least at 8 for the estimate, and at 32 for the truth.
    assert result.jobs["containers"].iloc[-1] == 32


def test_solo_sees_no_rivals():
    jobs = [{"tasks": 60, "duration": 9}, {"tasks": 70, "duration": 30, "scheduler": "s1"}]
    alone = run(jobs[1:], container_time=0.5).jobs["containers"][0]
    assert run(jobs, container_time=0.5, sizing="solo").attempts["containers"][1] == alone


def test_it_goes_by_the_estimate_and_not_the_true_duration():
    def chosen(duration, estimate):
        job = {"tasks": 64, "duration": duration, "estimate": estimate}
        return run([job], container_time=1).jobs["containers"][0]

    assert chosen(1, 1) == chosen(1000, 1) == 8
    assert chosen(1, 1000) == 64


def test_later_arrivals_do_not_change_earlier_decisions():
    random = np.random.default_rng(0)
    jobs = [
        {"submit_time": 20 * i, "scheduler": f"s{i % 3}", "tasks": tasks, "duration": duration}
        for i, (tasks, duration) in enumerate(random.integers(2, 100, (60, 2)))
    ]
    whole, part = (run(some).attempts.query("end_time < 600") for some in (jobs, jobs[:30]))
    assert (part["containers"] < part["job_id"].map(lambda i: jobs[i]["tasks"])).any()
    pd.testing.assert_frame_equal(whole, part)


@pytest.mark.parametrize("sizing", ["nash", "best-response", "solo"])
def test_jobs_without_work_or_size_are_played(sizing):
    jobs = [
        {"submit_time": i, "tasks": 9, "duration": i % 2, "cpu": i % 3, "memory": i % 5}
        for i in range(30)
    ]
    result = run(jobs, sizing=sizing)
    assert result.summary["finished_jobs"] == 30
    assert result.attempts["predicted_conflicts"].notna().all()


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"jobs.tasks": "pull", "jobs.release": "container"},
        {"commit.detect": "sequence", "commit.accept": "all-or-nothing"},
    ],
)
def test_the_summary_counts_the_games(change):
    result = conflict_sched.run(CROWDED, change)
    summary, played = result.summary, result.attempts.dropna(subset="regret")
    assert summary["finished_jobs"] == 600
    assert summary["games"] == len(played) > 50
    assert summary["game_cycles"] == played["cycle"].sum()
    assert summary["settled_games"] == (played["regret"] <= 0.001).sum() >= 0.95 * len(played)
    assert not played.query("cycle == 0")["regret"].any()


def test_best_response_predicts_conflicts_but_claims_no_equilibrium():
    summary = conflict_sched.run(CROWDED, {"schedulers.sizing": "best-response"}).summary
    assert summary["predicted_conflicts"] > 0
    assert "games" not in summary


def over_seeds(scenario, sizing, seeds):
    changes = ({"schedulers.sizing": sizing, "seed": seed} for seed in range(seeds))
    table = pd.DataFrame(conflict_sched.run(scenario, change).summary for change in changes)
    assert (table["finished_jobs"] == table["jobs"]).all()
    return table.mean(numeric_only=True)


def test_on_a_contended_cell_it_beats_greed_and_foresees_its_conflicts(shared):
    scenario = shared("scenarios/google-contended.toml")
    nash, greedy = (over_seeds(scenario, sizing, 5) for sizing in ("nash", "max"))
    assert nash["mean_response_time"] <= greedy["mean_response_time"] / 2
    assert nash["predicted_conflicts"] == pytest.approx(nash["conflicts"], rel=0.25)
    assert nash["settled_games"] >= 0.95 * nash["games"]


def test_on_the_whole_cell_it_is_as_good_as_greed(shared):
    scenario = shared("scenarios/google-as-recorded.toml")
    nash, greedy = (over_seeds(scenario, sizing, 2) for sizing in ("nash", "max"))
    assert nash["mean_response_time"] == pytest.approx(greedy["mean_response_time"], rel=0.01)


@pytest.mark.parametrize("architecture", ["apollo", "offers", "partitioned", "monolithic"])
def test_no_conflicts_are_predicted_where_none_can_occur(architecture):
    summary = conflict_sched.run(CROWDED, {"commit.architecture": architecture}).summary
    assert summary["predicted_conflicts"] == summary["conflicts"] == 0


def test_it_claims_no_prediction_for_pods_which_it_does_not_size():
    summary = conflict_sched.run(
        "pods", {"schedulers.count": 4, "schedulers.sizing": "nash"}
    ).summary
    assert summary["conflicts"] > 0
    assert summary["predicted_conflicts"] is None


def test_the_manuals_worked_decision_is_the_one_that_is_made():
    page = (Path(__file__).parents[2] / "docs/game.md").read_text(encoding="utf-8")
    told = conflict_sched.run("demo").explain(152)
    size = told.job["containers"]
    assert f"asks for {size}." in page
    for term in ("deciding", "retrying", "run_time", "queue", "room", "cost"):
        (shown,) = re.findall(rf"^    {term} .*= +([\d,.]+)$", page, re.MULTILINE)[-1:]
        assert float(shown.replace(",", "")) == pytest.approx(told.costs[term][size], abs=0.06)
