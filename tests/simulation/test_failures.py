"""Worked cases and closed forms for machines that fail."""

import math

import pytest

from conflict_sched.errors import InputError
from tests.simulation.cells import job, rows, simulate

CONTAINER = ("start_time", "end_time", "machine")


def cost(result):
    return tuple(
        result.summary[key] for key in ("machine_failures", "lost_containers", "lost_work")
    )


def test_a_lost_container_keeps_its_finished_tasks_and_starts_the_running_one_again():
    changes = {"schedulers.sizing": "min"}
    result = simulate([job(0, [3, 10, 2])], [1, 1], changes, events=[(8, 0, False)])
    assert rows(result.containers, *CONTAINER) == [(1, 8, 0), (9, 9 + 10 + 2, 1)]
    assert cost(result) == (1, 1, 8 - 4)


@pytest.mark.parametrize(
    ("tasks", "containers"),
    [
        ("split", [(1, 5, 1), (1, 16, 0), (6, 16, 2)]),
        ("pull", [(1, 5, 1), (1, 15, 0)]),  # the idle survivor takes the task at once
    ],
)
def test_who_runs_a_lost_task(tasks, containers):
    result = simulate([job(0, [2, 10])], [1, 1, 1], {"jobs.tasks": tasks}, events=[(5, 1, False)])
    assert rows(result.containers, *CONTAINER) == containers
    assert cost(result) == (1, 1, 4)


def test_an_idle_container_is_not_replaced():
    result = simulate([job(0, [2, 10])], [1, 1, 1], events=[(5, 0, False)])
    assert rows(result.containers, *CONTAINER) == [(1, 5, 0), (1, 11, 1)]
    assert cost(result) == (1, 1, 0)


def test_a_gang_starts_again_from_nothing():
    result = simulate([job(0, [2, 10], gang=True)], [1, 1, 1], events=[(5, 1, False)])
    assert rows(result.containers, *CONTAINER) == [(1, 5, 0), (1, 5, 1), (6, 16, 0), (6, 16, 2)]
    assert cost(result) == (1, 2, 2 + 4)


def test_a_gang_claims_again_the_containers_that_it_had_given_back():
    changes, events = {"jobs.release": "container"}, [(5, 1, False)]
    result = simulate([job(0, [2, 10], gang=True)], [1, 1, 1], changes, events)
    assert rows(result.containers, *CONTAINER) == [(1, 3, 0), (1, 5, 1), (6, 8, 0), (6, 16, 2)]


def test_work_that_ends_as_its_machine_fails_is_done():
    result = simulate([job(0, [4]), job(20)], [1, 1], events=[(5, 0, False)])
    assert result.jobs["finish_time"][0] == 5
    assert cost(result) == (1, 0, 0)


def test_a_claim_on_a_machine_that_has_gone_is_a_conflict_with_no_winner():
    result = simulate([job()], [1, 1], events=[(0.5, 0, False)])
    assert rows(result.conflicts, "time", "machine", "cause") == [(1, 0, "machine_down")]
    assert result.conflicts["winner"].isna().all()
    assert rows(result.containers, *CONTAINER) == [(3, 13, 1)]


def test_a_job_waits_however_long_for_a_machine_that_is_due_back():
    result = simulate([job()], [1], events=[(5, 0, False), (100_000, 0, True)])
    assert 100_000 < result.jobs["placed_time"][0] <= 100_062


def test_only_failures_within_the_measured_span_are_counted():
    # The first job is lost in the warm-up. The last failure comes after the second has ended.
    events = [(5, 0, False), (6, 0, True), (105, 1, False), (170, 0, False)]
    changes = {"workload.warmup": 50.0, "jobs.tasks": "pull"}
    result = simulate([job(), job(100, [65, 1], cpu=2)], [2, 1], changes, events=events)
    assert result.summary["span"] == 167 - 50
    assert cost(result) == (1, 0, 0)


def test_a_trace_of_failures_needs_machine_events():
    with pytest.raises(InputError, match="no machine events"):
        simulate([job()], [1], {"failures.trace": True})


def test_random_failures_follow_the_closed_forms():
    # With a mean uptime of 100 s, a task of 100 s is lost e - 1 times, and costs 100 (e - 1) s.
    changes = {"failures.rate": 864.0, "failures.downtime": 25.0, "schedulers.job_time": 0.0}
    count = 4000
    result = simulate([job(10.0 * n, [100]) for n in range(count)], [1] * 100, changes)
    assert result.summary["lost_containers"] / count == pytest.approx(math.e - 1, rel=0.06)
    assert result.summary["lost_work"] / count == pytest.approx(100 * (math.e - 2), rel=0.06)
    events = result.tables["machine_events"]
    lasted = events.groupby("machine")["time"].diff()
    assert lasted[events["up"]].mean() == pytest.approx(25, rel=0.02)
    assert lasted[~events["up"]].mean() == pytest.approx(100, rel=0.02)
