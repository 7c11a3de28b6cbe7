"""Lines and heat maps of a sweep's means. A point with unfinished jobs is always marked."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from pandas.api.types import is_any_real_numeric_dtype as is_numeric

from conflict_sched.errors import InputError, suggestion
from conflict_sched.experiments.batch.display import key_title, metric_title, number
from conflict_sched.plotting import COLOUR_MAP, MARKERS, figure, log_scale

MAX_LINES = 24
MAX_PANELS = 24
_MAX_WRITTEN_CELLS = 12
_MAX_TICKS = 12


def lines(
    means: pd.DataFrame, keys: Sequence[str], metric: str, title: str, x: str | None, log: str
) -> Figure:
    if log not in ("", "x", "y", "xy"):
        raise InputError(f'log should be "x", "y" or "xy", not {log!r}.')
    x = _choose(x, sorted(keys, key=lambda key: not is_numeric(means[key])), "A plot needs a")
    others = [key for key in keys if key != x]
    groups = _groups(means, others, MAX_LINES)
    fig, (axes,) = figure(size=(7.6 if others else 6.4, 4.0))
    handles: list[Any] = []
    for (_, rows), marker in zip(groups, cycle(MARKERS)):
        rows = rows.sort_values(x) if is_numeric(rows[x]) else rows.astype({x: str})
        margin = rows["high"] - rows["mean"]
        handles.append(axes.errorbar(rows[x], rows["mean"], margin, marker=marker, capsize=3))
        short = rows[rows["unfinished_jobs"] > 0]
        axes.scatter(short[x], short["mean"], s=170, facecolors="none", edgecolors="black")
    if others:
        names = [name for name, _ in groups]
        fig.legend(handles, names, title=", ".join(others), loc="outside right center")
    axes.set(xlabel=key_title(x), ylabel=metric_title(metric))
    intervals = ", 95% intervals" if means["high"].notna().any() else ""
    axes.set_title(title + intervals + _note(means, "Ringed"), fontsize="medium", wrap=True)
    if axes.get_ylim()[0] < 0 <= means["mean"].min() and "y" not in log:
        axes.set_ylim(bottom=-0.02 * axes.get_ylim()[1])  # a wide interval reaches below zero
    for which in log:
        log_scale(axes, which)
    return fig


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
        axes.set_title(f"{', '.join(others)} = {name}" if others else "", fontsize="medium")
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


def _groups(means: pd.DataFrame, keys: list[str], limit: int) -> list[tuple[str, pd.DataFrame]]:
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
