"""Under `fcfs` no job starts before an older one of its scheduler."""

from collections.abc import Iterator

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.record import Record


def check(record: Record) -> Iterator[str]:
    schedulers, jobs = record.scenario["schedulers"], record.jobs
    # Elsewhere a job leaves the line with the promise of room, and may start later.
    promises = record.scenario["commit"]["architecture"] not in (
        "shared",
        "partitioned",
        "monolithic",
    )
    if promises or schedulers["placement"].startswith("pods-"):
        return
    names = [
        name
        for name in record.summary["schedulers"]
        if schedulers["each"].get(name, {}).get("queue", schedulers.get("queue")) == "fcfs"
    ]
    if not names:
        return
    # A job that a quota or its own scheduler has held back blocks nobody.
    put_off = record.attempts.dropna(subset="put_off")["job_id"]
    is_held = jobs["job_id"].isin(put_off) | (jobs.get("quota_holds", 0) > 0)
    jobs = jobs[jobs["scheduler"].isin(names) & ~is_held]
    overtook = jobs["start_time"] < jobs.groupby("scheduler")["start_time"].cummax()
    yield from fault(jobs[overtook], "job_id", "Started before an older job under fcfs")
