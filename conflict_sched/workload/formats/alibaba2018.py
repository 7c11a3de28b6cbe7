"""Alibaba's trace of 2018: `batch_task`, which has a row for each stage of a job.

Its job is a workflow here, its task a job, and its instance a task. CPU is in cores, and memory in
hundredths of a machine.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from conflict_sched.errors import InputError
from conflict_sched.workload.model.accounting import sift
from conflict_sched.workload.model.graph import Graph
from conflict_sched.workload.model.jobs import checked_jobs
from conflict_sched.workload.model.stages import written_parents
from conflict_sched.workload.model.workload import USUAL_MACHINE, Workload
from conflict_sched.workload.parsing import sheets, values
from conflict_sched.workload.parsing.batches import csv_as_text
from conflict_sched.workload.parsing.tables import (
    SourceTable,
    first_rows,
    from_frame,
    is_parquet,
    plain_name,
    read_table,
    reading,
)
from conflict_sched.workload.settings import WorkloadSettings

MACHINE = {"cpu": 96.0, "memory": 100.0}
_NUMBERS = ("instance_num", "start_time", "end_time", "plan_cpu", "plan_mem")
_WORDS = ("task_name", "job_name", "status")
_AS_PUBLISHED = ["task_name", "instance_num", "job_name", "task_type", "status", *_NUMBERS[1:]]
#: M5_3_4 is stage 5, and follows 3 and 4. A name such as task_Nzg3 or MergeTask has no number.
_NUMBERED = r"[A-Za-z]\d{1,9}(_.*)?"
_PER_CORE = 100


def read(path: Path, settings: WorkloadSettings) -> Workload:
    table = _table(_file(path))
    frame = pd.DataFrame(values.numbers(table, _NUMBERS))
    names, job_names, status = (values.text(table.frame[n]).reset_index(drop=True) for n in _WORDS)
    job = pd.factorize(job_names)[0]
    is_numbered = names.str.fullmatch(_NUMBERED)
    heads = names.mask(is_numbered, names.str.replace("_.*", "", regex=True))
    ids = job_names + "/" + heads
    parent, child, is_repeated = _edges(names.where(is_numbered, ""), job)
    graph = Graph.of(len(frame), parent[parent >= 0], child[parent >= 0])

    def of_job(rows: object) -> NDArray[np.bool_]:
        return np.isin(job, job[rows])  # type: ignore[call-overload]

    start, end = frame["start_time"].to_numpy(), frame["end_time"].to_numpy()
    is_ordered = np.bincount(graph.order, minlength=len(frame)) > 0
    faults = {
        "a stage that is not Terminated": status.str.lower() != "terminated",
        "a blank": ~np.isfinite(frame).all(axis=1) | (names == "") | (job_names == ""),
        "a stage that starts at 0, or ends before it starts": (start <= 0) | (end < start),
        "a request out of range": ~frame["plan_mem"].between(0, MACHINE["memory"])
        | (frame["plan_cpu"] < 0)
        | (frame["instance_num"] < 1),
        "a cycle": ~is_ordered,
        "a missing parent": child[parent < 0],
        "two stages of one number": is_repeated | ids.duplicated(),
    }
    broken = {f"its job has {reason}": of_job(rows) for reason, rows in faults.items()}
    kept, rows = sift(len(frame), broken)

    # `start_time` is when a stage was registered, which may be long before its parents ended.
    began, (parent, child) = start.copy(), graph.edges()
    np.fmax.at(began, child, end[parent])
    jobs = pd.DataFrame(
        {
            "job_id": ids,
            "submit_time": frame["start_time"].groupby(job).transform("min"),
            "tasks": frame["instance_num"],
            "duration": (frame["end_time"] - began).clip(lower=0),
            "cpu": frame["plan_cpu"] / _PER_CORE,
            "memory": frame["plan_mem"],
            "parents": written_parents(ids, graph),
            "workflow": job_names,
        }
    ).set_axis(table.frame.index)
    workload = checked_jobs(SourceTable(jobs[kept], table.source), ("cpu", "memory"))
    notes = {"workflows left out": len(np.unique(job[~kept]))}
    return replace(
        workload,
        extras={USUAL_MACHINE: pd.DataFrame([MACHINE])},
        name=f"alibaba-2018 ({path.name})",
        report={"rows": {"stages": rows}, "notes": notes},
    )


def _file(path: Path) -> Path:
    if not path.is_dir():
        return path
    files = sorted(path.glob("batch_task*.csv*")) or sorted(path.glob("*.csv*"))
    if len(files) != 1:
        raise InputError(f"{path} has no single batch_task.csv. Name the file to read.")
    return files[0]


def _table(path: Path) -> SourceTable:
    """The published file has no header, and copies of it often have one."""
    required = (*_WORDS, *_NUMBERS)
    with reading(path):
        if not (is_parquet(path) or sheets.is_workbook(path)):
            rows = first_rows(path)
            has_header = any(set(map(plain_name, row)) & {*required} for _, _, row in rows)
            whole = [(above, mark) for above, mark, row in rows if len(row) == len(_AS_PUBLISHED)]
            if whole and not has_header:
                separator = whole[0][1]
                frame = pa.concat_tables(csv_as_text(path, 0, separator, _AS_PUBLISHED)).to_pandas()
                frame.index += 1
                return from_frame(frame, str(path), required, separator)
    return read_table(path, required, numbers=_NUMBERS)


def _edges(names: pd.Series, job: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Each edge's parent, or -1, and its child. Then the rows that repeat an earlier number."""
    lists = pc.split_pattern(pa.table({"": names.str.slice(1)})[0].combine_chunks(), "_")
    is_number = pc.match_substring_regex(lists.flatten(), r"^\d{1,9}$")
    row = pc.list_parent_indices(lists).filter(is_number).to_numpy()
    keys = job[row] * 10**9 + lists.flatten().filter(is_number).cast(pa.int64()).to_numpy()
    is_own = np.diff(row, prepend=-1) > 0
    stages = pd.Series(row[is_own], keys[is_own])
    repeats = stages.index.duplicated()
    parent = stages[~repeats].reindex(keys[~is_own], fill_value=-1).to_numpy()
    return parent, row[~is_own], np.isin(np.arange(len(job)), stages[repeats])
