"""A replay's waits beside those that its log recorded, so that a user can judge the replay."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from conflict_sched import plotting
from conflict_sched.engine.result import Result
from conflict_sched.experiments.report import page as html
from conflict_sched.experiments.report.page import Html
from conflict_sched.result.display import seconds

_FIGURES = {"Mean": None, "Median": 0.5, "90th percentile": 0.9, "99th percentile": 0.99}
_WIDTHS = {"1 task": 1, "2 to 8 tasks": 8, "9 to 64 tasks": 64, "Over 64 tasks": np.inf}
_POINTS = 500


def recorded_waits(result: Result) -> list[Html]:
    """The report's section, or nothing if no measured job has a recorded start."""
    jobs = result.jobs
    if "recorded_start" not in jobs:
        return []
    jobs = jobs[jobs["measured"] & jobs["recorded_start"].notna()]
    if jobs.empty:
        return []
    waits = pd.DataFrame(
        {
            "Recorded": jobs["recorded_start"] - jobs["submit_time"],
            "Simulated": jobs["start_time"] - jobs["submit_time"],
        }
    ).dropna()
    text = (
        f"From submission to start, for the {len(waits):,} jobs that started in both the log and "
        "the run. The real cell also had limits, reservations and work that the log does not show."
    )
    if missing := len(jobs) - len(waits):
        text += f" {missing:,} more started in the log but never in the run."
    if result.summary["workload_report"].get("changes"):
        text += " The workload was cut or scaled, but its recorded waits are those of the whole."
    parts = [html.words(text)]
    if len(waits):
        caption = "The share of jobs that had started after each wait."
        parts.append(html.table(_table(waits, jobs.loc[waits.index, "tasks"])))
        parts.append(html.figures({caption: partial(_plot, waits, result.summary["workload"])}))
    return [html.section("Recorded and simulated waits", *parts)]


def _table(waits: pd.DataFrame, tasks: pd.Series) -> pd.DataFrame:
    width = pd.cut(tasks, [0, *_WIDTHS.values()], labels=list(_WIDTHS))
    groups = [("All", waits), *(waits.groupby(width) if width.nunique() > 1 else ())]
    return pd.DataFrame(
        {"Jobs": f"{name} ({len(some):,})", "Wait": source}
        | {
            label: seconds(float(column.mean() if rank is None else column.quantile(rank)))
            for label, rank in _FIGURES.items()
        }
        for name, some in groups
        for source, column in some.items()
    )


def _plot(waits: pd.DataFrame, title: str) -> Figure:
    figure, (axes,) = plotting.figure()
    # Logs count whole seconds, so shorter waits cannot be told apart.
    grid = np.geomspace(1, max(10, 1.1 * waits.to_numpy().max()), _POINTS)
    for name, column in waits.items():
        started = np.searchsorted(np.sort(column), grid, side="right") / len(column)
        axes.step(grid, started, where="post", label=name)
    axes.set(xlabel="wait (s)", ylabel="share of jobs started", ylim=(0, 1.02))
    plotting.log_scale(axes, "x")
    plotting.legend(axes)
    figure.suptitle(plotting.shorten(title, 60), fontsize="medium")
    return figure
