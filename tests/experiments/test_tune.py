"""Tuning, against costs whose least is known."""

import math
import os
from functools import partial

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import conflict_sched
from conflict_sched import InputError, RunError
from conflict_sched.cli import app
from conflict_sched.experiments.batch import on_ray
from conflict_sched.experiments.tune.search import Score, ranked, search
from conflict_sched.experiments.tune.space import Range, Space
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.workload import from_pandas

#: One job of 36 tasks of 1 s. Each container adds 1 s to the decision, so k of them take
#: k + ceil(36 / k) seconds, and 6 are best.
ONE_JOB = from_pandas(
    pd.DataFrame(
        {"job_id": [0], "submit_time": 0, "tasks": 36, "duration": 1, "cpu": 1, "memory": 1}
    )
)
CELL = {
    "cluster": {"machines": 36, "cpu": 1.0, "memory": 1.0},
    "schedulers": {"count": 1, "sizing": "max", "job_time": 0.0, "container_time": 1.0},
}
tune = partial(conflict_sched.tune, CELL, workload=ONE_JOB, seeds=1, fresh_seeds=2, workers=1)
CAP = {"schedulers.sizing": "cap:1..36"}


def searched(vary, cost, trials, seeds=(0,), **untuned):
    """The trials on `cost(overrides, seed)`, the best one's overrides, and the runs asked for."""
    mine = {"placement": lambda job, containers, view, **_: [], "parameters": untuned}
    space, runs = Space.of(vary, load_scenario({"schedulers": mine})), set()

    def score(settings, seeds):
        runs.update((repr(keys), seed) for keys in settings for seed in seeds)
        costs = [sum(cost(keys, seed) for seed in seeds) / len(seeds) for keys in settings]
        return [Score(math.isinf(one), 0.0, one) for one in costs]

    tried = search(space, score, seeds, trials)
    return tried, space.overrides(ranked(tried)[0].point), runs


def test_the_best_cap_of_a_job_that_can_be_worked_out_by_hand():
    tuned = tune(CAP, trials=16)
    assert tuned.best == {"schedulers.sizing": "cap:6"}
    assert list(tuned.comparison.table["mean"]) == [37, 12] and tuned.score["mean"] == 12
    caps = tuned.trials["schedulers.sizing"].str.removeprefix("cap:").astype(int)
    assert list(tuned.trials["first_score"]) == [k + math.ceil(36 / k) for k in caps]
    assert caps.is_unique and tuned.runs == 16 + 2 * 2


class Capped:
    def __init__(self, most=6):
        self.most = most

    def size(self, job, view):
        return self.most


@pytest.mark.parametrize(
    ("overrides", "vary"),
    [
        ({"schedulers.sizing": "cap:6"}, {"schedulers.sizing": ["min", "root:1..9", "cap:1..999"]}),
        ({"schedulers.sizing": lambda job, view, most=6: most}, {"most": "1.0..999"}),
        ({"schedulers.sizing": Capped}, {"most": [1, 2, 3, 4, 5, 6], "schedulers.toll": "0.0..1"}),
        ({"schedulers.sizing": Capped(6)}, {"most": "1..999"}),
        ({"schedulers.sizing": Capped(1), "schedulers.parameters.most": 6}, {"most": "1..999"}),
        ({"schedulers.sizing": "cap:6"}, {"arm": [{"schedulers.sizing": "min"}, {}]}),
    ],
)
def test_the_untuned_values_are_the_first_trial(overrides, vary):
    tuned = tune(vary, overrides=overrides, trials=1, fresh_seeds=1)
    assert list(tuned.comparison.table["mean"]) == [12, 12]
    assert "No trial beat the untuned values" in repr(tuned)


def test_untuned_values_get_every_seed_though_they_start_badly():
    def cost(keys, seed):
        return (9, 0, 0)[seed] if keys["schedulers.parameters.x"] == 500 else 4

    assert searched({"x": "1..999"}, cost, 6, range(3), x=500)[1]["schedulers.parameters.x"] == 500
    assert searched({"x": "1..499"}, cost, 6, range(3), x=500)[1]["schedulers.parameters.x"] < 500


@pytest.mark.parametrize(
    ("fresh", "words"),
    [
        ((2, 2), "The untuned scenario does better"),
        ((-3, 1), "do not show that the tuned values are better"),
        ((-1, -1), None),
    ],
)
def test_a_winner_that_fresh_seeds_do_not_bear_out_is_reported(fresh, words):
    def cost(result):
        seed, is_tuned = result.scenario["seed"], len(result.containers) < 36
        return 10 + is_tuned * (fresh[seed] if seed < 2 else -1)

    caption = repr(tune({"schedulers.sizing": ["cap:3", "max"]}, metric=cost))
    assert words in caption if words else "better" not in caption


def test_two_parameters_are_found_more_closely_than_by_chance():
    def miss(keys, seed):
        a, b = keys.values()
        return math.hypot(math.log10(a / 3) / 4, (b - 0.7) / 2)

    found = [searched({"a": "0.01..100", "b": (-1.0, 1.0)}, miss, 40, [s])[1] for s in range(4)]
    # In a unit square, the nearest of n random points lies 1 / (2 sqrt(n)) away on average.
    assert sum(miss(best, 0) for best in found) / 4 < 0.5 / math.sqrt(40) / 2


def test_only_the_leaders_run_on_every_seed_and_luck_on_the_first_does_not_win():
    def cost(keys, seed):
        (x,) = keys.values()
        return abs(x - 5) - (2.5 if (x, seed) == (7, 0) else 0)

    tried, best, runs = searched({"x": "1..9"}, cost, 50, range(3))
    assert best == {"schedulers.parameters.x": 5}
    assert len(tried) == 9, "a space that is used up ends the search"
    assert 9 + 3 * 2 <= len(runs) < 9 * 3


def test_more_trials_go_on_from_where_fewer_ended():
    vary = {"schedulers.sizing": ["max", "cap:1..500", "root:0.1..10"], "jobs.patience": "1..9"}
    few, many = (searched(vary, lambda keys, _: len(repr(keys)), n)[0] for n in (18, 27))
    assert [one.point for one in few] == [one.point for one in many[:18]]


@settings(max_examples=60)
@given(st.floats(-1e9, 1e9), st.floats(1e-6, 1e9), st.booleans(), st.floats(0, 1))
def test_a_value_stays_in_its_range_and_is_printed_exactly(low, width, is_whole, share):
    own = Range(int(low), int(low + width) + 2, "x:") if is_whole else Range(low, low + width, "x:")
    number = own.rounded(own.along(share))
    assert own.low <= number <= own.high and isinstance(number, int) == is_whole
    assert float(own.value(number)[2:]) == pytest.approx(number, rel=1e-14)


def test_a_trial_that_fails_or_is_refused_loses_no_other(tmp_path):
    class Fragile:
        def __init__(self, most):
            if most > 20:
                raise ValueError("too many")
            self.most = most

        def size(self, job, view):
            return self.most // (self.most > 2)

    options = {"overrides": {"schedulers.sizing": Fragile}, "trials": 20, "out": tmp_path}
    tuned = tune({"most": "1..36"}, **options)
    assert tuned.best == {"schedulers.parameters.most": 6}
    most, errors = tuned.trials["schedulers.parameters.most"], tuned.trials["error"]
    assert list(errors.notna()) == list(~most.between(3, 20))
    assert errors.str.contains("too many").any() and errors.str.contains("ZeroDivision").any()
    assert list(tuned.comparison.table.index) == ["tuned"], "it has no default to run untuned"
    assert "failed. The first error" in repr(tuned)
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "tuning.parquet").set_index("trial"), tuned.trials
    )


def test_a_search_in_which_nothing_runs_ends_early():
    calls = []

    def broken(job, view, most=1):
        raise KeyError("broken")

    with pytest.raises(RunError, match=r"Every trial failed.*broken"):
        tune({"most": "1..1000"}, overrides={"schedulers.sizing": broken}, trials=2000)
    searched({"x": "1..1000"}, lambda keys, _: calls.append(keys) or math.inf, 2000)
    assert len(calls) < 10


def test_settings_that_do_not_combine_fail_alone():
    vary = {"commit.architecture": ["shared", "monolithic"], "schedulers.refresh": [0.0, 5.0]}
    tuned = tune(vary | {"schedulers.queue": ["ready", "priority"]})
    assert len(tuned.trials) == 8 and len(tuned.failed) == 5


def test_nobody_wins_by_leaving_jobs_unfinished():
    table = {"job_id": [0, 1], "submit_time": 0, "tasks": 1, "duration": [1, 100], "memory": 1}
    workload = from_pandas(pd.DataFrame(table | {"cpu": [1, 4]}))
    tuned = tune({"cluster.cpu": "1.0..8.0"}, workload=workload, trials=8)
    assert tuned.best["cluster.cpu"] >= 4
    assert tuned.trials["first_score"].min() < tuned.score["mean"]
    assert "The untuned arm leaves more unfinished" in repr(tuned)


def test_arms_a_metric_of_ones_own_and_the_highest():
    arms = {"few": {"schedulers.sizing": "cap:3"}, "many": {"schedulers.sizing": "cap:9"}}
    tuned = tune({"arm": arms}, metric=lambda result: len(result.containers), best="highest")
    assert tuned.best == {"schedulers.sizing": "cap:9"} and tuned.score["mean"] == 9
    assert tune({"arm": arms}, metric="p95_start_delay").score["mean"] == 3


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_the_winner_is_scored_on_seeds_that_a_later_comparison_shares():
    # So many schedulers make hundreds of columns, of which pandas is quick to warn.
    scenario = {"workload.jobs": 40, "seed": 7, "schedulers.count": 32}
    tuned = conflict_sched.tune(scenario, CAP, trials=3, seeds=1, fresh_seeds=2, workers=1)
    again = conflict_sched.compare(scenario, vary={"arm": [{}, tuned.best]}, seeds=2, workers=1)
    assert list(tuned.comparison.table["mean"]) == list(again.table["mean"])
    assert not tuned.trials["score"].isin(again.results["mean_response_time"]).any()


def test_on_ray_the_answer_is_the_same_and_a_trial_may_kill_its_worker(local_ray, monkeypatch):
    monkeypatch.setattr(on_ray, "RETRIES", 0)
    driver = os.getpid()

    def mine(job, view, most=1):
        if most == 4:
            os._exit(1) if os.getpid() != driver else 1 / 0
        return most

    options = {"overrides": {"schedulers.sizing": mine}, "trials": 6}
    here, there = (tune({"most": "1..6"}, workers=n, **options) for n in (1, 2))
    columns = here.trials.columns.drop("error")
    pd.testing.assert_frame_equal(here.trials[columns], there.trials[columns])
    assert "WorkerCrashedError" in there.failed["error"].item()


@pytest.mark.parametrize(
    ("vary", "options", "words"),
    [
        ({}, {}, "Name 1 to 100 keys"),
        ({"schedulers.sizng": "cap:1..9"}, {}, "Did you mean 'sizing'"),
        ({"schedulers.sizing": "cap:9..1"}, {}, "should rise"),
        ({"schedulers.sizing": "cap:1..1e999"}, {}, "should rise"),
        ({"schedulers.sizing": "cap:1..x"}, {}, "only the value"),
        ({"schedulers.sizing": "free:0.1..2"}, {}, "at most 1"),
        ({"schedulers.count": "1.0..8.0"}, {}, "schedulers.count should be"),
        ({"schedulers.toll": "0..1"}, {}, r"Write 0\.0\.\.1\.0"),
        ({"schedulers.toll": 3}, {}, "only the value 3"),
        ({"schedulers.toll": range(2000)}, {}, "over 1,000 values"),
        ({"seed": "1..9"}, {}, "mere luck"),
        ({"rate": "1..9"}, {}, "rate is no key, and the scenario has no policy of your own"),
        ({"rate": "1..9"}, {"overrides": {"schedulers.sizing": lambda j, v: 1}}, "no parameter"),
        (CAP, {"metric": "mean_respons_time"}, "Did you mean 'mean_response_time'"),
        (CAP, {"overrides": {"cluster.cpu": 0.5}, "trials": 2}, "No trial has a finite"),
        (CAP, {"best": "max"}, "lowest"),
        (CAP, {"trials": 0}, "trials should be"),
        (CAP, {"fresh_seeds": 0}, "fresh_seeds should be"),
        (CAP, {"seeds": [1, 5]}, "Seed 1 is among"),
        (CAP, {"trials": 2000, "seeds": 200}, "over 250,000 runs"),
    ],
)
def test_bad_input(vary, options, words):
    with pytest.raises(InputError, match=words):
        tune(vary, **options)


def test_the_command(tmp_path):
    words = "tune --set workload.jobs=30 --trials 5 --seeds 1 --fresh-seeds 2 --workers 1".split()  # noqa: SIM905
    words += ["--vary", "schedulers.sizing=max,cap:1..64", "--vary", "schedulers.job_time=0.01..1"]
    words += [f"--export={tmp_path / name}" for name in ("t.md", "t.png")]
    output = CliRunner().invoke(app, words, catch_exceptions=False).output
    assert "Best of 5 trials: schedulers.sizing=" in output
    assert "| tuned |" in (tmp_path / "t.md").read_text()
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")


def test_the_league_tunes_a_policy_for_each_scenario(tmp_path, monkeypatch):
    monkeypatch.setattr("conflict_sched.experiments.league.league.best_rules", lambda _: ["cap:9"])

    def mine(job, view, most):
        return most

    ONE_JOB.jobs.to_csv(tmp_path / "jobs.csv", index=False)
    dear = CELL | {"workload.format": "jobs", "workload.path": str(tmp_path / "jobs.csv")}
    # At a quarter of a second a container, 12 are best, and the job takes 3 + 3 seconds.
    cells = {"dear": dear, "cheap": dear | {"schedulers.container_time": 0.25}}
    play = partial(conflict_sched.league, {"mine": mine, "all": "max"}, cells, seeds=1, workers=1)
    done = play(tune={"most": [6, 12, 24]})
    table = done.table.set_index(["policy", "scenario"])
    assert list(table.loc["mine", "tuned"]) == ["most=6", "most=12"]
    assert list(table.loc["mine", "score"]) == [12, 6]
    assert table.loc["all", "tuned"].isna().all() and "mine, tuned to" in repr(done)
    for key in ("least", "cluster.machines"):
        with pytest.raises(InputError, match=f"cannot tune .*{key}"):
            play(tune={key: "1..9"})
