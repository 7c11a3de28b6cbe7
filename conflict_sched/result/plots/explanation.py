"""The figure that explains one job."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from conflict_sched.plotting import COLOURS, figure, legend, log_scale, shorten


def explanation(
    title: str, times: pd.Series, sizes: pd.Series, costs: pd.DataFrame, chosen: int
) -> Figure:
    fig, panels = figure(columns=1 + (not sizes.empty) + (not costs.empty))
    draw_phases(panels[0], times)
    if not sizes.empty:
        _sizes(panels[1], sizes)
    if not costs.empty:
        _costs(panels[-1], costs, chosen)
    fig.suptitle(shorten(title, 110))
    return fig


def draw_phases(axes: Axes, times: pd.Series) -> None:
    bars = axes.barh(list(times.index), times)
    axes.bar_label(bars, [f"{seconds:,.1f}" for seconds in times], padding=3, fontsize="small")
    axes.set(xlabel="Seconds", xlim=(0, 1.3 * times.max() or 1))
    axes.invert_yaxis()
    axes.grid(False, axis="y")


def _sizes(axes: Axes, sizes: pd.Series) -> None:
    axes.step(sizes.index, sizes, where="post")
    axes.set(xlabel="Time (s)", ylabel="Containers chosen", ylim=(0, 1.1 * sizes.max()))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def _costs(axes: Axes, costs: pd.DataFrame, chosen: int) -> None:
    terms = costs.drop(columns=["cost", "conflicts"])
    axes.plot(costs["cost"], color="black", linewidth=2.5, label="total")
    for index, name in enumerate(terms):
        if terms[name].any():
            colour, line = COLOURS[index % 6], "--" if index >= 6 else "-"
            axes.plot(
                terms[name].where(terms[name] > 0), label=name.replace("_", " "), c=colour, ls=line
            )
    least = costs["cost"][chosen]
    axes.plot(chosen, least, "ko", label=f"chosen: {chosen:,}")
    axes.set(xlabel="Containers requested", ylabel="Expected cost (s)")
    axes.set_ylim(max(least, 1e-3) / 1000, max(least, 1e-3) * 20)
    log_scale(axes, "x")
    log_scale(axes, "y")
    legend(axes)
