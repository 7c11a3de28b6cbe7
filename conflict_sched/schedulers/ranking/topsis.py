"""TOPSIS (Hwang and Yoon, 1981): closeness to the ideal candidate, and distance from the worst."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conflict_sched.schedulers.ranking.arrays import Array


def topsis(
    values: ArrayLike, weights: ArrayLike, benefit: ArrayLike, epsilon: float = 0.0, xp: Any = np
) -> Array:
    """A score from 0 to 1 for each row of `values` (candidates, criteria). The highest is best.

    `benefit` says for each criterion whether more is better. `epsilon` joins both denominators.
    """
    columns = xp.ascontiguousarray(xp.asarray(values, dtype=float).T)
    if columns.size == 0:
        return xp.zeros(columns.shape[1])
    norms = xp.sqrt((columns * columns).sum(axis=1)) + epsilon
    weighted = columns * (xp.asarray(weights) / xp.where(norms > 0, norms, 1.0))[:, None]
    high, low, more = weighted.max(axis=1), weighted.min(axis=1), xp.asarray(benefit)
    near = xp.sqrt(((weighted - xp.where(more, high, low)[:, None]) ** 2).sum(axis=0))
    far = xp.sqrt(((weighted - xp.where(more, low, high)[:, None]) ** 2).sum(axis=0))
    span = near + far + epsilon
    return far / xp.where(span > 0, span, 1.0)
