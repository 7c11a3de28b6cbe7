"""What version 1 of each format stored must open, and mean the same, in every later release."""

import shutil
import warnings
from pathlib import Path

import pandas as pd
import pytest

import conflict_sched
from conflict_sched import Comparison, EmpiricalGame, InputError, Result, Sweep

SAVED = Path(__file__).parent / "saved"
V1, QUEUES = SAVED / "v1", SAVED / "v1-queues"
RUNS = ["v1/run", *(f"v1-queues/{name}" for name in ("borg", "fcfs", "elastic", "live"))]


def test_run():
    result = Result.load(V1 / "run")
    assert result.summary["mean_response_time"] == 36
    assert result.jobs["finish_time"].dropna().tolist() == [32.5, 57, 42, 47.5, 42]
    assert result.jobs["status"].iloc[-1] == "unschedulable"
    assert (len(result.containers), len(result.attempts)) == (12, 16)
    assert result.conflicts["winner"].tolist() == ["batch"] * 6
    assert result.audit() == []


def test_comparison():
    table = Comparison.load(V1 / "comparison").table
    assert table["mean"].to_dict() == pytest.approx({"max": 36, "min": 38.2})
    assert table.loc["min", "difference"] == pytest.approx(2.2)


def test_sweep():
    sweep = Sweep.load(V1 / "sweep")
    assert sweep.varied == ("schedulers.container_time", "schedulers.sizing")
    assert sweep.means()["mean"].tolist() == pytest.approx([36, 38.2, 43.2, 40])
    assert sweep.failed.empty


def test_game():
    game = EmpiricalGame.load(V1 / "game")
    assert game.equilibrium.strategies == {"web": {"min": 1}, "batch": {"max": 1}}
    assert game.optimum.mean_response_time.mean == 33
    assert (len(game.profiles), game.runs["run"].nunique()) == (4, 14)


def test_workload():
    workload = conflict_sched.workload.load(V1 / "workload.parquet")
    assert workload.name == "synthetic, six jobs"
    assert workload.jobs["tasks"].tolist() == [3, 4, 2, 2, 1, 1]
    assert workload.longest_tasks().tolist() == [30, 10, 35, 5, 8, 1]
    assert workload.machines["machine"].tolist() == ["a", "b"]


@pytest.mark.parametrize("name", ["scenario.toml", "run/scenario.toml"])
def test_a_scenario_still_gives_the_run_that_was_saved(name):
    saved, fresh = Result.load(V1 / "run"), conflict_sched.run(V1 / name)
    assert fresh.containers[saved.containers.columns].equals(saved.containers)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_whole(name):
    result = Result.load(SAVED / name)
    files = {file.stem: len(pd.read_parquet(file)) for file in (SAVED / name).glob("*.parquet")}
    assert {name: len(table) for name, table in result.tables.items()} == files
    assert result.audit() == []
    assert result.plot().axes
    for job in result.jobs.query("status == 'finished'").itertuples():
        assert result.explain(job.job_id).times.sum() == pytest.approx(job.response_time)


def test_evictions_resizes_and_charges():
    borg, elastic = Result.load(QUEUES / "borg"), Result.load(QUEUES / "elastic")
    assert borg.tables["evictions"][["containers", "lost_work"]].sum().tolist() == [7, 80.25]
    assert borg.jobs["priority"].tolist() == [0, 1, 9, 2, 0, 10, 1]
    assert elastic.summary["resizes"] == 17
    assert elastic.jobs["charge"].mean() == pytest.approx(2635.974395)


@pytest.mark.parametrize("name", ["borg", "fcfs", "elastic"])
def test_a_scenario_with_queues_repeats_under_the_defaults_of_its_day(name):
    saved = Result.load(QUEUES / name)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".* has no effect")
        fresh = conflict_sched.run(QUEUES / name / "scenario.toml")
    assert fresh.containers[saved.containers.columns].equals(saved.containers)
    for figure in ("mean_response_time", "conflicts", "lost_work", "mean_charge", "resizes"):
        assert fresh.summary.get(figure) == pytest.approx(saved.summary.get(figure))


def test_a_commit_log_replays(monkeypatch):
    monkeypatch.chdir(QUEUES / "live")
    replayed = conflict_sched.replay(QUEUES / "live")
    assert len(replayed.attempts) == 57
    assert replayed.summary["mean_response_time"] == pytest.approx(126.387277)


def test_a_comparison_of_queues_opens_and_repeats(monkeypatch):
    monkeypatch.chdir(QUEUES / "comparison")
    saved = Comparison.load(".")
    assert saved.table.loc["shortest", "change"] == pytest.approx(-0.103286, abs=1e-6)
    assert "start delay" in repr(saved)
    vary = {"schedulers.queue": ["ready", "shortest"]}
    fresh = conflict_sched.compare(saved.scenario, vary=vary, seeds=2, workers=1)
    assert fresh.table["mean"].tolist() == pytest.approx(saved.table["mean"].tolist())


def test_a_priced_game_opens_and_repeats():
    saved = EmpiricalGame.load(QUEUES / "game")
    assert saved.equilibrium.strategies == {"s0": {"min": 1}, "s1": {"min": 1}}
    assert saved.optimum.mean_response_time.mean == pytest.approx(93.785714)
    assert "cap:3" in repr(saved)
    options = {"seeds": 1, "fresh_seeds": 5, "extra_runs": 0, "workers": 1}
    fresh = conflict_sched.empirical_game(
        QUEUES / "game/scenario.toml", ["min", "cap:3"], **options
    )
    pd.testing.assert_frame_equal(fresh.runs[saved.runs.columns], saved.runs)


def test_a_sweep_resumes_without_mixing_the_results_of_two_defaults(tmp_path, monkeypatch):
    shutil.copytree(QUEUES / "sweep", tmp_path / "sweep")
    shutil.copy(QUEUES / "workload.parquet", tmp_path)
    monkeypatch.chdir(tmp_path / "sweep")
    saved = Sweep.load(".")
    assert saved.means()["mean"].tolist() == pytest.approx([102.785714, 127.214286])
    assert saved.scenario["jobs"]["retry"] == "backoff"

    def means(**options):
        vary = {"schedulers.sizing": ["cap:2", "cap:3"]}
        done = conflict_sched.sweep(saved.scenario, vary, workers=1, **options)
        return done.means()["mean"].tolist()

    # The call that stored it named no rule for retries.
    unnamed = {"jobs.retry": None}
    woken = means(overrides={"jobs.retry": "wake"})
    assert woken != pytest.approx(saved.means()["mean"].tolist())
    assert means(overrides=unnamed, out=".") == woken
    assert Sweep.load(".").scenario["jobs"]["retry"] == "wake"
    assert means(out=".") == pytest.approx(saved.means()["mean"].tolist())


def test_priorities_that_were_stored_as_a_resource_are_priorities():
    workload = conflict_sched.workload.load(QUEUES / "priority-as-resource.parquet")
    assert (workload.resources, workload.priority.tolist()) == (("cpu", "memory"), [1, 5])


def test_a_stored_fraction_opens_but_is_not_taken_for_a_priority():
    with pytest.warns(UserWarning, match=r"priority is '1\.5'.*no priorities"):
        workload = conflict_sched.workload.load(QUEUES / "priority-with-fraction.parquet")
    assert workload.jobs["given_priority"].tolist() == [1.5, 5]
    with pytest.raises(InputError, match="needs priorities"):
        conflict_sched.run(None, {"schedulers.queue": "priority"}, workload=workload)


def test_a_stored_column_does_not_take_on_a_later_meaning():
    with pytest.warns(UserWarning, match="kept as .*given_spread, given_parallelism"):
        workload = conflict_sched.workload.load(QUEUES / "later-meanings.parquet")
    assert workload.resources == ("cpu", "memory", "given_parallelism")
    jobs = conflict_sched.run({"schedulers.sizing": "max"}, workload=workload).jobs
    assert jobs[["containers", "given_spread"]].to_numpy().tolist() == [[4, "wide"], [4, "narrow"]]


def test_an_imported_trace_has_its_production_tier():
    workload = conflict_sched.workload.load(QUEUES / "google-2019.parquet")
    result = conflict_sched.run(None, {"commit.preempt": "borg"}, workload=workload)
    assert result.scenario["commit"]["production_priority"] == 120
