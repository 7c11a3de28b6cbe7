"""The tables of a result, from the arrays of a run that has ended."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.commit.layer import CAUSES, KUBELET
from conflict_sched.compiled.state import FloatGrid, Floats, IntGrid, Ints
from conflict_sched.result.record import STATUSES, Tables
from conflict_sched.schedulers.jobs import FINISHED
from conflict_sched.schedulers.notes import NOTES
from conflict_sched.simulation.core.job_state import REASONS
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.record.reasons import reasons
from conflict_sched.simulation.routing import partition_owners
from conflict_sched.simulation.setup import Setup

Columns = dict[str, Any]


def tabulate(run: Run, setup: Setup) -> Tables:
    attempts, rows = attempt_columns(run, setup), started_rows(run)
    claims = {"machine": run.claims.machine[rows], "end": run.claims.end[rows]}
    return Tables(
        jobs=_jobs(run, setup, attempts),
        containers=partial(_containers, setup, run.blocks.columns(), claims),
        machines=partial(_machines, setup),
        attempts=partial(_attempts, setup, attempts),
        conflicts=partial(_conflicts, setup, attempts, run.layer.conflicts.columns()),
    )


def attempt_columns(run: Run, setup: Setup) -> Columns:
    """On a real cluster, `refused` counts the accepted claims that a kubelet then turned away."""
    attempts, conflicts = run.attempts.columns(), run.layer.conflicts.columns()
    if setup.scenario.run.on_kubernetes:
        refused = conflicts["attempt"][conflicts["cause"] == KUBELET]
        attempts["refused"] = np.bincount(refused, minlength=run.attempts.count)
    return attempts


def started_rows(run: Run) -> slice | Ints:
    """The claims that became containers, block by block."""
    blocks = run.blocks.columns()
    first, size = blocks["first"], blocks["size"]
    gaps = first - (size.cumsum() - size)
    return np.arange(size.sum()) + gaps.repeat(size) if gaps.any() else slice(size.sum())


def ready_times(run: Run, setup: Setup) -> Floats:
    """From which a job's waits count. One that was too large has ended by then."""
    graph, progress = setup.workload.graph, run.progress
    if graph is None or not graph.parents.size:
        return run.jobs.submit
    ready, (parent, child) = run.jobs.submit.copy(), graph.edges()
    finish = np.where(progress.status == FINISHED, progress.ended, np.inf)
    np.maximum.at(ready, child, finish[parent])
    return np.where(ready < np.inf, ready, np.nan)


def granted_shapes(run: Run, setup: Setup) -> FloatGrid:
    """Of each job's last containers."""
    return _in_own_units(setup, run.progress.shape, slice(None))


def block_shapes(setup: Setup, blocks: Columns) -> FloatGrid:
    return _in_own_units(setup, blocks["shape"], blocks["job"])


def _in_own_units(setup: Setup, granted: IntGrid, jobs: Any) -> FloatGrid:
    """The workload's own numbers, unless a policy changed the shape."""
    is_same, own = granted == setup.jobs.shape[jobs], setup.shape[jobs]
    return own if is_same.all() else np.where(is_same, own, granted / setup.scale)


def _frame(columns: Columns) -> pd.DataFrame:
    return pd.DataFrame(columns, copy=False)


def _named(codes: Any, names: tuple[str, ...]) -> Any:
    return _texts(names).take(codes, allow_fill=True)


@lru_cache(16)
def _texts(names: tuple[str, ...]) -> Any:
    return pd.array(names, dtype="str")


def _whose(setup: Setup, attempts: Columns, rows: Any) -> Columns:
    return {
        "job_id": setup.workload.jobs["job_id"].array.take(attempts["job"][rows]),
        "scheduler": _named(attempts["scheduler"][rows], setup.names),
    }


def _jobs(run: Run, setup: Setup, attempts: Columns) -> pd.DataFrame:
    workload, progress, submit = setup.workload, run.progress, run.jobs.submit
    count, given = len(submit), workload.jobs
    first_attempt = np.full(count, np.inf)
    np.minimum.at(first_attempt, attempts["job"], attempts["start"])
    first_attempt[np.isinf(first_attempt)] = np.nan
    finish = np.where(progress.status == FINISHED, progress.ended, np.nan)
    ready = ready_times(run, setup)
    columns = {
        "job_id": given["job_id"].array.copy(),
        "scheduler": _named(progress.decider, setup.names),
        "submit_time": submit.copy(),
        **({"ready_time": ready} if progress.awaited.size else {}),
        "tasks": run.jobs.tasks.copy(),
        "containers": progress.containers,
        "attempts": progress.attempts,
        "start_time": progress.started,
        "placed_time": progress.placed,
        "finish_time": finish,
        "status": _named(progress.status, STATUSES),
        "status_reason": reasons(run, setup),
        "response_time": finish - ready,
        "wait": first_attempt - ready,
        "queue_time": np.bincount(attempts["job"], attempts["start"] - attempts["ready"], count)
        + (run.dropped.queue_time if run.dropped.attempts.size else 0),
        "idle_time": run.work.idle,
        "measured": workload.measured(setup.scenario.workload.warmup),
        "longest_task": workload.longest_tasks().copy(),
    }
    # The workload's other columns let a folder be audited and studied without the workload.
    return _frame(
        columns | {name: given[name].array.copy() for name in given if name not in columns}
    )


def _containers(setup: Setup, blocks: Columns, rows: Columns) -> pd.DataFrame:
    job, size = blocks["job"], blocks["size"].astype(np.intp)
    columns = {
        "job_id": setup.workload.jobs["job_id"].array.take(job).repeat(size),
        "machine": _machine_names(setup, rows["machine"]),
        "start_time": blocks["start"].repeat(size),
        "end_time": rows["end"],
    }
    shapes = block_shapes(setup, blocks)
    amounts = {name: shapes[:, r].repeat(size) for r, name in enumerate(setup.resources)}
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
    counts = ("containers", "requested", "claims", "accepted", "refused")
    return _frame(
        _whose(setup, attempts, slice(None))
        | {f"{name}_time": attempts[name] for name in times}
        | {name: attempts[name].astype(np.int64) for name in counts if name in attempts}
        | dict(zip(NOTES, attempts["notes"].T, strict=True))
        | {"put_off": attempts["put_off"], "wait_reason": _named(attempts["reason"], REASONS)}
    )


def _conflicts(setup: Setup, attempts: Columns, conflicts: Columns) -> pd.DataFrame:
    attempt = conflicts["attempt"]
    time = attempts["end"][attempt]
    return _frame(
        {"time": time}
        | _whose(setup, attempts, attempt)
        | {
            "machine": _machine_names(setup, conflicts["machine"]),
            "cause": _named(conflicts["cause"], CAUSES),
            "winner": _named(conflicts["winner"], setup.names),
            "staleness": time - attempts["snapshot"][attempt],
            "would_have_fitted": conflicts["fitted"],
        }
    )
