"""Keeps a scheduler's replica of the running claims in step with the cell's."""

import numpy as np

from conflict_sched.commit.claims import LAPSED, RELEASED, RUNNING
from conflict_sched.commit.running import Running, add_running, remove_running
from conflict_sched.compiled.kernels import entry
from conflict_sched.compiled.state import Floats, IntGrid
from conflict_sched.compiled.table import append

_CLAIM, _JOB, _MACHINE, _DEVICES, _SHAPE = range(5)


def write_changes(running: Running, seen: int) -> tuple[bytes, bytes] | None:
    """The claims that have started or stopped, after so many such changes."""
    claims, changed = running.claims, running.changes.claim[seen : running.changes.count]
    if len(changed) == 0:
        return None
    jobs = claims.job[changed]
    places = claims.machine[changed], claims.devices[changed]
    rows = np.column_stack([changed, jobs, *places, running.shape[jobs]])
    return rows.tobytes(), claims.start[changed].tobytes()


def read_changes(running: Running, rows: bytes, starts: bytes) -> None:
    grid = np.frombuffer(rows, np.int64).reshape(-1, _SHAPE + running.shape.shape[1])
    entry(_apply)(running, grid.copy(), np.frombuffer(starts).copy())


def _apply(running: Running, rows: IntGrid, starts: Floats) -> None:
    claims = running.claims
    for row in range(starts.size):
        claim, job = rows[row, _CLAIM], rows[row, _JOB]
        first = append(claims, max(claim + 1 - claims.count, 0))
        claims.state[first : claims.count] = LAPSED
        if claims.state[claim] == RUNNING:
            claims.state[claim] = RELEASED
            remove_running(running, claim)
        else:
            claims.job[claim], claims.machine[claim] = job, rows[row, _MACHINE]
            claims.state[claim], claims.start[claim] = RUNNING, starts[row]
            claims.devices[claim] = rows[row, _DEVICES]
            for resource in range(running.shape.shape[1]):
                running.shape[job, resource] = rows[row, _SHAPE + resource]
            add_running(running, claim)
