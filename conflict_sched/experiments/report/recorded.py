"""A replay's waits beside those that its log recorded, so that a user can judge the replay."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from conflict_sched import plotting
from conflict_sched.engine.result import Result
from conflict_sched.experiments.report import page as html
from conflict_sched.experiments.report.page import Html
from conflict_sched.result.fit import LOAD_CHANGED, fit_of, paired_waits
from conflict_sched.result.quantities import seconds
from conflict_sched.result.titles import title

_FIGURES = {"Mean": None, "Median": 0.5, "90th percentile": 0.9, "99th percentile": 0.99}
_WIDTHS = {"1 task": 1, "2 to 8 tasks": 8, "9 to 64 tasks": 64, "Over 64 tasks": np.inf}
_POINTS = 500


def recorded_waits(result: Result) -> list[Html]:
    """The report's section, or nothing if there are no waits to compare."""
    fit, jobs = fit_of(result), result.jobs
    if fit is None or fit["verdict"] == LOAD_CHANGED or fit["never_started"] == fit["jobs"]:
        return []
    waits = paired_waits(jobs).dropna().rename(columns=str.capitalize)
    text = (
        f"From submission to start, for the {len(waits):,} jobs that started in both the log and "
        "the run. The real cell also had limits, reservations and work that the log does not show."
    )
    caption = "The share of jobs that had started after each wait."
    parts = [
        html.words(text),
        html.table(_table(waits, jobs.loc[waits.index, "tasks"])),
        html.figures({caption: partial(_plot, waits, title([result]))}),
    ]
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


def _plot(waits: pd.DataFrame, heading: str) -> Figure:
    figure, (axes,) = plotting.figure()
    # Logs count whole seconds, so shorter waits cannot be told apart.
    grid = np.geomspace(1, max(10, 1.1 * waits.to_numpy().max()), _POINTS)
    for name, column in waits.items():
        started = np.searchsorted(np.sort(column), grid, side="right") / len(column)
        axes.step(grid, started, where="post", label=name)
    axes.set(xlabel="wait (s)", ylabel="share of jobs started", ylim=(0, 1.02))
    plotting.log_scale(axes, "x")
    plotting.legend(axes)
    figure.suptitle(heading, fontsize="medium", wrap=True)
    return figure
