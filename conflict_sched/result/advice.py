"""What a finished run shows that its user may not have meant."""

from collections.abc import Iterator

from conflict_sched.result.record import Record


def advice(record: Record) -> Iterator[str]:
    summary, scenario, jobs = record.summary, record.scenario, record.jobs
    schedulers = scenario["schedulers"]
    queues = {table.get("queue", "ready") for table in (schedulers, *schedulers["each"].values())}
    if queues != {"ready"} or schedulers["placement"].startswith("pods-"):
        return
    fruitless = summary["fruitless_attempts"]
    if len(jobs) and "gang" in jobs and jobs["gang"].all() and fruitless:
        yield (
            'This looks like a batch log, but the queue "ready" is not a batch system: any job '
            'that fits starts, so wide jobs can starve. Set schedulers.queue = "easy" or "fcfs".'
        )
