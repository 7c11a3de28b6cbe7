"""Stale views, whole and in parts."""

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched.experiments.league.generated import short_tasks
from conflict_sched.simulation.core import snapshots
from tests.in_process import assert_same
from tests.simulation.cells import job, simulate, workload

IN_PARTS = {"schedulers.sync": "partitioned"}
BUSY = {
    "cluster.machines": 400,
    "schedulers.sizing": "cap:16",
    "schedulers.container_time": 0.001,
    "schedulers.job_time": 0.01,
    "schedulers.refresh": 2.0,
}


@pytest.fixture(scope="module")
def busy():
    return short_tasks(4000, 1200, seed=0)


def test_each_part_is_as_the_cell_was_at_its_last_refresh():
    seen = []

    def watching(job, view):
        seen.append((view.now, view.scheduler, view.free[:, 0], view.ages))
        return 1

    # Only c's jobs take room, so a and b learn of them by refreshes alone.
    jobs = [job(t * 0.7, [3.3], scheduler="c") for t in range(40)]
    jobs += [job(t * 1.3, [0], 0, name) for t in range(20) for name in "ab"]
    jobs.sort(key=lambda one: one["submit_time"])
    keys = {"schedulers.refresh": 6.0, "schedulers.job_time": 0.01, "schedulers.sizing": watching}
    keys |= {"schedulers.each.c.placement": "random"}
    held = simulate(jobs, [0] + [2] * 8, IN_PARTS | keys).containers.query("cpu > 0")
    ages = {}
    for now, name, free, age in seen:
        if name != "c" and now > 6:
            assert sorted(age) == pytest.approx(now % 2 + np.arange(3).repeat(3) * 2)
            ages.setdefault(now, []).append(age.argmin())
            for machine in range(1, 9):
                then = now - age[machine]
                here = held.query(f"machine == {machine} and start_time < {then} < end_time")
                assert free[machine] == 2 - len(here)
    assert len(ages) > 10 and all(a != b for a, b in ages.values())


@pytest.mark.parametrize("keys", [{}, IN_PARTS, {"schedulers.placement": "best-fit"}])
def test_schedulers_that_share_copies_of_the_cell_decide_alike(busy, monkeypatch, keys):
    own = conflict_sched.run(BUSY | keys, workload=busy)
    monkeypatch.setattr(snapshots, "_MACHINES_COPIED", 3 * 400)
    assert_same(conflict_sched.run(BUSY | keys, workload=busy), own)


# Waking shows a stale view the machines that were freed, which leaves parts less to gain.
@pytest.mark.parametrize(("retry", "share"), [("backoff", 0.7), ("wake", 0.85)])
def test_at_one_mean_staleness_parts_conflict_less_if_claims_go_to_fresh_ones(busy, retry, share):
    keys = BUSY | {"schedulers.placement": "latency-first", "jobs.retry": retry}
    whole, parts = (conflict_sched.run(keys | sync, workload=busy) for sync in ({}, IN_PARTS))
    age, age_in_parts = (
        (r.attempts["start_time"] - r.attempts["snapshot_time"]).mean() for r in (whole, parts)
    )
    assert age_in_parts == pytest.approx(age, rel=0.1)
    assert parts.summary["conflicts"] < share * whole.summary["conflicts"]
    assert parts.summary["messages"] > whole.summary["messages"]


def test_quality_first_goes_to_the_best_part_and_adaptive_leaves_it_when_late():
    machines = [{"cpu": 1000, "memory": 1, "quality": quality} for quality in (1, 1, 1, 3)]
    jobs = [job(time, [1] * 5, scheduler=name) for time in range(100) for name in "ab"]

    def shares(placement):
        keys = IN_PARTS | {"schedulers.refresh": 3.0, "schedulers.placement": placement}
        keys |= {"schedulers.sizing": "max", "schedulers.job_time": 2.0}
        result = conflict_sched.run(keys, workload=workload(jobs, machines))
        return pd.Series(np.bincount(result.containers["machine"], minlength=4) / 1000)

    assert shares("quality-first").tolist() == pytest.approx([0, 0, 0.25, 0.75], abs=0.05)
    assert shares("adaptive:1000").equals(shares("quality-first"))
    assert shares("adaptive:1.5")[:2].sum() > 0.3


def test_nash_expects_fewer_conflicts_where_it_claims_in_fresh_parts(busy):
    def first_predictions(placement):
        keys = BUSY | IN_PARTS | {"schedulers.sizing": "nash", "schedulers.placement": placement}
        summary = conflict_sched.run(keys, workload=busy).summary
        return summary["predicted_conflicts"], summary["conflicts"]

    fresh, anywhere = map(first_predictions, ("latency-first", "random"))
    assert fresh[0] < anywhere[0]
    assert anywhere[0] == pytest.approx(anywhere[1], rel=0.25)
