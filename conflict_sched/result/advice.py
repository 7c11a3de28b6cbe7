"""What a finished run shows that its user may not have meant."""

from collections.abc import Iterator

from conflict_sched.result.record import Record

_MANY_ATTEMPTS = 1000


def advice(record: Record) -> Iterator[str]:
    summary, scenario, jobs = record.summary, record.scenario, record.jobs
    schedulers = scenario["schedulers"]
    queues = {table.get("queue", "ready") for table in (schedulers, *schedulers["each"].values())}
    if queues != {"ready"} or schedulers["placement"].startswith("pods-"):
        return
    fruitless, attempts = summary["fruitless_attempts"], summary["attempts"]
    if scenario["jobs"]["retry"] == "backoff" and fruitless > max(attempts / 2, _MANY_ATTEMPTS):
        yield (
            f'{fruitless:,} of {attempts:,} attempts found no room. With jobs.retry = "wake" a job '
            "that has no container sleeps until room is released."
        )
    if len(jobs) and "gang" in jobs and jobs["gang"].all() and fruitless:
        yield (
            "This looks like a batch log, but the default queue is not a batch system: any job "
            'that fits starts, so wide jobs can starve. Set schedulers.queue = "easy" or "fcfs", '
            "and schedulers.count = 1."
        )
