"""Google's 2019 trace: instance events, and perhaps machine and collection events.

An alloc set is replayed as a job, since it is what holds resources. The tasks inside it are not.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.progress import progress
from conflict_sched.workload.formats.google.machines import with_machines
from conflict_sched.workload.formats.google.tasks import (
    END,
    INDEX_BITS,
    OTHER,
    SCHEDULE,
    SUBMIT,
    TaskHistory,
)
from conflict_sched.workload.model.accounting import account
from conflict_sched.workload.model.production import PRODUCTION_PRIORITY
from conflict_sched.workload.model.workload import Workload
from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.batches import batches
from conflict_sched.workload.parsing.tables import SourceTable
from conflict_sched.workload.parsing.time_order import in_time_order
from conflict_sched.workload.settings import WorkloadSettings

_KINDS = np.array([SUBMIT, OTHER, OTHER, SCHEDULE, *[END] * 5, OTHER, OTHER], np.int8)
_REQUEST = ("resource_request_cpus", "resource_request_memory")
_CAPACITY = ("capacity_cpus", "capacity_memory")
_DATA_FILE = re.compile(r".*\.(csv|json|jsonl|ndjson|parquet|pq)(\.gz|\.bz2|\.zst)?")


def read(path: Path, settings: WorkloadSettings) -> Workload:
    files = _files(path, "instance") if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path} has no instance_events files in JSON lines, Parquet or CSV.")
    history = TaskHistory(PRODUCTION_PRIORITY["google-2019"])
    with progress("Reading Google's instance events"):
        for events in in_time_order(_instance_events(files, history)):
            history.add(events)
        workload = history.workload(str(path), "instance_events")
    if workload.report["rows"]["instance_events"]["read"] == 0:
        raise InputError(f"{path} has no instance events.")
    if files := _files(path, "collection"):
        workload = _with_owners(workload, files)
    if events_read := [*_machine_events(_files(path, "machine"))]:
        events = pd.concat(events_read, ignore_index=True).sort_values(["time", "kind"])
        workload = with_machines(workload, events, history.first_time, history.last_time)
    return replace(workload, name=f"google-2019 ({path.name})")


def _files(folder: Path, table: str) -> list[Path]:
    """The files named after a table, or in a folder that is."""
    files = [
        file
        for file in sorted([*folder.glob(f"{table}*"), *folder.glob(f"{table}*/*")])
        if _DATA_FILE.fullmatch(file.name.lower())
        and not re.search("usage|attributes", str(file.relative_to(folder)))
    ]
    shards = sorted(int(n) for file in files for n in re.findall(r"\b\d{12}\b", file.name))
    for expected, number in enumerate(shards):
        if number != expected:
            fault = f"lacks shard {expected}" if number > expected else f"has shard {number} twice"
            raise InputError(
                f"{folder} {fault} of the {table} events. Shards are not in order of time, so any "
                "task may have events in any of them."
            )
    return files


def _instance_events(files: list[Path], history: TaskHistory) -> Iterator[pd.DataFrame]:
    required = ("time", "type", "collection_id", "instance_index", *_REQUEST)
    for file in files:
        for table in batches(file, required, ("priority", "alloc_collection_id")):
            kind, index = values.whole(table, "type"), values.whole(table, "instance_index")
            table.refuse(kind >= len(_KINDS), "type", "Event types go from 0 to 10.")
            table.refuse(index >> INDEX_BITS, "instance_index", "No job has so many tasks.")
            events = pd.DataFrame(
                {
                    "time": values.whole(table, "time"),
                    "job": values.whole(table, "collection_id"),
                    "index": index,
                    "kind": _KINDS[kind],
                    "priority": values.whole(table, "priority", blank=0),
                    **_resources(table, _REQUEST),
                }
            )
            inside = values.whole(table, "alloc_collection_id", blank=0) > 0
            history.leave_out("task inside an alloc set", int(inside.sum()))
            yield events[~inside]


def _machine_events(files: list[Path]) -> Iterator[pd.DataFrame]:
    for file in files:
        for table in batches(file, ("time", "machine_id", "type", *_CAPACITY), ()):
            kind = values.whole(table, "type")
            table.refuse((kind < 1) | (kind > 3), "type", "Machine event types go from 1 to 3.")
            yield pd.DataFrame(
                {
                    "time": values.whole(table, "time"),
                    "machine": values.whole(table, "machine_id"),
                    "kind": kind - 1,  # as in 2011
                    **_resources(table, _CAPACITY),
                }
            )


def _resources(table: SourceTable, names: tuple[str, str]) -> dict[str, values.Floats]:
    amounts = values.numbers(table, names)
    for name in names:
        values.check_amounts(table, name, amounts[name])
    return {"cpu": amounts[names[0]], "memory": amounts[names[1]]}


def _with_owners(workload: Workload, files: list[Path]) -> Workload:
    jobs, owners, read, used = workload.jobs, {}, 0, 0
    for file in files:
        for table in batches(file, ("collection_id",), ("user",)):
            read += len(table.frame)
            if "user" in table.frame:
                users = values.text(table.frame["user"])
                users.index = pd.Index(values.whole(table, "collection_id"))
                users = users[users.index.isin(jobs["job_id"]) & (users != "")]
                used += len(users)
                owners.update(users.to_dict())
    if owners:
        jobs = jobs.assign(owner=values.text(jobs["job_id"].map(owners)))
    rows = account(read, used, {"names no user of a replayed job": read - used})
    workload.report["rows"]["collection_events"] = rows
    return replace(workload, jobs=jobs)
