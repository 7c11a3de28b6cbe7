"""A run's folder: its scenario, its summary and a Parquet file for each table."""

import json
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import tomli_w

from conflict_sched.errors import InputError, check_version
from conflict_sched.folders import whole_folder
from conflict_sched.result.record import FORMAT_VERSION, Record, Tables
from conflict_sched.result.waits import inferred_reasons

MARKER = "summary.json"
# What a folder must hold to be read at all. A run writes more.
_FIGURES = ("jobs", "tasks", "finished_jobs", "conflicts")
_COLUMNS = {
    "jobs": ("job_id", "scheduler", "submit_time", "finish_time", "status"),
    "containers": ("job_id", "machine", "start_time", "end_time"),
    "machines": ("machine",),
    "attempts": ("job_id", "start_time", "end_time", "claims", "accepted"),
    "conflicts": ("time", "job_id", "machine", "cause", "winner"),
}


def write_folder(record: Record, folder: Path, overwrite: bool) -> None:
    with whole_folder(folder, MARKER, overwrite) as fresh:
        (fresh / "scenario.toml").write_text(tomli_w.dumps(record.scenario), encoding="utf-8")
        (fresh / MARKER).write_text(json.dumps(record.summary, indent=2) + "\n", encoding="utf-8")
        for name, table in record.tables.items():
            table.to_parquet(fresh / f"{name}.parquet", index=False, write_page_checksum=True)


def read_folder(folder: Path) -> Record:
    if not (folder / MARKER).is_file():
        raise InputError(f"{folder} is not a run's folder: it has no {MARKER}.")
    summary = _read_summary(folder / MARKER)
    scenario = _read(folder / "scenario.toml", lambda f: tomllib.loads(f.read_text("utf-8-sig")))
    found = sorted(file.stem for file in folder.glob("[!.]*.parquet"))
    files = {name: folder.resolve() / f"{name}.parquet" for name in [*_COLUMNS, *found]}
    tables = {name: partial(_read_table, file, _stamp(file)) for name, file in files.items()}
    stored = Record(summary, scenario, Tables(**tables))
    attempts = partial(_read_attempts, stored, folder)
    return Record(summary, scenario, Tables(**tables | {"attempts": attempts}))


def _read_attempts(stored: Record, folder: Path) -> pd.DataFrame:
    """Earlier releases did not record why a job waited."""
    attempts = stored.attempts
    if "wait_reason" in attempts:
        return attempts
    try:
        return attempts.assign(wait_reason=inferred_reasons(stored))
    except (LookupError, TypeError) as error:
        raise InputError(f"{folder} has a missing or malformed field: {error}.") from None


def _read_summary(file: Path) -> dict[str, Any]:
    summary = _read(file, lambda file: json.loads(file.read_bytes()))
    if not isinstance(summary, dict) or "format_version" not in summary:
        raise InputError(f"{file} has no format_version: it is damaged, or not a run's summary.")
    check_version(summary["format_version"], FORMAT_VERSION, file)
    wrong = [name for name in _FIGURES if not isinstance(summary.get(name), int)]
    if not isinstance(summary.get("mean_response_time", ""), int | float | None):
        wrong.append("mean_response_time")
    if wrong:
        raise InputError(f"{file} is damaged: it has no number for {', '.join(wrong)}.")
    return summary


def _read_table(file: Path, stamp: tuple[int, int] | None) -> pd.DataFrame:
    # Otherwise a folder that was overwritten would mix its tables with the earlier run's summary.
    if _stamp(file) != stamp:
        raise InputError(f"{file} has changed since the result was loaded. Load it again.")
    if stamp is None:
        raise InputError(f"{file} is missing.")
    table = _read(file, partial(pd.read_parquet, page_checksum_verification=True))
    if missing := [name for name in _COLUMNS.get(file.stem, ()) if name not in table]:
        raise InputError(f"{file} is damaged: it has no column {', '.join(missing)}.")
    return table


def _stamp(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_mtime_ns, file.stat().st_size) if file.is_file() else None


def _read(file: Path, reader: Callable[[Path], Any]) -> Any:
    try:
        return reader(file)
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {file}: {getattr(error, 'strerror', '') or error}") from None
