"""How long a dataset takes to reach each machine, by the shortest path from its nearest copy."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from conflict_sched.cluster.rows import numbers
from conflict_sched.compiled.state import Floats
from conflict_sched.errors import InputError

Link = tuple[str | int, str | int, float]


class Distances:
    """Without links, all machines hang on one switch, each by its own `transfer_time`."""

    def __init__(self, machines: pd.DataFrame, links: Sequence[Link]) -> None:
        self._names = [str(name) for name in machines["machine"]]
        if not links:
            own = zip(self._names, numbers(machines, "transfer_time"), strict=True)
            links = [(name, "", seconds) for name, seconds in own]
        vertex = {name: place for place, name in enumerate(self._names)}
        # Of parallel links the quickest is written last. SciPy would add them up.
        edges = {
            tuple(vertex.setdefault(str(end), len(vertex)) for end in ends): seconds
            for *ends, seconds in sorted(links, key=lambda link: -link[2])
        }
        ends = tuple(np.array(list(edges), np.int32).T)
        self._graph = csr_array((list(edges.values()), ends), (len(vertex),) * 2, dtype=float)

    def from_nearest(self, holders: list[int], dataset: str) -> Floats:
        seconds = dijkstra(self._graph, directed=False, indices=holders, min_only=True)
        seconds = seconds[: len(self._names)]
        if np.isinf(seconds).any():
            raise InputError(
                f"ranking.links has no path from the dataset {dataset!r} to the machine "
                f"{self._names[seconds.argmax()]!r}. Add a link that joins it."
            )
        return seconds
