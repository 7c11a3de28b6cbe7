"""What a run was of: its workload, the part of it that was kept, and the policies that decided."""

from collections.abc import Mapping, Sequence
from typing import Any

from conflict_sched.result.record import Record
from conflict_sched.result.settings import books, by_scheduler
from conflict_sched.scenario.architectures import ARCHITECTURES
from conflict_sched.scenario.policies import POLICIES

_MOST_NAMED = 3


def title(results: Sequence[Record]) -> str:
    """What a figure of these runs is about. It always names the workload."""
    workloads = "; ".join(dict.fromkeys(map(_workload, results)))
    return f"{workloads}: {policies(results[0])}" if len(results) == 1 else workloads


def changes(workload_report: Mapping[str, Any]) -> str:
    """The windows, filters, samples and scalings that made the workload, if any."""
    return ", ".join(entry["change"] for entry in workload_report.get("changes", []))


def policies(record: Record) -> str:
    """Those that had a say. A scenario also names some that its run never asked."""
    architecture = record.scenario["commit"]["architecture"]
    if ARCHITECTURES[architecture].probes:
        return f"{architecture}, {record.scenario['probes']['binding']} binding"
    chosen = {
        kind: list(dict.fromkeys(by_scheduler(record, kind, "ready").values()))
        for kind in ("queue", "sizing", "placement")
    }
    if not _sizing_decides(record, chosen["sizing"]):
        del chosen["sizing"]
    elif chosen["queue"] == ["ready"]:
        del chosen["queue"]
    words = [f"{_listed(names)} {kind}" for kind, names in chosen.items()]
    return ", ".join(words if architecture == "shared" else [architecture, *words])


def _workload(record: Record) -> str:
    name, kept = record.summary["workload"], changes(record.summary["workload_report"])
    return f"{name}, {kept}" if kept else name


def _sizing_decides(record: Record, names: list[str]) -> bool:
    if books(record):
        return False
    jobs = record.jobs
    is_open = ~jobs["gang"].astype(bool) if "gang" in jobs else jobs["tasks"] > 0
    # One task means one container, but a policy may still choose its CPU, and a user's own may
    # put the job off.
    built_in = {policy.name for policy in POLICIES["sizing"]}
    is_own = any(name.partition(":")[0] not in built_in for name in names)
    if is_own or "cpu_min" in jobs or "cpu_max" in jobs:
        return bool(is_open.any())
    return bool((is_open & (jobs["tasks"] > 1)).any())


def _listed(names: list[str]) -> str:
    return " and ".join(names) if len(names) <= _MOST_NAMED else "mixed"
