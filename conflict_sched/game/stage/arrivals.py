"""Sums over the jobs that have arrived, from which later ones are foreseen. A row a resource.

A job's request is its tasks times its container's size, and its work is that times their duration.
"""

import math

import numpy as np

from conflict_sched.compiled.kernels import inline
from conflict_sched.compiled.state import FloatGrid, Floats
from conflict_sched.game.stage.curves import POINTS, add_length

#: UNIT is the first size seen, which brings the roots of work into the range of the horizons.
#: Then comes the work, and the work times the job's request, container size and task duration.
UNIT, WORK, REQUEST, SIZE, DURATION = range(5)
#: Two histograms: the square roots of the jobs' work, and what was taken by how long it is held.
ROOTS, HELD = 5, 5 + POINTS


def empty_arrivals(resources: int) -> FloatGrid:
    return np.zeros((resources, HELD + POINTS))


@inline
def add_arrivals(sums: Floats, jobs: float, tasks: float, duration: float, size: float) -> None:
    if size <= 0:
        return
    if sums[UNIT] == 0:
        sums[UNIT] = size
    work = tasks * size * duration
    sums[WORK] += jobs * work
    sums[REQUEST] += jobs * work * tasks * size
    sums[SIZE] += jobs * work * size
    sums[DURATION] += jobs * work * duration
    root = math.sqrt(work / sums[UNIT])
    add_length(sums[ROOTS:HELD], root, jobs * root)
