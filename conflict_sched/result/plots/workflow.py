"""The figure that explains one workflow."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from conflict_sched.plotting import COLOURS, figure, legend, shorten
from conflict_sched.result.plots.explanation import draw_phases

_MOST_STAGES, _MOST_NAMES = 300, 25


def workflow(title: str, stages: pd.DataFrame, times: pd.Series) -> Figure:
    fig, (axes, right) = figure(columns=2)
    shown = stages.sort_values("critical", ascending=False, kind="stable").head(_MOST_STAGES)
    shown = shown.sort_values(["ready_time", "finish_time"], kind="stable")
    rows, critical = np.arange(len(shown)), shown["critical"].to_numpy()
    submit, ready, start, finish = (
        shown[f"{name}_time"].to_numpy() - stages["submit_time"].min()
        for name in ("submit", "ready", "start", "finish")
    )
    bars = {
        "waiting for parents": (submit, ready, "0.88"),
        "ready": (ready, start, COLOURS[2]),
        "started": (start, np.where(critical, np.nan, finish), COLOURS[0]),
        "started, on the critical path": (start, np.where(critical, finish, np.nan), COLOURS[1]),
    }
    for label, (begin, end, colour) in bars.items():
        if (has := end >= begin).any():
            axes.barh(rows[has], (end - begin)[has], left=begin[has], color=colour, label=label)
    named = rows if len(rows) <= _MOST_NAMES else rows[:0]
    axes.set_yticks(named, [shorten(str(job)) for job in shown.index[named]], fontsize="small")
    part = f": {len(shown):,} of {len(stages):,}" if len(shown) < len(stages) else ""
    axes.set(xlabel="Time since its submission (s)", ylabel=f"Stages{part}")
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.grid(False, axis="y")
    axes.locator_params(axis="x", nbins=4)  # beside long names, six-digit times would overlap
    if axes.containers:
        legend(axes, list(axes.containers))
    draw_phases(right, times)
    right.set_xlabel("Seconds along the critical path")
    fig.suptitle(shorten(title, 110))
    return fig
