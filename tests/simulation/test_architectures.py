"""Worked cases of the monolithic, partitioned, offers and apollo architectures."""

import pytest

from conflict_sched.errors import InputError
from tests.simulation.cells import job, rows, simulate

OFFERS = {"commit.architecture": "offers", "commit.offer_time": 0.0}
APOLLO = {"commit.architecture": "apollo"}


def test_monolithic_places_on_the_cell_as_it_is_when_the_decision_ends():
    jobs = [job(0, [0.5]), job(0, scheduler="b")]
    result = simulate(jobs, [1], {"commit.architecture": "monolithic"})
    assert rows(result.jobs, "start_time", "attempts") == [(1, 1), (2, 1)]


def test_partitions_divide_the_machines_by_weight():
    jobs = [job(0, [10] * 8), job(0, [10] * 8, scheduler="b")]
    changes = {"commit.architecture": "partitioned", "schedulers.each.a.partition": 3.0}
    machines = simulate(jobs, [1] * 8, changes).containers.groupby("job_id")["machine"].agg(set)
    assert (len(machines[0]), len(machines[1])) == (6, 2)
    assert machines[0].isdisjoint(machines[1])


def test_a_job_waits_for_its_own_partition_while_another_is_idle():
    jobs = [job(0, [1], scheduler="b"), job(0, [20]), job(5, [1])]
    result = simulate(jobs, [1, 1], {"commit.architecture": "partitioned"})
    assert result.jobs["start_time"][2] == 22  # it is woken at 21


def test_dominant_resource_fairness_gives_three_and_two_of_nine_cpus_and_eighteen_gb():
    jobs = [job(0, [1000], cpu=1, memory=4)] * 9 + [job(0, [1000], 3, "b", memory=1)] * 9
    changes = OFFERS | {"commit.jobs_per_offer": 1, "schedulers.job_time": 0.1}
    result = simulate(jobs, [{"cpu": 9, "memory": 18}], changes)
    first = result.jobs.query("start_time < 1000").sort_values("start_time")
    # Dominant shares go 2/9, 1/3, 4/9, 2/3, 2/3.
    assert first["scheduler"].tolist() == ["a", "b", "a", "b", "a"]


def test_an_offer_locks_all_that_is_free_until_it_is_answered():
    jobs = [job(), job(0, scheduler="b")]
    result = simulate(jobs, [8], OFFERS | {"schedulers.each.a.job_time": 30.0})
    # Rounds are at 1, and a second after a's answer.
    assert result.jobs["start_time"].tolist() == [31, 33]


def test_one_answer_starts_the_whole_queue():
    changes = OFFERS | {"commit.offer_interval": 5.0, "commit.offer_time": 0.5}
    assert simulate([job()] * 3, [8], changes).jobs["start_time"].tolist() == [8.5] * 3


@pytest.mark.parametrize(("least", "start"), [(1.0, 7), (2.0, 24), (100.0, 24)])
def test_a_small_offer_is_held_back_while_more_can_come_free(least, start):
    result = simulate([job(0, [20]), job(5)], [2], OFFERS | {"commit.min_offer_cpu": least})
    assert result.jobs["start_time"].tolist() == [2, start]


def test_apollo_queues_the_claim_that_shared_state_would_reject():
    result = simulate([job(0, [5]), job(0, [5], scheduler="b")], [1, 1], APOLLO)
    assert rows(result.containers, "start_time", "machine") == [(1, 0), (6, 0)]
    assert [result.summary[key] for key in ("conflicts", "queued_claims", "duplicates")] == [
        0,
        1,
        0,
    ]


@pytest.mark.parametrize(("durations", "machine"), [((100, 20), 1), ((20, 100), 0)])
def test_apollo_queues_where_it_expects_the_least_wait(durations, machine):
    jobs = [job(0, [duration]) for duration in durations] + [job(3)]
    last = simulate(jobs, [1, 1], APOLLO).containers.query("job_id == 2")
    assert rows(last, "machine", "start_time") == [(machine, 21 + machine)]


def test_nothing_passes_a_queue_on_a_machine():
    result = simulate([job(0, [5]), job(0, [3], cpu=2), job(0, [1])], [2], APOLLO)
    assert result.jobs["start_time"].tolist() == [1, 6, 9]


def duplicates(summary):
    keys = ("duplicates", "duplicates_won", "duplicate_decision_time", "cancelled_queue_time")
    return tuple(summary[key] for key in keys)


def test_a_duplicate_that_starts_first_cancels_its_original():
    # b expected no wait at 1. It is overdue at 11, which its reviews at 2, 4, 8 and 16 find at 16.
    result = simulate([job(0, [100]), job(0, scheduler="b")], [1, 1], APOLLO)
    assert rows(result.containers, "start_time", "machine") == [(1, 0), (17, 1)]
    assert duplicates(result.summary) == (1, 1, 1, 17 - 1)


def test_an_original_that_starts_first_cancels_its_duplicate():
    jobs = [job(0, [30]), job(0, scheduler="b"), job(2, [500])]
    result = simulate(jobs, [1, 1], APOLLO)
    assert rows(result.containers.query("job_id == 1"), "start_time", "machine") == [(31, 0)]
    assert duplicates(result.summary) == (1, 0, 1, 31 - 17)


@pytest.mark.parametrize(("wait", "start"), [(9, 31), (16, 63)])
def test_a_claim_is_duplicated_after_twice_its_expected_wait_and_ten_seconds(wait, start):
    # With a wait up to 10% longer, it is overdue at 28 to 29.8 s, or at 42 to 45.2 s. It is looked
    # over at 1, 3, 7, 15, 31 and 63 s, and the other machine is free from 25 s.
    jobs = [job(0, [1000], estimate=wait), job(0, [25], estimate=25), job(0, estimate=10)]
    result = simulate(jobs, [1, 1], APOLLO | {"schedulers.job_time": 0.0})
    assert rows(result.containers.query("job_id == 2"), "start_time", "machine") == [(start, 1)]


def test_duplicates_of_the_warm_up_are_not_counted():
    jobs = [job(0, [100]), job(0, scheduler="b"), job(200)]
    result = simulate(jobs, [1, 1], APOLLO | {"workload.warmup": 150.0})
    assert duplicates(result.summary) == (0, 0, 0, 0)


def test_apollo_sends_again_a_claim_whose_machine_fails():
    jobs = [job(0, [100]), job(0, scheduler="b")]
    result = simulate(jobs, [1, 1, 1], APOLLO, events=[(5, 0, False)])
    assert rows(result.containers, "start_time", "job_id", "machine") == [
        (1, 0, 0),
        (6, 0, 1),
        (7, 1, 2),
    ]


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"commit.architecture": "monolithic", "schedulers.refresh": 5.0}, "schedulers.refresh"),
        ({"commit.architecture": "monolithic", "schedulers.each.a.sizing": "min"}, "sizing"),
        (OFFERS | {"commit.detect": "sequence"}, "commit.detect"),
        (OFFERS | {"run.engine": "live"}, "live"),
        (APOLLO | {"jobs.retry": "omega"}, "jobs.retry"),
        (APOLLO, "gangs"),
    ],
)
def test_what_an_architecture_cannot_do_is_refused_by_name(changes, named):
    with pytest.raises(InputError, match=f"{changes['commit.architecture']} .*{named}"):
        simulate([job(0, [1, 1], gang=True)], [2], changes)
