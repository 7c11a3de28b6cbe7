"""The figure that explains one job."""

import pandas as pd
from matplotlib.figure import Figure

from conflict_sched.plotting import COLOURS, figure, legend, log_scale, shorten


def explanation(title: str, times: pd.Series, costs: pd.DataFrame, chosen: int) -> Figure:
    fig, (left, *others) = figure(columns=1 if costs.empty else 2)
    bars = left.barh(list(times.index), times)
    left.bar_label(bars, [f"{seconds:,.1f}" for seconds in times], padding=3, fontsize="small")
    left.set(xlabel="Seconds", xlim=(0, 1.3 * times.max() or 1))
    left.invert_yaxis()
    left.grid(False, axis="y")
    for axes in others:
        terms = costs.drop(columns=["cost", "conflicts"])
        axes.plot(costs["cost"], color="black", linewidth=2.5, label="total")
        for index, name in enumerate(terms):
            if terms[name].any():
                colour, line = COLOURS[index % 6], "--" if index >= 6 else "-"
                axes.plot(
                    terms[name].where(terms[name] > 0),
                    label=name.replace("_", " "),
                    c=colour,
                    ls=line,
                )
        least = costs["cost"][chosen]
        axes.plot(chosen, least, "ko", label=f"chosen: {chosen:,}")
        axes.set(xlabel="Containers requested", ylabel="Expected cost (s)")
        axes.set_ylim(max(least, 1e-3) / 1000, max(least, 1e-3) * 20)
        log_scale(axes, "x")
        log_scale(axes, "y")
        legend(axes)
    fig.suptitle(shorten(title, 110))
    return fig
