"""A job's phases and resizes in runs that are worked out by hand. A decision takes one second."""

from pathlib import Path

import pandas as pd
import pytest

import conflict_sched
from tests.simulation.cells import job, simulate

WAKE = {"jobs.retry": "wake"}


def not_before_a_minute(job, view):
    return conflict_sched.Later(59) if view.now < 60 else job.tasks


def by_the_room(job, view):
    return 2 if view.now < 30 else 4


#: Jobs, machines, keys and machine events, and then the phases of the job that waits.
CASES = {
    # It is refused at 3, and granted when the next period has begun.
    "quota": (
        [job(0, [900], owner="x"), job(2, [900], owner="x")],
        [4],
        {"quota.period": 3600.0, "quota.default.cpu_hours": 0.3},
        None,
        {"deciding": 1, "held by a quota": 3598, "running": 900},
    ),
    "later": (
        [job()],
        [1],
        {"schedulers.sizing": not_before_a_minute},
        None,
        {"deciding": 1, "put off by its scheduler": 60, "running": 10},
    ),
    # Its claim queues on the machine from 3 until 101.
    "apollo": (
        [job(0, [100]), job(2)],
        [1],
        {"commit.architecture": "apollo"},
        None,
        {"deciding": 1, "waiting for claims to start": 98, "running": 10},
    ),
    # One container starts at 3, and the job tries for the other at 4, 6 and 9.
    "split": (
        [job(0, [7.5]), job(2, [50, 50])],
        [2],
        {},
        None,
        {"deciding": 1, "waiting for room": 7, "running": 50},
    ),
    # It starts on one container at 3, and its second takes the other task at 10.
    "pull": (
        [job(0, [7.5]), job(2, [50, 50])],
        [2],
        {"jobs.tasks": "pull"},
        None,
        {"deciding": 1, "running": 57},
    ),
    # It runs from 1 to 30, is placed on the other machine by 31, and starts afresh.
    "failure": (
        [job(0, [100])],
        [1, 1],
        WAKE,
        [(30, 0, False)],
        {"deciding": 2, "running": 129},
    ),
    # It runs from 1 to 21, decides until 22, sleeps until 31, and is placed by 32.
    "eviction": (
        [job(0, [100], priority=0), job(20, priority=1)],
        [1],
        WAKE | {"commit.preempt": "kubernetes"},
        None,
        {"deciding": 2, "waiting for room": 10, "running": 120},
    ),
    # The head starts at 102. The last job is decided by 103, sleeps until 112 and starts at 113.
    "fcfs": (
        [job(0, [100]), job(2, cpu=2), job(4)],
        [2],
        {"schedulers.queue": "fcfs"},
        None,
        {"queue": 98, "deciding": 1, "waiting for room": 10, "running": 10},
    ),
}


def run(name):
    return simulate(*CASES[name][:4])


@pytest.mark.parametrize("name", CASES)
def test_time_is_put_down_to_its_real_reason(name):
    result = run(name)
    explanation = result.explain(0 if name == "eviction" else result.jobs["job_id"].max())
    times = explanation.times
    assert times[times > 0].to_dict() == CASES[name][4]
    assert {"queue", "deciding", "conflicts", "waiting for room", "running"} <= set(times.index)
    assert times.sum() == explanation.job["response_time"]
    assert explanation.resizes.empty


def test_a_claim_that_queues_is_waited_for_while_apollo_tries_to_duplicate_it():
    keys = {"commit.architecture": "apollo", "jobs.tasks": "split", "jobs.release": "job"}
    result = simulate([job(0, [100]), job(2, [10, 10])], [2], keys)
    assert result.jobs["attempts"][1] > 1
    times = result.explain(1).times
    assert times[times > 0].tolist() == [1, 98, 10]
    assert times["waiting for claims to start"] == 98


def test_a_head_that_is_displaced_waits_in_the_queue():
    jobs = [job(0, [100], priority=9), job(2, priority=0), job(20, priority=1)]
    result = simulate(jobs, [1], {"schedulers.queue": "fcfs", "commit.preempt": "kubernetes"})
    # The third job is the head from its arrival until it starts.
    assert result.explain(1).times["queue"] == result.jobs["start_time"][2] - 20 == 82


def test_an_elastic_job_runs_while_it_is_resized():
    jobs = [job(0, [39], cpu=2), job(2, [100] * 12)]
    explanation = simulate(
        jobs, [4], {"jobs.elastic": True, "schedulers.sizing": by_the_room}
    ).explain(1)
    # The first job ends at 40. A second later the other is due for a decision, which takes another.
    assert explanation.resizes.to_numpy().tolist()[0] == [42, 2, 4]
    assert explanation.times["running"] == explanation.job["response_time"] - 1
    assert "42.00     2   4" in str(explanation)
    (line,) = explanation.plot().axes[1].lines
    assert line.get_xydata()[:2].tolist() == [[3, 2], [42, 4]]


@pytest.mark.parametrize("name", CASES)
def test_a_folder_without_reasons_is_given_them(name, tmp_path):
    result, file = run(name), tmp_path / "run" / "attempts.parquet"
    result.save(file.parent)
    pd.read_parquet(file).drop(columns="wait_reason").to_parquet(file)
    loaded = conflict_sched.Result.load(file.parent)
    pd.testing.assert_series_equal(loaded.attempts["wait_reason"], result.attempts["wait_reason"])


def test_a_run_of_the_first_release_is_explained():
    result = conflict_sched.Result.load(Path(__file__).parents[1] / "saved" / "v1" / "run")
    serve = result.attempts.query("job_id == 'serve'")
    assert serve["wait_reason"].fillna("").tolist()[:2] == ["conflict", "conflict"]
    assert result.explain("serve").times[["deciding", "running"]].tolist() == [4, 10]
