"""The figure of a league."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from conflict_sched.experiments.batch import display
from conflict_sched.plotting import MARKERS, figure, legend, shorten

_OFF_THE_AXIS = 1e-12


def plot_ratios(table: pd.DataFrame, seeds: int) -> Figure:
    """A row for each scenario, with a mark for each policy."""
    rules, policies = table.drop_duplicates("scenario"), table.groupby("policy", sort=False)
    fig, (axes,) = figure(size=(8, 1.8 + len(rules) * (0.2 + 0.04 * len(policies))))
    ends = [1.0]
    for index, ((policy, own), marker) in enumerate(zip(policies, cycle(MARKERS))):
        rows = np.arange(len(own)) + 0.6 * ((index + 0.5) / len(policies) - 0.5)
        ratio = own["ratio"].replace(np.inf, np.nan)
        (marks,) = axes.plot(ratio, rows, marker, ms=5, label=shorten(str(policy)))
        colour = marks.get_color()
        # A logarithmic axis has no place for a low end near or below zero. Such an interval runs
        # off the left edge, because one that stopped short could pass for a sure loss.
        low = np.maximum(own["low"], _OFF_THE_AXIS)
        axes.hlines(rows, low, own["high"], colors=colour)
        ends += [*ratio, *own["high"], *np.maximum(low, ratio / 4)]
        for row in rows[ratio.isna()]:
            edge = axes.get_yaxis_transform()
            axes.text(1, row, "left jobs unfinished", c=colour, ha="right", transform=edge)
    names = [f"{shorten(row.scenario)} ({row.rule})" for row in rules.itertuples()]
    intervals = ", 95% intervals" if seeds > 1 else ""
    axes.axvline(1, color="0.3", linewidth=1)
    axes.set_yticks(range(len(names)), names)
    axes.set(xscale="log", ylim=(len(names) - 0.5, -0.5))
    axes.set_xlabel(f"Score over the best rule's ({display.count(seeds, 'seed')}{intervals})")
    low, high = np.nanmin(ends), np.nanmax(ends)
    margin = max(high / low, 1.1) ** 0.05
    axes.set_xlim(low / margin, high * margin)
    axes.xaxis.set_major_locator(LogLocator(2, (1,) if high > 6 * low else (1, 1.25, 1.5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.3g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    legend(axes)
    fig.suptitle("Against each scenario's best simple rule: left of 1 is a win")
    return fig
