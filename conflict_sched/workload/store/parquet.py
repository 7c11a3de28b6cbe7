"""A whole workload in one Parquet file.

The rows are the jobs, with their tasks' durations in a column of lists. The file's metadata holds
the rest under the key "conflict_sched", as JSON, with the other tables as Parquet in base 64.
"""

import base64
import hashlib
import json
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from conflict_sched.errors import InputError, check_version
from conflict_sched.folders import check_file, whole_file
from conflict_sched.workload.model.extra_columns import unused_name
from conflict_sched.workload.model.jobs import KNOWN, check_workload
from conflict_sched.workload.model.priorities import with_stored_priority
from conflict_sched.workload.model.stages import suggests_edges
from conflict_sched.workload.model.workload import USUAL_MACHINE, Workload, own_columns
from conflict_sched.workload.parsing.tables import is_parquet, reading

FORMAT_VERSION = 1
_KEY = b"conflict_sched"
_JOBS_PER_GROUP = 50_000
_TABLES = ("machines", "machine_events")
#: The columns that had a meaning in the files that do not list them.
_FIRST_KNOWN = [
    *("job_id", "submit_time", "tasks", "duration", "scheduler", "job_class", "owner", "labels"),
    *("gpu_models", "gpu_required", "gang", "deadline", "recorded_start", "estimate", "param"),
    *("transfer_time", "base_containers", "cpu_min", "cpu_max"),
]


def save(workload: Workload, path: str | Path, *, overwrite: bool = False) -> None:
    """Write a workload, with its machines and report, to one Parquet file that `load` reads.

    Examples:
        >>> conflict_sched.workload.save(conflict_sched.workload.load(jobs=99), "jobs.parquet")
    """
    path = Path(path)
    if not is_parquet(path):
        raise InputError(f"A workload is saved as Parquet, so {path} must end in .parquet.")
    check_file(path, overwrite)
    check_workload(workload)
    # Parquet changes some types, such as lists into arrays. The checksum is of what comes back.
    extras = {name: _unpack(_pack(table)) for name, table in workload.extras.items()}
    write(replace(workload, extras=extras), path)


def write(workload: Workload, path: Path) -> None:
    """As `save`, for a workload that a reader has just checked."""
    table = pa.Table.from_pandas(own_columns(workload), preserve_index=False)
    if workload.task_durations is not None:
        offsets = np.concatenate([[0], np.cumsum(workload.jobs["tasks"])])
        lists = pa.LargeListArray.from_arrays(offsets, workload.task_durations)
        table = table.append_column("task_durations", lists)
    about = {
        "format_version": FORMAT_VERSION,
        "name": workload.name,
        "resources": workload.resources,
        "report": workload.report,
        "known": KNOWN,
        **{name: _pack(t) for name in _TABLES if (t := getattr(workload, name)) is not None},
        "extras": {name: _pack(table) for name, table in workload.extras.items()},
        "checksum": _checksum(workload),
    }
    with (
        whole_file(path) as fresh,
        pq.ParquetWriter(
            fresh, table.schema, compression="zstd", write_page_checksum=True
        ) as writer,
    ):
        writer.write_table(table, row_group_size=_JOBS_PER_GROUP)
        writer.add_key_value_metadata({_KEY: json.dumps(about)})


def is_stored(path: Path) -> bool:
    with reading(path):
        return _KEY in (pq.read_metadata(path).metadata or {})


def load(path: Path) -> Workload:
    with reading(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
        try:
            about = json.loads((file.metadata.metadata or {})[_KEY])
            check_version(about["format_version"], FORMAT_VERSION, path)
            workload = _unpack_workload(file, about)
            intact = _checksum(workload) == about["checksum"]
        except (KeyError, TypeError):
            intact = False
    if not intact:
        raise InputError(f"{path} is damaged: it does not match its checksum. Import it again.")
    workload = _without_later_meanings(workload, about.get("known", _FIRST_KNOWN), path)
    return with_stored_priority(workload, str(path))


def _without_later_meanings(workload: Workload, known: list[str], path: Path) -> Workload:
    """A column that was the user's own when the file was written stays so, under another name."""
    jobs = workload.jobs
    later = [*KNOWN, *filter(suggests_edges, jobs)]
    names = {name: unused_name(name, jobs) for name in later if name in jobs and name not in known}
    if USUAL_MACHINE in workload.extras:  # the Kubernetes reader wrote it, in today's sense
        names.pop("pod_labels", None)
    if not names:
        return workload
    warnings.warn(
        f"{path} was written before these columns had a meaning, so they are kept as "
        f"{', '.join(names.values())}. Import it again to give them that meaning.",
        stacklevel=1,
    )
    resources = {name: names[name] for name in workload.resources if name in names}
    machines = workload.machines
    return replace(
        workload,
        jobs=jobs.rename(columns=names),
        resources=tuple(names.get(name, name) for name in workload.resources),
        machines=None if machines is None else machines.rename(columns=resources),
    )


def _unpack_workload(file: pq.ParquetFile, about: dict[str, Any]) -> Workload:
    names = file.schema_arrow.names
    jobs = file.read([name for name in names if name != "task_durations"]).to_pandas()
    durations = None
    if "task_durations" in names:
        durations, done = np.empty(jobs["tasks"].sum()), 0
        for batch in file.iter_batches(_JOBS_PER_GROUP, columns=["task_durations"]):
            some = batch.column(0).flatten()
            durations[done : done + len(some)] = some
            done += len(some)
    tables = {name: _unpack(about[name]) for name in _TABLES if name in about}
    return Workload(
        jobs=jobs,
        resources=tuple(about["resources"]),
        task_durations=durations,
        machines=tables.get("machines"),
        machine_events=tables.get("machine_events"),
        extras={name: _unpack(packed) for name, packed in about["extras"].items()},
        name=about["name"],
        report=about["report"],
    )


def _checksum(workload: Workload) -> str:
    content = json.dumps([workload.digest(), workload.name, workload.report])
    return hashlib.sha256(content.encode()).hexdigest()


def _pack(table: pd.DataFrame) -> str:
    return base64.b64encode(table.to_parquet(index=False, compression="zstd")).decode()


def _unpack(packed: str) -> pd.DataFrame:
    return pq.ParquetFile(pa.BufferReader(base64.b64decode(packed))).read().to_pandas()
