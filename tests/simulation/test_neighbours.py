"""Anti-affinity, spread, `parallelism` and `preempts` in the engine."""

import random

import numpy as np
import pytest

from conflict_sched.cluster.neighbours import change_tally, new_neighbours
from conflict_sched.scenario.policies import PLACEMENT
from tests.in_process import assert_engines_agree
from tests.simulation.cells import PLAIN, job, rows, simulate, workload

APART = {"pod_labels": "app=web", "anti_affinity": "app=web per zone"}
SPREAD = {"pod_labels": "app=web", "spread": "app=web per zone"}
ZONES = [{"cpu": 8, "memory": 1, "labels": f"node.geolocate.io=;zone={zone}"} for zone in "aabbcc"]
PLACEMENTS = [one.usage.replace(":T", ":1") for one in PLACEMENT if not one.books]


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_every_placement_spreads_one_jobs_containers(placement):
    result = simulate([job(0, [9.0] * 6, **SPREAD)], ZONES, {"schedulers.placement": placement})
    assert list(np.bincount(result.containers["machine"] // 2)) == [2, 2, 2]
    assert result.summary["attempts"] == 1


def test_a_job_sleeps_until_its_neighbour_has_left_the_zone():
    """The room that is freed is on a machine that the sleeper may not use."""
    jobs = [
        job(0, [500.0], **APART, node_affinity="metadata.name=0"),
        job(5, **APART, node_affinity="metadata.name=1"),
    ]
    result = simulate(jobs, ZONES)
    assert rows(result.jobs, "start_time", "attempts") == [(1, 1), (502, 2)]


def test_a_start_in_another_zone_wakes_a_job_that_must_spread():
    pinned = {"pod_labels": "app=web", "spread": ""}
    jobs = [
        job(0, [500.0], **pinned, node_affinity="zone=a"),
        job(0, [500.0], 8, pod_labels="", spread="", node_affinity="zone=b"),
        job(5, **SPREAD, node_affinity=""),
        job(50, [500.0], 0, **pinned, node_affinity="zone=b"),
    ]
    assert rows(simulate(jobs, ZONES[1:3]).jobs, "job_id", "start_time", "attempts")[2] == (
        2,
        52,
        2,
    )


@pytest.mark.parametrize(("other", "conflicts"), [("a", 0), ("b", 1)])
def test_a_scheduler_counts_its_own_neighbours_in_flight_but_not_a_rivals(other, conflicts):
    jobs = [job(0, [99.0], **APART), job(2, scheduler=other, **APART)]
    result = assert_engines_agree(PLAIN | {"commit.lag": 5.0}, workload=workload(jobs, ZONES))
    assert result.summary["conflicts_by_cause"]["neighbours"] == conflicts
    assert rows(result.containers, "job_id", "machine") == [(0, 0), (1, 2)]


def test_a_candidate_that_the_neighbours_admit_is_taken():
    jobs = [job(**APART), job(scheduler="b", **APART)]
    result = simulate(jobs, ZONES, {"commit.candidates": 3})
    assert rows(result.containers, "machine", "start_time") == [(0, 1), (2, 1)]


@pytest.mark.parametrize(("rival", "conflicts"), [(False, 0), (True, 1)])
def test_a_skew_that_only_an_end_has_widened_is_no_conflict(rival, conflicts):
    """The claim for zone a is in flight from 21 to 26, and zone b empties at 23."""
    counted = {"pod_labels": "app=web", "spread": ""}
    jobs = [
        job(0, [500.0], **counted, node_affinity="zone=a"),
        job(1, [16.0], **counted, node_affinity="zone=b"),
        *[job(18, [9.0], scheduler="b", **counted, node_affinity="zone=a")] * rival,
        job(20, **SPREAD, node_affinity=""),
    ]
    result = simulate(jobs, ZONES[1:3], {"commit.lag": 5.0})
    assert result.summary["conflicts_by_cause"]["neighbours"] == conflicts
    assert (result.containers["machine"].iloc[-1], result.audit()) == (int(rival), [])


def test_a_job_that_its_spread_bars_everywhere_wakes_as_the_least_count_rises():
    counted = {"pod_labels": "app=web", "spread": ""}
    jobs = [
        job(0, [500.0], **counted, node_affinity="zone=a"),
        job(
            5,
            **SPREAD | {"spread": "app=web per zone nodeAffinityPolicy=Ignore"},
            node_affinity="zone=a",
        ),
        job(50, [500.0], **counted, node_affinity="zone=b"),
    ]
    assert list(simulate(jobs, ZONES[1:3]).jobs["start_time"]) == [1, 52, 51]


def test_a_job_that_outranks_the_neighbour_in_its_way_is_counted():
    jobs = [job(0, [99.0], **APART, priority=1), *(job(5, **APART, priority=n) for n in (0, 1, 2))]
    result = simulate(jobs, ZONES[:1], {"commit.preempt": "kubernetes"})
    assert result.summary["jobs_outranking_neighbours"] == 2  # that of 1 outranks that of 0
    assert result.summary["evicted_containers"] == 0


def test_a_gang_that_rules_itself_out_ends():
    result = simulate([job(0, [5.0] * 4, gang=True, **APART)], ZONES)
    assert list(result.jobs["status"]) == ["unschedulable"]


@pytest.mark.parametrize("sizing", ["max", "nash"])
def test_parallelism_limits_the_containers_at_once(sizing):
    result = simulate([job(0, [10.0] * 12, parallelism=2)], [8], {"schedulers.sizing": sizing})
    assert rows(result.containers, "start_time", "end_time") == [(1, 61)] * 2


@pytest.mark.parametrize(("preempts", "start", "attempts"), [(True, 6, 1), (False, 102, 2)])
def test_a_job_that_does_not_preempt_sleeps(preempts, start, attempts):
    jobs = [job(0, [100.0], priority=0, preempts=True), job(5, priority=9, preempts=preempts)]
    result = simulate(jobs, [1], {"commit.preempt": "kubernetes"})
    assert rows(result.jobs, "job_id", "start_time", "attempts")[1] == (1, start, attempts)


@pytest.mark.parametrize("seed", range(5))
def test_a_tally_keeps_its_least_count(seed):
    draw, domains = random.Random(seed), np.array([[0, 1, 1, 2, -1]], np.int32)
    neighbours, held = new_neighbours(domains, np.array([0]), np.array([0]), [[]], [[]]), []
    for _ in range(300):
        if held and draw.random() < 0.45:
            change_tally(neighbours, 0, held.pop(draw.randrange(len(held))), -1)
        else:
            held.append(draw.randrange(5))
            change_tally(neighbours, 0, held[-1], 1)
        counts = [sum(domains[0, machine] == domain for machine in held) for domain in range(3)]
        assert (list(neighbours.counts), neighbours.least[0]) == (counts, min(counts))
