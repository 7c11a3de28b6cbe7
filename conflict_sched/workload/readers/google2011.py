"""Google's 2011 trace: a folder with task_events and machine_events, gzipped or not."""

import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from conflict_sched.errors import InputError
from conflict_sched.progress import progress
from conflict_sched.workload.model import Workload
from conflict_sched.workload.readers.google_machines import with_machines
from conflict_sched.workload.readers.google_tasks import (
    END,
    INDEX_BITS,
    OTHER,
    SCHEDULE,
    SUBMIT,
    TaskHistory,
)
from conflict_sched.workload.settings import WorkloadSettings
from conflict_sched.workload.tables import SourceTable, reading

PARTS = 500
#: Google calls priorities from 9 up "production".
_SERVICE_PRIORITY = 9
_KINDS = np.array([SUBMIT, SCHEDULE, END, END, END, END, END, OTHER, OTHER], np.int8)
_PART_NAME = re.compile(r"part-(\d+)-of-\d+\.csv(\.gz)?")
_WHOLE, _REAL = pa.int64(), pa.float64()

# Every column in the files' order, with the type of those that are read.
_TASK_COLUMNS = {
    "time": _WHOLE,
    "missing": None,
    "job": _WHOLE,
    "index": _WHOLE,
    "machine": None,
    "kind": _WHOLE,
    "owner": pa.dictionary(pa.int32(), pa.string()),
    "class": None,
    "priority": _WHOLE,
    "cpu": _REAL,
    "memory": _REAL,
    "disk": None,
    "apart": None,
}
_MACHINE_COLUMNS = {
    "time": _WHOLE,
    "machine": _WHOLE,
    "kind": _WHOLE,
    "platform": None,
    "cpu": _REAL,
    "memory": _REAL,
}


def part_range(text: str) -> range:
    """The parts that "0-13" or "7" names."""
    if match := re.fullmatch(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?", text):
        parts = range(int(match[1]), int(match[2] or match[1]) + 1)
        if parts and parts[-1] < PARTS:
            return parts
    raise InputError(f"The parts {text!r} should be one range such as 0-13, within 0-{PARTS - 1}.")


def read(path: Path, settings: WorkloadSettings) -> Workload:
    parts = _find_parts(path, settings.parts)
    files = list(parts.values())
    history = TaskHistory(_SERVICE_PRIORITY)
    with progress("Reading Google's task events", len(files)) as report:
        for done, events in enumerate(_read_ahead(files)):
            if events["time"].iloc[0] < history.last_time:
                raise InputError(f"{files[done]} begins before the part before it ends.")
            history.add(events)
            report(done + 1)
        workload = history.workload(str(path), "task_events")
    workload = replace(workload, name=f"google-2011 (parts {min(parts)}-{max(parts)})")
    for file in _numbered(path / "machine_events").values():
        events = _read_events(file, _MACHINE_COLUMNS, kinds=3).frame
        workload = with_machines(workload, events, history.first_time, history.last_time)
    return workload


def _numbered(folder: Path) -> dict[int, Path]:
    matches = ((_PART_NAME.fullmatch(file.name), file) for file in sorted(folder.glob("part-*")))
    return {int(match[1]): file for match, file in matches if match}


def _find_parts(path: Path, wanted: str | None) -> dict[int, Path]:
    found = _numbered(path / "task_events")
    if not found:
        raise InputError(
            f"{path} has no task_events/part-*-of-00500.csv.gz. Name the folder that holds "
            "task_events, or run: conflict-sched trace fetch google-2011"
        )
    numbers = range(min(found), max(found) + 1) if wanted is None else part_range(wanted)
    if missing := [number for number in numbers if number not in found]:
        raise InputError(
            f"{path / 'task_events'} has a hole: part {missing[0]} is missing "
            f"({len(missing)} of parts {numbers[0]}-{numbers[-1]} in all). Fetch what is missing, "
            "or choose an unbroken range with workload.parts or --parts."
        )
    return {number: found[number] for number in numbers}


def _read_ahead(files: list[Path]) -> Iterator[pd.DataFrame]:
    """Each part in turn, while threads parse the next few. More would only fill the memory."""
    workers = min(pa.cpu_count(), 4)
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[pd.DataFrame]] = deque()
        for file in files:
            pending.append(pool.submit(_read_part, file))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _read_part(file: Path) -> pd.DataFrame:
    table = _read_events(file, _TASK_COLUMNS, len(_KINDS))
    events = table.frame
    table.refuse(events["index"].to_numpy() >> INDEX_BITS, "index", "No job has so many tasks.")
    if not events["time"].is_monotonic_increasing:
        events = events.sort_values("time", kind="stable")
    return events.assign(kind=_KINDS[events["kind"]])


def _read_events(file: Path, columns: dict[str, pa.DataType | None], kinds: int) -> SourceTable:
    types = {name: kind for name, kind in columns.items() if kind is not None}
    with reading(file, "If it came from `trace fetch`, run that again to repair it."):
        frame = pyarrow.csv.read_csv(
            file,
            pyarrow.csv.ReadOptions(use_threads=False, column_names=list(columns)),
            convert_options=pyarrow.csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=[""]
            ),
        ).to_pandas(use_threads=False)
    if frame.empty:
        raise InputError(f"{file} is empty.")
    table = SourceTable(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), str(file))
    for name, kind in types.items():
        if kind == _WHOLE:
            table.refuse(~(frame[name] >= 0), name, "It must be a whole number, not negative.")
        elif kind == _REAL:
            table.refuse(np.isinf(frame[name]) | (frame[name] < 0), name, "It must be a share.")
    table.refuse(frame["kind"] >= kinds, "kind", f"Event types go from 0 to {kinds - 1}.")
    return table
