"""What version 1 of each format stored must open, and mean the same, in every later release."""

from pathlib import Path

import pytest

import conflict_sched
from conflict_sched import Comparison, EmpiricalGame, Result, Sweep

V1 = Path(__file__).parent / "saved" / "v1"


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
