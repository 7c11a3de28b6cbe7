import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conflict_sched.cluster.network.paths import Router
from conflict_sched.cluster.network.topology import build_network
from conflict_sched.commit.bookings.calendar import Calendar, empty_bookings
from conflict_sched.commit.bookings.demands import Request
from conflict_sched.commit.bookings.plans import Embedding, NoRoom, decode, encode
from conflict_sched.engine.running import prepare
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.schedulers.placement.pods import admission
from conflict_sched.schedulers.placement.pods.admission import PodPlanner
from conflict_sched.schedulers.placement.pods.hosts import HostChooser, grant, ranking

RESOURCES = ("cpu", "memory", "bandwidth")


def planner(capacity, method="best-fit", groups=None, top=1):
    """Machines under one switch."""
    network = build_network("dcell", max(len(capacity), 2), 0, len(capacity))
    rank = ranking(method, load_scenario(), RESOURCES[:2], np.ones(2))
    groups = None if groups is None else np.array(groups)
    return PodPlanner(
        hosts=Calendar(np.array(capacity), empty_bookings(99, 2)),
        edges=Calendar(np.full((len(network.edges), 1), 1000), empty_bookings(99, 1)),
        chooser=HostChooser(rank, groups, False, top, np.random.default_rng(0)),
        router=Router(network),
        online=True,
    )


def request(cpus, links=(), duration=2, deadline=math.nan):
    low, high = (np.array([[pod[end], 0] for pod in cpus]) for end in (0, -1))
    return Request(low, high, np.array(links, int).reshape(-1, 4), duration, deadline)


def plan(planner, request, now=0):
    every = np.ones(len(planner.hosts.capacity), bool)
    return planner.plan(request, every, every, now)


@pytest.mark.parametrize(
    ("free", "either", "stepped"), [(75, 20, 70), (120, 120, 120), (119, 20, 110), (20, 20, 20)]
)
def test_both_ways_of_granting(free, either, stepped):
    low, high, free = np.array([20, 5]), np.array([120, 9]), np.array([free, 9])
    assert grant(low, high, free).tolist() == [either, 9]
    assert grant(low, high, free, stepping=True).tolist() == [stepped, 9]


@pytest.mark.parametrize(
    ("method", "preset", "order"),
    [
        ("best-fit", "flat", [2, 3, 1]),
        ("worst-fit", "flat", [1, 3, 2]),
        ("ahp", "flat", [1, 2, 3]),
        ("ahpg", "frag", [2, 1, 3]),
        ("topsis", "flat", [2, 3, 1]),
        ("topsis", "bw", [1, 2, 3]),
    ],
)
def test_the_order_of_three_hosts(method, preset, order):
    scale = np.array([1000, 1, 10])
    free = np.array([[24, 256, 1000, 0], [12, 64, 800, -2], [6, 128, 400, -1]]) * [*scale, 1]
    rank = ranking(method, load_scenario({"ranking.preset": preset}), RESOURCES, scale)
    assert list(1 + rank(free)) == order


@pytest.mark.parametrize(
    ("method", "host"), {"best-fit": 0, "worst-fit": 0, "ahp": 2, "ahpg": 2, "topsis": 2}.items()
)
def test_ties(method, host):
    assert plan(planner([[4, 4]] * 3, method), request([[1]])).hosts.tolist() == [host]


def test_a_file_of_weights_is_not_needed_where_the_scheduler_runs(tmp_path):
    file = tmp_path / "weights.json"
    file.write_text('{"weights": [{"name": "ram", "value": 1, "prop": false}]}')
    scenario = load_scenario({"ranking.weights_file": file})
    prepare(scenario)
    file.unlink()
    rank = ranking("topsis", scenario, RESOURCES[:2], np.ones(2))
    assert rank(np.array([[1, 5, 0], [1, 9, 0], [1, 2, 0]])).tolist() == [2, 0, 1]


def test_pods_that_ask_for_nothing_all_fit():
    assert len(plan(planner([[0, 0]]), request([[0]] * 3)).hosts) == 3


def test_links_get_their_maximum_then_their_minimum_and_then_fail_the_job():
    two_hosts, links = planner([[4, 0]] * 2), [(0, 1, 100, 600), (1, 0, 100, 600)]
    assert plan(two_hosts, request([[4], [4]], links)).bandwidths.tolist() == [600, 100]
    at_minima = plan(two_hosts, request([[4], [4]], [*links, (0, 1, 400, 500)]))
    assert at_minima.bandwidths.tolist() == [100, 100, 400]
    assert isinstance(plan(two_hosts, request([[4], [4]], [*links, (0, 1, 801, 900)])), NoRoom)
    assert not two_hosts.hosts.table.any() and not two_hosts.edges.table.any()


def test_a_link_within_a_host_costs_nothing():
    found = plan(planner([[4, 0]] * 2), request([[2], [2]], [(0, 1, 5000, 6000)]))
    assert (found.bandwidths.tolist(), found.edge_claims()[0].tolist()) == ([6000], [])


def test_hosts_are_ranked_once_for_a_job_but_a_groups_members_for_each_pod():
    capacity, pods = [[9, 0], [5, 0], [6, 0], [6, 0], [6, 0]], request([[3]] * 7)
    assert plan(planner(capacity, "worst-fit"), pods).hosts.tolist() == [0, 0, 0, 2, 2, 3, 3]
    grouped = planner(capacity, "worst-fit", groups=[0, 0, 1, 1, 1])
    assert plan(grouped, pods).hosts.tolist() == [2, 3, 4, 2, 3, 4, 0]


def test_hosts_are_ranked_by_what_is_free_until_the_deadline():
    cell = planner([[8, 0], [6, 0]], "worst-fit")
    cell.hosts.book([0], [[4, 0]], 20, 30)
    assert plan(cell, request([[1]], deadline=20)).hosts.tolist() == [0]
    assert plan(cell, request([[1]], deadline=21)).hosts.tolist() == [1]


def test_a_draw_among_the_top_few_skips_hosts_without_room():
    cell = planner([[1, 0], [2, 0], [3, 0], [4, 0]], top=2)
    assert {plan(cell, request([[2]])).hosts[0] for _ in range(30)} == {1, 2}


def test_a_start_can_become_possible_by_running_into_a_booking():
    cell = planner([[4, 0]])
    cell.hosts.book([0], [[1, 0]], 5, 50)
    found = plan(cell, request([[1, 4], [1]], deadline=99))
    assert (found.start, found.grants[:, 0].tolist()) == (4, [1, 1])


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from(["best-fit", "topsis"]))
def test_online_admission_finds_what_trying_every_tick_finds(seed, method):
    random, cell = np.random.default_rng(seed), planner([[6, 0]] * 3, method)
    for now in range(12):
        cpus, links = np.sort(random.integers(1, 7, (2, 2))), [(0, 1, 400, 900)]
        job = request(cpus, links, int(random.integers(1, 9)), now + int(random.integers(1, 30)))
        found = plan(cell, job, now)
        with pytest.MonkeyPatch.context() as patch:
            ticks = np.arange(now, job.deadline - job.duration + 1)
            patch.setattr(admission, "online_starts", lambda *_, ticks=ticks: ticks)
            patch.setattr(admission, "slots_in", lambda *_: np.array(math.inf))
            patch.setattr(PodPlanner, "_promising", lambda *_, ticks=ticks: ticks)
            np.testing.assert_array_equal(encode(plan(cell, job, now)), encode(found))
        np.testing.assert_equal(decode(encode(found), job), found)
        if isinstance(found, Embedding):
            cell.hosts.book(*found.host_claims(), found.start, found.start + job.duration)
            cell.edges.book(*found.edge_claims(), found.start, found.start + job.duration)
