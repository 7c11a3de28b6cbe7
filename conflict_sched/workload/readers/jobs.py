"""The `jobs` format: a user's own table in CSV or Parquet."""

from dataclasses import replace
from pathlib import Path

from conflict_sched.workload.accounting import account
from conflict_sched.workload.jobs import TEXT, checked_jobs, required_columns
from conflict_sched.workload.model import Workload
from conflict_sched.workload.settings import WorkloadSettings
from conflict_sched.workload.tables import read_table


def read(path: Path, settings: WorkloadSettings) -> Workload:
    table = read_table(path, required_columns(settings.resources), text=("job_id", "gang", *TEXT))
    workload = checked_jobs(table, settings.resources)
    blank = table.blank_rows
    rows = {"jobs": account(len(table.frame) + blank, len(workload.jobs), {"empty row": blank})}
    return replace(workload, name=path.name, report={"rows": rows, **workload.report})
