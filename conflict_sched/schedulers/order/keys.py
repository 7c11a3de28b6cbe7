"""The seven queue orders. Of jobs that are ready together, the one with the least key is next."""

import numpy as np

from conflict_sched.commit.bookings.demands import declared_durations, total_demands
from conflict_sched.compiled.state import Floats, Ints
from conflict_sched.scenario.tables.pods import QueueOrder
from conflict_sched.workload.model.workload import Workload

_BY_DURATION = ("spf", "safmin", "safmax", "sdafmin")


def queue_keys(order: QueueOrder, workload: Workload) -> Floats | None:
    """None for first come, first served."""
    if order == "fcfs":
        return None
    if "pods" in workload.extras:
        duration = declared_durations(workload)
    else:  # whoever orders an ordinary job may know only its estimate
        duration = workload.jobs.get("estimate", workload.jobs["duration"]).to_numpy(float)
    return _keys(order, workload, duration)


def keys_per_second(order: QueueOrder, workload: Workload) -> Floats | None:
    """Each job's key for one second of its estimate. None if the keys go by no estimate."""
    if order not in _BY_DURATION or "pods" in workload.extras:
        return None
    return _keys(order, workload, np.ones(len(workload.jobs)))


def sortable(keys: Floats, jobs: Ints) -> Ints:
    """Integers in order of key and then of job, for keys that are not all known at once.

    The bits of floats that are not negative are in the same order as the floats themselves.
    """
    return keys.astype(np.float32).view(np.int32).astype(np.int64) << 32 | jobs


def _keys(order: QueueOrder, workload: Workload, duration: Floats) -> Floats:
    low, high = total_demands(workload)
    return {
        "spf": duration,
        "sqfmin": low,
        "sqfmax": high,
        "safmin": duration * low,
        "safmax": duration * high,
        "sdafmin": duration * (high - low),
    }[order]
