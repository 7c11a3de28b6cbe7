"""The figure of a comparison."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from conflict_sched.experiments.batch.display import metric_title, unfinished
from conflict_sched.game.student import interval
from conflict_sched.plotting import COLOURS, figure, log_scale


def draw(
    table: pd.DataFrame, samples: np.ndarray, base: int | None, metric: str, title: str
) -> Figure:
    """`samples` has a row for each arm and a column for each seed. No `base` means the least."""
    fig, (left, right) = figure(1, 2, size=(9.5, 1.7 + 0.45 * len(table)), sharey=True)
    base = int(table["mean"].fillna(np.inf).argmin()) if base is None else base
    _arms(left, samples, table[["mean", "low", "high"]].to_numpy(), COLOURS[0])
    if (samples >= 0).all():
        left.set_xlim(left=0)
    if (samples > 0).all():
        ratios = samples / samples[base]
        _arms(right, ratios, np.exp([interval(row) for row in np.log(ratios)]), COLOURS[1])
        if ratios.max() > 4 * ratios.min():
            log_scale(right, "x")
        level, words = 1, "ratio to"
    else:
        apart = samples - samples[base]
        _arms(right, apart, np.array([interval(row) for row in apart]), COLOURS[1])
        level, words = 0, "difference from"
    names = [
        name if jobs == "0" else f"{name}\n({jobs} unfinished)"
        for name, jobs in zip(table.index, unfinished(table), strict=True)
    ]
    left.set_yticks(range(len(table)), names)
    left.set(xlabel=metric_title(metric), ylim=(len(table) - 0.4, -0.6))
    right.axvline(level, color="black", linewidth=0.8)
    right.set_xlabel(f"{words} {table.index[base]}, on the same seed", wrap=True)
    fig.suptitle(f"{title}. Grey dots are single seeds.", fontsize="medium", wrap=True)
    return fig


def _arms(axes: Axes, samples: np.ndarray, intervals: np.ndarray, colour: str) -> None:
    rows, (middle, low, high) = np.arange(len(samples)), intervals.T
    below = np.repeat(rows, samples.shape[1]) + 0.22
    axes.scatter(samples.ravel(), below, s=9, color="0.55", linewidths=0)
    axes.locator_params(axis="x", nbins=5)
    axes.errorbar(
        middle, rows, xerr=[middle - low, high - middle], fmt="o", color=colour, capsize=3
    )
