"""The `jobs` format: a user's own table in CSV, .xlsx or Parquet."""

import logging
from dataclasses import replace
from pathlib import Path

from conflict_sched.workload.model.accounting import account
from conflict_sched.workload.model.jobs import NUMBERS, required_columns, users_jobs
from conflict_sched.workload.model.workload import Workload
from conflict_sched.workload.parsing.tables import read_table
from conflict_sched.workload.settings import WorkloadSettings

log = logging.getLogger(__name__)
#: The years 2000 and 2040, as spreadsheets count days.
_SERIAL_DATES = (36_526, 51_136)


def read(path: Path, settings: WorkloadSettings) -> Workload:
    required = required_columns(settings.resources)
    table = read_table(path, required, numbers={*required, *NUMBERS} - {"job_id"})
    workload = users_jobs(table, settings.resources, priority=settings.priority)
    times = workload.jobs["submit_time"]
    if _SERIAL_DATES[0] < times.min() and times.max() < _SERIAL_DATES[1] and (times % 1).any():
        log.warning(
            "%s: submit_time is read as seconds. If %s is a spreadsheet's number for a date, "
            "format the column as dates and save it again.",
            path,
            times.iloc[0],
        )
    blank = table.blank_rows
    rows = {"jobs": account(len(table.frame) + blank, len(workload.jobs), {"empty row": blank})}
    return replace(workload, name=path.name, report={"rows": rows, **workload.report})
