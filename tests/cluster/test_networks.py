from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conflict_sched.cluster.network.clustering import host_groups
from conflict_sched.cluster.network.paths import Router
from conflict_sched.cluster.network.topology import build_network
from conflict_sched.commit.bookings.calendar import Calendar, empty_bookings
from conflict_sched.errors import InputError, RunError


def neighbours(network):
    around = [{} for _ in range(network.vertices)]
    for edge, (a, b) in enumerate(network.edges.tolist()):
        around[a][b] = around[b][a] = edge
    return around


@pytest.mark.parametrize(
    ("shape", "counts"),
    [
        (("fat_tree", 4, None), (16, 20, 48)),
        (("Fat Tree", 10, None), (250, 125, 750)),
        (("fattree", None, None), (250, 125, 750)),
        (("bcube", 2, 1), (4, 4, 8)),
        (("BCube", 3, 2), (27, 27, 81)),
        (("dcell", 2, 1), (6, 3, 9)),
        (("dcell", 2, 2), (42, 21, 84)),
        (("dcell", 5, 0), (5, 1, 5)),
    ],
)
def test_hosts_switches_and_edges(shape, counts):
    network = build_network(*shape, hosts=1)
    assert (network.slots, network.switches, len(network.edges)) == counts
    assert sum(map(len, neighbours(network))) == 2 * counts[2]  # no edge twice, and no loop


def test_fat_tree_wiring():
    around = neighbours(build_network("fat-tree", 4, None, 16))
    assert [len(vertex) for vertex in around] == [1] * 16 + [4] * 20
    assert set(around[18]) == {4, 5, 26, 27}  # the second pod's first edge switch
    assert set(around[27]) == {18, 19, 34, 35}  # its second aggregation switch


def test_bcube_joins_the_hosts_that_differ_in_one_digit():
    around = neighbours(build_network("bcube", 3, 2, 27))
    for a, b in combinations(range(27), 2):
        differing = sum(a // 3**digit % 3 != b // 3**digit % 3 for digit in range(3))
        assert bool(around[a].keys() & around[b].keys()) == (differing == 1)


def test_dcell_joins_each_pair_of_copies_once():
    edges = build_network("dcell", 2, 1, 6).edges.tolist()
    assert [edge for edge in edges if max(edge) < 6] == [[0, 2], [1, 4], [3, 5]]
    network = build_network("dcell", 2, 2, 42)
    copies = [(a // 6, b // 6) for a, b in network.edges.tolist() if b < 42 and a // 6 != b // 6]
    assert copies == list(combinations(range(7), 2))
    assert {len(host) for host in neighbours(network)[:42]} == {3}


def test_without_a_size_the_network_grows_to_hold_the_machines():
    assert build_network("fat-tree", None, None, 251).slots == 12**3 // 4


@pytest.mark.parametrize(
    ("shape", "advice"),
    [
        (("fat-tree", 5, None, 20), "must be even.*Size 6 will do"),
        (("fat-tree", 4, None, 17), "room for 16 hosts, but there are 17.*size to 6"),
        (("fat-tree", 4, 2, 16), "has no level. Remove it"),
        (("bcube", 1, 1, 1), "at least 2"),
        (("bcube", 2, -1, 1), "level of a bcube must be from 0"),
        (("dcell", 2, 1, 7), "size to 3"),
        (("dcell", 10**9, 16, 7), "Lower the size or the level"),
        (("fat-tree", None, None, 10**6), "at most 250,000 machines"),
        (("bcub", 2, 1, 4), "Did you mean 'bcube'"),
    ],
)
def test_an_impossible_topology_says_what_to_change(shape, advice):
    with pytest.raises(InputError, match=advice):
        build_network(*shape)


@pytest.mark.parametrize(
    ("size", "inflation", "groups"),
    [(4, 1.2, 1), (4, 1.4, 4), (4, 2, 8), (8, 1.3, 8), (8, 1.4, 32), (6, 1.2, 1), (10, 1.2, 1)],
)
def test_markov_clustering_of_fat_trees(size, inflation, groups):
    network = build_network("fat-tree", size, None, 1)
    found = host_groups(network, network.slots, inflation)
    assert found.tolist() == np.arange(groups).repeat(network.slots // groups).tolist()


def test_clustering_refuses_a_network_that_is_too_large():
    with pytest.raises(InputError, match='clustering = "none"'):
        host_groups(build_network("fat-tree", 40, None, 1), 1, 1.4)


def simple_paths(around, vertex, target, seen=()):
    if vertex == target:
        yield []
        return
    for other, edge in around[vertex].items():
        if other not in seen:
            yield from ([edge, *p] for p in simple_paths(around, other, target, (*seen, vertex)))


@settings(max_examples=80)
@given(st.sampled_from([("bcube", 3, 1), ("dcell", 3, 1), ("bcube", 2, 2)]), st.integers(0, 10**6))
def test_the_widest_path_is_the_best_of_all_paths(shape, seed):
    network, random = build_network(*shape, hosts=1), np.random.default_rng(seed)
    free = random.integers(0, 5, len(network.edges))
    source, target = random.choice(network.slots, 2, replace=False)
    paths = list(simple_paths(neighbours(network), source, target))

    def merit(path):
        return free[path].min(), -len(path)

    found = Router(network).widest_path(free, source, target).tolist()
    assert found in paths
    assert merit(found) == max(map(merit, paths))


@settings(max_examples=60)
@given(st.integers(0, 10**6))
def test_what_is_free_is_capacity_less_the_busiest_tick(seed):
    random = np.random.default_rng(seed)
    calendar = Calendar(np.full((3, 2), 100), empty_bookings(12, 2))
    use = np.zeros((20, 3, 3), int)
    for _ in range(12):
        place, start, amounts = random.integers(3), random.integers(10), random.integers(9, size=2)
        end = start + random.integers(1, 6)
        rows = calendar.book(np.array([place]), amounts[None], start, end)
        if random.random() < 0.3:
            calendar.release(rows)
        else:
            use[start:end, place] += [*amounts, 1]
    for start, end in combinations(range(0, 16, 2), 2):
        expected = [100, 100, 0] - use[start:end].max(axis=0)
        assert calendar.free(start, end, counted=True).tolist() == expected.tolist()
    starts, among, need = (
        np.arange(14),
        np.array([True, False, True]),
        random.integers(88, 102, size=2),
    )
    room = [(100 - use[s : s + 3, among, :2].max(axis=0) >= need).all(axis=1).sum() for s in starts]
    assert calendar.room_counter(starts, starts + 3, among)(need).tolist() == room


def test_a_full_calendar_reuses_released_rows_and_otherwise_says_so():
    calendar, claim = Calendar(np.full((1, 1), 9), empty_bookings(1, 1)), ([0], [[1]])
    calendar.release(calendar.book(*claim, 0, 1))
    calendar.book(*claim, 1, 2)
    with pytest.raises(RunError, match="bookings are open at once"):
        calendar.book(*claim, 2, 3)
