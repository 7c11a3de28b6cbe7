"""A run by the size of its jobs: the containers that they got, and how much they were slowed."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from conflict_sched.plotting import COLOURS, legend, log_scale
from conflict_sched.result.metrics import bounded_slowdown, size_classes

_MOST_DOTS = 1500


def containers_by_tasks(axes: Axes, jobs: pd.DataFrame) -> None:
    pairs = jobs[["tasks", "containers"]].drop_duplicates().sort_values("tasks")
    pairs = pairs.iloc[:: -(-len(pairs) // _MOST_DOTS)]
    ends = [1, max(jobs["tasks"].max(), 2)]
    axes.plot(ends, ends, color="0.55", linestyle="--", label="one container per task")
    axes.plot(pairs["tasks"], pairs["containers"], ".", color=COLOURS[0], alpha=0.5, label="chosen")
    axes.set(xlabel="tasks in the job", ylabel="containers")
    log_scale(axes, "x")
    log_scale(axes, "y")
    legend(axes)


def slowdown_by_size(axes: Axes, jobs: pd.DataFrame) -> None:
    groups = pd.Series(bounded_slowdown(jobs), jobs.index).groupby(
        size_classes(jobs), observed=True
    )
    places = np.arange(groups.ngroups)
    # Not the groups' own median and quantile, which take quadratic time on some orders of values.
    lines = {
        "median": groups.agg(pd.Series.quantile, 0.5),
        "mean": groups.mean(),
        "99th percentile": groups.agg(pd.Series.quantile, 0.99),
    }
    for (name, values), marker in zip(lines.items(), "os^", strict=True):
        axes.plot(places, values, marker=marker, label=name)
    axes.set_xticks(places, [f"{size}\n({count:,})" for size, count in groups.size().items()])
    axes.set(xlabel="tasks in the job (jobs)", ylabel="bounded slowdown")
    if lines["99th percentile"].max() > 10:
        log_scale(axes, "y")
    legend(axes)
