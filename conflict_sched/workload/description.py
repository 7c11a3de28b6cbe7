"""A workload in figures."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conflict_sched.workload.model.jobs import check_workload
from conflict_sched.workload.model.workload import Workload

_QUANTILES = {"min": 0, "median": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}


def describe(workload: Workload) -> dict[str, Any]:
    """Counts, distributions, offered load and the import's report, in values that JSON can hold.

    Examples:
        >>> from conflict_sched import workload
        >>> load = workload.describe(workload.load(jobs=99))["offered_load"]
    """
    check_workload(workload)
    jobs, machines = workload.jobs, workload.machines
    times = jobs["submit_time"].to_numpy()
    hours = float(np.ptp(times)) / 3600 if len(times) else 0.0
    tasks = workload.task_durations
    samples = {
        "gap between arrivals": np.diff(times),
        "tasks per job": jobs["tasks"],
        "mean task duration": jobs["duration"],
        **({} if tasks is None else {"task duration": tasks}),
        **{f"{name} per container": jobs[name] for name in workload.resources},
    }
    of_stages = {}
    if (graph := workload.graph) is not None:
        of_stages = {"workflows": graph.workflows, "edges": len(graph.parents)}
        samples |= {
            "gap between arrivals": np.diff(times[graph.first_job]),
            "stages per workflow": np.bincount(graph.workflow),
            "depth": graph.critical_paths(1.0),
            "critical path": graph.critical_paths(workload.longest_tasks(), times),
        }
    resources = [] if machines is None else [r for r in workload.resources if r in machines]
    return {
        "name": workload.name,
        "jobs": len(jobs),
        "tasks": int(jobs["tasks"].sum()),
        **of_stages,
        "task_seconds": float((jobs["tasks"] * jobs["duration"]).sum()),
        "hours": hours,
        "machines": 0 if machines is None else len(machines),
        "distributions": {name: _spread(some) for name, some in samples.items() if len(some)},
        "offered_load": workload.offered_load(),
        "capacity": {} if machines is None else machines[resources].sum().astype(float).to_dict(),
        "report": workload.report,
    }


def _spread(sample: ArrayLike) -> dict[str, float]:
    numbers = np.asarray(sample, np.float64)
    quantiles = np.quantile(numbers, list(_QUANTILES.values())).tolist()
    return {"mean": float(numbers.mean()), **dict(zip(_QUANTILES, quantiles, strict=True))}


def number(value: float) -> str:
    """Four significant digits, or every digit before the point."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def import_lines(report: dict[str, Any]) -> list[str]:
    """What became of every input row, and the reader's notes."""
    lines = []
    for table, rows in report.get("rows", {}).items():
        lines += [f"{table}: {rows['read']:,} rows read", f"  {rows['used']:>13,} used"]
        lines += [f"  {n:>13,} left out: {reason}" for reason, n in rows["left_out"].items()]
    for note, value in report.get("notes", {}).items():
        if value:
            lines.append(f"{note}: {value:,}" if isinstance(value, int) else f"{note}: {value}")
    return lines


def change_lines(report: dict[str, Any]) -> list[str]:
    """One line for each window, sample or scaling, with the offered load before and after."""

    def state(figures: dict[str, Any]) -> str:
        load = ", ".join(f"{name} {number(amount)}" for name, amount in figures["load"].items())
        return f"{figures['jobs']:,} jobs" + (f" (load: {load})" if load else "")

    return [
        f"{entry['change']}: {state(entry['before'])} -> {state(entry['after'])}"
        for entry in report.get("changes", [])
    ]
