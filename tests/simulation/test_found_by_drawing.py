"""Small cases of faults that only drawn scenarios and the reference simulator showed."""

import pytest

from tests.simulation.cells import job, rows, simulate


def test_the_audit_passes_a_job_that_requires_a_gpu_model_when_every_machine_is_gone():
    jobs = [job(), job(5.0, gpu_models="T4", gpu_required=True)]
    jobs[0] |= {"gpu_models": "", "gpu_required": False}
    machine = {"cpu": 1, "memory": 1, "gpu_model": "T4"}
    result = simulate(jobs, [machine], events=[(2.0, 0, False)])
    assert result.jobs["status"].tolist() == ["unschedulable"] * 2


@pytest.mark.parametrize("queue", ["fcfs", "easy"])
def test_a_job_whose_containers_have_all_ended_is_the_head_again(queue):
    jobs = [job(0, [100], cpu=5), job(8, [2, 2], cpu=3), job(12, [200], cpu=3)]
    keys = {"schedulers.queue": queue, "jobs.release": "container", "schedulers.job_time": 3.0}
    result = simulate(jobs, [8], keys)
    # Its first container ends at 13 s, during an attempt that saw no room. It retries at 16 s.
    assert rows(result.containers, "start_time", "job_id") == [(3, 0), (11, 1), (19, 1), (26, 2)]


def test_a_queued_job_that_loses_its_last_container_does_not_pass_the_head():
    jobs = [job(0, [100] * 3, priority=0), job(6, cpu=3, priority=1)]
    jobs += [job(8, [50, 50], cpu=2, priority=2)]
    keys = {"schedulers.queue": "fcfs", "commit.preempt": "kubernetes", "commit.service_time": 0.5}
    attempts = rows(simulate(jobs, [2, 3], keys).attempts, "start_time", "job_id")
    # At 10 s job 2 evicts both. Job 0 is queued by then, but job 1 has the higher priority.
    assert [job_id for time, job_id in attempts if time == 10] == [1]


def test_fair_preemption_turns_to_whichever_owner_now_has_the_largest_share():
    jobs = [job(0, [100] * 7, owner="a"), job(0, [100] * 8, owner="b")]
    jobs += [job(5, [1] * 3, owner="c")]
    result = simulate(jobs, [7, 8], {"commit.preempt": "fair"})
    # From 7 and 8: b, then b again for its later start, and then a.
    assert rows(result.tables["evictions"], "job_id", "containers") == [(0, 1), (1, 2)]


def test_a_machine_that_is_shown_during_a_decision_does_not_hide_a_sequence_conflict():
    jobs = [job(0, [5], cpu=3, scheduler="a"), job(0, cpu=3, scheduler="a")]
    jobs += [job(4.25, cpu=0, scheduler="b"), job(5.5, scheduler="a")]
    keys = {"commit.detect": "sequence", "schedulers.refresh": 1000.0, "jobs.retry": "wake"}
    keys |= {"schedulers.each.b.job_time": 0.25}
    result = simulate(jobs, [4], keys)
    # Job 3 is planned at 5.5 s and b claims at 5.75 s. Job 1 is woken at 6 s, which shows a the
    # machine, before job 3 commits.
    assert (6.5, 3, "sequence") in rows(result.conflicts, "time", "job_id", "cause")


def test_no_claim_evicts_on_a_machine_that_a_stale_view_shows_as_down():
    jobs = [job(0, [50], cpu=3, memory=1, priority=0), job(0, [100], priority=1, scheduler="b")]
    keys = {"schedulers.refresh": 1000.0, "commit.preempt": "kubernetes"}
    events = [(0, 0, False), (1.5, 0, True), (10, 1, False)]
    # Both learn at 1 s that machine 0 is down. Job 0 is woken for it, and job 1 goes to machine 1.
    attempts = simulate(jobs, [4, 1], keys, events).attempts
    assert attempts.query("job_id == 1 and start_time == 10")["claims"].tolist() == [0]


@pytest.mark.parametrize("queue", ["fcfs", "easy"])
def test_the_audit_takes_no_job_for_the_head_that_is_evicted_just_after_its_attempt(queue):
    jobs = [job(0, [100], 4, owner="a"), job(1, [40] * 2, 4, owner="a"), job(5, owner="b")]
    keys = {"schedulers.queue": queue, "commit.preempt": "fair", "schedulers.job_time": 0.0}
    result = simulate(jobs, [4, 4], keys)
    # Job 1 asks for its second container at 2, 3 and 5 s, while it still holds its first.
    assert rows(result.attempts.query("start_time == 5"), "job_id", "accepted") == [(1, 0), (2, 1)]
    assert rows(result.tables["evictions"], "time", "job_id") == [(5, 1)]


@pytest.mark.parametrize("has_other", [False, True])
def test_the_audit_judges_a_plan_by_the_gpus_that_it_asked_for_and_then_left(has_other):
    machines = [{"cpu": 5, "memory": 1, "gpu": 1, "gpu_model": "T4"}]
    machines += [machines[0] | {"cpu": 3, "gpu": 0}] * has_other
    jobs = [job(0, [100], 2, gpu=1, priority=0), job(0, [100], 3, gpu=0, priority=1)]
    jobs += [job(2, [100], 3, gpu=0, priority=0)] * has_other
    jobs = [one | {"gpu_models": ""} for one in jobs]
    jobs += [job(5, [10], 3, gpu=1, priority=2, gpu_models="V100")]
    keys = {"commit.preempt": "kubernetes", "ranking.mismatch_slowdown": 1.0}
    last = simulate(jobs, machines, keys).containers.query(f"job_id == {len(jobs) - 1}")
    assert rows(last, "start_time", "machine", "gpu") == [(6, 0, 0)]
