"""Widest paths through a network."""

from bisect import bisect_left
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from conflict_sched.cluster.network.topology import Network
from conflict_sched.compiled.state import Ints


class Router:
    """A network's edges by vertex, each once from either end."""

    def __init__(self, network: Network) -> None:
        tails, heads = network.edges.T.ravel(), network.edges[:, ::-1].T.ravel()
        order = np.lexsort((heads, tails))
        self._heads = heads[order].astype(np.int32)
        self._edges = order % len(network.edges)
        self._first = np.searchsorted(tails[order], np.arange(network.vertices + 1))

    def widest_path(self, free: Ints, source: int, target: int) -> Ints:
        """The edges, in order, of the path whose tightest edge has most free. Fewest hops win ties.

        Keeping (width, hops) in Dijkstra's algorithm would miss the shortest: a narrower way into a
        vertex may be the shorter, and as good once a later edge is narrower still. So this finds
        the width by bisection, and then searches breadth first among the edges that are that wide.
        """
        bound = min(free[self._edges[self._arcs(end)]].max() for end in (source, target))
        search = cache(lambda width: self._search(free >= width, source))
        width = bound
        if search(bound)[target] < 0:
            widths = np.unique(free[free < bound])[::-1]
            width = widths[bisect_left(widths, True, key=lambda w: search(w)[target] >= 0)]
        previous, vertices = search(width), [target]
        while vertices[-1] != source:
            vertices.append(previous[vertices[-1]])
        return np.array([self._edge(*hop) for hop in pairwise(reversed(vertices))], np.int64)

    def _arcs(self, vertex: int) -> slice:
        return slice(self._first[vertex], self._first[vertex + 1])

    def _edge(self, tail: int, head: int) -> int:
        arcs = self._arcs(tail)
        return self._edges[arcs][self._heads[arcs].searchsorted(head)]

    def _search(self, usable: np.ndarray, source: int) -> np.ndarray:
        """Each vertex's predecessor on a shortest path, which is negative if there is none."""
        kept = usable[self._edges]
        first = np.concatenate(([0], kept.cumsum()))[self._first].astype(np.int32)
        shape = (len(first) - 1,) * 2
        graph = csr_array((np.ones(first[-1]), self._heads[kept], first), shape)
        return breadth_first_order(graph, source)[1]
