"""The pods of a real cluster, with the times at which they were created, started and ended."""

import warnings
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from conflict_sched.workload.formats.kubernetes.constraints import bound, is_static
from conflict_sched.workload.formats.kubernetes.documents import Object
from conflict_sched.workload.formats.kubernetes.entries import Entry, Findings, full_name
from conflict_sched.workload.formats.kubernetes.schema import (
    DEFAULT_SCHEDULER,
    Described,
    Pod,
    counted,
    parsed,
)

_ENDED = ("Succeeded", "Failed")


def is_dump(pods: list[Pod]) -> bool:
    return any(
        p.status.start_time or (p.status.phase and p.metadata.creation_timestamp) for p in pods
    )


def is_applied(one: Object) -> bool:
    """Whether a cluster has had the object. Any other is a manifest that is new to it."""
    about = parsed(Described, one)
    return bool(about.metadata.creation_timestamp or any(about.status.values()))


def from_dump(
    pods: list[Pod], added: list[Entry], settled: int, findings: Findings, path: Path
) -> list[Entry]:
    """The `added` manifests are applied at the time of the dump, which lasts `settled` longer."""
    # Dumps that were taken one after another list a pod again, and the later one knows more.
    latest = {(full_name(pod.metadata), pod.metadata.creation_timestamp): pod for pod in pods}
    findings.left_out["earlier state of a pod that is listed again"] = len(pods) - len(latest)
    now, entries, counts = _made_at(pods), [], Counter[str]()
    close = now + timedelta(seconds=settled)
    absent = _absent_schedulers([*latest.values()], added, findings, path)
    for (name, created), pod in latest.items():
        start = pod.status.start_time
        if start is None and _has_ended(pod):
            findings.left_out["pod ended without starting"] += 1
        elif start is None and pod.spec.scheduling_gates:
            findings.left_out["held by a scheduling gate"] += 1
            findings.unmodelled["scheduling gate"] += 1
        elif pod.spec.scheduler_name in absent:
            findings.left_out["pending for a scheduler that does not seem to run"] += 1
        else:
            created, end = created or start or now, _finish(pod, counts)
            counts["cut"] += end is None
            counts["pending"] += start is None
            # However soon a replay starts a pod that has no end, it outlasts those that wait.
            held = end - start if end and start else close - created + timedelta(seconds=1)
            columns = {
                "submit_time": created,
                # A node's clock may be a little behind the API server's.
                "recorded_start": start and max(start, created),
                "recorded_pending": start is None and not pod.spec.node_name,
                "duration": held.total_seconds(),
                "tasks": 1,
            }
            if is_static(pod):
                entries.append(Entry([name], bound(pod), columns, pod.spec.node_name))
            else:  # its node is where it happened to be put
                entries.append(Entry([name], pod, columns))
    findings.notes["tasks cut at the end of the files"] = counts["cut"]
    findings.notes["of those, pods that were pending"] = counts["pending"]
    findings.notes["pods that ended at a time that is not recorded"] = counts["unrecorded"]
    if counts["cut"]:
        warnings.warn(
            f"{path}: {counts['cut']:,} of {len(entries):,} pods have no end, so their durations "
            f"are only their ages at {now}, the latest time in the file.",
            stacklevel=1,
        )
    for one in added:
        applied = now + timedelta(seconds=one.columns["submit_time"])
        entries.append(one.having(submit_time=applied, recorded_pending=False))
    # The room that cut pods leave was never free, so no pod may wait for it.
    return [one.having(expires=close) for one in entries] if counts["cut"] or added else entries


def _absent_schedulers(
    pods: list[Pod], added: list[Entry], findings: Findings, path: Path
) -> set[str]:
    """Names those that bound no pod. Returns the ones that have not refused any either."""
    binding = {p.spec.scheduler_name for p in pods if p.spec.node_name or p.status.start_time}
    named = (pod.spec.scheduler_name for pod in [*pods, *(entry.pod for entry in added)])
    idle = Counter(name for name in named if name not in binding and name != DEFAULT_SCHEDULER)
    if idle:
        findings.notes["schedulers that bound no pod"] = counted(idle)
        warnings.warn(
            f"{path}: these schedulers are named, but bound no pod: {counted(idle)}. Unless one "
            "has refused a pod, its pending pods are left out, as nothing would place them.",
            stacklevel=1,
        )
    tried = (pod for pod in pods if any(c.type == "PodScheduled" for c in pod.status.conditions))
    return idle.keys() - {pod.spec.scheduler_name for pod in tried}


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
