"""Containers kept to their partitions, had the machines that they asked for, and parts met."""

from collections.abc import Iterator

import pandas as pd

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.audit.labels import in_partition
from conflict_sched.result.record import Record


def check(record: Record) -> Iterator[str]:
    jobs, machines = record.jobs, record.machines
    if "partition" in jobs and "partitions" in machines:
        for name, alike in jobs.groupby("partition", observed=True):
            own = _containers_of(record, alike)
            inside = own["machine"].isin(machines["machine"][in_partition(name, machines)])
            yield from fault(own[~inside], "job_id", "Ran outside its partition")
    if "one_per_machine" in jobs:
        own = _containers_of(record, jobs[jobs["one_per_machine"].eq(True)])
        # A gang that fails at once may start again on the same machine at the same instant.
        own = own[own["end_time"] > own["start_time"]]
        twice = own[own.duplicated(["job_id", "machine", "start_time"])]
        yield from fault(twice, "job_id", "Had two containers on one machine")
    if "part_of" in jobs:
        parts = jobs[jobs["part_of"].fillna("") != ""]
        by_whole = parts.groupby("part_of")
        alone = by_whole["start_time"].transform("count").gt(0) & parts["attempts"].eq(0)
        yield from fault(parts[alone], "job_id", "Was never tried, though another part started")


def _containers_of(record: Record, jobs: pd.DataFrame) -> pd.DataFrame:
    return record.containers[record.containers["job_id"].isin(jobs["job_id"])]
