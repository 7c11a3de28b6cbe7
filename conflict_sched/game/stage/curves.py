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
def ended_by(lengths: Floats, rate: float, curve: Floats) -> None:
    """What has started and ended by each horizon, if `rate` times these start per second."""
    shorter = curve[0] = 0.0
    for point in range(1, POINTS):
        shorter += lengths[point - 1]
        curve[point] = curve[point - 1] + rate * shorter * (HORIZONS[point] - HORIZONS[point - 1])


@kernel
def time_to(curve: Floats, amount: float) -> float:
    """When a curve reaches an amount, or the last horizon if it never does."""
    if amount <= 0:
        return 0.0
    for after in range(1, POINTS):
        if curve[after] >= amount:
            part = (amount - curve[after - 1]) / (curve[after] - curve[after - 1])
            return HORIZONS[after - 1] + part * (HORIZONS[after] - HORIZONS[after - 1])
    return HORIZONS[-1]
