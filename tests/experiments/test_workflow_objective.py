"""Where jobs form workflows, experiments go by the workflows' response time."""

import pandas as pd
import pytest

import conflict_sched
from conflict_sched.experiments.league.scenarios import choose
from conflict_sched.experiments.report.report import write_report

METRIC = "mean_workflow_response_time"


@pytest.fixture
def scenario(tmp_path):
    """Workflows a and b have a short stage and a long one. Both stages of c fit no machine."""
    jobs = {"job_id": range(6), "workflow": [*"aabbcc"], "duration": [1, 10, 1, 30, 1, 1]}
    jobs |= {"cpu": [1, 1, 1, 1, 99, 99], "scheduler": ["s0", "s0", "s1", "s1", "s0", "s0"]}
    jobs |= {"submit_time": [0, 0, 100, 100, 200, 200], "tasks": 2, "memory": 1}
    pd.DataFrame(jobs).to_csv(tmp_path / "jobs.csv", index=False)
    return {
        "workload": {"format": "jobs", "path": str(tmp_path / "jobs.csv")},
        "cluster": {"machines": 1, "cpu": 8, "memory": 8},
        "schedulers": {"job_time": 0.0, "container_time": 0.0},
    }


def test_comparisons_and_sweeps(scenario, tmp_path):
    options = {"vary": {"schedulers.sizing": ["min", "max"]}, "seeds": 1, "workers": 1}
    comparison = conflict_sched.compare(scenario, **options, out=tmp_path / "compared")
    sweep = conflict_sched.sweep(scenario, **options)
    for table in (comparison.table, sweep.means()):
        assert table[["mean", "unfinished_workflows"]].to_numpy().tolist() == [[40, 1], [20, 1]]
    assert "workflow stretch" in str(comparison)
    assert "unfinished workflows" in str(sweep)
    assert "workflows that finished" in write_report(str(tmp_path / "compared")).read_text()


def test_the_league(scenario):
    (row,) = conflict_sched.league("min", {"own": scenario}, seeds=1, workers=1).table.itertuples()
    assert (row.metric, row.score, row.ratio, row.unfinished_workflows) == (METRIC, 40, 2, 1)


def test_the_game(scenario, tmp_path):
    game = conflict_sched.empirical_game(
        scenario, ["min", "max"], seeds=1, fresh_seeds=5, workers=1
    )
    runs = game.runs[game.runs["sizing"] == "max"].groupby("scheduler")
    figures = runs[["mean_response_time", "mean_containers", "unfinished_jobs"]].mean()
    assert figures.to_numpy().tolist() == [[10, 4, 1], [30, 4, 0]]
    game.save(tmp_path / "game")
    for text in (str(game), str(type(game).load(tmp_path / "game"))):
        assert "unfinished workflows" in text
        assert "s per workflow" in text
        assert "per job" not in text
    assert game.plot().axes[0].get_ylabel() == "mean workflow response time (s)"


def test_the_league_takes_an_example_by_name():
    assert choose("stages", [])["stages"].scenario.workload.workflows == 300


def test_a_warm_up_leaves_out_whole_workflows(scenario):
    path = scenario["workload"]["path"]
    pd.read_csv(path).assign(submit_time=[0, 60, 100, 100, 200, 200]).to_csv(path, index=False)
    result = conflict_sched.run(scenario, overrides={"workload.warmup": 50})
    assert result.jobs["measured"].tolist() == [False] * 2 + [True] * 4
    assert result.summary["workflows"] == 2
    assert result.audit() == []
