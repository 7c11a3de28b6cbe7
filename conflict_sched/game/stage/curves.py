"""Quantities that grow with time, kept at a fixed set of horizons and read between them."""

import math

import numpy as np

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Floats

_SHORTEST = -6
#: Seconds from now: 0, and then doubling from 1/64 s to about a year.
HORIZONS = np.concatenate(([0.0], 2.0 ** np.arange(_SHORTEST, 26)))
POINTS = HORIZONS.size


@inline
def horizon_after(seconds: float) -> int:
    """The first horizon beyond this time, or else the last."""
    if seconds < HORIZONS[1]:
        return 1
    return min(math.frexp(seconds)[1] - _SHORTEST + 1, POINTS - 1)


@inline
def value_at(curve: Floats, seconds: float) -> float:
    after = horizon_after(seconds)
    part = (seconds - HORIZONS[after - 1]) / (HORIZONS[after] - HORIZONS[after - 1])
    return curve[after - 1] + min(part, 1.0) * (curve[after] - curve[after - 1])


@inline
def add_length(lengths: Floats, seconds: float, amount: float) -> None:
    """Share an amount between the two horizons around a length of time, keeping its mean."""
    after = horizon_after(seconds)
    part = min((seconds - HORIZONS[after - 1]) / (HORIZONS[after] - HORIZONS[after - 1]), 1.0)
    lengths[after - 1] += amount * (1 - part)
    lengths[after] += amount * part


@kernel
def flow(lengths: Floats, history: float, ended: bool, curve: Floats) -> None:
    """What will have started by each horizon and `ended` by then, or else not have ended.

    `lengths` started in the last `history` seconds. Things go on starting at that rate, though
    for no longer than it has been observed.
    """
    total = 0.0
    for point in range(POINTS):
        total += lengths[point]
    shorter = area = curve[0] = 0.0
    for point in range(1, POINTS):
        shorter += lengths[point - 1]
        area += (shorter if ended else total - shorter) * (HORIZONS[point] - HORIZONS[point - 1])
        curve[point] = area / max(history, HORIZONS[point])
