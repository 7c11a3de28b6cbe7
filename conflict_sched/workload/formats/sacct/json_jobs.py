"""The jobs of `sacct --json`, as the text that `sacct -P` would print with SLURM_TIME_FORMAT=%s.

Older releases write a number as it is. Newer ones may wrap it in an object that says whether it
is set, and write a state as a list.
"""

import math
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.workload.parsing.json_files import json_values, read_text

#: What Slurm keeps in 32 bits for a number that is not set, and for one that has no limit.
_NOT_SET, _INFINITE = 2**32 - 2, 2**32 - 1
_ABSENT = object()


def _number(value: Any) -> float | None:
    """A whole number, infinity, or None if it is not set."""
    if isinstance(value, dict):
        if value.get("infinite"):
            return math.inf
        value = value.get("number") if value.get("set", True) else None
    if value in (None, "", _NOT_SET):
        return None
    if value in ("Infinity", math.inf, _INFINITE):
        return math.inf
    if not str(value).removesuffix(".0").isdecimal():
        raise ValueError("It must be a whole number, not negative.")
    return int(str(value).removesuffix(".0"))


def _count(value: Any) -> str:
    return "" if (number := _number(value)) in (None, math.inf) else str(number)


def _instant(value: Any) -> str:
    return "Unknown" if (seconds := _count(value)) in ("", "0") else seconds


def _clock(seconds: int) -> str:
    days, seconds = divmod(seconds, 86_400)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{days}-{clock}" if days else clock


def _elapsed(value: Any) -> str:
    return _clock(int(seconds)) if (seconds := _count(value)) else ""


def _limit(value: Any) -> str:
    if (minutes := _number(value)) is None:
        return "Partition_Limit"
    return "UNLIMITED" if minutes == math.inf else _clock(60 * int(minutes)) if minutes else ""


def _text(value: Any) -> str:
    if isinstance(value, dict):
        raise ValueError("It must be text.")
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    # JSON can spell half of a character, which no table can hold.
    return "" if value is None else text.encode(errors="backslashreplace").decode()


def _state(value: Any) -> str:
    """A flag comes after the state, and sacct prints the flag: PENDING, REQUEUED is REQUEUED."""
    return _text(value).rpartition(",")[2]


def _trackable(value: Any) -> str:
    entries = value.get("total", value) if isinstance(value, dict) else value or []
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and {"type", "count"} <= entry.keys() for entry in entries
    ):
        raise ValueError("It must be a list of objects with a type and a count.")
    pairs = []
    for entry in entries:
        kind, name = _text(entry["type"]), _text(entry.get("name"))
        if kind in ("cpu", "mem", "node", "gres") and (count := _count(entry["count"])):
            pairs.append(f"{kind}{'/' * bool(name)}{name}={count}{'M' * (kind == 'mem')}")
    return ",".join(pairs)


#: Where each of sacct's fields is in a job, and how it is printed.
_FIELDS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "jobidraw": ("job_id", _count),
    "jobname": ("name", _text),
    **{name: (name, _text) for name in ("user", "group", "account", "partition", "qos", "cluster")},
    **{name: (name, _text) for name in ("constraints", "exclusive", "oversubscribe", "flags")},
    "submit": ("time.submission", _instant),
    **{name: (f"time.{name}", _instant) for name in ("eligible", "start", "end")},
    "elapsed": ("time.elapsed", _elapsed),
    "suspended": ("time.suspended", _elapsed),
    "timelimit": ("time.limit", _limit),
    "state": ("state.current", _state),
    "reason": ("state.reason", _text),
    "priority": ("priority", _count),
    "restarts": ("restart_cnt", _count),
    "nnodes": ("allocation_nodes", _count),
    "nodelist": ("nodes", _text),
    "reqcpus": ("required.cpus", _count),
    "alloctres": ("tres.allocated", _trackable),
    "reqtres": ("tres.requested", _trackable),
    "reservation": ("reservation.name", _text),
    "submitline": ("submit_line", _text),
}


def json_rows(path: Path, wanted: Collection[str]) -> pd.DataFrame:
    """The wanted fields that some job has. A row's number is the job's place in the file."""
    fields = {name: field for name, field in _FIELDS.items() if name in wanted}
    rows = []
    for number, job in enumerate(_jobs(path), 1):
        where = f"{path}, row {number}"
        if not isinstance(job, dict) or not {"job_id", "time"} <= job.keys():
            raise InputError(
                f"{where} is not a job of sacct --json, which has a job_id and a time. "
                "What squeue and scontrol print is not an accounting log."
            )
        row = {name: _printed(job, key, form, where) for name, (key, form) in fields.items()}
        rows.append(row | {"jobid": _job_id(job, where)})
    if not rows:
        raise InputError(f"{path} has no job to replay. Its list of jobs is empty.")
    frame = pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1), dtype="str")
    frame = frame[[name for name in frame if name in wanted]].dropna(axis=1, how="all")
    return frame.mask(frame == "")


def _jobs(path: Path) -> Iterator[Any]:
    """Of one export or several in a row, or as jq has picked them out."""

    def tidied(entries: dict[str, Any]) -> dict[str, Any]:
        # Steps are most of a file, and are dropped at once so that they never fill the memory.
        return {key.lower(): value for key, value in entries.items() if key != "steps"}

    text = read_text(path)
    try:
        for document in json_values(text, tidied):
            jobs = document.get("jobs", document) if isinstance(document, dict) else document
            yield from jobs if isinstance(jobs, list) else [jobs]
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON. {error}.") from None


def _printed(job: dict[str, Any], key: str, form: Callable[[Any], str], where: str) -> str | None:
    value: Any = job
    for step in key.split("."):
        value = value.get(step, _ABSENT) if isinstance(value, dict) else _ABSENT
    try:
        return None if value is _ABSENT else form(value)
    except ValueError as error:
        raise InputError(f"{where}: {key} is {value!r:.60}. {error}") from None


def _job_id(job: dict[str, Any], where: str) -> str:
    own, array, task, leader, offset = (
        _printed(job, key, _count, where)
        for key in ("job_id", "array.job_id", "array.task_id", "het.job_id", "het.job_offset")
    )
    if not own:
        raise InputError(f"{where}: job_id is empty. Every job needs one.")
    if array and array != "0":
        if task:
            return f"{array}_{task}"
        if waiting := _printed(job, "array.task", _text, where):
            return f"{array}_[{waiting}]"
    return f"{leader}+{offset}" if leader and leader != "0" and offset else own
