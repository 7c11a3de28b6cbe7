"""EASY where it meets machines that differ, jobs that are not gangs, slow-downs and preemption."""

import pytest

from tests.simulation.cells import job, rows, simulate

EASY = {"schedulers.queue": "easy", "schedulers.job_time": 0.0}
PLACEMENTS = ["random", "first-fit", "best-fit", "worst-fit", "omega", "lrp", "topsis"]


def starts(jobs, machines, keys=None):
    return simulate(jobs, machines, EASY | (keys or {})).jobs["start_time"].tolist()


def first_with_room(job, count, view):
    return view.slots.nonzero()[0][:1]


@pytest.mark.parametrize("placement", [*PLACEMENTS, first_with_room])
@pytest.mark.parametrize(
    "more", [{}, {"schedulers.refresh": 0.5}, {"commit.architecture": "monolithic"}]
)
@pytest.mark.parametrize("head_cpu", [8, 32])
def test_a_long_job_passes_a_gpu_job_on_an_idle_machine(placement, more, head_cpu):
    machines = [{"cpu": 32, "memory": 1, "gpu": 4}, {"cpu": 64, "memory": 1, "gpu": 0}]
    jobs = [job(0, [100], 8, gpu=4), job(1, [100], head_cpu, gpu=4), job(2, [900], 1, gpu=0)]
    assert starts(jobs, machines, {"schedulers.placement": placement} | more) == [0, 100, 2]


def test_a_job_may_use_the_cores_that_the_head_leaves_and_no_more():
    jobs = [
        job(0, [100], 32),
        job(1, [10], 48),
        job(2, [900], 10),
        job(3, [900], 7),
        job(4, [900], 6),
    ]
    assert starts(jobs, [64]) == [0, 100, 2, 110, 4]


def test_the_head_is_given_machines_that_are_busy_now_before_one_that_is_idle():
    jobs = [
        job(0, [100] * 2, 3, labels="kind=old"),
        job(1, [10] * 2, 4, gang=True),
        job(2, [900], 4),
    ]
    jobs = [{"labels": "", "gang": False} | one for one in jobs]
    machines = [{"cpu": 4, "memory": 1, "labels": labels} for labels in ("", *["kind=old"] * 2)]
    assert starts(jobs, machines) == [0, 100, 2]


@pytest.mark.parametrize(
    "keys", [{}, {"jobs.tasks": "pull"}, {"jobs.elastic": True}, {"jobs.retry": "omega"}]
)
@pytest.mark.parametrize("length", [10, 30])
def test_a_job_that_is_not_a_gang_never_delays_the_head(keys, length):
    jobs = [job(0, [100] * 3, gang=True), job(1, [10] * 4, gang=True)]
    head, later = starts([*jobs, job(2, [length] * 5, gang=False)], [4], keys)[1:]
    assert (head, later) == (100, 2 if length == 10 else 110)


def test_an_elastic_job_in_spare_room_does_not_grow_into_the_heads():
    jobs = [job(0, [50] * 2, gang=True), job(0, [100] * 2, gang=True), job(1, [10] * 4, gang=True)]
    jobs.append(job(2, [500] * 9, gang=False))
    assert starts(jobs, [5], {"jobs.elastic": True}) == [0, 0, 100, 2]


@pytest.mark.parametrize(
    "slowed",
    [{"transfer_time": 60}, {"gpu_models": "V100"}, {"cpu": 2, "cpu_min": 1, "cpu_max": 2}],
)
def test_what_slows_a_job_counts_towards_its_bound(slowed):
    def one_core(job, view):
        return 1, {"cpu": job.cpu_range[0]}

    plain = {"transfer_time": 0, "gpu_models": "", "cpu_min": 3, "cpu_max": 3}
    jobs = [job(0, [100], 3) | plain, job(1, [10], 4) | plain | {"cpu_min": 4, "cpu_max": 4}]
    jobs.append(job(2, [60], 1) | plain | {"cpu_min": 1, "cpu_max": 1} | slowed)
    keys = {"schedulers.sizing": one_core, "moldable.serial_fraction": 0.0}
    keys["ranking.mismatch_slowdown"] = 2.0
    assert starts(jobs, [{"cpu": 4, "memory": 1, "gpu_model": "T4"}], keys) == [0, 100, 110]


def test_a_running_job_that_is_slowed_is_expected_to_end_later():
    jobs = [job(0, [100], 3, transfer_time=50), job(1, [10], 4, transfer_time=0)]
    assert starts([*jobs, job(2, [120], 1, transfer_time=0)], [4]) == [0, 150, 2]


def test_jobs_on_one_offer_share_the_spare_room():
    jobs = [job(0, [100], 2), job(5, [10], 3), job(5, [900], 1), job(5, [900], 1)]
    keys = {"commit.architecture": "offers", "commit.offer_time": 0.0}
    _, head, first, second = starts(jobs, [4], keys)
    assert first == 6 and head <= 103 < second


@pytest.mark.parametrize("queue", ["easy", "fcfs", "shortest", "ready", lambda job, now: 0])
@pytest.mark.parametrize("rule", ["borg", "kubernetes"])
def test_preemption_puts_priority_first_in_every_queue(queue, rule):
    jobs = [job(0, [1000], 7, priority=1), job(1, [1000], 7, priority=1)]
    jobs += [job(10, [100 + priority], 5, priority=priority) for priority in (2, 3, 4)]
    result = simulate(jobs, [8], EASY | {"schedulers.queue": queue, "commit.preempt": rule})
    assert rows(result.tables["evictions"], "time", "job_id", "evicted_by") == [(10, 0, 4)]
    assert result.jobs["start_time"].tolist()[2:] == [217, 114, 10]


def test_what_the_head_may_evict_counts_towards_its_shadow_time():
    jobs = [job(0, [1000], 2, priority=0), job(0, [100], 1, priority=5)]
    jobs += [job(1, [10], 4, priority=5), job(2, [500], 1, priority=5)]
    assert starts(jobs, [4], {"commit.preempt": "kubernetes"}) == [0, 0, 100, 110]
