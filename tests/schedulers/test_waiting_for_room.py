"""`nash` and `patient` may put a job off until there is more room."""

import math

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched.game.stage.constants import CONSTANTS
from conflict_sched.workload import from_pandas

WIDE = {"tasks": 64, "duration": 1000, "submit_time": 1}
each_sizing = pytest.mark.parametrize("sizing", ["nash", "patient:1"])


@pytest.fixture
def free_room(monkeypatch):
    """With no price on room a job minds only its own time, which has closed forms."""
    monkeypatch.setitem(CONSTANTS, "price", 0.0)


def holder(slots=76, duration=100, **more):
    """A job that holds most of the cell's 80 slots from the start."""
    return {"tasks": slots, "duration": duration, "gang": True} | more


def run(jobs, sizing="nash", changes=None):
    plain = {"submit_time": 0, "scheduler": "s0", "cpu": 1, "memory": 1}
    table = pd.DataFrame([plain | {"job_id": index} | job for index, job in enumerate(jobs)])
    cell = pd.DataFrame({"count": [20], "cpu": 4, "memory": 4})
    result = conflict_sched.run(
        {"schedulers.sizing": sizing}, changes, workload=from_pandas(table, cell)
    )
    assert result.audit() == []
    return result


def waited(result):
    return result.attempts["put_off"].notna().any()


@each_sizing
@pytest.mark.parametrize("retry", ["wake", "backoff"])
def test_a_wide_job_waits_for_a_short_one_and_is_not_stranded(sizing, retry):
    job = run([holder(), WIDE], sizing, {"jobs.retry": retry}).jobs.iloc[1]
    assert job["containers"] == 64  # on the four free slots it would take 16,000 s
    assert 100 < job["start_time"] < 170


@each_sizing
def test_waiting_does_not_use_up_the_attempts_that_omega_allows(sizing):
    result = run([holder(duration=5000), WIDE], sizing, {"jobs.retry": "omega"})
    assert 0 < result.attempts["put_off"].count() <= 25
    assert result.summary["finished_jobs"] == 2


def test_nash_does_not_wait_for_room_that_comes_too_late(free_room):
    result = run([holder(duration=1e6), WIDE])
    assert not waited(result)
    assert result.jobs["response_time"][1] == pytest.approx(16_000, abs=1)


def test_nash_starts_in_the_end_if_the_room_that_it_expects_never_comes(free_room):
    result = run([holder(duration=1e8, estimate=100), WIDE | {"estimate": 1000}])
    assert waited(result)
    assert result.jobs["start_time"][1] < 16_000
    assert result.jobs["attempts"][1] < 100


def test_patient_waits_as_long_as_it_would_lose():
    # On 4 slots it needs 16 waves of 10 s, and on the idle cell one.
    job = run([holder(duration=1e6), WIDE | {"duration": 10}], "patient:1").jobs.iloc[1]
    assert job["containers"] == 4
    assert 150 <= job["start_time"] - 1 <= 1.25 * 150 + 1


@each_sizing
def test_nobody_waits_on_an_idle_cell(sizing):
    assert not waited(run([WIDE | {"tasks": 800}], sizing))


@each_sizing
def test_a_job_does_not_wait_for_containers_that_it_may_not_have(sizing, free_room):
    assert not waited(run([holder(), WIDE | {"parallelism": 4}], sizing))


@each_sizing
@pytest.mark.parametrize(
    ("changes", "column"),
    [({"schedulers.queue": "fcfs"}, {}), ({"jobs.drop": True}, {}), ({}, {"expires": 50})],
)
def test_a_job_does_not_wait_where_that_ends_it_or_holds_up_others(sizing, changes, column):
    result = run([holder(), WIDE | column], sizing, changes)
    assert not waited(result)
    assert result.summary["finished_jobs"] == 2


@pytest.mark.parametrize(
    "changes",
    [{"commit.architecture": "apollo"}, {"commit.preempt": "borg", "schedulers.queue": "priority"}],
)
def test_a_claim_that_succeeds_in_a_full_cell_does_not_strand_its_job(changes):
    early = [{"tasks": 1, "duration": 100, "priority": 0}] * 80
    job = run([*early, WIDE | {"submit_time": 20, "priority": 9}], changes=changes).jobs.iloc[-1]
    assert job["response_time"] < 2500


def test_the_cost_of_a_wait_is_the_manuals_formula(free_room):
    # The holder ends too late to be worth the wait, so the job's game is shown with that wait.
    jobs = [holder(40, 700), {"tasks": 80, "duration": 500, "submit_time": 1}]
    told = run(jobs).explain(1)
    setting, cost = told.setting, told.costs["cost"].min()
    delay = setting["wait_delay"]
    assert delay in [pytest.approx((cost - 500) / 2 / 4**step) for step in range(4)]
    # Nothing is released that soon, so it would ask for the same and only lose the delay.
    assert (setting["wait_freed"], setting["wait_size"]) == (0, 40)
    assert setting["wait_cost"] == pytest.approx(cost + delay + setting["job_time"])


def test_it_expects_less_of_the_released_room_the_more_jobs_want_it(free_room):
    def freed(others):
        blocked = [holder(80, 1, submit_time=0.5, scheduler="s1")] * others
        jobs = [holder(2, 2), holder(38, 1e6), *blocked, WIDE | {"tasks": 80}]
        setting = run(jobs).explain(len(jobs) - 1).setting
        return setting["unstarted"], setting["wait_freed"]

    for others in (0, 4):
        expected = 2 / (CONSTANTS["caution"] + math.sqrt(others))
        assert freed(others) == (others, pytest.approx(expected))


@pytest.mark.parametrize("seed", range(3))
def test_the_board_agrees_with_the_tables(seed):
    random = np.random.default_rng(seed)
    jobs = [
        {"submit_time": 8 * i, "scheduler": f"s{i % 3}", "tasks": tasks, "duration": duration}
        for i, (tasks, duration) in enumerate(random.integers(2, 60, (50, 2)))
    ]
    result = run(jobs)
    table, attempts = result.jobs, result.attempts
    assert waited(result)
    first = attempts.query("accepted > 0").drop_duplicates("job_id").dropna(subset="regret")
    for attempt in first.iloc[5::10].itertuples():
        setting, now = result.explain(attempt.job_id).setting, attempt.start_time
        unstarted = (table["submit_time"] <= now) & (table["start_time"] > now)
        assert setting["unstarted"] == unstarted.sum() - 1
        own = attempts[(attempts["scheduler"] == attempt.scheduler) & (attempts["end_time"] <= now)]
        assert setting["busy"] == pytest.approx((own["end_time"] - own["start_time"]).sum() / now)


def test_a_policy_that_returns_nashs_answer_waits_and_one_that_changes_it_does_not():
    nash = conflict_sched.builtin("nash")
    same, changed = (
        run([holder(), WIDE], sizing).jobs.iloc[1]
        for sizing in (lambda job, view: nash(job, view), lambda job, view: nash(job, view) + 0)
    )
    assert same["start_time"] == run([holder(), WIDE]).jobs["start_time"][1]
    assert changed["start_time"] < 2
    assert changed["containers"] > 1


@pytest.mark.parametrize("tasks", ["split", "pull"])
def test_fragments_that_no_container_fits_are_not_taken_for_room(tasks):
    # A container of 3 CPUs leaves a quarter of its machine free, however full the cell is.
    random = np.random.default_rng(1)
    count = np.ceil(random.lognormal(1, 1.2, 300)).astype(int)
    seconds = random.lognormal(4, 1, 300)
    times = np.sort(random.uniform(0, (count * seconds).sum() / (0.8 * 20), 300))
    jobs = pd.DataFrame({"submit_time": times, "tasks": count, "duration": seconds})
    fragmented, whole = (
        run(jobs.assign(cpu=cpu).to_dict("records"), changes={"jobs.tasks": tasks}).summary
        for cpu in (3, 4)
    )
    assert fragmented["mean_response_time"] < 1.25 * whole["mean_response_time"]


def test_looks_at_a_backlog_grow_little_faster_than_its_jobs():
    def attempts(count):
        jobs = pd.DataFrame({"job_id": range(count), "submit_time": 0, "tasks": 30, "duration": 60})
        workload = from_pandas(jobs.assign(cpu=1, memory=1))
        keys = {"cluster.machines": 20, "cluster.cpu": 4.0, "cluster.memory": 4.0}
        return conflict_sched.run(keys, workload=workload).summary["attempts"]

    assert attempts(2000) < 25 * attempts(200)


def test_at_half_the_load_no_job_of_googles_is_stranded(shared):
    def response(sizing):
        keys = {"workload.load_scale": 0.5, "jobs.retry": "wake", "schedulers.sizing": sizing}
        scenario = shared("scenarios/google-contended.toml")
        runs = (conflict_sched.run(scenario, keys | {"seed": seed}) for seed in range(3))
        return np.mean([result.summary["mean_response_time"] for result in runs])

    assert response("nash") < 1.05 * response("cap:512")
