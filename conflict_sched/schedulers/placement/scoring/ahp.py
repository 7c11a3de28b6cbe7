"""The analytic hierarchy process (Saaty, 1980), without a matrix over the candidates.

Put a criterion's values on a scale from 0 to 8. The pairwise matrix then has 1 + d for the better
of two candidates that lie d apart, and 1 / (1 + d) for the worse. Only its products with two
vectors are needed. In sorted order the first kind of entry takes running sums. So does the
second, because 1 / (1 + d) is the integral of exp(-s (1 + d)) over s > 0, and each exponential of
a quadrature rule splits into one factor for each of the two candidates.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conflict_sched.devices import Array

_SCALE = 8.0
#: Below this many distinct values the matrix itself is quicker than the running sums.
_FEW = 96
# Gauss-Laguerre, stretched by 3, the geometric mean of 1 + d. Each point cuts the error fourfold,
# and 26 reach double precision.
_POINTS, _MASSES = np.polynomial.laguerre.laggauss(26)
_RATES = _POINTS / 3
_FACTORS = _MASSES * np.exp(_POINTS - _RATES) / 3


def ahp(values: ArrayLike, weights: ArrayLike, xp: Any = np) -> Array:
    """A score for each row of `values` (candidates, criteria), where more is always better.

    It takes O(n log n) time and O(n) memory, and equal rows get exactly equal scores.
    """
    columns = xp.asarray(values, dtype=float).T
    scores = xp.zeros(columns.shape[1])
    for column, weight in zip(columns, np.asarray(weights).tolist(), strict=True):
        if weight and column.size:
            scores += weight * _priorities(column, xp)
    return scores


def _priorities(column: Array, xp: Any) -> Array:
    levels, level, counts = xp.unique(column, return_inverse=True, return_counts=True)
    if levels.size == 1:
        return 1 / column.size
    scale = _SCALE * (levels - levels[0]) / (levels[-1] - levels[0])
    solve = _by_matrix if levels.size < _FEW else _by_running_sums
    return solve(scale, counts.astype(float), xp)[level] / column.size


def _by_matrix(scale: Array, counts: Array, xp: Any) -> Array:
    ahead = scale[:, None] - scale
    entry = 1 + xp.abs(ahead)
    matrix = xp.where(ahead >= 0, entry, 1 / entry)
    return matrix @ (counts / (counts @ matrix))


def _by_running_sums(scale: Array, counts: Array, xp: Any) -> Array:
    rising = xp.exp(xp.asarray(_RATES)[:, None] * (scale - _SCALE / 2))
    falling = 1 / rising
    # Transposing the matrix is the same as turning the scale round.
    mirrored = (_SCALE - scale[::-1], falling[:, ::-1], rising[:, ::-1])
    column_sums = _product(counts[::-1], *mirrored, xp)[::-1]
    return _product(counts / column_sums, scale, rising, falling, xp)


def _product(vector: Array, scale: Array, rising: Array, falling: Array, xp: Any) -> Array:
    """The pairwise matrix of an ascending scale, times a vector."""
    product = (1 + scale) * xp.cumsum(vector) - xp.cumsum(vector * scale)
    above = xp.cumsum((falling * vector)[:, :0:-1], axis=1)[:, ::-1]
    product[:-1] += xp.asarray(_FACTORS) @ (above * rising[:, :-1])
    return product
