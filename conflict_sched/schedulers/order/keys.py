"""The seven queue orders. Of jobs that are ready together, the one with the least key is next."""

from conflict_sched.commit.bookings.demands import declared_durations, total_demands
from conflict_sched.compiled.state import Floats
from conflict_sched.scenario.tables.pods import QueueOrder
from conflict_sched.workload.model.workload import Workload


def queue_keys(order: QueueOrder, workload: Workload) -> Floats | None:
    """None for first come, first served."""
    if order == "fcfs":
        return None
    if "pods" in workload.extras:
        duration = declared_durations(workload)
    else:  # whoever orders an ordinary job may know only its estimate
        duration = workload.jobs.get("estimate", workload.jobs["duration"]).to_numpy(float)
    low, high = total_demands(workload)
    return {
        "spf": duration,
        "sqfmin": low,
        "sqfmax": high,
        "safmin": duration * low,
        "safmax": duration * high,
        "sdafmin": duration * (high - low),
    }[order]
