"""The checks that every table of jobs passes, whichever format or script it came from."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import is_list_like

from conflict_sched.errors import InputError
from conflict_sched.settings import MAX_SECONDS
from conflict_sched.workload.limits import MAX_JOBS, MAX_TASKS, MAX_TASKS_PER_JOB
from conflict_sched.workload.model import extra_columns, priorities, rules, stages
from conflict_sched.workload.model.gpus import check_gpus
from conflict_sched.workload.model.task_durations import LONGEST, TaskDurations, warn_if_lost
from conflict_sched.workload.model.workload import PRIORITY, Workload
from conflict_sched.workload.parsing import quantities, times, values
from conflict_sched.workload.parsing.tables import SourceTable, plain_name
from conflict_sched.workload.parsing.values import Floats

REQUIRED = ("job_id", "submit_time", "tasks", "duration")
_TEXT = ("scheduler", "job_class", "owner", "gpu_models", "labels", "part_of")
#: Instants on the clock of `submit_time`, which are NaN where a job has none.
INSTANTS = ("deadline", "recorded_start", "expires")
_TIMES = ("submit_time", "duration", *INSTANTS, "estimate", "transfer_time")
_CPU_RANGE = ("cpu_min", "cpu_max")
_FURTHER_NUMBERS = ("base_containers", "param", *_CPU_RANGE)
_FLAGS = ("gang", "gpu_required", "one_per_machine", "exclusive")
#: Each with the resource whose request it stands for in a score.
_SCORED = {"scored_cpu": "cpu", "scored_memory": "memory"}
_COUNTS = ("tasks", "base_containers", "parallelism")
_GENERAL = (*_TEXT, *INSTANTS, "estimate", "transfer_time", *_FURTHER_NUMBERS, *_FLAGS)
_OF_PODS = ("namespace", "pod_labels", *rules.OF_JOBS, "preempts", "parallelism", *_SCORED)
_OPTIONAL = (*_GENERAL, *_OF_PODS, *stages.COLUMNS)
# The others of pods are too like columns that logs have, such as `iterations` and `preempted`,
# and so is `expires`.
_SUGGESTED = (
    *(name for name in _GENERAL if name != "expires"),
    "node_affinity",
    "anti_affinity",
    "preferred_nodes",
)
NUMBERS = (*_TIMES, "tasks", *_FURTHER_NUMBERS, "parallelism", *_SCORED)
KNOWN = (*REQUIRED, *_OPTIONAL, "task_durations")


def required_columns(resources: Sequence[str] | None) -> tuple[str, ...]:
    return (*REQUIRED, *map(plain_name, resources or ("cpu", "memory")))


def chosen_resources(found: Sequence[str], wanted: Sequence[str] | None, path: Path) -> list[str]:
    """Of the resources that a log has, those in `workload.resources`."""
    chosen = list(found if wanted is None else map(plain_name, wanted))
    if absent := [name for name in chosen if name not in found]:
        raise InputError(
            f"workload.resources: no job in {path} asks for {', '.join(absent)}. "
            f"They ask for: {', '.join(found)}."
        )
    return chosen


def checked_jobs(
    table: SourceTable,
    resources: Sequence[str] | None = None,
    task_durations: ArrayLike | None = None,
    priority: str | None = None,
    *,
    ties_as_listed: bool = False,
) -> Workload:
    """A workload of the table's jobs, in order of submission, or a message on the first fault."""
    others = [name for name in table.frame if name not in KNOWN]
    ranked_by = priorities.priority_column(table.frame, priority)
    ranking = () if ranked_by is None else (ranked_by, PRIORITY)
    if resources is None:
        absent = [name for name in _SUGGESTED if name not in table.frame]
        absent += [] if ranked_by else [PRIORITY]
        resources = extra_columns.find_resources(
            table, [n for n in others if n not in ranking], absent
        )
    resources = tuple(map(plain_name, resources))
    extra_columns.check_resources(table, resources, KNOWN)
    if PRIORITY in resources and priority is None:
        raise InputError(
            "workload.resources: priority is no resource. Leave it out, or rename that column "
            f"of {table.source}."
        )
    kept = extra_columns.kept_columns(table, [name for name in others if name not in resources])
    if ranked_by is not None:
        # They are read here, where a fault can name its row in the file.
        ranks = priorities.read_priorities(table, ranked_by)
        if ranked_by == PRIORITY:
            kept[PRIORITY] = ranks
    if "partition" in kept:
        kept["partition"] = values.text(table.frame["partition"]).array
    if "time_limit" in kept:
        kept["time_limit"] = _time_limits(table)
    notes: dict[str, Any] = {}
    used = (*resources, *ranking, *extra_columns.OF_SITES)
    if ignored := [name for name in others if name not in used]:
        notes["columns ignored"] = ", ".join(ignored)

    columns: dict[str, Any] = _read_numbers(table, resources, notes)
    _check_numbers(table, columns, resources)
    _fill_blanks(columns)
    columns |= {"job_id": values.identifiers(table, "job_id").array, **_read_words(table)}
    columns |= _read_of_pods(table)
    _check_together(table, columns)
    columns |= stages.read_columns(table, columns)
    if task_durations is None and "task_durations" in table.frame:
        task_durations = _listed_tasks(table, columns["tasks"])
    durations = None if task_durations is None else _checked_tasks(table, columns, task_durations)
    order = [name for name in (*REQUIRED, *resources, *_OPTIONAL) if name in columns]
    jobs = pd.DataFrame({name: columns[name] for name in order} | kept)
    workload = Workload(
        jobs=jobs, resources=resources, task_durations=durations, report={"notes": notes}
    )
    workload = priorities.with_priority(workload, priority)
    rows = _submission_order(jobs, ties_as_listed)
    return workload if rows is None else workload.take(rows)


def users_jobs(
    table: SourceTable,
    resources: Sequence[str] | None,
    task_durations: ArrayLike | None = None,
    priority: str | None = None,
    earlier: TaskDurations | None = None,
) -> Workload:
    """As `checked_jobs`, for a table whose times are not known to be seconds.

    If it gives no tasks' durations, they are those of the `earlier` jobs that it was made from.
    """
    has_tasks = task_durations is not None or "task_durations" in table.frame or earlier is not None
    if has_tasks:
        table = replace(table, frame=table.frame.drop(columns=LONGEST, errors="ignore"))
    for name in ("submit_time", *INSTANTS):
        if name in table.frame:
            times.refuse_packed_dates(table, name)
    workload = checked_jobs(stages.with_usual_names(table), resources, task_durations, priority)
    if "gpu" in workload.resources:
        check_gpus(table)
    if not has_tasks:
        warn_if_lost(table)
    elif earlier is not None and workload.task_durations is None:
        return replace(workload, task_durations=earlier.for_jobs(workload.jobs))
    return workload


def check_size(workload: Workload) -> None:
    """The limits on what is left once the window and the sample are taken."""
    sizes = (
        ("jobs", len(workload.jobs), MAX_JOBS),
        ("tasks", workload.jobs["tasks"].sum(), MAX_TASKS),
    )
    for what, count, limit in sizes:
        if count > limit:
            raise InputError(
                f"{workload.name} has {count:,} {what}. The limit is {limit:,}. Keep a part of it "
                "with workload.start and workload.end, or with workload.sample."
            )


def check_workload(workload: Workload) -> None:
    """Catch a workload that was built or changed by hand, and so has skipped its checks."""
    advice = "Build it with conflict_sched.workload.from_pandas."
    if not isinstance(workload, Workload):
        raise InputError(f"A workload cannot be a {type(workload).__name__}. {advice}")
    jobs, resources = workload.jobs, workload.resources
    if missing := [name for name in (*REQUIRED, *resources) if name not in jobs]:
        raise InputError(f"The workload has no column {', '.join(missing)}. {advice}")
    table = SourceTable(jobs, "The workload")
    names = [name for name in (*NUMBERS, *resources) if name in jobs]
    _check_numbers(table, values.numbers(table, names), resources)
    for name in names:
        if name not in INSTANTS:
            table.refuse(jobs[name].isna(), name, f"It must be a number. {advice}")
    values.identifiers(table, "job_id")
    _check_together(table, jobs)
    _read_of_pods(table)
    stages.refuse_other_edges(table)
    # This checks the graph, and replaces one from before the table was changed.
    vars(workload)["graph"] = stages.graph_of(jobs)
    if priorities.priority_column(jobs):
        priorities.read_priorities(table, PRIORITY)
    if not jobs["submit_time"].is_monotonic_increasing:
        raise InputError(f"The workload's jobs are not in order of submit_time. {advice}")
    if workload.task_durations is not None:
        columns = {"tasks": jobs["tasks"].to_numpy(np.int64), "duration": jobs["duration"]}
        _checked_tasks(table, columns, workload.task_durations)


def _read_numbers(table: SourceTable, resources: Sequence[str], notes: dict) -> dict[str, Floats]:
    columns = {}
    if (submitted := times.timestamps(table, "submit_time")) is not None:
        origin = submitted.min()
        notes["time 0"] = str(origin)
        columns["submit_time"] = (submitted - origin).dt.total_seconds().to_numpy()
        for name in (name for name in INSTANTS if name in table.frame):
            if (stamps := times.timestamps(table, name)) is not None:
                columns[name] = (stamps - origin).dt.total_seconds().to_numpy()
            else:
                given = table.frame[name].notna()
                table.refuse(given, name, "It must be a date, as submit_time is.")
    if "estimate" in table.frame:
        estimates = times.without_endless(table.frame["estimate"])
        table = replace(table, frame=table.frame.assign(estimate=estimates))
    for name in _TIMES:
        unread = name in table.frame and name not in columns
        if unread and (seconds := times.lengths_of_time(table, name)) is not None:
            columns[name] = seconds
    names = [name for name in (*NUMBERS, *resources) if name in table.frame and name not in columns]
    amounts = [name for name in names if name in (*resources, *_CPU_RANGE, *_SCORED)]
    return columns | quantities.numbers(table, names, amounts)


def _time_limits(table: SourceTable) -> Floats:
    """Seconds, and NaN for a job that has none."""
    name = "time_limit"
    table = replace(table, frame=times.without_endless(table.frame[name]).to_frame())
    seconds = times.lengths_of_time(table, name)
    seconds = values.numbers(table, [name])[name] if seconds is None else seconds
    values.check_amounts(table, name, seconds)
    return seconds


def _check_numbers(
    table: SourceTable, columns: dict[str, Floats], resources: Sequence[str]
) -> None:
    for name, column in columns.items():
        if name in (*REQUIRED, "cpu", "memory"):
            table.refuse(np.isnan(column), name, "It must be a number.")
        values.check_amounts(table, name, column)
        if name in _TIMES:
            problem = f"Times are seconds, up to {MAX_SECONDS:.0e}. Is this in a smaller unit?"
            table.refuse(column > MAX_SECONDS, name, problem)
        elif name in _COUNTS:
            partial = (column < 1) | (column > np.floor(column))
            table.refuse(partial, name, "It must be a whole number, and at least 1.")
    tasks = columns["tasks"]
    table.refuse(tasks > MAX_TASKS_PER_JOB, "tasks", f"The limit is {MAX_TASKS_PER_JOB:,} a job.")
    for name in (name for name in _CPU_RANGE if name in columns):
        if resources[0] != "cpu":
            raise InputError(f"{table.source} has {name}, so cpu must be its first resource.")
        bound, cpu = columns[name], columns["cpu"]
        outside = bound > cpu if name == "cpu_min" else bound < cpu
        table.refuse(outside, name, "The job's cpu must lie from cpu_min to cpu_max.")
        endless = (bound != cpu) & (np.minimum(bound, cpu) == 0)
        table.refuse(endless, name, "A range of CPU cannot begin at 0.")
    if "base_containers" in columns:
        problem = "A job has at most one container a task."
        table.refuse(columns["base_containers"] > tasks, "base_containers", problem)
    for name in (name for name in INSTANTS if name in columns):
        problem = "It is before submit_time. It must be an instant, not a length of time."
        table.refuse(columns[name] < columns["submit_time"], name, problem)


def _fill_blanks(columns: dict[str, Any]) -> None:
    """An empty cell means what an absent column means."""
    for name, column in columns.items():
        if name not in INSTANTS and (blank := np.isnan(column)).any():
            usual = {
                "estimate": columns["duration"],
                **dict.fromkeys(_CPU_RANGE, columns.get("cpu")),
                **{scored: columns.get(of, 0.0) for scored, of in _SCORED.items()},
                "parallelism": columns["tasks"],
                "base_containers": np.ceil(np.sqrt(columns["tasks"])),
            }
            columns[name] = np.where(blank, usual.get(name, 0.0), column)
    for name in set(_COUNTS) & set(columns):
        columns[name] = np.minimum(columns[name], MAX_TASKS_PER_JOB).astype(np.int64)


def _read_words(table: SourceTable) -> dict[str, Any]:
    words = {name: values.text(table.frame[name]) for name in _TEXT if name in table.frame}
    if "gpu_models" in words:
        listed = words["gpu_models"].str.contains(r"^[\[({]")
        table.refuse(listed, "gpu_models", "Write the models as plain text, such as T4|V100M32.")
        words["gpu_models"] = values.models(words["gpu_models"])
    if "part_of" in words:
        words["part_of"] = values.names(words["part_of"])
    if "labels" in words:
        words["labels"] = values.labels(table, "labels")
    if "scheduler" in words:
        if (unnamed := words["scheduler"] == "").all():
            del words["scheduler"]
        else:
            table.refuse(unnamed, "scheduler", "Name a scheduler for every job, or for none.")
    if "job_class" in words:
        classes = words["job_class"] = words["job_class"].str.lower().replace("", "batch")
        table.refuse(~classes.isin(["batch", "service"]), "job_class", "Write batch or service.")
    columns: dict[str, Any] = {name: column.array for name, column in words.items()}
    return columns | {name: values.flags(table, name) for name in _FLAGS if name in table.frame}


def _read_of_pods(table: SourceTable) -> dict[str, Any]:
    frame = table.frame
    words = {n: rules.checked_rules(table, n, of) for n, of in rules.OF_JOBS.items() if n in frame}
    if "namespace" in frame:
        words["namespace"] = values.text(frame["namespace"])
    if "pod_labels" in frame:
        words["pod_labels"] = values.labels(table, "pod_labels")
    columns: dict[str, Any] = {name: column.array for name, column in words.items()}
    if "preempts" in frame:
        is_blank = values.text(frame["preempts"]).eq("").to_numpy()
        columns["preempts"] = values.flags(table, "preempts") | is_blank
    return columns


def _check_together(table: SourceTable, columns: Any) -> None:
    if "parallelism" in columns and "gang" in columns:
        is_split = columns["gang"] & (columns["parallelism"] < columns["tasks"])
        table.refuse(is_split, "parallelism", "A gang runs all its tasks at once.")
    is_loose = (columns["tasks"] > 1) & ~np.asarray(columns.get("gang", False))
    if "one_per_machine" in columns:
        table.refuse(columns["one_per_machine"] & is_loose, "one_per_machine", "It needs a gang.")
    if "part_of" in columns:
        whole, submitted = np.asarray(columns["part_of"]), np.asarray(columns["submit_time"])
        table.refuse((whole != "") & is_loose, "part_of", "A part must be a gang, or one task.")
        is_late = submitted > pd.Series(submitted).groupby(whole).transform("min").to_numpy()
        table.refuse((whole != "") & is_late, "part_of", "Parts must have one submit_time.")


def _listed_tasks(table: SourceTable, tasks: NDArray[np.int64]) -> ArrayLike:
    lists = table.frame["task_durations"]
    lengths = [len(cell) if is_list_like(cell) else 0 for cell in lists]
    table.refuse(lengths != tasks, "task_durations", "It must be a list, with a number a task.")
    return np.concatenate([[], *lists])


def _checked_tasks(table: SourceTable, columns: dict[str, Any], given: ArrayLike) -> Floats:
    tasks = columns["tasks"]
    try:
        durations = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{table.source}: task_durations must be one list of numbers.") from None
    if durations.shape != (tasks.sum(),):
        raise InputError(
            f"{table.source} has {tasks.sum():,} tasks, but {durations.size:,} task durations. "
            "Give one flat list, job after job."
        )
    if len(tasks):
        starts = np.cumsum(tasks) - tasks
        if not 0 <= durations.min() <= durations.max() <= MAX_SECONDS:
            sound = np.logical_and.reduceat((durations >= 0) & (durations <= MAX_SECONDS), starts)
            table.refuse(~sound, "job_id", "A task of this job has a negative or endless duration.")
        means = np.add.reduceat(durations, starts) / tasks
        agree = np.isclose(means, columns["duration"], rtol=1e-3)
        table.refuse(~agree, "duration", "It must be the mean of the job's task durations.")
        columns["duration"] = means
    return durations


def _submission_order(jobs: pd.DataFrame, ties_as_listed: bool) -> NDArray[np.intp] | None:
    """None if the jobs are in order. Ties go by id, unless the order of rows has a meaning."""
    submitted, ids = jobs["submit_time"], jobs["job_id"]
    if (np.diff(submitted) > 0).all():
        return None
    # Shorter names first, so that job9 comes before job10.
    keys = [submitted, ids] if ids.dtype == np.int64 else [submitted, ids.str.len(), ids]
    keys = keys[:1] if ties_as_listed else keys
    table = pa.table({str(place): pa.array(key) for place, key in enumerate(keys)})
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
    rows = order.to_numpy().astype(np.intp)
    return None if (np.diff(rows) > 0).all() else rows
