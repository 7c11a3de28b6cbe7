"""The figure of a comparison."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from conflict_sched.experiments.batch.display import metric_title, unfinished
from conflict_sched.plotting import COLOURS, figure


def draw(table: pd.DataFrame, samples: np.ndarray, base: int, metric: str, title: str) -> Figure:
    """`samples` has a row for each arm of `table` and a column for each seed."""
    fig, (left, right) = figure(1, 2, size=(9.5, 1.7 + 0.45 * len(table)), sharey=True)
    _arms(left, samples, table["mean"], table["high"], COLOURS[0])
    _arms(right, samples - samples[base], table["difference"], table["difference_high"], COLOURS[1])
    names = [
        name if jobs == "0" else f"{name}\n({jobs} unfinished)"
        for name, jobs in zip(table.index, unfinished(table), strict=True)
    ]
    left.set_yticks(range(len(table)), names)
    left.set(xlabel=metric_title(metric), ylim=(len(table) - 0.4, -0.6))
    right.axvline(0, color="black", linewidth=0.8)
    right.set_xlabel(f"{metric_title(metric)}, less that of {table.index[base]}", wrap=True)
    fig.suptitle(f"{title}. Grey dots are single seeds.", fontsize="medium", wrap=True)
    return fig


def _arms(axes: Axes, samples: np.ndarray, mean: pd.Series, high: pd.Series, colour: str) -> None:
    rows = np.arange(len(samples))
    below = np.repeat(rows, samples.shape[1]) + 0.22
    axes.scatter(samples.ravel(), below, s=9, color="0.55", linewidths=0)
    axes.locator_params(axis="x", nbins=5)
    axes.errorbar(mean, rows, xerr=high - mean, fmt="o", color=colour, capsize=3)
