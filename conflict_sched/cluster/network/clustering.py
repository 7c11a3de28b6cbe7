"""Markov clustering (van Dongen, 2000), in array code that NumPy and CuPy both run."""

from typing import Any

import numpy as np

from conflict_sched.cluster.network.topology import Network
from conflict_sched.compiled.state import Ints
from conflict_sched.devices import to_numpy
from conflict_sched.errors import InputError

#: The matrix is dense, and a round takes time cubic in this.
MAX_VERTICES = 6_000
_ROUNDS = 500
_SETTLED = 1e-6
_TIE = 1e-9
# Products of smaller entries are subnormal, which makes a round many times slower.
_NEGLIGIBLE = 1e-140


def host_groups(network: Network, hosts: int, inflation: float, xp: Any = np) -> Ints:
    """Each host's group, numbered from 0 in the order of the groups' attractors."""
    if network.vertices > MAX_VERTICES:
        raise InputError(
            f"Markov clustering takes at most {MAX_VERTICES:,} hosts and switches, and this "
            f'network has {network.vertices:,}. Set pods.clustering = "none".'
        )
    # All edges have one capacity, so it cancels, and each self-loop is as heavy as an edge.
    flow = xp.eye(network.vertices)
    tails, heads = xp.asarray(network.edges.T)
    flow[tails, heads] = flow[heads, tails] = 1.0
    flow /= flow.sum(axis=0)
    for _ in range(_ROUNDS):
        before, flow = flow, flow @ flow
        flow **= inflation
        flow /= flow.sum(axis=0)
        flow *= flow > _NEGLIGIBLE
        if float((flow - before).max()) <= _SETTLED:
            break
    columns = flow[::-1, :hosts]
    from_last = (columns >= columns.max(axis=0) - _TIE).argmax(axis=0)
    return np.unique(-to_numpy(from_last), return_inverse=True)[1]
