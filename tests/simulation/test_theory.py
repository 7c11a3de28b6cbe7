"""Queueing theory, and the directions of the figures in Omega's paper (EuroSys 2013)."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched.workload import from_pandas

SEEDS = range(3)


def poisson_jobs(seed, count, rate, **columns):
    submit = np.random.default_rng(seed).exponential(1 / rate, count).cumsum()
    table = {"job_id": np.arange(count), "submit_time": submit, "cpu": 1, "memory": 1}
    return from_pandas(pd.DataFrame(table | columns))


def run(workload, seed, changes):
    settings = {"seed": seed, "schedulers.sizing": "max", "cluster.machines": 100}
    return conflict_sched.run(settings | changes, workload=workload)


def rising(values):
    return all(low < high for low, high in pairwise(values))


@pytest.mark.parametrize(
    ("architecture", "load"),
    [("shared", 0.3), ("shared", 0.8), ("monolithic", 0.6), ("partitioned", 0.6), ("apollo", 0.6)],
)
def test_one_scheduler_with_ample_room_is_an_md1_queue(architecture, load):
    workload = poisson_jobs(0, 200_000, load / 0.5, tasks=2, duration=1.0)
    times = {"count": 1, "job_time": 0.25, "container_time": 0.125}
    summary = run(workload, 0, {"schedulers": times, "commit.architecture": architecture}).summary
    wait = load * 0.5 / (2 * (1 - load))
    assert summary["mean_wait"] == pytest.approx(wait, rel=0.04)
    assert summary["mean_response_time"] == pytest.approx(summary["mean_wait"] + 0.5 + 1)
    assert summary["busyness"] == pytest.approx(load, rel=0.01)


def batch_and_service(seed, architecture, service_time):
    """A job a second, of which one in 25 is a service job. They fill about 60% of the cell."""
    classes = np.where(np.arange(3000) % 25 == 0, "service", "batch")
    workload = poisson_jobs(seed, 3000, 1.0, tasks=8, duration=30.0, job_class=classes)
    own = {"job_class": "service", "job_time": service_time}
    changes = {"schedulers.count": 2, "schedulers.each.s1": own, "jobs.release": "container"}
    return run(workload, seed, changes | {"commit.architecture": architecture})


def batch_wait(result):
    return result.jobs.query("job_class == 'batch'")["wait"].mean()


@pytest.mark.parametrize("seed", SEEDS)
def test_figure_5_slow_service_decisions_delay_batch_jobs_unless_state_is_shared(seed):
    times = [0.1, 5.0, 10.0, 40.0]
    single = [batch_and_service(seed, "monolithic", time) for time in times]
    shared = [batch_wait(batch_and_service(seed, "shared", time)) for time in times]
    assert rising(list(map(batch_wait, single)))
    assert batch_wait(single[-1]) > 1000 * shared[-1]
    assert max(shared) < 2 * min(shared)
    # Figure 6: busyness is the rate of jobs times their decision time, until it saturates.
    busyness = [min(0.04 + 0.96 * 0.1 + 0.04 * time, 1) for time in times]
    assert [one.summary["busyness"] for one in single] == pytest.approx(busyness, rel=0.08)


@pytest.mark.parametrize("seed", SEEDS)
def test_figure_7_with_offers_a_slow_scheduler_starves_the_other(seed):
    def placing(architecture, time):
        jobs = batch_and_service(seed, architecture, time).jobs.query("job_class == 'batch'")
        return (jobs["placed_time"] - jobs["submit_time"]).mean()

    offers = [placing("offers", time) for time in (0.1, 5.0, 20.0)]
    assert rising(offers)
    assert offers[-1] > 3 * offers[0]
    assert offers[-1] > 10 * placing("shared", 20.0)


def crowded(seed, changes):
    workload = poisson_jobs(seed, 6000, 2.0, tasks=4, duration=30.0)
    return run(workload, seed, {"schedulers.job_time": 0.25, "jobs.release": "container"} | changes)


@pytest.mark.parametrize("seed", SEEDS)
def test_figure_9_more_schedulers_conflict_more_and_are_each_less_busy(seed):
    summaries = [crowded(seed, {"schedulers.count": count}).summary for count in (1, 2, 4, 32)]
    assert rising([one["conflict_fraction"] for one in summaries])
    assert rising([-one["busyness"] for one in summaries])


@pytest.mark.parametrize("seed", SEEDS)
def test_figure_14_sequence_numbers_and_all_or_nothing_each_add_conflicts(seed):
    plain, coarse, whole = (
        crowded(seed, {"schedulers.job_time": 1.0} | changes).summary
        for changes in ({}, {"commit.detect": "sequence"}, {"commit.accept": "all-or-nothing"})
    )
    assert coarse["conflict_fraction"] > 2 * plain["conflict_fraction"]
    assert whole["conflict_fraction"] > plain["conflict_fraction"]
    assert whole["conflicts"] > 2 * plain["conflicts"]
