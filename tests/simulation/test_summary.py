"""Every figure of the summary, on one run that is small enough to work out by hand.

    job  scheduler  submitted  decided          runs            CPUs  response
    0    a          0          0-1              1-11 and 1-5    2 x 1  11
    1    a          0          1-2              2-20            2      20
    2    b          0.5        0.5-1.5, 2.5-3.5 3.5-7.5         2      7
    3    b          4          never: it is too big

Job 2 first plans on machine 0, where job 0 then takes the room.
"""

import math

import pytest

from tests.simulation.cells import job, simulate

JOBS = [
    job(0, [10, 4], deadline=11),
    job(0, [18], cpu=2, memory=3, deadline=19),
    job(0.5, [4], cpu=2, scheduler="b", deadline=math.nan),
    job(4, [1], cpu=9, scheduler="b", deadline=1000),
]
MACHINES = [{"cpu": 2, "memory": 2}, {"cpu": 8, "memory": 4}]


def differences(summary, expected):
    return {key: summary[key] for key in expected if summary[key] != pytest.approx(expected[key])}


def test_the_figures_of_the_whole_run():
    expected = {
        "jobs": 4,
        "tasks": 5,
        "finished_jobs": 3,
        "unfinished_jobs": 1,
        "unschedulable_jobs": 1,
        "mean_response_time": (11 + 20 + 7) / 3,
        "p50_response_time": 11,
        "p90_response_time": 11 + 0.8 * 9,  # interpolated between ranks
        "p99_response_time": 11 + 0.98 * 9,
        "mean_wait": (0 + 1 + 0) / 3,
        "mean_containers": (2 + 1 + 1) / 3,
        "missed_deadlines": 2,  # job 0 is just in time, and job 3 never finishes
        "attempts": 4,
        "conflicts": 1,
        "conflict_fraction": 1 / 3,
        "span": 20,
        "busyness": 4 / (2 * 20),
        "utilisation": (2 * 10 + 2 * 18 + 2 * 4) / (10 * 20),
        "utilisation_by_resource": {"cpu": 64 / 200, "memory": 3 * 18 / (6 * 20)},
        "utilisation_during_arrivals": (2 * 3 + 2 * 2 + 2 * 0.5) / (10 * 4),
        "held_idle": (11 - 5) / (10 * 20),
    }
    assert differences(simulate(JOBS, MACHINES).summary, expected) == {}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a", {"finished_jobs": 2, "mean_response_time": 15.5, "mean_wait": 0.5, "conflicts": 0}),
        ("b", {"unfinished_jobs": 1, "mean_response_time": 7, "conflict_fraction": 1}),
    ],
)
def test_the_figures_of_each_scheduler(name, expected):
    own = simulate(JOBS, MACHINES).summary["schedulers"][name]
    assert differences(own, expected | {"busyness": 2 / 20, "missed_deadlines": 1}) == {}


def test_jobs_of_the_warm_up_count_only_for_the_capacity_that_they_hold():
    expected = {
        "jobs": 2,
        "mean_response_time": 7,
        "mean_wait": 0,
        "missed_deadlines": 1,
        "attempts": 2,
        "conflict_fraction": 1,
        "span": 19.5,
        "utilisation": 64 / (10 * 19.5),
    }
    assert differences(simulate(JOBS, MACHINES, {"workload.warmup": 0.5}).summary, expected) == {}


def test_utilisation_leaves_out_what_was_held_before_the_warm_up_ended():
    summary = simulate(JOBS, MACHINES, {"workload.warmup": 4.0}).summary
    assert summary["utilisation"] == pytest.approx((2 * 7 + 2 * 16 + 2 * 3.5) / (10 * 16))


def test_the_figures_do_not_depend_on_when_the_first_job_comes():
    times = ("submit_time", "deadline")
    later = [one | {key: one[key] + 1000 for key in times} for one in JOBS]
    assert simulate(later, MACHINES).summary == simulate(JOBS, MACHINES).summary
