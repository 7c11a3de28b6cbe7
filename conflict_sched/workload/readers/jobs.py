"""The `jobs` format: a user's own table in CSV or Parquet, or a workload from `trace import`."""

from dataclasses import replace
from pathlib import Path

from conflict_sched.workload import store
from conflict_sched.workload.accounting import account
from conflict_sched.workload.jobs import REQUIRED, TEXT, checked_jobs
from conflict_sched.workload.model import Workload
from conflict_sched.workload.settings import WorkloadSettings
from conflict_sched.workload.tables import is_parquet, read_table


def read(path: Path, settings: WorkloadSettings) -> Workload:
    if is_parquet(path) and store.is_stored(path):
        return store.load(path)
    required = (*REQUIRED, *(settings.resources or ("cpu", "memory")))
    table = read_table(path, required, text=("job_id", "gang", *TEXT))
    workload = checked_jobs(table, settings.resources)
    blank = table.blank_rows
    rows = {"jobs": account(len(table.frame) + blank, len(workload.jobs), {"empty row": blank})}
    return replace(workload, name=path.name, report={"rows": rows, **workload.report})
