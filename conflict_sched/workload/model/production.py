"""The least priority of production jobs, which Borg does not evict."""

from conflict_sched.workload.model.workload import Workload

#: Where Google's documentation of each trace puts the start of its production tier.
PRODUCTION_PRIORITY = {"google-2011": 9, "google-2019": 120}
#: The scale of the 2011 trace, which is taken to be meant where nothing says otherwise.
_SCALE = range(12)


def production_priority(workload: Workload) -> int | None:
    """None if the workload gives no sign of it."""
    boundary, priority = _between_classes(workload), workload.priority
    is_on_scale = priority.min(initial=0) in _SCALE and priority.max(initial=0) in _SCALE
    return PRODUCTION_PRIORITY["google-2011"] if boundary is None and is_on_scale else boundary


def _between_classes(workload: Workload) -> int | None:
    """The priority that divides service jobs from batch jobs, or None if none does."""
    if "job_class" not in workload.jobs:
        return None
    priority = workload.priority
    is_service = (workload.jobs["job_class"] == "service").to_numpy()
    # A reader names a trace as in "google-2011 (parts 0-13)". A window, a sample and an import
    # keep the name, though they may keep no job from the tier's lowest priority.
    boundary = PRODUCTION_PRIORITY.get(workload.name.partition(" (")[0])
    if boundary is not None and ((priority >= boundary) == is_service).all():
        return boundary
    if is_service.all() or not is_service.any():
        return None
    lowest = int(priority[is_service].min())
    return lowest if priority[~is_service].max() < lowest else None
