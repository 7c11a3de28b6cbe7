"""The tables of a result, from the arrays of a run that has ended."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.commit.layer import CAUSES
from conflict_sched.compiled.state import FloatGrid
from conflict_sched.result.record import STATUSES, Tables
from conflict_sched.schedulers.notes import NOTES
from conflict_sched.simulation.record.reasons import reasons
from conflict_sched.simulation.routing import partition_owners
from conflict_sched.simulation.setup import Setup
from conflict_sched.simulation.state import Run

Columns = dict[str, Any]


def tabulate(run: Run, setup: Setup) -> Tables:
    attempts, work = run.attempts.columns(), run.work
    shapes = granted_shapes(run, setup)
    return Tables(
        jobs=_jobs(run, setup, attempts),
        containers=partial(
            _containers, setup, shapes, work.blocks.columns(), work.containers.columns()
        ),
        machines=partial(_machines, setup),
        attempts=partial(_attempts, setup, attempts),
        conflicts=partial(_conflicts, setup, attempts, run.layer.conflicts.columns()),
    )


def granted_shapes(run: Run, setup: Setup) -> FloatGrid:
    """The workload's own numbers, unless a placement changed the shape."""
    granted = run.progress.shape
    if np.array_equal(granted, run.jobs.shape):
        return setup.shape
    return np.where(granted == run.jobs.shape, setup.shape, granted / setup.scale)


def _frame(columns: Columns) -> pd.DataFrame:
    return pd.DataFrame(columns, copy=False)


def _named(codes: Any, names: tuple[str, ...]) -> Any:
    return pd.array(names, dtype="str").take(codes, allow_fill=True)


def _of_jobs(setup: Setup, jobs: Any) -> Columns:
    return {
        "job_id": setup.workload.jobs["job_id"].array.take(jobs),
        "scheduler": _named(setup.scheduler[jobs], setup.names),
    }


def _jobs(run: Run, setup: Setup, attempts: Columns) -> pd.DataFrame:
    workload, progress, submit = setup.workload, run.progress, run.jobs.submit
    count, given = len(submit), workload.jobs
    first_attempt = np.full(count, np.inf)
    np.minimum.at(first_attempt, attempts["job"], attempts["start"])
    first_attempt[np.isinf(first_attempt)] = np.nan
    columns = {
        "job_id": given["job_id"].array.copy(),
        "scheduler": _named(setup.scheduler, setup.names),
        "submit_time": submit.copy(),
        "tasks": run.jobs.tasks.copy(),
        "containers": progress.containers,
        "attempts": progress.attempts,
        "start_time": progress.started,
        "placed_time": progress.placed,
        "finish_time": progress.finish,
        "status": _named(progress.status, STATUSES),
        "status_reason": reasons(run, setup),
        "response_time": progress.finish - submit,
        "wait": first_attempt - submit,
        "queue_time": np.bincount(attempts["job"], attempts["start"] - attempts["ready"], count)
        + (run.folded.queue_time if run.folded.attempts.size else 0),
        "idle_time": run.work.idle,
        "measured": submit >= submit[:1] + setup.scenario.workload.warmup,
        "longest_task": workload.longest_tasks().copy(),
    }
    # The workload's other columns let a folder be audited and studied without the workload.
    return _frame(
        columns | {name: given[name].array.copy() for name in given if name not in columns}
    )


def _containers(setup: Setup, shapes: FloatGrid, blocks: Columns, rows: Columns) -> pd.DataFrame:
    job, size = blocks["job"], blocks["size"].astype(np.intp)
    columns = {
        "job_id": setup.workload.jobs["job_id"].array.take(job).repeat(size),
        "machine": _machine_names(setup, rows["machine"]),
        "start_time": blocks["start"].repeat(size),
        "end_time": rows["end"],
    }
    amounts = {name: shapes[job, r].repeat(size) for r, name in enumerate(setup.resources)}
    return _frame(columns | amounts)


def _machine_names(setup: Setup, machines: Any) -> Any:
    names = setup.machines["machine"]
    if names.dtype.kind == "i":
        numbers = names.to_numpy()
        is_position = np.array_equal(numbers, np.arange(len(numbers)))
        return machines.astype(numbers.dtype) if is_position else numbers[machines]
    return names.array.take(machines, allow_fill=True)


def _machines(setup: Setup) -> pd.DataFrame:
    columns: Columns = dict(zip(setup.resources, setup.capacity.T, strict=False))
    if setup.scenario.commit.traits.partitions:
        owners = partition_owners(setup.scenario, setup.names, len(setup.machines))
        columns["partition_of"] = _named(owners, setup.names)
    return setup.machines.assign(**columns)


def _attempts(setup: Setup, attempts: Columns) -> pd.DataFrame:
    times = ("ready", "snapshot", "start", "decided", "end")
    counts = ("containers", "requested", "claims", "accepted")
    return _frame(
        _of_jobs(setup, attempts["job"])
        | {f"{name}_time": attempts[name] for name in times}
        | {name: attempts[name].astype(np.int64) for name in counts}
        | dict(zip(NOTES, attempts["notes"].T, strict=True))
    )


def _conflicts(setup: Setup, attempts: Columns, conflicts: Columns) -> pd.DataFrame:
    attempt = conflicts["attempt"]
    time = attempts["end"][attempt]
    return _frame(
        {"time": time}
        | _of_jobs(setup, attempts["job"][attempt])
        | {
            "machine": _machine_names(setup, conflicts["machine"]),
            "cause": _named(conflicts["cause"], CAUSES),
            "winner": _named(conflicts["winner"], setup.names),
            "staleness": time - attempts["snapshot"][attempt],
            "would_have_fitted": conflicts["fitted"],
        }
    )
