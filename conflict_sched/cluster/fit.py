"""The one test of fit. Placements, the commit layer and the calendar of bookings all judge by it.

`free` has a row for each place. From Python, `place` may be EVERY, for an answer for each row.
This is the test of resources. `cell.fits_room` adds that of devices.
"""

from typing import Any

import numpy as np

from conflict_sched.compiled.kernels import inline
from conflict_sched.compiled.state import IntGrid, Ints

#: What a machine that is down has free. Not even an empty container fits there.
DOWN = -1
#: A container that needs nothing would fit a machine endlessly.
MAX_SLOTS = 1 << 30
EVERY = slice(None)


@inline
def fits_in(free: IntGrid, place: Any, shape: Ints, count: int) -> Any:
    """Whether `count` containers of a shape fit."""
    # Nearly every cell has CPU and memory, and many have GPUs. Those are far quicker with no loop.
    room = free[place, 0] >= shape[0] * count
    if shape.size > 1:
        room &= free[place, 1] >= shape[1] * count  # an early return would mispredict
    if shape.size > 2:
        room &= free[place, 2] >= shape[2] * count
        for resource in range(3, shape.size):
            room &= free[place, resource] >= shape[resource] * count
    return room


@inline
def slots_in(free: IntGrid, place: Any, shape: Ints) -> Any:
    """The largest count that fits, up to MAX_SLOTS."""
    count = MAX_SLOTS * (free[place, 0] != DOWN)
    for resource in range(shape.size):
        if shape[resource] > 0:
            count = np.minimum(count, np.maximum(free[place, resource], 0) // shape[resource])
    return count
