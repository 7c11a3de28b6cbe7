"""The Standard Workload Format, version 2.2, of the Parallel Workloads Archive.

Its jobs are rigid: each becomes a gang with one task of one CPU for every processor.
"""

import re
from array import array
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.workload.limits import MAX_MACHINES
from conflict_sched.workload.model.accounting import sift
from conflict_sched.workload.model.jobs import checked_jobs
from conflict_sched.workload.model.workload import Workload
from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.lines import is_header, numbered_lines, numbers_in
from conflict_sched.workload.parsing.tables import SourceTable, listed
from conflict_sched.workload.settings import WorkloadSettings

_FIELDS = 18
_UNKNOWN = -1
# The fields that are read, numbered from 1 as in the format's definition.
_READ = {
    1: "job_id",
    2: "submit_time",
    3: "wait",
    4: "duration",
    5: "allocated",
    8: "requested",
    9: "estimate",
    11: "status",
    12: "owner",
}
#: The statuses of a row that records one stretch of a job that was swapped out.
_PARTIAL = (2, 3, 4)


def read(path: Path, settings: WorkloadSettings) -> Workload:
    log, header = _parse(path)
    table = SourceTable(log, str(path))
    for name, column in log.drop(columns="wait").items():
        problem = "Only -1, for unknown, may be negative."
        table.refuse((column < 0) & (column != _UNKNOWN), str(name), problem)
    log = log.mask(log == _UNKNOWN)
    log["tasks"] = log["allocated"].where(log["allocated"] > 0, log["requested"])
    partial = log["status"].isin(_PARTIAL)
    kept, rows = sift(
        len(log),
        {
            "part of a job that has a summary row": partial
            & log["job_id"].isin(log["job_id"][~partial]),
            "submit time unknown": log["submit_time"].isna()
            & ~(partial & log["job_id"].duplicated()),
            "run time unknown": log["duration"].isna(),
            "no processors": ~(log["tasks"] > 0),
        },
    )
    jobs = _jobs(pd.concat([log[kept & ~partial], _joined(log[kept & partial])]))
    workload = checked_jobs(SourceTable(jobs, str(path)))
    machines = _machines(header, path)
    report = {"rows": {"jobs": rows}, "system": "batch"}
    return replace(workload, machines=machines, name=path.name, report=report)


def _parse(path: Path) -> tuple[pd.DataFrame, dict[str, int]]:
    header, rows, cells = {}, list[int](), array("d")
    separator, indexed = None, False
    for row, line in numbered_lines(path):
        if line.startswith(";"):
            if size := re.match(r";\s*(maxprocs|maxnodes)\s*:\s*([\d,]*\d)", line.lower()):
                header[size[1]] = int(size[2].replace(",", ""))
            continue
        if not rows and is_header(line):
            separator, indexed = _layout(line, f"{path}, row {row}")
            continue
        if separator:
            line = " ".join(cell or "-1" for cell in line.split(separator)[indexed:])
        numbers = numbers_in(line.partition(";")[0], path, row)
        if separator == "\t" and len(numbers) == _FIELDS + 1:
            numbers = numbers[1:]  # pandas' index, whose empty heading was stripped with its tab
        if len(numbers) != _FIELDS:
            raise InputError(f"{path}, row {row} has {len(numbers)} fields. SWF has {_FIELDS}.")
        rows.append(row)
        cells.frombytes(numbers.tobytes())
    fields = np.asarray(cells).reshape(-1, _FIELDS)
    return pd.DataFrame({name: fields[:, n - 1] for n, name in _READ.items()}, rows), header


def _layout(line: str, where: str) -> tuple[str | None, bool]:
    """The separator under a header that was added, and whether pandas put its index first."""
    separator = next((mark for mark in ",;|\t" if line.count(mark) >= _FIELDS - 1), None)
    names = line.lower().split(separator)
    indexed = not names[0]
    # Such headers have no fixed names, so fields go by their places. Two show that none has moved.
    if not re.search("job|id|num", names[indexed]) or not any(
        re.search("sub|arriv", name) for name in names[indexed + 1 : indexed + 3]
    ):
        raise InputError(
            f"{where} should be a job, a comment after a ';', or a header with SWF's fields in "
            f"their order. Its columns are: {listed(re.split('[,;|]', line))}."
        )
    return separator, indexed


def _joined(parts: pd.DataFrame) -> pd.DataFrame:
    """One row for each job that was logged in stretches only."""
    whole = parts.assign(duration=parts.groupby("job_id")["duration"].transform("sum"))
    return whole.drop_duplicates("job_id")


def _jobs(log: pd.DataFrame) -> pd.DataFrame:
    jobs = log[["job_id", "submit_time", "tasks", "duration"]]
    jobs = jobs.assign(cpu=1.0, memory=0.0, gang=True)
    if (stated := log["estimate"] > 0).any():
        jobs["estimate"] = log["estimate"].where(stated)
    if (known := log["wait"] >= 0).any():
        jobs["recorded_start"] = log["submit_time"] + log["wait"].where(known)
    if log["owner"].notna().any():
        jobs["owner"] = values.text(log["owner"])
    return jobs


def _machines(header: dict[str, int], path: Path) -> pd.DataFrame | None:
    """Nodes of equal size if the processors divide among them, or else one for each processor."""
    nodes = header.get("maxnodes")
    processors = header.get("maxprocs") or nodes
    if not processors:
        return None
    count = nodes if nodes and processors % nodes == 0 else processors
    if count > MAX_MACHINES:
        raise InputError(f"{path} has {count:,} machines. The limit is {MAX_MACHINES:,}.")
    return pd.DataFrame({"machine": np.arange(count), "cpu": processors / count, "memory": 1.0})
