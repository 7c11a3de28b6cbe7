"""The figures of a run. Jobs of the warm-up count in none of them, bar the capacity they hold."""

from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.cluster.machines import cell_source
from conflict_sched.commit.layer import CAUSES, KUBELET, NEIGHBOURS, ROLLED_BACK, VICTIM
from conflict_sched.compiled.state import Flags, Floats
from conflict_sched.result.fit import is_pending, measure_fit
from conflict_sched.result.metrics import bounded_slowdown
from conflict_sched.result.record import FORMAT_VERSION, STATUSES, Record, Tables, rejected_claims
from conflict_sched.result.workflows import report_workflows
from conflict_sched.schedulers.jobs import FINISHED
from conflict_sched.schedulers.notes import NOTES, summarise_notes
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.gpu_devices import POOLED
from conflict_sched.simulation.record.gpus import report_gpus
from conflict_sched.simulation.record.losses import report_losses
from conflict_sched.simulation.record.neighbours import outranking_neighbours
from conflict_sched.simulation.record.tables import (
    attempt_columns,
    block_shapes,
    granted_shapes,
    ready_times,
    started_rows,
    tabulate,
)
from conflict_sched.simulation.setup import Setup
from conflict_sched.version import __version__

Figures = dict[str, Any]


def make_result(run: Run, setup: Setup, extensions: list[Extension]) -> Record:
    tables, added = tabulate(run, setup), {}  # type: ignore[var-annotated]
    if setup.can_lose:
        report_losses(run, setup.scenario.commit.preempt != "none", tables, added)
    if run.work.elastic:
        jobs = tables["jobs"] = tables["jobs"].assign(resizes=run.resizing.resizes)
        added["resizes"] = int(jobs["resizes"][jobs["measured"]].sum())
    for extension in extensions:
        extension.report(run, setup, tables, added)
    summary = _summarise(run, setup, tables) | added
    if setup.gpus != POOLED:
        tables = report_gpus(run, setup, tables, summary)
    report_workflows(setup.workload.graph, tables, summary)
    return Record(summary, setup.scenario.resolved(), tables)


def _summarise(run: Run, setup: Setup, tables: Tables) -> Figures:
    jobs, attempts = tables["jobs"], attempt_columns(run, setup)
    measured = jobs["measured"].to_numpy()
    counted = measured[attempts["job"]]
    attempts = attempts if counted.all() else {n: column[counted] for n, column in attempts.items()}
    begin = float(run.jobs.submit[0]) + setup.scenario.workload.warmup if len(jobs) else 0.0
    last_arrival = float(run.jobs.submit.max(initial=begin))
    held, held_later, last_release = _held(run, setup, tables, begin, last_arrival)
    span = max(last_release, attempts["end"].max(initial=begin)) - begin
    capacity = setup.capacity.sum(axis=0) * span
    used = {n: _ratio(held[r], capacity[r]) for r, n in enumerate(setup.resources)}
    idle = (jobs["idle_time"].to_numpy() * granted_shapes(run, setup)[:, 0])[measured].sum()

    totals, arrivals = _totals(run, jobs, measured, attempts, last_arrival), last_arrival - begin
    sums = {name: column.sum() for name, column in totals.items()}
    overall = _figures(sums, span * len(setup.names), arrivals * len(setup.names))
    delay = (run.progress.started - ready_times(run, setup))[measured]
    statuses = np.bincount(run.progress.status[measured], minlength=len(STATUSES))
    notes = dict(zip(NOTES, attempts["notes"].T, strict=True))
    fit = measure_fit(jobs, setup.workload.report)
    outranking = outranking_neighbours(run, measured)
    return {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        **({"fit": fit} if fit else {}),
        "cell": cell_source(setup.scenario.cluster, setup.workload),
        "workload": setup.workload.name,
        **overall,
        **{f"{status}_jobs": int(n) for status, n in zip(STATUSES, statuses, strict=True)},
        **({"pending_jobs": int(is_pending(jobs)[measured].sum())} if "expires" in jobs else {}),
        **({"jobs_outranking_neighbours": outranking} if outranking else {}),
        **_percentiles("response_time", jobs["response_time"].to_numpy()[measured]),
        "mean_start_delay": _mean(delay),
        **_percentiles("start_delay", delay),
        "mean_bounded_slowdown": _mean(bounded_slowdown(jobs)[measured]),
        "fruitless_attempts": int(run.waiting.fruitless[measured].sum()),
        "conflicts_by_cause": _causes(run, setup, counted, overall["conflicts"]),
        **_messages(run, attempts),
        "machines": len(setup.machines),
        "span": float(span),
        "utilisation": used[setup.resources[0]],
        "utilisation_by_resource": used,
        "utilisation_during_arrivals": _ratio(
            max(held[0] - held_later, 0), setup.capacity[:, 0].sum() * arrivals, None
        ),
        "held_idle": _ratio(idle, capacity[0]),
        **summarise_notes(attempts | notes | {"tasks": run.jobs.tasks[attempts["job"]]}),
        "schedulers": {
            name: _figures(
                {field: column[index] for field, column in totals.items()}, span, arrivals
            )
            for index, name in enumerate(setup.names)
        },
        "workload_report": setup.workload.report,
    }


def _totals(
    run: Run, jobs: pd.DataFrame, measured: Flags, attempts: Figures, last_arrival: float
) -> Figures:
    """Sums for each scheduler."""
    finished, wait = run.progress.status == FINISHED, jobs["wait"].to_numpy()
    late = ~np.isnan(run.jobs.deadline) & ~(jobs["finish_time"].to_numpy() <= run.jobs.deadline)
    is_priced = run.board.capacity.size > 0
    by_job = {
        "jobs": measured,
        "tasks": run.jobs.tasks,
        "finished": finished,
        "response": np.where(finished, jobs["response_time"], 0),
        "attempted": ~np.isnan(wait),
        "wait": np.where(np.isnan(wait), 0, wait),
        "containers": jobs["containers"].to_numpy(),
        "late": late,
        **({"charge": jobs["charge"] * finished} if is_priced else {}),
    }
    rejected = rejected_claims(attempts)
    by_attempt = {
        "attempts": None,
        "conflicts": rejected,
        "failed": rejected > 0,
        "successful": (rejected == 0) & (attempts["claims"] > 0),
        "busy": attempts["decided"] - attempts["start"],
        "busy_early": np.maximum(
            np.minimum(attempts["decided"], last_arrival) - attempts["start"], 0
        ),
    }
    count, decider = len(run.schedulers), attempts["scheduler"]
    owner = np.where(measured, run.progress.decider, count)
    sums = {n: np.bincount(owner, v, count + 1)[:count] for n, v in by_job.items()}
    sums |= {n: np.bincount(decider, v, count) for n, v in by_attempt.items()}
    for name in ("attempts", "busy", "busy_early") if run.dropped.attempts.size else ():
        sums[name] = sums[name] + np.bincount(owner, getattr(run.dropped, name), count + 1)[:count]
    return sums


def _figures(total: Figures, span: float, arrivals: float) -> Figures:
    return {
        "jobs": int(total["jobs"]),
        "tasks": int(total["tasks"]),
        "finished_jobs": int(total["finished"]),
        "unfinished_jobs": int(total["jobs"] - total["finished"]),
        "mean_response_time": _ratio(total["response"], total["finished"], None),
        **(
            {"mean_charge": _ratio(total["charge"], total["finished"], None)}
            if "charge" in total
            else {}
        ),
        "mean_wait": _ratio(total["wait"], total["attempted"], None),
        "mean_containers": _ratio(total["containers"], total["attempted"], None),
        "missed_deadlines": int(total["late"]),
        "attempts": int(total["attempts"]),
        "conflicts": int(total["conflicts"]),
        "conflict_fraction": _ratio(
            total["failed"], total["successful"], None if total["failed"] else 0.0
        ),
        "busyness": _ratio(total["busy"], span),
        "busyness_during_arrivals": _ratio(total["busy_early"], arrivals, None),
    }


def _messages(run: Run, attempts: Figures) -> Figures:
    """Under stale views: one for each refresh, and a request and a receipt for each transaction."""
    if not any(state.refresh for state in run.schedulers):
        return {}
    refreshes = sum(state.refreshes for state in run.schedulers)
    return {"messages": int(refreshes) + 2 * int(np.count_nonzero(attempts["claims"]))}


def _ratio(part: float, whole: float, otherwise: float | None = 0.0) -> float | None:
    return float(part / whole) if whole > 0 else otherwise


def _mean(values: Floats) -> float | None:
    return _ratio(np.nansum(values), int(np.count_nonzero(~np.isnan(values))), None)


def _percentiles(name: str, times: Floats) -> Figures:
    times, ranks = times[~np.isnan(times)], (50, 90, 99)
    values = np.percentile(times, ranks).tolist() if len(times) else [None] * len(ranks)
    return {f"p{rank}_{name}": value for rank, value in zip(ranks, values, strict=True)}


def _causes(run: Run, setup: Setup, counted: Flags, rejected: int) -> dict[str, int]:
    conflicts = run.layer.conflicts.columns()
    counts = np.bincount(conflicts["cause"][counted[conflicts["attempt"]]], minlength=len(CAUSES))
    counts[ROLLED_BACK] += rejected - counts.sum()
    rare = {VICTIM: setup.scenario.commit.preempt != "none", NEIGHBOURS: setup.neighbours.kind.size}
    rare[KUBELET] = setup.scenario.run.on_kubernetes
    return {name: int(counts[cause]) for cause, name in enumerate(CAUSES) if rare.get(cause, True)}


def _held(
    run: Run, setup: Setup, tables: Tables, begin: float, later: float
) -> tuple[Floats, float, float]:
    """Resource-seconds held from `begin`; of the first resource from `later`; the last release."""
    if tables.is_built("containers"):  # by an extension, which may have added rows
        table = tables["containers"]
        start, end = table["start_time"].to_numpy(), table["end_time"].to_numpy()
        shapes = table[list(setup.resources)].to_numpy()
        first, size = np.arange(len(table)), 1
    else:  # containers that started together share a row of all but their ends
        blocks, end = run.blocks.columns(), run.claims.end[started_rows(run)]
        start, size, shapes = blocks["start"], blocks["size"], block_shapes(setup, blocks)
        first = size.cumsum() - size
    ends = np.maximum(end, begin) if setup.scenario.workload.warmup else end
    seconds = np.add.reduceat(ends, first) - np.maximum(start, begin) * size
    (tail,) = np.nonzero(end > later)
    block = np.searchsorted(first, tail, side="right") - 1
    held_later = ((end[tail] - np.maximum(start[block], later)) * shapes[block, 0]).sum()
    last = (end[tail] if len(tail) else end).max(initial=begin)
    return (seconds[:, None] * shapes).sum(axis=0), held_later, float(last)
