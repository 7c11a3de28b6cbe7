"""The `sacct` format: Slurm's accounting log, with whichever columns it was asked for.

A job is rigid: a gang with one task for each of its nodes, which share its CPUs, GiB and GPUs.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.sacct import requests
from conflict_sched.workload.formats.sacct.history import carried_over, told_apart, with_parts
from conflict_sched.workload.formats.sacct.nodes import inferred_machines
from conflict_sched.workload.formats.sacct.requests import Requests, first_known
from conflict_sched.workload.formats.sacct.rows import read_rows
from conflict_sched.workload.model.accounting import account, sift
from conflict_sched.workload.model.jobs import checked_jobs, chosen_resources
from conflict_sched.workload.model.workload import PRIORITY, Workload
from conflict_sched.workload.parsing import times, values
from conflict_sched.workload.parsing.tables import SourceTable, listed
from conflict_sched.workload.parsing.values import Floats
from conflict_sched.workload.settings import WorkloadSettings

_INSTANTS = ("submit", "eligible", "start", "end")
_KEPT = ("partition", "account", "qos", "state", "cluster")
_FIELDS = (
    *("jobid", "jobidraw", *_INSTANTS, "elapsed", "elapsedraw", "timelimit", "timelimitraw"),
    *(*requests.FIELDS, "user", "uid", "priority", "constraints", "exclusive", "submitline"),
    *_KEPT,
)
#: What Slurm plans for a job that has no time limit.
_YEAR = 365 * 86_400.0
_NO_TIME = ("", "Unknown", "None", "unknown", "none", "UNKNOWN", "NONE", "N/A")


def read(path: Path, settings: WorkloadSettings) -> Workload:
    table = read_rows(path, settings.columns, _FIELDS)
    _check_columns(table)
    read = len(table.frame) + table.blank_rows
    left_out = {"empty row, or the rest of a name": table.blank_rows}
    table = _started(table, left_out)
    notes: dict[str, Any] = {}
    jobs = _jobs(table, notes)
    if (idle := ~(jobs["cpu"] > 0)).any():
        left_out["job never started"] += int(idle.sum())
        jobs = jobs[~idle]
    jobs = with_parts(told_apart(jobs, left_out))
    if (carried := carried_over(jobs)).any():
        jobs = jobs.assign(carried_over=carried)
    notes["jobs from before the export began, which only warm up the cell"] = _count(carried)
    found = [name for name in ("cpu", "memory", "gpu") if name in jobs]
    resources = chosen_resources(found, settings.resources, path)
    workload = checked_jobs(SourceTable(jobs, str(path)), resources)
    report: dict[str, Any] = {"rows": {"jobs": account(read, len(jobs), left_out)}, "notes": notes}
    lists = table.frame.get("nodelist", pd.Series(dtype="str")).reindex(jobs.index)
    machines = inferred_machines(jobs, lists, resources, notes)
    report |= {"system": "slurm"} | ({} if machines is None else {"machines_inferred": True})
    return replace(workload, machines=machines, name=path.name, report=report)


def _check_columns(table: SourceTable) -> None:
    names = set(table.frame)
    needs = {
        "Submit": names & {"submit", "eligible", "start"},
        "Elapsed, or Start and End": names & {"elapsed", "elapsedraw"} or {"start", "end"} <= names,
        "NCPUS or AllocTRES": names & {*requests.CPU_FIELDS},
        "JobID": names & {"jobid", "jobidraw"},  # without it, steps would count as jobs
    }
    if missing := [what for what, met in needs.items() if not met]:
        raise InputError(
            f"{table.source} has no column {'; '.join(missing)}. Its columns are: "
            f"{listed(table.written.values())}. Export it again with those in sacct's --format."
        )


def _started(table: SourceTable, left_out: dict[str, int]) -> SourceTable:
    """The rows of jobs that ran, with their ids under `job_id`."""
    frame = table.frame
    ids = values.text(frame["jobid" if "jobid" in frame else "jobidraw"])
    never = _among(frame, "nodelist", "none assigned") | _among(frame, "state", "pending", "pd")
    if "start" in frame:
        never |= frame["start"].isna() | _no_time(frame["start"])
    kept, rows = sift(
        len(frame),
        {
            "header again": ids.str.lower().isin(["jobid", "jobidraw"]),
            "step of a job": ids.str.contains(".", regex=False),
            "job never started": never | _ended_while_pending(frame),
        },
    )
    left_out |= {"job never started": 0} | rows["left_out"]
    frame = frame.assign(job_id=ids)
    return replace(table, frame=frame if kept.all() else frame[kept])


def _ended_while_pending(frame: pd.DataFrame) -> NDArray[np.bool_]:
    """Slurm gives such a job a Start, which is its End, but no allocation."""
    if length := next((name for name in ("elapsed", "elapsedraw") if name in frame), None):
        no_time = values.text(frame[length]).str.fullmatch(r"[0:.-]+").to_numpy()
    else:
        no_time = (frame["start"] == frame["end"]).to_numpy()
    signs = [name for name in ("alloctres", "nodelist") if name in frame and frame[name].count()]
    if signs:
        return no_time & frame[signs].isna().all(axis=1).to_numpy()
    state = values.text(frame.get("state", pd.Series("", frame.index))).str.lower()
    return no_time & state.str.match(r"ca(ncel|\b)|deadline|dl\b").to_numpy()


def _no_time(column: pd.Series) -> pd.Series:
    return column.str.strip().isin(_NO_TIME)


def _among(frame: pd.DataFrame, name: str, *words: str) -> NDArray[np.bool_]:
    if name not in frame:
        return np.zeros(len(frame), bool)
    return values.text(frame[name]).str.lower().isin(words).to_numpy(copy=True)


def _jobs(table: SourceTable, notes: dict[str, Any]) -> pd.DataFrame:
    frame, held = table.frame, Requests(table)
    # Where the log has no nodes, each CPU is placed by itself.
    tasks = np.fmax(np.where(np.isnan(held.nodes), held.cpus, held.nodes), 1)
    columns: dict[str, Any] = {
        "job_id": frame["job_id"],
        **_times(table, notes),
        "tasks": tasks,
        "cpu": held.cpus / tasks,
        "memory": np.nan_to_num(memory := held.memory) / tasks,
        "gang": True,
    }
    if "priority" in frame and frame["priority"].notna().any():
        columns[PRIORITY] = values.whole(table, "priority", blank=0)
    if (gpus := np.nan_to_num(held.gpus)).any():
        columns["gpu"] = gpus / tasks
    if (spread := held.nodes > 1).any():
        columns["one_per_machine"] = spread
    if (exclusive := _is_exclusive(frame)).any():
        columns["exclusive"] = exclusive
    limit = _length(table, "timelimit", 60)
    if has_limits := any(frame[name].count() for name in frame if name.startswith("timelimit")):
        columns["time_limit"] = np.where(limit > 0, limit, np.nan)
        columns["estimate"] = np.where(limit > 0, limit, _YEAR)
    if owner := next((name for name in ("user", "uid", "account") if name in frame), None):
        columns["owner"] = frame[owner]
    columns |= {name: frame[name].astype("category") for name in _KEPT if name in frame}
    notes |= {
        "jobs sized by their request, for want of an allocation": _count(
            np.isnan(held.allocated_cpus) & (held.cpus > 0)
        ),
        "jobs without a number of nodes, placed a CPU at a time": _count(np.isnan(held.nodes)),
        "jobs whose true length is known to the scheduler, for want of Timelimit": 0
        if has_limits
        else len(frame),
        "jobs without a request for memory": _count(np.isnan(memory)),
        "jobs that ask for a type of GPU, which is not modelled": _count(held.gpu_type),
        "jobs that ask for features, which are not modelled": _count(
            frame["constraints"].notna() if "constraints" in frame else []
        ),
    }
    if "cluster" in frame and len(names := columns["cluster"].cat.categories) > 1:
        notes["clusters, replayed as one cell"] = listed(names)
    return pd.DataFrame(columns, copy=False)


def _is_exclusive(frame: pd.DataFrame) -> NDArray[np.bool_]:
    asked = _among(frame, "exclusive", "node", "yes", "true")
    if "submitline" in frame:
        options = values.text(frame["submitline"]).str.replace(r"(?s)--wrap.*", "", regex=True)
        asked |= options.str.contains(r"\s--exclusive(?:\s|$)").to_numpy()
    return asked


def _count(flags: Any) -> int:
    return int(np.count_nonzero(flags))


def _times(table: SourceTable, notes: dict[str, Any]) -> dict[str, Floats]:
    frame = table.frame
    submit, eligible, start, end = (_instants(table, name) for name in _INSTANTS)
    arrival = first_known(lambda: submit, lambda: eligible, lambda: start)
    table.refuse(np.isnan(arrival), next(n for n in _INSTANTS if n in frame), "It must be a time.")
    # A job that is held, or depends on another, reaches the scheduler only once it is eligible.
    arrival = np.where(eligible > arrival, np.fmax(np.fmin(eligible, start), arrival), arrival)
    latest = np.fmax.reduce([np.fmax.reduce(one, initial=0) for one in (arrival, start, end)])
    # Elapsed leaves out time spent suspended, and is right when the clocks change.
    duration = first_known(
        lambda: _length(table, "elapsed", 1), lambda: np.where(np.isnan(end), latest, end) - start
    )
    source = next(name for name in ("elapsed", "elapsedraw", "end") if name in frame)
    table.refuse(~(duration >= 0), source, "The job needs a length of time that is not negative.")
    origin = arrival.min() if len(arrival) else 0.0
    running = _among(frame, "state", "running", "suspended")
    notes |= {
        "time 0": str(pd.Timestamp(origin, unit="s")) if len(arrival) else "",
        "jobs cut while running": _count(np.isnan(end) if "end" in frame else running),
        "jobs without Submit, which arrive when eligible or started": _count(np.isnan(submit)),
        "jobs held or dependent, which arrive when they became eligible": _count(
            eligible > submit + 1
        ),
        "jobs that start before they arrive, as when clocks go back": _count(start < arrival),
    }
    columns = {"submit_time": arrival - origin, "duration": duration}
    if "start" in frame and not {"submit", "eligible"}.isdisjoint(frame):
        columns["recorded_start"] = np.maximum(start, arrival) - origin
    return columns


def _instants(table: SourceTable, name: str) -> Floats:
    """Seconds since 1970, which is also what sacct prints with SLURM_TIME_FORMAT=%s."""
    if name not in table.frame:
        return np.full(len(table.frame), np.nan)
    column = table.frame[name]
    table = replace(table, frame=column.mask(_no_time(column)).to_frame())
    if (stamps := times.timestamps(table, name)) is not None:
        return (stamps - pd.Timestamp(0, tz="UTC").as_unit("s")).dt.total_seconds().to_numpy()
    cells = values.text(table.frame[name]).str.removesuffix(".0")  # as pandas saves it
    problem = "It must be a time such as 2024-03-31T14:05:00. Export with SLURM_TIME_FORMAT=%s."
    table.refuse(~cells.str.fullmatch(r"(\d{9,10})?"), name, problem)
    return values.numbers(replace(table, frame=cells.mask(cells == "").to_frame()), [name])[name]


def _length(table: SourceTable, name: str, raw_unit: int) -> Floats:
    """Seconds, from a field such as Elapsed or else from ElapsedRaw, which counts in `raw_unit`."""
    if name in table.frame:
        return values.each_distinct(table, name, partial(times.seconds_in, slurm=True))
    if (raw := f"{name}raw") not in table.frame:
        return np.full(len(table.frame), np.nan)
    table = replace(table, frame=times.without_endless(table.frame[raw]).to_frame())
    return values.numbers(table, [raw])[raw] * raw_unit
