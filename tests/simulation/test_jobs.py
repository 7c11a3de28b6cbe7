"""Worked cases of the [jobs] settings, of decision times and of job classes."""

import pytest

from tests.simulation.cells import job, rows, simulate


def spans(result, job_id=0):
    return rows(result.containers.query(f"job_id == {job_id}"), "start_time", "end_time")


def answers(result, job_id):
    return result.attempts.query(f"job_id == {job_id}")["end_time"].tolist()


@pytest.mark.parametrize(
    ("tasks", "release", "ends", "idle"),
    [
        ("split", "job", [12, 12], 8),  # 8 + 3 on one container, 2 + 1 on the other
        ("split", "container", [4, 12], 0),
        ("pull", "job", [9, 9], 2),  # 8 on one, 2 + 3 + 1 on the other
        ("pull", "container", [7, 9], 0),
    ],
)
def test_four_tasks_on_two_containers(tasks, release, ends, idle):
    changes = {"schedulers.sizing": "cap:2", "jobs.tasks": tasks, "jobs.release": release}
    result = simulate([job(0, [8, 2, 3, 1])], [4], changes)
    assert spans(result) == [(1, end) for end in ends]
    assert rows(result.jobs, "containers", "finish_time", "idle_time") == [(2, ends[-1], idle)]


@pytest.mark.parametrize("tasks", ["split", "pull"])
def test_equal_tasks_run_in_waves(tasks):
    changes = {"schedulers.sizing": "cap:2", "jobs.tasks": tasks, "jobs.release": "container"}
    assert spans(simulate([job(0, [10] * 5)], [4], changes)) == [(1, 21), (1, 31)]


@pytest.mark.parametrize(("tasks", "expected"), [("split", [(1, 8), (5, 8)]), ("pull", [(1, 7)])])
def test_a_late_container_is_a_straggler_or_lapses(tasks, expected):
    # Job 1 has the other slot from 1 to 4. Job 0 looks again at 2, in vain, and at 4.
    jobs = [job(0, [3, 3], scheduler="b"), job(0, [3])]
    assert spans(simulate(jobs, [2], {"jobs.tasks": tasks})) == expected


def test_a_decision_counts_only_the_containers_still_unplaced():
    jobs = [job(0, [100], scheduler="b"), job(2, [100] * 6)]
    result = simulate(jobs, [5], {"schedulers.container_time": 0.5})
    # 1 + 6 / 2 seconds, a second's wait, and 1 + 2 / 2 seconds.
    attempts = rows(result.attempts, "start_time", "end_time", "requested", "accepted")
    assert attempts[1:3] == [(2, 6, 6, 4), (7, 9, 2, 0)]


def test_backoff_doubles_up_to_a_minute():
    changes = {"schedulers.job_time": 0.0, "jobs.retry": "backoff"}
    result = simulate([job(0, [200]), job(1, [1])], [1], changes)
    assert answers(result, 1) == [1, 2, 4, 8, 16, 32, 64, 124, 184, 244]


def test_out_of_patience_the_containers_take_the_unplaced_tasks_in_turn():
    changes = {"jobs.patience": 2, "jobs.release": "container"}
    result = simulate([job(0, [99]), job(0, [20, 30, 1, 2, 4])], [3], changes)
    assert answers(result, 1) == [2, 4, 6]
    assert spans(result, 1) == [(2, 2 + 20 + 1 + 4), (2, 2 + 30 + 2)]


def test_tasks_that_are_taken_over_start_no_earlier_than_that():
    result = simulate([job(0, [99]), job(0, [1, 7])], [2], {"jobs.patience": 3})
    assert answers(result, 1) == [2, 4, 6, 9]
    assert rows(result.jobs, "finish_time", "idle_time")[0] == (9 + 7, 9 - 3)


@pytest.mark.parametrize(
    "architecture", ["shared", "monolithic", "partitioned", "offers", "apollo"]
)
@pytest.mark.parametrize("retry", ["wake", "backoff"])
@pytest.mark.parametrize("sizing", ["max", "cap:5", lambda job, view: 99])
def test_a_job_does_not_wait_for_a_slot_that_cannot_exist(architecture, retry, sizing):
    keys = {"commit.architecture": architecture, "jobs.retry": retry, "schedulers.sizing": sizing}
    jobs = simulate([job(0, [10] * 5)], [4], keys).jobs
    assert jobs["finish_time"][0] - jobs["start_time"][0] == pytest.approx(20)


def test_nor_for_one_on_a_machine_that_it_may_not_use_or_that_is_gone_for_good():
    machines = [{"cpu": 4, "memory": 1, "labels": labels} for labels in ("zone=east", "")]
    assert simulate([job(0, [10] * 5, labels="zone=east")], machines).jobs["finish_time"][0] == 21
    gone, away = [(0, 1, False)], [(0, 1, False), (2, 1, True)]
    assert simulate([job(0, [10] * 5)], [4, 4], events=gone).jobs["finish_time"][0] == 21
    assert simulate([job(0, [10] * 5)], [4, 4], events=away).jobs["finish_time"][0] == 13


@pytest.mark.parametrize("architecture", ["shared", "apollo"])
def test_nor_once_a_machine_of_its_own_has_gone_for_good(architecture):
    keys = {"commit.architecture": architecture}
    result = simulate([job(0, [10] * 5)], [2, 2], keys, events=[(5, 1, False)])
    # The two containers that are left run their own tasks from 1 s, and then the other three.
    assert result.jobs["finish_time"][0] == 31


def test_nor_while_only_a_machine_that_it_cannot_use_is_due_back():
    events = [(0, 1, False), (0, 2, False), (15, 2, True)]
    result = simulate([job(0, [10] * 2, cpu=2)], [2, 2, 1], events=events)
    assert result.jobs["finish_time"][0] == 21


def test_omega_abandons_a_job_with_nothing_placed_at_attempt_101():
    changes = {"jobs.retry": "omega", "schedulers.job_time": 0.0}
    result = simulate([job(0, [500]), job(1, [1])], [1], changes)
    assert answers(result, 1) == list(range(1, 102))
    assert result.jobs["status"].tolist() == ["finished", "abandoned"]


@pytest.mark.parametrize(("duration", "released"), [(5, 1000), (2000, 2000)])
def test_omega_abandons_any_job_at_attempt_1001_and_lets_its_work_end(duration, released):
    changes = {"jobs.retry": "omega", "schedulers.job_time": 0.0}
    result = simulate([job(0, [duration] * 2)], [1], changes)
    assert rows(result.jobs, "status", "attempts") == [("abandoned", 1001)]
    assert spans(result) == [(0, released)]


def test_a_gang_holds_nothing_until_it_is_whole():
    result = simulate([job(0, [4], gang=False), job(0, [9, 9], gang=True)], [2])
    assert answers(result, 1) == [2, 6]
    assert spans(result, 1) == [(6, 15), (6, 15)]


def test_the_size_is_chosen_again_while_a_job_holds_nothing():
    # The base request of 9 tasks is 3. With the cell empty, global-cap:1 allows all 8 slots.
    jobs = [job(0, [2], cpu=8), job(0, [10] * 9)]
    result = simulate(jobs, [8], {"schedulers.sizing": "global-cap:1"})
    assert rows(result.attempts.query("job_id == 1"), "end_time", "containers") == [(2, 3), (4, 8)]


@pytest.mark.parametrize(
    ("architecture", "starts"), [("shared", [30, 1, 2]), ("monolithic", [30, 31, 32])]
)
def test_a_slow_service_decision_delays_batch_jobs_only_in_one_queue(architecture, starts):
    jobs = [job(job_class=name) for name in ("service", "batch", "batch")]
    changes = {
        "commit.architecture": architecture,
        "schedulers.count": 2,
        "schedulers.each.s1": {"job_class": "service", "job_time": 30.0},
    }
    jobs = [{key: one[key] for key in one if key != "scheduler"} for one in jobs]
    assert simulate(jobs, [4], changes).jobs["start_time"].tolist() == starts
