"""The figure of a comparison."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from conflict_sched.experiments.batch.display import unfinished, value_label
from conflict_sched.experiments.batch.words import key_title, key_titles, metric_title
from conflict_sched.experiments.tables.pairing import Pairing
from conflict_sched.plotting import COLOURS, figure, log_scale


def draw(
    table: pd.DataFrame, samples: np.ndarray, pairing: Pairing, metric: str, title: str
) -> Figure:
    """`table` and `samples` have a row for each point, and the latter a column for each seed."""
    order, groups = pairing.order, pairing.groups
    table, samples, bases = table.iloc[order], samples[order], samples[pairing.bases][order]
    fig, (left, right) = figure(1, 2, size=(9.5, 1.7 + 0.45 * len(table)), sharey=True)
    _arms(left, samples, table[["mean", "low", "high"]].to_numpy(), COLOURS[0])
    if (samples >= 0).all():
        left.set_xlim(left=0)
    if (samples > 0).all():
        ratios = samples / bases
        changes = table[["change", "change_low", "change_high"]].to_numpy()
        _arms(right, ratios, 1 + changes, COLOURS[1])
        if ratios.max() > 4 * ratios.min():
            log_scale(right, "x")
        elif right.get_xlim()[0] < 0:  # a wide interval reaches below zero
            right.set_xlim(left=0)
        level, words = 1, "ratio to"
    else:
        differences = table[["difference", "difference_low", "difference_high"]].to_numpy()
        _arms(right, samples - bases, differences, COLOURS[1])
        level, words = 0, "difference from"
    left.set_yticks(range(len(table)), _names(table, pairing))
    left.set(xlabel=metric_title(metric), ylim=(len(table) - 0.4, -0.6))
    for axes in (left, right):
        for last in np.flatnonzero(np.diff(groups[order])):
            axes.axhline(last + 0.6, color="0.6", linewidth=0.8)
    right.axvline(level, color="black", linewidth=0.8)
    same = key_titles([*pairing.within, "seed"], " and ")
    right.set_xlabel(f"{words} {pairing.baseline}, on the same {same}", wrap=True)
    fig.suptitle(f"{title}. Grey dots are single seeds.", fontsize="medium", wrap=True)
    return fig


def _names(table: pd.DataFrame, pairing: Pairing) -> list[str]:
    names = np.array(pairing.arms, object)[pairing.order]
    for key in pairing.within:
        names += [f", {key_title(key)} {value_label(value)}" for value in table[key]]
    return [
        name if jobs == "0" else f"{name}\n({jobs} unfinished)"
        for name, jobs in zip(names, unfinished(table), strict=True)
    ]


def _arms(axes: Axes, samples: np.ndarray, intervals: np.ndarray, colour: str) -> None:
    rows, (middle, low, high) = np.arange(len(samples)), intervals.T
    below = np.repeat(rows, samples.shape[1]) + 0.22
    axes.scatter(samples.ravel(), below, s=9, color="0.55", linewidths=0)
    axes.locator_params(axis="x", nbins=5)
    margins = np.abs([middle - low, high - middle])  # rounding may leave one just below zero
    axes.errorbar(middle, rows, xerr=margins, fmt="o", color=colour, capsize=3)
