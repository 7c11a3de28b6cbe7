"""What a result's scenario says. A key that an earlier release lacked has its old meaning."""

from typing import Any

from conflict_sched.result.record import Record
from conflict_sched.scenario.tables.simulation import RACING


def by_scheduler(record: Record, key: str, absent: Any = None) -> dict[str, Any]:
    """Each scheduler's value of a key of `[schedulers]`."""
    shared = record.scenario["schedulers"]
    return {
        name: shared["each"].get(name, {}).get(key, shared.get(key, absent))
        for name in record.summary["schedulers"]
    }


def has_earlier_rules(record: Record) -> bool:
    """Whether its release came before today's rules of queues, waking, preemption and sizes."""
    return str(record.summary.get("version", "0.1.0")).startswith(("0.1.", "0.2."))


def has_raced(record: Record) -> bool:
    return record.scenario["run"]["engine"] in RACING


def has_strangers(record: Record) -> bool:
    """Whether others' pods took room of a real cluster, which `History` knows nothing of."""
    events = record.tables.get("cluster_events")
    return events is not None and bool((events["event"] == "background").any())


def machine_mix(record: Record) -> str:
    return record.scenario["cluster"].get("mix", "drawn")


def preemption(record: Record) -> str:
    return record.scenario["commit"].get("preempt", "none")


def preempts_by_priority(record: Record) -> bool:
    return preemption(record) in ("borg", "kubernetes")


def books(record: Record) -> bool:
    return any(name.startswith("pods-") for name in by_scheduler(record, "placement").values())


def starts_at_commit(record: Record) -> bool:
    """Whether claims start as they are accepted, and are never reserved, queued or booked."""
    architecture = record.scenario["commit"]["architecture"]
    return architecture in ("shared", "partitioned", "monolithic") and not books(record)


def pulls(record: Record) -> bool:
    jobs = record.scenario["jobs"]
    return jobs["tasks"] == "pull" or jobs.get("elastic", False)
