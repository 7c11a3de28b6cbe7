"""A job's range of CPU, its GPU models and `Later`, where they meet the other features."""

import pytest

import conflict_sched
from tests.simulation.cells import ARCHITECTURES, PROBING, job, rows, simulate

INSTANT = {"schedulers.job_time": 0.0}
GPUS = [
    {"cpu": 1, "memory": 1, "gpu": 1, "gpu_model": "T4"},
    {"cpu": 8, "memory": 1, "gpu": 8, "gpu_model": "V100"},
]


@pytest.mark.parametrize("architecture", ARCHITECTURES + PROBING)
def test_a_required_model_binds_without_a_column_of_labels(architecture):
    jobs = [job(0, [10] * 4, gpu=1, gpu_models="V100", gpu_required=True)]
    result = simulate(jobs, GPUS, {"commit.architecture": architecture})
    assert set(result.containers["machine"]) == {1}


@pytest.mark.parametrize("architecture", ARCHITECTURES + PROBING)
@pytest.mark.parametrize("sizing", ["max", "nash", lambda job, view: 1])
def test_a_job_that_fits_only_below_its_request_runs(architecture, sizing):
    keys = {"commit.architecture": architecture, "schedulers.sizing": sizing}
    result = simulate([job(0, [10], 16, cpu_min=1, cpu_max=16)], [8], keys)
    (cpu,) = result.containers["cpu"]
    assert 1 <= cpu <= 8 if sizing == "nash" else cpu == 8  # nash chooses within the range


def test_a_gang_shrinks_until_all_of_it_fits():
    result = simulate([job(0, [10] * 4, 16, cpu_min=1, cpu_max=16, gang=True)], [8])
    assert result.containers["cpu"].tolist() == [2] * 4


def test_a_job_too_large_at_its_least_says_so():
    (reason,) = simulate([job(0, [10], 16, cpu_min=9, cpu_max=16)], [8]).jobs["status_reason"]
    assert reason == "needs cpu 9, and the largest machine has 8"


def test_an_elastic_job_that_starts_on_the_wrong_model_holds_gpus_on_the_right_one():
    jobs = [job(0, [50] * 8, gang=True, gpu_required=True), job(1, [100] * 32, gang=False)]
    jobs = [{"gpu": 1, "gpu_models": "V100", "gpu_required": False} | one for one in jobs]
    keys = INSTANT | {"jobs.elastic": True, "schedulers.sizing": "free:1"}
    held = simulate(jobs, GPUS, keys).containers.query("job_id == 1")
    assert set(rows(held, "machine", "gpu")) == {(0, 1), (1, 1)}


def test_a_lone_container_leaves_a_gpu_that_it_cannot_use_and_restarts_with_one_that_it_can():
    jobs = [job(0, [100], gpu=1, gpu_models="V100")]
    result = simulate(jobs, GPUS, INSTANT, events=[(10, 0, False)])
    assert rows(result.containers, "machine", "gpu", "end_time") == [(0, 0, 10), (1, 1, 110)]


def test_an_elastic_job_that_is_put_off_is_asked_again_then():
    asked = []

    def later(one, view):
        if one["job_id"] == 0:
            return one.tasks
        asked.append(view.now)
        return conflict_sched.Later(5) if view.now == 51 else one.tasks if view.held else 2

    jobs = [job(0, [50] * 6, gang=True), job(1, [100] * 16, gang=False)]
    simulate(jobs, [8], INSTANT | {"jobs.elastic": True, "schedulers.sizing": later})
    assert asked[:3] == [1, 51, 56]


def test_what_is_due_back_is_what_was_granted():
    seen = []

    def smallest(one, view):
        seen.append((view.used["cpu"], view.releases(1e6)["cpu"]))
        return one.tasks, {"cpu": one.cpu_range[0]}

    jobs = [job(0, [100] * 2, 8, cpu_min=1, cpu_max=8), job(5, [10] * 2, cpu_min=1, cpu_max=1)]
    simulate(jobs, [32], {"schedulers.sizing": smallest})
    assert seen[-1] == (2, 2)


@pytest.mark.parametrize("seconds", [10, 5000])
def test_a_policy_hears_the_whole_charge_of_an_abandoned_job(seconds):
    class Listening:
        def size(self, job, view):
            return job.tasks

        def observe(self, outcome):
            self.last = outcome.status, outcome.time, outcome.charge

    keys = {"jobs.retry": "omega", "commit.price": "congestion", "schedulers.sizing": Listening}
    result = simulate([job(0, [1]), job(1000, [seconds] * 5)], [4], INSTANT | keys)
    charge = result.jobs["charge"][1]
    assert charge > 0
    assert result.policies["a"]["sizing"].last == ("abandoned", 2000, charge)


@pytest.mark.parametrize(
    "more", [{"commit.preempt": "kubernetes"}, {"commit.architecture": "apollo"}]
)
def test_matching_keeps_to_a_machines_time_limit_when_it_evicts_or_queues(more):
    machines = [{"cpu": 1, "memory": 1, "time_limit": limit} for limit in (50, 0)]
    jobs = [job(0, [40], priority=0), job(0, [90], priority=1), job(5, [60], priority=2)]
    result = simulate(jobs, machines, {"schedulers.placement": "matching"} | more)
    assert result.containers.query("job_id == 2")["machine"].tolist() == [1]


@pytest.mark.parametrize(
    ("queue", "jobs", "starts", "last_finish"),
    [
        ("easy", [job(0, [100]), job(1, [100]), job(2, [40])], [0, 100, 2], 200),
        ("ready", [job(0, [100] * 2)], [0], 200),
        ("fcfs", [job(0, [400]), job(1, [40])], [-1, 1], 41),
    ],
)
def test_a_time_limit_below_one_task_is_a_constraint(queue, jobs, starts, last_finish):
    machines = [{"cpu": 1, "memory": 1, "time_limit": limit} for limit in (50, 300)]
    keys = {"schedulers.placement": "matching", "schedulers.queue": queue}
    result = simulate(jobs, machines, INSTANT | keys)
    assert result.jobs["start_time"].fillna(-1).tolist() == starts
    assert result.jobs["finish_time"].max() == last_finish
