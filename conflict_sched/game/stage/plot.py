"""The figure of a stage game."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from conflict_sched.plotting import figure, log_scale

_LABELS = {"cost": "Cost (s)", "conflicts": "Expected conflicts (claims)"}


def plot_curves(
    names: Sequence[str],
    curves: Sequence[pd.DataFrame],
    played: pd.DataFrame,
    responses: tuple[dict[int, int], dict[int, int]] | None,
) -> Figure:
    """A line for each player, with a dot at its row of `played`."""
    fig, panels = figure(columns=3 if responses else 2)
    for axes, (column, label) in zip(panels, _LABELS.items(), strict=False):
        for player, curve in enumerate(curves):
            (line,) = axes.plot(curve.index, curve[column])
            axes.plot(played.index[player], played[column].iloc[player], "o", c=line.get_color())
        axes.set(xlabel="Containers requested", ylabel=label)
        log_scale(axes, "x")
    if all((curve["cost"] > 0).all() for curve in curves):
        log_scale(panels[0], "y")
    if responses:
        axes, (first, second) = panels[2], responses
        # A best response jumps between numbers of waves, so lines would only join the jumps.
        axes.plot(list(first.values()), list(first), "|", markersize=5)
        axes.plot(list(second), list(second.values()), "_", markersize=5)
        axes.plot(*played.index, "ko", markerfacecolor="none", markersize=11)
        axes.set(title="Best responses, which meet in the ring")
        axes.set(xlabel=f"Containers of {names[0]}", ylabel=f"Containers of {names[1]}")
        log_scale(axes, "x")
        log_scale(axes, "y")
    fig.legend(panels[0].lines[::2], names, loc="outside right upper", frameon=False)
    fig.suptitle("What each size costs while the others keep theirs (dots)")
    return fig
