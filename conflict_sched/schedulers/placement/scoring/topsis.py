"""TOPSIS (Hwang and Yoon, 1981): closeness to the ideal candidate, and distance from the worst.

Its three steps take numbers or arrays alike. `topsis` applies them to whole arrays, on the CPU or a
GPU, and `closeness.py` to one candidate at a time in a kernel.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conflict_sched.compiled.kernels import inline
from conflict_sched.devices import Array


def topsis(
    values: ArrayLike, weights: ArrayLike, benefit: ArrayLike, epsilon: float = 0.0, xp: Any = np
) -> Array:
    """A score from 0 to 1 for each row of `values` (candidates, criteria). The highest is best.

    `benefit` says for each criterion whether more is better. `epsilon` joins both denominators.
    """
    rows = xp.ascontiguousarray(xp.asarray(values, dtype=float).T)
    if rows.size == 0:
        return xp.zeros(rows.shape[1])
    factor = normaliser(xp.asarray(weights), (rows * rows).sum(axis=1), epsilon)[:, None]
    ends = ideals(rows.min(axis=1), rows.max(axis=1), xp.asarray(benefit))
    near, far = (((factor * (rows - end[:, None])) ** 2).sum(axis=0) for end in ends)
    return relative_closeness(near, far, epsilon)


@inline
def normaliser(weight: Array, squares: Array, epsilon: float) -> Array:
    """What a criterion's values are multiplied by, given the sum of their squares."""
    return _share(weight, squares**0.5 + epsilon)


@inline
def ideals(low: Array, high: Array, benefit: Array) -> tuple[Array, Array]:
    """A criterion's best value and its worst."""
    cost = 1 - benefit
    return benefit * high + cost * low, benefit * low + cost * high


@inline
def relative_closeness(near: Array, far: Array, epsilon: float) -> Array:
    """The score, from the squared distances to the best values and to the worst."""
    away = far**0.5
    return _share(away, near**0.5 + away + epsilon)


@inline
def _share(part: Array, whole: Array) -> Array:
    # A whole of 0 means a column of zeros, or equal candidates. Either then comes to 0.
    return part / (whole + (whole == 0))
