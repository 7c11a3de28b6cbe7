"""`explain`: a job's phases against hand-worked runs, and its game against the run's own record."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import conflict_sched
from conflict_sched.cli import app
from tests.in_process import SMALL, crowded

NASH = SMALL | {"schedulers.sizing": "nash"}


def test_a_lost_race_and_the_wait_after_it_are_told_apart():
    jobs = pd.DataFrame({"job_id": ["won", "lost"], "scheduler": ["s0", "s1"], "duration": 10})
    workload = conflict_sched.workload.from_pandas(
        jobs.assign(submit_time=0, tasks=1, cpu=1, memory=1),
        pd.DataFrame({"cpu": [1], "memory": 1}),
    )
    keys = {"schedulers": {"sizing": "max", "job_time": 2.0, "container_time": 0.0}}
    keys["jobs"] = {"retry": "backoff"}
    explanation = conflict_sched.run(keys, workload=workload).explain("lost")
    # It decides at 0, loses at 2, finds no room at 3, 6 and 10, and decides again from 16 to 18.
    assert explanation.times.tolist() == [0, 2, 3, 13, 10]
    assert "the rule max" in str(explanation)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"failures.rate": 300.0, "failures.downtime": 5.0},
        {"jobs.tasks": "pull", "workload.deadline_factor": 3.0},
        *({"commit.architecture": name} for name in ("monolithic", "offers", "apollo")),
    ],
)
def test_phases_add_up_and_the_cheapest_size_is_the_one_that_ran(change):
    result, games = conflict_sched.run(NASH, change, workload=crowded()), 0
    for job in result.jobs.iloc[::6].itertuples():
        explanation = result.explain(job.job_id)
        assert explanation.times.min() >= 0
        assert explanation.times.sum() == pytest.approx(job.response_time)
        if (
            len(explanation.costs)
            and not result.attempts.query("job_id == @job.job_id").cycle.any()
        ):
            assert explanation.costs["cost"].idxmin() == job.containers
            assert explanation.players["job_id"].iloc[0] == job.job_id
            games += 1
    assert games > 5


def test_the_costs_follow_from_the_setting_by_the_manuals_formulas():
    result = conflict_sched.run(NASH, workload=crowded())
    job = result.jobs.query("tasks > 6").iloc[5]
    explanation = result.explain(job["job_id"])
    own, given = explanation.players.iloc[0], explanation.setting
    costs = explanation.costs.loc[: min(own["slots"], 0.8 / given["share"])]
    k, waves = costs.index, np.ceil(own["tasks"] / costs.index)
    spread = given["dispersion"] * np.sqrt(waves * 2 * np.log(k))
    assert costs["run_time"].to_numpy() == pytest.approx(own["duration"] * (waves + spread))

    def crowding(x):
        return 1 / (1 - x)

    held = (costs["retrying"] + costs["run_time"]).to_numpy()
    added = crowding(given["taken"] + k * given["share"]) - crowding(given["taken"])
    room = given["price"] / (1 / held + 1 / given["horizon"]) * added
    assert costs["room"].to_numpy() == pytest.approx(room)


def test_a_saved_run_is_explained_only_by_the_workload_that_it_ran(tmp_path):
    result = conflict_sched.run(NASH, workload=crowded(), out=tmp_path / "run")
    job = result.attempts.dropna(subset="regret").query("accepted > 0")["job_id"].iloc[8]
    loaded = conflict_sched.Result.load(tmp_path / "run")
    assert "cannot be repeated" in loaded.explain(job).note
    assert "other decisions" in loaded.explain(job, workload=crowded(seed=1)).note
    assert str(loaded.explain(job, workload=crowded())) == str(result.explain(job))


def test_the_command_prints_and_plots(tmp_path):
    result = conflict_sched.run({"workload.jobs": 60}, out=tmp_path / "run")
    job = str(result.jobs["job_id"][result.jobs["tasks"].idxmax()])
    arguments = ["explain", str(tmp_path / "run"), job, "--plot", str(tmp_path / "job.pdf")]
    assert "<- chosen" in CliRunner().invoke(app, arguments, catch_exceptions=False).output
    assert (tmp_path / "job.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(conflict_sched.InputError, match="no job 'x'"):
        result.explain("x")


@pytest.mark.parametrize("column", ["duration", "estimate", "memory"])
def test_a_game_is_not_shown_after_the_jobs_file_is_edited(tmp_path, column):
    """The edit is too small to change the job's size, but it does change the game."""
    jobs, file = crowded(30).jobs.assign(estimate=20.0), tmp_path / "jobs.csv"
    jobs = jobs[["job_id", "submit_time", "tasks", "duration", "estimate", "cpu", "memory"]]
    jobs.to_csv(file, index=False)
    keys = NASH | {"workload.format": "jobs", "workload.path": file}
    result = conflict_sched.run(keys, out=tmp_path / "run")
    job = result.attempts.dropna(subset="regret")["job_id"].iloc[0]
    loaded = conflict_sched.Result.load(tmp_path / "run")
    assert len(loaded.explain(job).costs)
    jobs.assign(**{column: jobs[column] * 1.001}).to_csv(file, index=False)
    explanation = loaded.explain(job)
    assert explanation.costs.empty and "has changed since" in explanation.note
    assert len(result.explain(job).costs)
