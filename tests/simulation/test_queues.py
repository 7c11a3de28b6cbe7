"""Queues and waking, against another simulator's start times and against worked cases."""

import json
import random

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched.engine.running import simulate as run_loaded
from conflict_sched.errors import InputError, RunError
from conflict_sched.scenario.loading import load_scenario
from tests.simulation.cells import PLAIN, job, simulate, workload

FREE = {"schedulers.count": 1, "schedulers.job_time": 0.0, "schedulers.container_time": 0.0}
INSTANT = {"schedulers.job_time": 0.0}
CASES = [
    *(
        f"{kind}-load{load}"
        for kind in ("fcfs", "easy-exact", "easy-over")
        for load in (70, 90, 110)
    ),
    *("easy-worked", "easy-over-ties"),
]


def replay(path, **keys):
    result = conflict_sched.run({"workload.format": "swf", "workload.path": path, **FREE, **keys})
    assert result.audit() == []
    return result


def gang(submit, width, seconds, estimate=None, **more):
    return job(submit, [seconds] * width, gang=True, estimate=estimate or seconds, **more)


def starts(jobs, machines, queue, **keys):
    settings = INSTANT | {"schedulers.queue": queue} | keys
    return simulate(jobs, machines, settings).jobs["start_time"].tolist()


@pytest.mark.parametrize("name", CASES)
def test_every_start_time_is_that_of_pyss(shared, name):
    folder = shared(f"cases/backfill/{name}")
    result = replay(folder / "workload.swf", **{"schedulers.queue": name[:4]})
    expected = pd.read_csv(folder / "expected.csv", index_col="job")
    found = result.jobs.set_index("job_id")["start_time"].sort_index()
    assert found.tolist() == expected.get("start_one_pass", expected["start"]).tolist()
    assert (
        result.summary["machines"] <= json.loads((folder / "case.json").read_text())["processors"]
    )


@pytest.mark.parametrize("queue", ["fcfs", "easy"])
def test_a_wide_gang_does_not_starve(shared, queue):
    jobs = replay(shared("faults/wide-gang-starves/log.swf"), **{"schedulers.queue": queue}).jobs
    assert jobs["start_time"][1] - jobs["submit_time"][1] == 99


@pytest.mark.parametrize("keys", [{}, {"schedulers.queue": "fcfs"}, {"schedulers.queue": "easy"}])
def test_a_newer_job_does_not_overtake_its_twin(shared, keys):
    assert (
        replay(shared("faults/newer-job-overtakes/log.swf"), **keys).jobs["start_time"][1] == 1000
    )


@pytest.mark.parametrize("queue", ["fcfs", "easy"])
def test_a_job_that_its_scheduler_puts_off_blocks_nobody(queue):
    def not_before_fifty(job, view):
        is_early = job["job_id"] == 0 and view.now < 50
        return conflict_sched.Later(50 - view.now) if is_early else 1

    keys = INSTANT | {"schedulers.queue": queue, "schedulers.sizing": not_before_fifty}
    assert simulate([job(0), job(1)], [1], keys).jobs["start_time"].tolist() == [50, 1]


def easy_by_the_book(jobs, processors):
    """Lifka's rule on one pool, with a pass after all the events of an instant."""
    start, waiting, running, coming = {}, [], [], list(range(len(jobs)))
    while coming or waiting:
        ends = [start[i] + jobs[i]["duration"] for i in running]
        now = min(ends + [jobs[i]["submit_time"] for i in coming[:1]])
        running = [i for i, end in zip(running, ends, strict=True) if end > now]
        while coming and jobs[coming[0]]["submit_time"] <= now:
            waiting.append(coming.pop(0))
        for i in list(waiting):
            width, head = jobs[i]["tasks"], jobs[waiting[0]]["tasks"]
            due = [(start[r] + jobs[r]["estimate"], jobs[r]["tasks"]) for r in running]
            free = {t: processors - sum(n for end, n in due if end > t) for t in [now, *dict(due)]}
            shadow = min(t for t in free if free[t] >= head)
            harmless = now + jobs[i]["estimate"] <= shadow or width <= free[shadow] - head
            if width <= free[now] and (i == waiting[0] or harmless):
                start[i] = now
                waiting.remove(i)
                running.append(i)
    return [start[i] for i in range(len(jobs))]


@pytest.mark.parametrize("seed", range(30))
def test_easy_follows_its_definition_whether_or_not_the_cell_is_one_pool(seed):
    draw, jobs = random.Random(seed), []
    for time in sorted(draw.choices(range(200), k=40)):
        seconds = draw.randint(1, 60)
        jobs.append(
            gang(time, draw.choice([1, 1, 2, 3, 5, 8]), seconds, seconds * draw.randint(1, 3))
        )
    expected = easy_by_the_book(jobs, 8)
    assert starts(jobs, [4, 2, 2], "easy") == expected
    # Memory that never binds makes the shapes differ, so each machine is reckoned with.
    jobs = [one | {"memory": 0.001} for one in jobs[:-1]] + [gang(10**5, 1, 1) | {"memory": 0.5}]
    assert starts(jobs, [4, 2, 2], "easy")[:-1] == easy_by_the_book(jobs, 8)[:-1]


def test_a_backfilled_job_never_takes_the_only_machine_that_suits_the_head():
    jobs = [gang(0, 1, 100, cpu=3), gang(1, 1, 10, cpu=4), gang(2, 1, 500), gang(3, 1, 50)]
    assert starts(jobs, [4, 1], "easy") == [0, 100, 2, 3]


def test_a_reservation_binds_only_its_own_scheduler():
    jobs = [gang(0, 1, 100), gang(1, 2, 10), gang(2, 1, 500), gang(3, 1, 500, scheduler="b")]
    assert starts(jobs, [2], "easy") == [0, 503, 513, 3]


WAITERS = [
    gang(0, 1, 10, priority=0, owner="ann"),
    gang(0, 1, 1000, priority=0, owner="ann"),
    gang(1, 1, 30, priority=1, owner="ann"),
    gang(2, 1, 20, priority=5, owner="ann"),
    gang(3, 1, 10, priority=1, owner="bo"),
]


@pytest.mark.parametrize(
    ("queue", "expected"),
    [
        ("fcfs", [10, 40, 60]),
        ("priority", [30, 10, 60]),
        ("shortest", [40, 20, 10]),
        ("fair", [20, 50, 10]),
        (lambda job, now: -job.submit_time, [40, 20, 10]),
    ],
)
def test_the_queue_decides_who_gets_released_room(queue, expected):
    assert starts(WAITERS, [2], queue)[2:] == expected


def test_the_queue_decides_whom_a_busy_scheduler_takes_next():
    jobs = [job(0, [1], priority=p, owner=o) for p, o in zip([0, 2, 1], "aab", strict=True)]
    slow = {"schedulers.job_time": 0.25}
    assert starts(jobs, [9], "priority", **slow) == [0.75, 0.25, 0.5]
    assert starts(jobs, [9], "fair", **slow) == [0.25, 0.75, 0.5]


def test_bad_queues_are_named():
    with pytest.raises(InputError, match="owner column"):
        starts([job()], [1], "fair")
    with pytest.raises(InputError, match=r"unknown queue policy 'eazy'.*easy"):
        starts([job()], [1], "eazy")
    with pytest.raises(RunError, match=r"queue policy .* failed on job 0"):
        starts([job()], [1], lambda job, now: "first")


def backlog(count):
    draw = random.Random(count)
    return workload(
        [job(0, [draw.uniform(50, 150)] * draw.randint(1, 3)) for _ in range(count)], [4] * 4
    )


@pytest.mark.parametrize("more", [{}, {"schedulers.refresh": 30.0}, {"schedulers.sizing": "nash"}])
def test_under_wake_attempts_grow_with_the_backlog_and_not_its_square(more):
    settings = PLAIN | INSTANT | {"jobs.retry": "wake"} | more
    few, many = (conflict_sched.run(settings, workload=backlog(n)).summary for n in (200, 2000))
    assert many["finished_jobs"] == 2000
    assert many["attempts"] <= 12 * few["attempts"]


@pytest.mark.parametrize("architecture", ["shared", "offers"])
def test_a_sweep_keeps_no_row_for_most_fruitless_attempts_and_has_the_same_summary(architecture):
    keys = {"schedulers.job_time": 0.001, "commit.architecture": architecture}
    keys["jobs.retry"] = "backoff"
    given = workload([job(0, [200.0], cpu=2) for _ in range(400)], [3])
    whole, lean = (run_loaded(load_scenario(PLAIN | keys), given, lean) for lean in (False, True))
    assert len(lean.attempts) < len(whole.attempts) / 2
    for name, value in whole.summary.items():
        if isinstance(value, int | float):
            assert lean.summary[name] == pytest.approx(value), name
    np.testing.assert_allclose(lean.jobs["queue_time"], whole.jobs["queue_time"])


def test_the_audit_sees_a_job_that_overtook():
    result = simulate(WAITERS, [2], {"schedulers.queue": "shortest"})
    result.scenario["schedulers"]["queue"] = "fcfs"
    assert "before an older job" in result.audit()[0]
