"""The figure of a search for capacity: each of the target's figures against the count."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from conflict_sched import plotting
from conflict_sched.experiments.batch import display

_MOST_FIGURES = 4


def draw(
    table: pd.DataFrame, limits: dict[str, float], answer: tuple[int | None, ...], title: str
) -> Figure:
    """`answer` is the fewest, and the low and high ends of its interval."""
    fewest, low, high = answer
    counts, shown = table.index.to_numpy(), list(limits)[:_MOST_FIGURES]
    table = table.replace(np.inf, np.nan)
    fig, panels = plotting.figure(1, len(shown))
    for name, axes in zip(shown, panels, strict=True):
        means, limit = table[name], limits[name]
        axes.plot(counts, means, marker="o", ms=4)
        axes.vlines(counts, table[f"{name}_low"], table[f"{name}_high"], plotting.COLOURS[0])
        axes.axhline(limit, color=plotting.COLOURS[1], linestyle="--", label="target")
        if fewest and low:
            axes.axvline(fewest, color=plotting.COLOURS[2], label="fewest")
            shade = (plotting.COLOURS[2], 0.15)
            axes.axvspan(low, high or counts[-1], facecolor=shade, label="95% interval")
        axes.set(xlabel=table.index.name, ylabel=display.metric_title(name))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if counts[-1] > 10 * counts[0]:
            plotting.log_scale(axes, "x")
        # A cell that is far too small would press all the others flat against the axis.
        if 0 < 10 * limit < means.max():
            axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(limit)))
            axes.yaxis.set_major_formatter("{x:,.10g}")
            axes.set_ylim(bottom=0)
    plotting.legend(panels[0])
    fig.suptitle(title, wrap=True)
    return fig
