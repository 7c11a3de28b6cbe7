"""Preemption, against a closed form and a plain reading of Kubernetes' rules."""

import random

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched.workload import from_pandas
from tests.simulation.cells import job, rows, simulate

KUBERNETES = {"commit.preempt": "kubernetes"}


def evictions(result):
    return rows(
        result.tables["evictions"], "time", "job_id", "evicted_by", "containers", "lost_work"
    )


@pytest.mark.parametrize("rule", ["borg", "kubernetes"])
def test_the_top_class_sees_an_m_m_1_queue_of_its_own(rule):
    draw, count = np.random.default_rng(0), 120_000
    jobs = pd.DataFrame(
        {"job_id": range(count), "submit_time": draw.exponential(1 / 0.4, count).cumsum()}
        | {"tasks": 1, "duration": draw.exponential(1, count), "cpu": 1, "memory": 0}
        | {"priority": (draw.random(count) < 0.75).astype(int)}
    )
    given = from_pandas(jobs, pd.DataFrame({"cpu": [1], "memory": 1}), priority="priority")
    free = {"count": 1, "job_time": 0.0, "container_time": 0.0, "queue": "priority"}
    result = conflict_sched.run({"schedulers": free, "commit.preempt": rule}, workload=given)
    top = result.jobs.query("priority == 1")["response_time"]
    assert top.mean() == pytest.approx(1 / (1 - 0.3), rel=0.03)
    assert result.summary["evicted_containers"] > 1000


def kubernetes_victims(pods, machines, new):
    """Every set of victims that the rules allow, as they leave ties between nodes open."""

    def fits(machine, others):
        return all(sum(p[r] for p in [*others, new]) <= machine[r] for r in ("cpu", "memory"))

    options = []
    for number, machine in enumerate(machines):
        here = [pod for pod in pods if pod["machine"] == number]
        if fits(machine, here):
            return [set()]
        kept, victims = [pod for pod in here if pod["priority"] >= new["priority"]], []
        if fits(machine, kept):
            lower = [pod for pod in here if pod not in kept]
            for pod in sorted(lower, key=lambda pod: (-pod["priority"], pod["start_time"])):
                (kept if fits(machine, [*kept, pod]) else victims).append(pod)
            raised = sum(pod["priority"] + 2**31 for pod in victims)
            key = (victims[0]["priority"], raised, len(victims), -victims[0]["start_time"])
            options.append((key, {pod["job_id"] for pod in victims}))
    return [ids for key, ids in options if key == min(key for key, _ in options)] or [set()]


def test_victims_are_those_of_kubernetes_rules():
    with_victims = 0
    for seed in range(150):
        draw = random.Random(seed)
        machines = [{"cpu": draw.choice([6, 8]), "memory": 8} for _ in range(draw.randint(1, 4))]
        jobs = [
            job(2 * n, [1000], draw.randint(1, 4), priority=draw.randrange(5))
            | {"memory": draw.randint(1, 4)}
            for n in range(20)
        ]
        keys = {"schedulers.job_time": 0.0, "schedulers.placement": "random", "seed": seed}
        result = simulate(jobs, machines, KUBERNETES | keys | {"schedulers.queue": "priority"})
        held = result.containers.merge(result.jobs[["job_id", "priority"]])
        for number, new in enumerate(jobs):
            now, table = new["submit_time"], result.tables["evictions"]
            pods = held[(held["start_time"] < now) & (held["end_time"] >= now)].to_dict("records")
            found = set(table["job_id"][(table["evicted_by"] == number) & (table["time"] == now)])
            assert found in kubernetes_victims(pods, machines, new), (seed, number)
            with_victims += len(found) > 1
    assert with_victims > 50


def test_borg_kills_from_the_lowest_up_where_kubernetes_spares_what_still_fits():
    jobs = [job(0, [100], 1, priority=0), job(0, [100], 3, priority=1), job(9, [5], 3, priority=2)]
    # The higher of the first two starts at 1 s, and the lower at 2 s.
    assert evictions(simulate(jobs, [4], {"commit.preempt": "borg"})) == [
        (10, 0, 2, 1, 8),
        (10, 1, 2, 1, 9),
    ]
    assert evictions(simulate(jobs, [4], KUBERNETES)) == [(10, 1, 2, 1, 9)]


def test_borgs_production_jobs_do_not_evict_each_other():
    jobs = [job(0, [100], priority=9), job(5, priority=11)]
    assert evictions(simulate(jobs, [1], {"commit.preempt": "borg"})) == []
    assert len(evictions(simulate(jobs, [1], KUBERNETES))) == 1


def test_two_schedulers_conflict_over_one_victim():
    jobs = [job(0, [100], priority=0), job(5, priority=1), job(5.5, scheduler="b", priority=1)]
    result = simulate(jobs, [1], KUBERNETES)
    assert evictions(result)[0] == (6, 0, 1, 1, 5)
    assert rows(result.conflicts, "time", "scheduler", "cause", "winner")[0] == (
        6.5,
        "b",
        "victim",
        "a",
    )


def test_a_rejected_transaction_evicts_nobody():
    jobs = [
        job(0, [100], priority=0),
        job(4.5, [20], scheduler="b", priority=1),
        job(5, [10, 10], gang=True, priority=1),
    ]
    result = simulate(jobs, [1, 1], KUBERNETES | {"jobs.retry": "wake"})
    assert result.conflicts["time"].tolist() == [6]
    assert evictions(result) == [(26.5, 0, 2, 1, 25.5)]


def test_a_gang_that_loses_one_container_loses_all():
    jobs = [job(0, [100] * 3, gang=True, priority=0), job(9, priority=1)]
    assert evictions(simulate(jobs, [3], KUBERNETES)) == [(10, 0, 1, 3, 27)]


def test_a_scheduler_below_its_fair_share_evicts_only_the_excess_of_one_above():
    jobs = [job(0, [100] * 8), job(9, [50] * 8, scheduler="b")]
    assert evictions(simulate(jobs, [4, 4], {"commit.preempt": "fair"}))[0] == (10, 0, 1, 4, 36)


def test_policies_hear_of_evictions():
    class Listening:
        lost = 0

        def size(self, job, view):
            return job.tasks

        def observe(self, outcome):
            self.lost += outcome.lost * (outcome.kind == "evicted")

    jobs = [job(0, [100] * 2, priority=0), job(9, [1] * 2, priority=1)]
    result = simulate(jobs, [2], KUBERNETES | {"schedulers.sizing": Listening})
    assert result.policies["a"]["sizing"].lost == 2


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        ("jobs", {"priority": 1}, "no right"),
        ("evictions", {"containers": 2}, "Kept containers"),
        ("evictions", {"time": 3.0}, "nobody took its room"),
        ("evictions", {"lost_work": 1.0}, "disagree"),
    ],
)
def test_the_audit_sees_a_false_eviction(table, change, message):
    result = simulate([job(0, [100], priority=0), job(5, priority=1)], [1], KUBERNETES)
    result.tables[table] = result.tables[table].assign(**change)
    assert message in " ".join(result.audit())


def test_a_job_that_gets_a_head_before_it_while_it_is_decided_evicts_nothing():
    keys = {"commit.architecture": "monolithic", "schedulers.queue": "easy"}
    keys |= {"commit.preempt": "kubernetes"}
    jobs = [job(0, [99.0], priority=0), job(5, [1.0], priority=1), job(5.5, [1.0], priority=2)]
    evictions = simulate(jobs, [1], keys).tables["evictions"]
    assert evictions["evicted_by"].iloc[0] == 2
