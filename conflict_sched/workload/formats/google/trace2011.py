"""Google's 2011 trace: parts of task_events and perhaps machine_events, gzipped or not."""

import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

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
from conflict_sched.workload.model.production import PRODUCTION_PRIORITY
from conflict_sched.workload.model.workload import Workload
from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.batches import csv_as_text
from conflict_sched.workload.parsing.tables import (
    SourceTable,
    first_rows,
    listed,
    plain_name,
    reading,
)
from conflict_sched.workload.parsing.text import decoded
from conflict_sched.workload.settings import WorkloadSettings

PARTS = 500
_KINDS = np.array([SUBMIT, SCHEDULE, END, END, END, END, END, OTHER, OTHER], np.int8)
_PART_NAME = re.compile(r"(.*)part-(\d+)-of-(\d+)\.csv(\.gz)?", re.IGNORECASE)
_WHOLE, _REAL = pa.int64(), pa.float64()

# Every column in the files' order, with the type of those that are read.
_TASK_COLUMNS = {
    "time": _WHOLE,
    "missing": None,
    "job": _WHOLE,
    "index": _WHOLE,
    "machine": None,
    "kind": _WHOLE,
    "owner": pa.dictionary(pa.int32(), pa.binary()),
    "class": None,
    "priority": _WHOLE,
    "cpu": _REAL,
    "memory": _REAL,
    "disk": None,
    "apart": pa.bool_(),
}
_MACHINE_COLUMNS = {
    "time": _WHOLE,
    "machine": _WHOLE,
    "kind": _WHOLE,
    "platform": None,
    "cpu": _REAL,
    "memory": _REAL,
}
# What a header that was added may call each column, as Google's schema.csv does or otherwise.
_HEADERS = {
    "time": "time|timestamp",
    "job": "job(_?id)?",
    "index": "task_?(index|idx|id).*|task",
    "machine": "machine(_?id)?",
    "kind": "(event_?)?type|event",
    "owner": "user(_?name)?",
    "priority": "priority",
    "cpu": ".*cpu.*",
    "memory": ".*(mem|ram).*",
    "apart": ".*different.*",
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
    history = TaskHistory(PRODUCTION_PRIORITY["google-2011"])
    with progress("Reading Google's task events", len(files)) as report:
        for done, events in enumerate(_read_ahead(files)):
            if events["time"].iloc[0] < history.last_time:
                raise InputError(f"{files[done]} begins before the part before it ends.")
            history.add(events)
            report(done + 1)
        workload = history.workload(str(path), "task_events")
    workload = replace(workload, name=f"google-2011 (parts {min(parts)}-{max(parts)})")
    for file in _machine_files(files[0].parent):
        events = _read_events(file, _MACHINE_COLUMNS, kinds=3).frame
        workload = with_machines(workload, events, history.first_time, history.last_time)
    return workload


def _numbered(folder: Path, machines: bool = False) -> dict[int, Path]:
    """The parts of one table. In a flat folder, the machines' is the one with a single part."""
    found = {}
    for file in sorted(folder.glob("[!.]*")):
        if match := _PART_NAME.fullmatch(file.name):
            table = match[1].lower() or folder.name
            alone = int(match[3]) == 1 and table != "task_events"
            other = re.match("job_events|task_usage|task_constraints|machine_attributes", table)
            if not other and machines == (alone or table.startswith("machine_events")):
                found[int(match[2])] = file
    return found


def _machine_files(folder: Path) -> list[Path]:
    root = folder.parent if folder.name == "task_events" else folder
    found = _numbered(root / "machine_events", machines=True) or _numbered(root, machines=True)
    return list(found.values())


def _find_parts(path: Path, wanted: str | None) -> dict[int, Path]:
    if path.is_file():
        match = _PART_NAME.fullmatch(path.name)
        found = {int(match[2]) if match else 0: path}
    else:
        found = _numbered(path / "task_events") or _numbered(path)
    if not found:
        raise InputError(
            f"{path} has no task_events/part-*-of-00500.csv.gz. Name one such file or their "
            "folder, or run: conflict-sched trace fetch google-2011"
        )
    numbers = range(min(found), max(found) + 1) if wanted is None else part_range(wanted)
    if missing := [number for number in numbers if number not in found]:
        raise InputError(
            f"{path} has a hole: part {missing[0]} is missing "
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


def _layout(file: Path, columns: dict[str, pa.DataType | None]) -> tuple[int, str, list[str]]:
    """The rows above the events, the separator and the columns. Google's files have no header."""
    _, separator, first = max(
        first_rows(file, 1), key=lambda row: len(row[2]), default=(0, ",", [])
    )
    names = [plain_name(cell.lstrip("#")) for cell in first]
    numbered = [name for name in names if name] == list(map(str, range(len(columns))))
    if numbered:
        return 1, separator, ["", *columns][-len(names) :]
    is_header = any(re.fullmatch(_HEADERS["time"], name) for name in names) or (
        any(names) and not any(re.match(r"[\d.]", name) for name in names)
    )
    if is_header:
        return 1, separator, _named_columns(file, first, names, columns)
    if names and len(names) != len(columns):
        raise InputError(
            f"{file} has {len(names)} columns, and these events have {len(columns)}. "
            f"Its first row is: {listed(first)}."
        )
    return 0, separator, list(columns)


def _named_columns(
    file: Path, header: list[str], names: list[str], columns: dict[str, pa.DataType | None]
) -> list[str]:
    """What each column holds, by its name or, under the user's own words, by its place."""
    places = {
        column: [n for n, name in enumerate(names) if re.fullmatch(_HEADERS[column], name)]
        for column, kind in columns.items()
        if kind is not None
    }
    in_order = ["unread 0"] * (names[0] == "") + list(columns)  # pandas puts its index first
    if len(names) > len(in_order) and not any(names[len(in_order) :]):
        in_order += [f"unread {place}" for place in range(len(in_order), len(names))]
    # The names that are known must show that no column has moved.
    if len(names) == len(in_order) and all(
        not found or in_order.index(column) in found for column, found in places.items()
    ):
        return in_order
    named = [f"unread {place}" for place in range(len(names))]
    for column, found in places.items():
        if len(found) == 1:
            named[found[0]] = column
        elif column not in ("owner", "apart"):
            raise InputError(
                f"{file} needs one column for an event's {column}, named as in Google's "
                f"schema.csv, or all columns in Google's order. Its columns are: {listed(header)}."
            )
    return named


def _read_events(file: Path, columns: dict[str, pa.DataType | None], kinds: int) -> SourceTable:
    types = {name: kind for name, kind in columns.items() if kind is not None}
    with reading(file, "If it came from `trace fetch`, run that again to repair it."):
        above, separator, names = _layout(file, columns)
        types = {name: kind for name, kind in types.items() if name in names}
        try:
            frame = _read_plain(file, above, separator, names, types)
        except pa.ArrowInvalid:
            frame = _read_edited(file, above, separator, names, types)
    if frame.empty:
        raise InputError(f"{file} is empty.")
    table = SourceTable(frame, str(file))
    for name, kind in types.items():
        if kind == _WHOLE:
            table.refuse(~(frame[name] >= 0), name, "It must be a whole number, not negative.")
        elif kind == _REAL:
            table.refuse(np.isinf(frame[name]) | (frame[name] < 0), name, "It must be a share.")
    table.refuse(frame["kind"] >= kinds, "kind", f"Event types go from 0 to {kinds - 1}.")
    return table


def _read_plain(
    file: Path, above: int, separator: str, names: list[str], types: dict[str, pa.DataType]
) -> pd.DataFrame:
    """The quick way, for a file as Google wrote it."""
    table = pyarrow.csv.read_csv(
        file,
        pyarrow.csv.ReadOptions(use_threads=False, column_names=names, skip_rows=above),
        pyarrow.csv.ParseOptions(delimiter=separator),
        pyarrow.csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=[""],
            true_values=["1", "1.0", "True", "TRUE", "true"],
            false_values=["0", "0.0", "False", "FALSE", "false"],
        ),
    )
    if table["time"].null_count:
        raise pa.ArrowInvalid("It has empty rows, or an event without a time.")
    frame = table.to_pandas(use_threads=False)
    if "owner" in frame:
        frame["owner"] = frame["owner"].cat.rename_categories(decoded)
    return frame.set_axis(pd.RangeIndex(len(frame)) + above + 1)


def _read_edited(
    file: Path, above: int, separator: str, names: list[str], types: dict[str, pa.DataType]
) -> pd.DataFrame:
    """The slow way, which takes what a spreadsheet has saved and names the row of a fault."""
    pieces = [piece.select(list(types)) for piece in csv_as_text(file, above, separator, names)]
    if not pieces:
        raise EOFError("it has no events")
    cells = pa.concat_tables(pieces).to_pandas().apply(values.text)
    cells = cells.mask(cells == "").set_axis(pd.RangeIndex(len(cells)) + above + 1)
    table = SourceTable(cells.dropna(how="all"), str(file), separator)
    columns: dict[str, Any] = values.numbers(table, ["cpu", "memory"])
    columns |= {name: values.whole(table, name) for name, kind in types.items() if kind == _WHOLE}
    if "owner" in types:
        columns["owner"] = table.frame["owner"].fillna("").astype("category")
    if "apart" in types:
        columns["apart"] = values.flags(table, "apart")
    return pd.DataFrame(columns, table.frame.index)
