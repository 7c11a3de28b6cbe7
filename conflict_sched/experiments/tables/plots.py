"""Lines and heat maps of a grid's means. A point with unfinished jobs is always marked."""

import math
from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import ScaledTranslation
from pandas.api.types import is_any_real_numeric_dtype as is_numeric

from conflict_sched.errors import InputError, suggestion
from conflict_sched.experiments.batch.display import number
from conflict_sched.experiments.batch.words import key_title, key_titles, metric_title
from conflict_sched.plotting import COLOUR_MAP, MARKERS, figure, log_scale, shorten

MAX_LINES = 24
MAX_PANELS = 24
_MAX_WRITTEN_CELLS = 12
_MAX_TICKS = 12
_MAX_OWN_TICKS = 8

Groups = list[tuple[str, pd.DataFrame]]


def lines(
    means: pd.DataFrame,
    keys: Sequence[str],
    metric: str,
    title: str,
    x: str | None,
    log: str,
    against: str | None = None,
) -> Figure:
    """With the name of a baseline in `against`, `means` has the changes for a second panel."""
    if log not in ("", "x", "y", "xy"):
        raise InputError(f'log should be "x", "y" or "xy", not {log!r}.')
    x = _choose(x, sorted(keys, key=lambda key: not is_numeric(means[key])), "A plot needs a")
    others = [key for key in keys if key != x]
    groups = _groups(means, others, MAX_LINES)
    count = 1 if against is None else 2
    fig, panels = figure(1, count, size=((3.6 if others else 2.4) + 4.0 * count, 4.0))
    axes = panels[0]
    handles = _draw_lines(axes, groups, x, "mean", "high")
    if others:
        names = [name for name, _ in groups]
        fig.legend(handles, names, title=key_titles(others), loc="outside right center")
    axes.set_ylabel(metric_title(metric))
    if axes.get_ylim()[0] < 0 <= means["mean"].min() and "y" not in log:
        axes.set_ylim(bottom=-0.02 * axes.get_ylim()[1])  # a wide interval reaches below zero
    if "y" in log:
        log_scale(axes, "y")
    if against is not None:
        _draw_lines(panels[1], groups, x, "change", "change_high")
        panels[1].set_ylabel(f"change against {shorten(against, 24)}")
        panels[1].yaxis.set_major_formatter(PercentFormatter(1))
        if panels[1].get_ylim()[0] < -1.05 and means["mean"].min() >= 0:
            panels[1].set_ylim(bottom=-1.05)  # what is never negative cannot fall by more
    for panel in panels:
        _lay_out_x(panel, means[x], is_log="x" in log)
    intervals = ", 95% intervals" if means["high"].notna().any() else ""
    fig.suptitle(title + intervals + _note(means, "Ringed"), fontsize="medium", wrap=True)
    return fig


def _draw_lines(axes: Axes, groups: Groups, x: str, middle: str, high: str) -> list[Line2D]:
    drawn = []
    for place, ((_, rows), marker) in enumerate(zip(groups, cycle(MARKERS))):
        rows = rows.sort_values(x) if is_numeric(rows[x]) else rows.astype({x: str})
        margin = (rows[high] - rows[middle]).abs()
        bars = axes.errorbar(rows[x], rows[middle], margin, marker=marker, capsize=3)
        short = rows[rows["unfinished_jobs"] > 0]
        rings = axes.scatter(short[x], short[middle], s=170, facecolors="none", edgecolors="black")
        # The line alone goes into the legend, where Matplotlib's copy of it keeps the marker.
        drawn.append(bars[0])
        if margin.notna().any():
            # Lines stand a little apart, or one's intervals would hide another's.
            points = (place - (len(groups) - 1) / 2) * min(2.5, 10 / len(groups))
            inches = axes.figure.dpi_scale_trans
            shifted = axes.transData + ScaledTranslation(points / 72, 0, inches)
            rings.set_offset_transform(shifted)
            for part in bars.get_children():
                part.set_transform(shifted)
    return drawn


def _lay_out_x(axes: Axes, values: pd.Series, is_log: bool) -> None:
    axes.set_xlabel(key_title(str(values.name)))
    if is_log and not (is_numeric(values) and (values > 0).all()):
        raise InputError(f"{values.name} has values that a logarithmic axis cannot show.")
    if is_log:
        log_scale(axes, "x")
    if not is_numeric(values):
        return
    # A few values are their own ticks, unless two would run into each other.
    ticks = np.unique(values)
    places = np.log(ticks) if is_log else ticks
    if (np.diff(places) >= np.ptp(places) / _MAX_OWN_TICKS).all():
        axes.set_xticks(ticks, list(map(_label, ticks)))
        axes.set_xticks([], minor=True)


def heat_map(
    means: pd.DataFrame, keys: Sequence[str], metric: str, title: str, x: str | None, y: str | None
) -> Figure:
    x = _choose(x, [key for key in keys if key != y], "A heat map needs a")
    y = _choose(y, [key for key in keys if key != x], "A heat map needs a second")
    others = [key for key in keys if key not in (x, y)]
    groups = _groups(means, others, MAX_PANELS)
    columns = min(3, len(groups))
    fig, panels = figure(math.ceil(len(groups) / columns), columns)
    low, high = means["mean"].min(), means["mean"].max()
    # One collapsed point would otherwise leave all the others the same colour.
    is_wide = low > 0 and high > 20 * low
    norm = LogNorm(low, high) if is_wide else Normalize(low, high)
    for axes, (name, rows) in zip(panels, groups, strict=False):
        _cells(axes, rows, x, y, norm)
        axes.set_title(f"{key_titles(others)} = {name}" if others else "", fontsize="medium")
    for axes in panels[len(groups) :]:
        axes.set_visible(False)
    bar = fig.colorbar(panels[0].images[0], ax=panels, label=metric_title(metric))
    if is_wide:
        log_scale(bar.ax, "y")
    fig.suptitle(title + _note(means, "Starred"), fontsize="medium", wrap=True)
    return fig


def _cells(axes: Axes, rows: pd.DataFrame, x: str, y: str, norm: Normalize) -> None:
    xs, ys = (np.unique(rows[k]) if is_numeric(rows[k]) else rows[k].unique() for k in (x, y))
    values, unfinished = (
        rows.pivot(index=y, columns=x, values=name).reindex(index=ys, columns=xs).to_numpy()
        for name in ("mean", "unfinished_jobs")
    )
    axes.imshow(values, norm=norm, cmap=COLOUR_MAP, origin="lower", aspect="auto")
    for axis, key, ticks in ((axes.xaxis, x, xs), (axes.yaxis, y, ys)):
        step = math.ceil(len(ticks) / _MAX_TICKS)
        axis.set_ticks(range(0, len(ticks), step), [_label(tick) for tick in ticks[::step]])
        axis.set_label_text(key_title(key))
    axes.grid(visible=False)
    has_room = max(values.shape) <= _MAX_WRITTEN_CELLS
    for (row, column), value in np.ndenumerate(values):
        text = (number(value) if has_room else "") + ("*" if unfinished[row, column] > 0 else "")
        if text:
            colour = "black" if math.isnan(value) or norm(value) > 0.5 else "white"
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")


def _choose(key: str | None, keys: Sequence[str], need: str) -> str:
    if not keys:
        raise InputError(f"{need} varied key.")
    if key is not None and key not in keys:
        raise InputError(
            f"{key!r} is not a varied key that is free to plot. {suggestion(key, keys)}"
        )
    return key or keys[0]


def _groups(means: pd.DataFrame, keys: list[str], limit: int) -> Groups:
    groups = list(means.groupby(keys, sort=False)) if keys else [((), means)]
    if len(groups) > limit:
        raise InputError(
            f"{', '.join(keys)} have {len(groups)} combinations, and a figure holds {limit}. "
            "Plot a part of means() yourself."
        )
    return [(", ".join(map(_label, values)), rows) for values, rows in groups]


def _label(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _note(means: pd.DataFrame, mark: str) -> str:
    return f"\n{mark}: some jobs did not finish" if (means["unfinished_jobs"] > 0).any() else ""
