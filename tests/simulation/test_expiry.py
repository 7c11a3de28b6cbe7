"""Jobs that wait no longer than their `expires`."""

import numpy as np
import pytest

from tests.simulation.cells import job, rows, simulate

NEVER = {"expires": np.nan}


@pytest.mark.parametrize("retry", ["wake", "backoff"])
@pytest.mark.parametrize("queue", ["ready", "fcfs", "easy", "backfill", "shortest"])
def test_a_job_without_room_ends_as_it_expires_and_holds_up_no_other(queue, retry):
    jobs = [job(0, [100.0], expires=50), job(9, expires=50), job(10, expires=500), job(11, **NEVER)]
    result = simulate(jobs, [1], {"schedulers.queue": queue, "jobs.retry": retry})
    assert list(result.jobs["status"]) == ["finished", "unschedulable", "finished", "finished"]
    assert result.jobs["status_reason"][1].endswith("machines refused by insufficient_cpu 1")
    assert (result.summary["pending_jobs"], result.audit()) == (1, [])


def test_an_attempt_under_way_may_still_succeed():
    result = simulate([job(0, [9.0], expires=0.5), job(2, expires=2.5)], [1])
    assert rows(result.jobs, "status", "attempts") == [("finished", 1), ("unschedulable", 1)]


def test_a_job_that_is_evicted_after_it_expired_has_one_attempt():
    jobs = [job(0, [99.0], priority=0, expires=5), job(20, [50.0], priority=1, **NEVER)]
    result = simulate(jobs, [1], {"commit.preempt": "kubernetes"})
    assert rows(result.jobs, "job_id", "status", "attempts")[0] == (0, "unschedulable", 2)


def test_a_distant_expiry_keeps_no_run_going():
    result = simulate([job(0, [1.0], expires=1e8)], [1], {"failures.rate": 1.0})
    assert len(result.tables["machine_events"]) == 0


def test_the_audit_finds_a_job_that_waited_too_long():
    result = simulate([job(0, [99.0], expires=500), job(5, expires=500)], [1])
    result.jobs.loc[1, "expires"] = 50
    assert "after it had expired" in " ".join(result.audit())
