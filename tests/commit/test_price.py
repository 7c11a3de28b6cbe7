"""The congestion price."""

import pytest

import conflict_sched
from tests.simulation.cells import job, simulate

PRICED = {"commit.price": "congestion", "schedulers.job_time": 0.0}
HALF = job(0, [1000] * 4)


def charges(jobs, machines=(8,), **keys):
    return simulate(jobs, machines, PRICED | keys).jobs["charge"]


def test_a_charge_is_the_rise_in_potential_for_the_time_that_meets_later_arrivals():
    before, after = (10 * share**8 / (1 - 0.98 * share) for share in (0.5, 0.75))
    expected = (after - before) / (1 / 30 + 1 / 10)
    assert charges([HALF, job(10, [30, 30])]).tolist() == pytest.approx([0, expected])


def test_splitting_a_request_or_misreporting_its_estimate_saves_nothing():
    whole = charges([HALF, job(10, [30] * 3)]).sum()
    assert charges(
        [HALF, *[job(10, [30], scheduler=name) for name in "abc"]]
    ).sum() == pytest.approx(whole)
    assert charges([HALF, job(10, [30] * 3)], **{"schedulers.estimate_scale": 0.01}).sum() == whole


def test_room_is_nearly_free_where_there_is_plenty():
    assert 0 < charges([HALF, job(10, [30] * 3)], [800])[1] < 1e-3


def test_a_policy_is_quoted_what_it_then_pays_and_hears_it():
    class Thrifty:
        quoted = heard = 0.0

        def size(self, job, view):
            self.quoted += view.price(job.tasks, job.estimate)
            return job.tasks

        def observe(self, outcome):
            self.heard += outcome.charge

    result = simulate([HALF, job(10, [30] * 3)], [8], PRICED | {"schedulers.sizing": Thrifty})
    policy, total = result.policies["a"]["sizing"], result.jobs["charge"].sum()
    assert total > 1 and [policy.quoted, policy.heard] == pytest.approx([total, total])


def test_under_a_price_nash_counts_its_charge_and_nothing_for_others():
    jobs = [job(0, [1000] * 20, gang=True), job(10, [30] * 36)]
    result = simulate(jobs, [10] * 4, PRICED | {"schedulers.sizing": "nash"})
    size, curve = result.jobs["containers"][1], result.explain(1).costs
    assert 1 < size < 20
    assert curve["room"][size] == pytest.approx(result.jobs["charge"][1])


def test_the_audit_recomputes_each_charge():
    result = conflict_sched.run(PRICED | {"workload.jobs": 400, "cluster.share": 0.1})
    assert result.audit() == []
    jobs = result.jobs
    jobs.loc[jobs["charge"].idxmax(), "charge"] *= 1.01
    assert "not what its containers cost" in result.audit()[0]
