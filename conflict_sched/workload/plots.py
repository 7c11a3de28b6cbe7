"""A workload in plots."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from conflict_sched import plotting
from conflict_sched.binning import Floats, mean_level
from conflict_sched.errors import InputError
from conflict_sched.workload.model.jobs import check_workload
from conflict_sched.workload.model.workload import Workload

_BINS = 100
_MAX_SHAPES = 2_000


def plot(workload: Workload) -> Figure:
    """Arrivals, offered load, job sizes, durations, container shapes and where the work is.

    Examples:
        >>> fig = conflict_sched.workload.plot(conflict_sched.workload.load(jobs=99))
    """
    check_workload(workload)
    if workload.jobs.empty:
        raise InputError(f"{workload.name} has no jobs to plot.")
    figure, panels = plotting.figure(3, 2)
    figure.suptitle(workload.name)
    for draw, axes in zip(
        (_arrivals, _load, _sizes, _durations, _shapes, _work), panels, strict=True
    ):
        draw(axes, workload)
    return figure


def _edges(workload: Workload) -> tuple[Floats, Floats]:
    """Each job's arrival, and bins over the arrivals, in seconds from the first."""
    times = workload.jobs["submit_time"].to_numpy()
    times = times - times[0]
    return times, np.linspace(0, times[-1] or workload.longest_tasks().max() or 1, _BINS + 1)


def demand(workload: Workload) -> dict[str, Floats]:
    """The mean amount of each resource in use in each bin, if every task started on arrival."""
    times, edges = _edges(workload)
    jobs, durations = workload.jobs, workload.task_durations
    tasks = jobs["tasks"].to_numpy()
    if durations is None:
        ends = times + jobs["duration"].to_numpy()
    else:
        ends = np.repeat(times, tasks) + durations
    used = {}
    for name in workload.resources:
        amounts = jobs[name].to_numpy()
        freed = amounts * tasks if durations is None else np.repeat(amounts, tasks)
        used[name] = mean_level(edges, (times, amounts * tasks), (ends, freed))
    return used


def _arrivals(axes: Axes, workload: Workload) -> None:
    times, edges = _edges(workload)
    rate = np.histogram(times, edges)[0] * 3600 / np.diff(edges)
    axes.stairs(rate, edges / 3600, fill=True)
    axes.set(title="Arrivals", xlabel="Hours from the first job", ylabel="Jobs per hour")


def _load(axes: Axes, workload: Workload) -> None:
    edges, machines = _edges(workload)[1], workload.machines
    used = {name: amounts for name, amounts in demand(workload).items() if amounts.any()}
    sized = machines is not None and all(n in machines and machines[n].any() for n in used)
    lines = []
    for name, amounts in used.items():
        whole = machines[name].sum() if machines is not None and sized else 1
        lines += axes.plot((edges[1:] + edges[:-1]) / 7200, amounts / whole)
    axes.legend(lines, list(used), frameon=False)
    axes.set(title="Offered load, if no job waited", xlabel="Hours from the first job", ylim=0)
    axes.set_ylabel("Share of capacity" if sized else "Amount in use")


def _tail(axes: Axes, sample: Floats) -> None:
    sizes, counts = np.unique(sample, return_counts=True)
    share = np.cumsum(counts[::-1])[::-1] / len(sample)
    if sizes[-1] > 0:
        axes.step(sizes[sizes > 0], share[sizes > 0], marker="o" if len(sizes) < 30 else "")
        plotting.log_scale(axes, "x")
        plotting.log_scale(axes, "y")


def _sizes(axes: Axes, workload: Workload) -> None:
    _tail(axes, workload.jobs["tasks"].to_numpy())
    axes.set(title="Job sizes", xlabel="Tasks", ylabel="Share of jobs this large or larger")


def _durations(axes: Axes, workload: Workload) -> None:
    _tail(axes, workload.jobs["duration"].to_numpy())
    axes.set(title="Durations", xlabel="Mean task (s)", ylabel="Share of jobs this long or longer")


def _shapes(axes: Axes, workload: Workload) -> None:
    across, up = (*workload.resources, "tasks")[:2]
    counts = workload.jobs.groupby([across, up]).size().nlargest(_MAX_SHAPES)
    x, y = (counts.index.get_level_values(level) for level in (0, 1))
    axes.scatter(x, y, 4 + 400 * counts / counts.max(), alpha=0.5, linewidths=0)
    axes.set(title="Container shapes (area: jobs)", xlabel=across, ylabel=up)


def _work(axes: Axes, workload: Workload) -> None:
    jobs = workload.jobs
    by, unit = ("tasks", "Tasks") if jobs["tasks"].nunique() > 1 else ("duration", "Mean task (s)")
    totals = jobs.assign(work=jobs["tasks"] * jobs["duration"]).groupby(by)["work"]
    for label, amounts in (("jobs", totals.size()), ("task-seconds", totals.sum())):
        axes.step(amounts.index, amounts.cumsum() / amounts.sum(), where="post", label=label)
    if jobs[by].any():
        plotting.log_scale(axes, "x")
    axes.legend(frameon=False)
    axes.set(title="Where the work is", xlabel=unit, ylabel="Share in jobs up to this size")
