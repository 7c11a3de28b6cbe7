"""Waking, where it meets machines that return, shapes, quotas and offers."""

import random

import numpy as np
import pytest

import conflict_sched
from conflict_sched.cluster.requests import Requests
from conflict_sched.compiled.kernels import entry, python_hook
from conflict_sched.errors import RunError
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.simulation.core.job_tree import empty_trees, first_passing, insert, remove
from conflict_sched.simulation.core.ranks import Ranks
from conflict_sched.simulation.simulation import Simulation
from tests.simulation.cells import ARCHITECTURES, PLAIN, PROBING, job, rows, simulate, workload

INSTANT = {"schedulers.job_time": 0.0}


def test_waking_is_the_default():
    result = simulate([job(0, [200]), job(1, [1])], [1], INSTANT)
    assert result.scenario["jobs"]["retry"] == "wake"
    assert rows(result.attempts, "job_id", "end_time") == [(0, 0), (1, 1), (1, 200)]


@pytest.mark.parametrize("architecture", ARCHITECTURES + PROBING)
def test_a_stored_scenario_can_be_given_any_architecture(architecture):
    given = workload([job(0, [20]), job(1, [1])], [1])
    stored = conflict_sched.run(PLAIN, workload=given).scenario
    again = conflict_sched.run(stored, {"commit.architecture": architecture}, workload=given)
    assert again.summary["finished_jobs"] == 2


@pytest.mark.parametrize("others", [[], [job(0, [5000])]])
def test_a_machine_that_returns_wakes_a_job(others):
    events = [(0, 1, False), (777.5, 1, True)]
    result = simulate([*others, job(1, [1], cpu=2)], [1, 2], INSTANT, events)
    assert rows(result.jobs, "start_time", "attempts")[-1] == (777.5, 2)


def test_one_release_wakes_only_as_many_as_it_could_hold():
    jobs = [job(0, [100], cpu=2), *(job(1, [10]) for _ in range(5))]
    result = simulate(jobs, [2], INSTANT)
    assert result.jobs["start_time"].tolist()[1:] == [100, 100, 110, 110, 120]
    assert result.jobs["attempts"].tolist()[1:] == [2] * 5


RANGED = [
    job(0, [100], 2, cpu_min=2, cpu_max=2),
    job(0, [5000], 6, cpu_min=6, cpu_max=6),
    job(5, [10], 8, cpu_min=1, cpu_max=8),
]


@pytest.mark.parametrize("queue", ["ready", "fcfs", "easy"])
@pytest.mark.parametrize(("sizing", "start"), [("nash", 100), ("max", 5000)])
def test_a_job_is_woken_for_the_least_cpu_that_its_sizing_could_choose(queue, sizing, start):
    result = simulate(
        RANGED, [8], INSTANT | {"schedulers.sizing": sizing, "schedulers.queue": queue}
    )
    assert rows(result.jobs, "start_time", "attempts")[-1] == (start, 2)


def test_a_moldable_job_is_woken_for_one_core():
    jobs = [job(0, [100], 1), job(1, [10], 2)]
    result = simulate(jobs, [2], INSTANT | {"schedulers.placement": "moldable"})
    assert rows(result.jobs, "start_time", "attempts")[-1] == (result.jobs["finish_time"][0], 2)


def test_a_job_that_nothing_wakes_is_a_fault_and_not_a_result():
    given = workload([job(0, [100]), job(1, [1])], [1])
    simulation = Simulation(load_scenario(PLAIN), given)
    simulation.advance(until=50.0)
    simulation.run.sleep.is_due = True  # so no WAKE event is ever asked for
    simulation.advance()
    with pytest.raises(RunError, match="job 1 has not ended"):
        simulation.result()


def test_each_attempt_says_why_its_job_then_waited():
    jobs = [job(0, [10], scheduler=name) for name in "ab"]
    attempts = simulate(jobs, [1]).attempts.fillna({"wait_reason": ""})
    assert attempts["wait_reason"].tolist() == ["", "room", ""]
    attempts = simulate(jobs, [1, 1]).attempts.fillna({"wait_reason": ""})
    assert attempts["wait_reason"].tolist() == ["", "conflict", ""]
    attempts = simulate(jobs, [1], {"commit.architecture": "apollo"}).attempts
    assert attempts["wait_reason"][1] == "claims"


@pytest.mark.parametrize("retry", ["wake", "backoff"])
@pytest.mark.parametrize("background", [[], [job(0, [1e6], gang=False)]])
def test_offers_that_overlap_do_not_keep_the_cell_in_pieces(retry, background):
    # The short job ends while the first offer is out, so its machine goes on a second.
    machines = [{"cpu": 1, "memory": 1}] * (2 + len(background))
    jobs = [*background, job(0, [20], gang=False), *[job(5, [1] * 2, gang=True)] * 7]
    jobs = [one | {"memory": 1} for one in jobs]
    keys = {"commit.architecture": "offers", "jobs.retry": retry, "schedulers.job_time": 0.0}
    result = simulate(jobs, machines, keys | {"schedulers.container_time": 15.0})
    assert result.jobs["finish_time"].iloc[-7:].max() < 5000


@pytest.mark.parametrize("seed", range(5))
def test_the_tree_finds_the_job_that_a_scan_would(seed):
    draw, count = np.random.default_rng(seed), 150
    ranks = Ranks(
        tier=draw.integers(2, size=count),
        rank=draw.integers(9, size=count),
        tie=draw.permutation(count),
    )
    needs = Requests(
        shape=draw.integers(0, 9, (count, 2)),
        together=draw.integers(1, 4, count),
        constraint=np.zeros(count),
    )
    trees = empty_trees(ranks, 1, np.array([[8, 8]]), draw.integers(3, size=count))
    waiting, limit = set(), np.zeros(3)

    def passes(requests, row):
        return int((np.append(requests.shape[row], requests.together[row]) <= limit).all())

    test = python_hook(lambda node: passes(trees.needs, node))
    for one in random.Random(seed).choices(range(count), k=400):
        if one in waiting:
            entry(remove)(trees, 0, one)
        else:
            entry(insert)(trees, 0, one, needs, 0.0)
        waiting ^= {one}
        limit[:] = draw.integers(0, 7, 3)
        fitting = [
            (ranks.tier[j], ranks.rank[j], ranks.tie[j], j) for j in waiting if passes(needs, j)
        ]
        assert entry(first_passing)(trees, 0, test) == min(fitting, default=[-1])[-1]
