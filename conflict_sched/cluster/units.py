"""The integer units in which the cell counts resources, so that claims and releases never drift."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from conflict_sched.compiled.state import FloatGrid, Floats, IntGrid

# The largest machine has at most this many units, so that a million of them add up within 63 bits.
_UNITS = 1e12
# Too much for any machine, and yet a count of containers can multiply it without overflow.
_TOO_BIG = 2 * _UNITS
#: For an amount that is never multiplied, and may exceed any machine. It is exact in a double.
LARGEST = 2.0**53


def amounts(table: pd.DataFrame | dict[str, Floats], resources: tuple[str, ...]) -> FloatGrid:
    """A column for each resource. There are at least two, since policies read CPU and memory."""
    grid = np.zeros((len(table[resources[0]]), max(len(resources), 2)))
    for column, name in enumerate(resources):
        grid[:, column] = table[name]
    return grid


def unit_scale(capacity: FloatGrid, in_bytes: Sequence[int] = ()) -> Floats:
    """Units in one of the workload's own. A power of ten, so that ten 0.1s fill exactly 1.

    It is a power of two for the resources that are whole bytes, stated in GiB.
    """
    largest = capacity.max(axis=0)
    exponent = np.floor(np.log10(_UNITS) - np.log10(np.where(largest > 0, largest, 1.0)))
    scale = 10.0 ** np.minimum(exponent, 300)
    for resource in in_bytes:
        scale[resource] = 2.0 ** np.floor(np.log2(_UNITS / max(largest[resource], 1.0)))
    return scale


def to_units(values: ArrayLike, scale: Floats | float, most: float = _TOO_BIG) -> IntGrid:
    """Rounded down, so that three thirds fit a whole, and held to `most` units."""
    return (np.minimum(values, most / scale) * scale + 1e-3).astype(np.int64)
