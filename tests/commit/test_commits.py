"""Worked cases of the commit layer, stale views and the record of conflicts."""

import pytest

from tests.simulation.cells import job, rows, simulate

CONFLICT = ("time", "scheduler", "machine", "cause", "winner", "staleness", "would_have_fitted")


@pytest.mark.parametrize(
    ("detect", "accept", "accepted", "causes"),
    [
        ("fit", "incremental", 3, {"no_fit": 1}),
        ("fit", "all-or-nothing", 0, {"no_fit": 1, "rolled_back": 3}),
        ("sequence", "incremental", 1, {"sequence": 3}),
        ("sequence", "all-or-nothing", 0, {"sequence": 3, "rolled_back": 1}),
    ],
)
def test_each_detection_and_acceptance(detect, accept, accepted, causes):
    # b claims machine 0 three times and machine 1 once. a has just taken a slot of machine 0, so
    # each of b's claims there fits singly, but not all together.
    jobs = [job(), job(0, [10] * 4, scheduler="b")]
    result = simulate(jobs, [3, 3], {"commit.detect": detect, "commit.accept": accept})
    assert rows(result.attempts, "end_time", "job_id", "claims", "accepted") == [
        (1, 0, 1, 1),
        (1, 1, 4, accepted),
        (3, 1, 4 - accepted, 4 - accepted),
    ]
    assert {k: n for k, n in result.summary["conflicts_by_cause"].items() if n} == causes
    assert result.summary["conflicts"] == 4 - accepted
    assert result.summary["conflict_fraction"] == 1 / 2
    fitted = [False] if detect == "fit" else [True] * 3
    assert result.conflicts["would_have_fitted"].tolist() == fitted


def test_a_release_is_no_conflict_under_sequence():
    jobs = [job(0, [1]), job(1.5, scheduler="b")]
    assert simulate(jobs, [2], {"commit.detect": "sequence"}).summary["conflicts"] == 0


def test_claims_that_were_rolled_back_fail_nobody_else():
    # b loses machine 0 to a, and its claim on machine 1 is undone. c wants only machine 1.
    jobs = [job(), job(0, [10] * 2, scheduler="b"), job(cpu=2, scheduler="c")]
    changes = {"commit.detect": "sequence", "commit.accept": "all-or-nothing"}
    assert simulate(jobs, [1, 2], changes).jobs["start_time"][2] == 1


def test_a_conflict_names_the_last_rival_and_the_age_of_the_view():
    jobs = [job(0, scheduler="c"), job(1), job(2, scheduler="b")]
    result = simulate(jobs, [2, 1], {"schedulers.each.c.job_time": 5.0})
    assert rows(result.conflicts, *CONFLICT) == [(5, "c", 0, "no_fit", "b", 5, False)]
    assert result.summary["schedulers"]["c"]["conflicts"] == 1
    assert result.summary["schedulers"]["b"]["conflicts"] == 0


@pytest.mark.parametrize("detect", ["fit", "sequence"])
@pytest.mark.parametrize("placement", ["first-fit", "pods-best-fit"])
def test_a_stale_view_learns_of_the_machine_that_it_lost(placement, detect):
    keys = {"schedulers.refresh": 600.0, "schedulers.placement": placement, "commit.detect": detect}
    result = simulate([job(0, [5000]), job(2, scheduler="b")], [1, 1], keys)
    assert rows(result.conflicts, "time", "staleness") == [(3, 3)]
    assert rows(result.containers, "start_time", "machine") == [(1, 0), (5, 1)]


def test_a_claim_lost_by_sequence_succeeds_next_time_if_it_fits():
    keys = {"schedulers.refresh": 600.0, "commit.detect": "sequence"}
    result = simulate([job(0, [5000]), job(2, scheduler="b")], [2], keys)
    assert rows(result.containers, "start_time", "machine") == [(1, 0), (5, 0)]


def test_a_stale_view_has_its_own_claims_but_misses_releases():
    result = simulate([job(0, [1]), job(3, [1])], [1], {"schedulers.refresh": 10.0})
    assert result.summary["conflicts"] == 0
    assert result.attempts.query("job_id == 1")["start_time"].tolist() == [3, 5, 8, 13]


def test_the_commit_layer_serves_one_transaction_at_a_time():
    jobs = [job(scheduler=name) for name in "abc"] + [job()]
    result = simulate(jobs, [4], {"commit.service_time": 2.0})
    # a waits for its answer until 3, decides for a second, and then queues behind b and c.
    assert rows(result.attempts, "decided_time", "end_time") == [(1, 3), (1, 5), (1, 7), (4, 9)]
    assert result.jobs["start_time"].tolist() == [3, 5, 7, 9]


def test_an_attempt_with_no_claims_does_not_wait_for_the_commit_layer():
    result = simulate([job(), job()], [1], {"commit.service_time": 2.0})
    assert rows(result.attempts, "decided_time", "end_time")[:2] == [(1, 3), (4, 4)]


@pytest.mark.parametrize("placement", ["best-fit", "worst-fit"])
def test_machines_with_equal_room_go_by_number_however_their_shares_round(placement):
    # In doubles 0.1 + 0.2 is not 0.3 + 0.0. The last machine, full, only sets the scale.
    equal = [{"cpu": 1, "memory": 2}, {"cpu": 3, "memory": 0}]
    for pair in (equal, equal[::-1]):
        machines = [*pair, {"cpu": 10, "memory": 10}]
        jobs = [job(0, [99], cpu=10, memory=10), job(5)]
        result = simulate(jobs, machines, {"schedulers.placement": placement})
        assert result.containers["machine"].tolist() == [2, 0]
