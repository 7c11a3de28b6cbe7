"""Exact means of a step function over even bins of time."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
#: Times, in any order, and an amount for each.
Steps = tuple[Floats, Floats]


def mean_level(edges: Floats, taken: Steps, returned: Steps) -> Floats:
    """The mean, in each bin, of all that has been taken and not yet returned."""
    return (_mean_total(edges, *taken) - _mean_total(edges, *returned)).clip(0)


def _mean_total(edges: Floats, times: Floats, amounts: Floats) -> Floats:
    bins = len(edges) - 1
    position = ((times - edges[0]) / (edges[1] - edges[0])).clip(0, bins)
    index = position.astype(np.intp)
    position -= index
    # An amount counts from the start of its bin on, less the part of that bin before it.
    whole = np.bincount(index, amounts, bins + 1).cumsum(dtype=np.float64)
    return (whole - np.bincount(index, amounts * position, bins + 1))[:bins]
