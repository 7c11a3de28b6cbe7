"""The pods of a real cluster, with the times at which they were created, started and ended."""

import warnings
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from conflict_sched.workload.formats.kubernetes.entries import Entry, Findings, full_name
from conflict_sched.workload.formats.kubernetes.schema import Pod

_ENDED = ("Succeeded", "Failed")


def is_dump(pods: list[Pod]) -> bool:
    return any(
        p.status.start_time or (p.status.phase and p.metadata.creation_timestamp) for p in pods
    )


def from_dump(pods: list[Pod], findings: Findings, path: Path) -> list[Entry]:
    # Dumps that were taken one after another list a pod again, and the later one knows more.
    latest = {(full_name(pod.metadata), pod.metadata.creation_timestamp): pod for pod in pods}
    findings.left_out["earlier state of a pod that is listed again"] = len(pods) - len(latest)
    now, entries, counts = _made_at(pods), [], Counter[str]()
    for (name, created), pod in latest.items():
        start = pod.status.start_time
        if start is None and _has_ended(pod):
            findings.left_out["pod ended without starting"] += 1
        elif start is None and pod.spec.scheduling_gates:
            findings.left_out["held by a scheduling gate"] += 1
            findings.unmodelled["scheduling gate"] += 1
        else:
            created, end = created or start or now, _finish(pod, counts)
            counts["cut"] += end is None
            counts["pending"] += start is None
            columns = {
                "submit_time": created,
                # A node's clock may be a little behind the API server's.
                "recorded_start": start and max(start, created),
                # A pending pod that a replay does place holds its room to the end, like the others.
                "duration": ((end or now) - (start or created)).total_seconds(),
                "tasks": 1,
            }
            # Any other pod's node is where it happened to be put.
            is_static = any(owner.kind == "Node" for owner in pod.metadata.owner_references)
            entries.append(Entry([name], pod, columns, pod.spec.node_name if is_static else ""))
    findings.notes["tasks cut at the end of the files"] = counts["cut"]
    findings.notes["of those, pods that were pending"] = counts["pending"]
    findings.notes["pods that ended at a time that is not recorded"] = counts["unrecorded"]
    if counts["cut"]:
        warnings.warn(
            f"{path}: {counts['cut']:,} of {len(entries):,} pods have no end, so their durations "
            f"are only their ages at {now}, the latest time in the file.",
            stacklevel=1,
        )
    return entries


def _made_at(pods: list[Pod]) -> datetime:
    """The nearest that the file tells. Times are rounded down, so the newest pod gets a second."""
    created = filter(None, (pod.metadata.creation_timestamp for pod in pods))
    return max(
        [time for pod in pods for time in _instants(pod)]
        + [time + timedelta(seconds=1) for time in created]
    )


def _has_ended(pod: Pod) -> bool:
    statuses = pod.status.container_statuses
    if pod.status.phase:
        return pod.status.phase in _ENDED
    return bool(statuses) and all(status.state.terminated for status in statuses)


def _finish(pod: Pod, counts: Counter[str]) -> datetime | None:
    """When its last container ended, or else when it was last heard of. None while it runs."""
    status = pod.status
    if not _has_ended(pod) or status.start_time is None:
        return None
    states = (one.state for one in (*status.container_statuses, *status.init_container_statuses))
    ends = [end for state in states if state.terminated and (end := state.terminated.finished_at)]
    # A container that never ran is given the year 1970.
    ends = [end for end in ends if end.year > 1970]
    counts["unrecorded"] += not ends
    return max(status.start_time, *(ends or _instants(pod)))


def _instants(pod: Pod) -> Iterator[datetime]:
    status = pod.status
    found = [pod.metadata.creation_timestamp, status.start_time]
    found += [condition.last_transition_time for condition in status.conditions]
    for one in (*status.container_statuses, *status.init_container_statuses):
        if stretch := one.state.running or one.state.terminated:
            found += [stretch.started_at, stretch.finished_at]
    return filter(None, found)
