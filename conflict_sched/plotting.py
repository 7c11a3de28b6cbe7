"""The one style of every figure. Nothing here touches pyplot or Matplotlib's global settings."""

import re
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from cycler import cycler
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import (
    FuncFormatter,
    LogFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    ScalarFormatter,
)

from conflict_sched.errors import InputError, printable
from conflict_sched.escaping import one_line
from conflict_sched.folders import write_file

__all__ = ["figure", "for_paper", "log_scale"]

#: Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
COLOUR_MAP = "cividis"
_POINTS = 7
_LINE_SCALE, _MARKER_SCALE = 0.65, 0.6


class _Figure(Figure):
    maths = False

    def savefig(self, *arguments: Any, **options: Any) -> None:
        # Publishers refuse the Type 3 fonts that Matplotlib embeds by default.
        with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*arguments, **options)

    def draw(self, renderer: Any) -> None:
        for text in self.findobj(Text):
            text.set_text(printable(text.get_text()))
        # Names come from users' files, where a dollar sign is a dollar sign.
        for text in [] if self.maths else self.findobj(Text):
            # Wrapping measures text as mathematics whatever it is told, unless it is escaped.
            if text.get_wrap():
                text.set_text(re.sub(r"(?<!\\)\$", r"\\$", text.get_text()))
            text.set_parse_math(text.get_wrap())
        for axis in self.findobj(Axis):
            for formatter, ticks in (
                (axis.get_major_formatter(), axis.get_major_ticks()),
                (axis.get_minor_formatter(), axis.get_minor_ticks()),
            ):
                # Ticks take their text from the formatter again as they are drawn.
                if not isinstance(formatter.format_ticks, partial):
                    spelt = partial(_printable_ticks, formatter.format_ticks)
                    formatter.format_ticks = spelt  # type: ignore[method-assign]
                # Matplotlib's own numbers, such as powers of ten, are written as mathematics.
                if isinstance(formatter, LogFormatter | ScalarFormatter):
                    for label in (axis.offsetText, *(t for k in ticks for t in k.findobj(Text))):
                        label.set_parse_math(True)
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def _printable_ticks(format_ticks: Callable[[Any], list[str]], values: Any) -> list[str]:
    return [printable(str(label)) for label in format_ticks(values)]


def figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure and its axes, row by row. `size` is in inches; `options` go to `Figure.subplots`.

    Examples:
        >>> fig, (left, right) = conflict_sched.plotting.figure(1, 2)
    """
    size = size or (2.2 + 4.2 * columns, 1.0 + 3.0 * rows)
    fig = _Figure(figsize=size, dpi=130, layout="constrained")
    FigureCanvasAgg(fig)
    panels = list(fig.subplots(rows, columns, squeeze=False, **options).flat)
    for axes in panels:
        axes.set_prop_cycle(cycler(linestyle=["-", "--", ":"]) * cycler(color=COLOURS))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.9")
        axes.set_axisbelow(True)
    return fig, panels


def for_paper(fig: Figure, width: float = 3.3, *, maths: bool = True) -> Figure:
    """Set one of the toolkit's figures for a column so many inches wide, and return it.

    Panels go one above another, in 7 point type. With `maths`, text between dollar signs in your
    own names and labels is set as mathematics. Call it before the figure is first shown.

    Examples:
        >>> fig = conflict_sched.run("demo").plot_utilisation()
        >>> conflict_sched.plotting.for_paper(fig).savefig("held.pdf")
    """
    panels = [axes for axes in fig.axes if axes.get_visible() and axes.get_subplotspec()]
    grid = fig.add_gridspec(len(panels), 1)
    height = 0.45
    for row, axes in enumerate(panels):
        axes.set_subplotspec(grid[row])
        axes.tick_params(which="both", labelsize=_POINTS, length=2)
        axes.tick_params(labelleft=True)
        axes.xaxis.label.set_wrap(True)
        if isinstance(locator := axes.xaxis.get_major_locator(), MaxNLocator):
            locator.set_params(nbins=4)
        height += max(0.55 * width, 0.5 + 0.14 * len(axes.get_yticks()))
    drawn = [one for one in (*fig.legends, *(axes.get_legend() for axes in panels)) if one]
    entries = {
        text.get_text(): handle
        for one in drawn
        for text, handle in zip(one.get_texts(), one.legend_handles, strict=True)
    }
    titles = dict.fromkeys(filter(None, (one.get_title().get_text() for one in drawn)))
    for one in drawn:
        one.remove()
    if entries:
        columns = max(int(width * 16 // (max(map(len, entries)) + 6)), 1)
        options: dict[str, Any] = {"ncols": columns, "frameon": False, "fontsize": _POINTS}
        handles: list[Any] = list(entries.values())
        options |= {"title": "; ".join(titles), "markerscale": _MARKER_SCALE}
        fig.legend(handles, list(entries), loc="outside lower center", **options)
        height += 0.15 * (-(-len(entries) // columns) + bool(titles))
    for text in fig.findobj(Text):
        text.set_fontsize(_POINTS)
    for text in fig.texts:
        text.set_wrap(True)
    for axes in panels:
        _thin(axes)
    fig.set_size_inches(width, height)
    fig.maths = maths  # type: ignore[attr-defined]
    return fig


def _thin(axes: Axes) -> None:
    """Lines, error bars and markers in proportion to the smaller type."""
    for line in axes.lines:
        line.set_linewidth(_LINE_SCALE * line.get_linewidth())
        line.set_markersize(_MARKER_SCALE * line.get_markersize())
    for marks in axes.collections:
        marks.set_linewidth(list(_LINE_SCALE * np.atleast_1d(marks.get_linewidth())))
        if isinstance(marks, PathCollection):
            marks.set_sizes(_MARKER_SCALE**2 * marks.get_sizes())


def save(fig: Figure, file: Path) -> None:
    """In the format that the file's name asks for."""
    if file.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"{file} should end in .png, .pdf or .svg.")
    # Matplotlib's writer of PDF hides a failed write behind errors of its own.
    image = BytesIO()
    fig.savefig(image, format=file.suffix.lower()[1:])
    write_file(file, image.getvalue())


def log_scale(axes: Axes, which: str) -> None:
    """Make the "x" or "y" axis logarithmic, with plain numbers. Call it after plotting.

    Examples:
        >>> fig, (axes,) = conflict_sched.plotting.figure()
        >>> lines = axes.plot([1, 10, 100], [3, 2, 1])
        >>> conflict_sched.plotting.log_scale(axes, "x")
    """
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = sorted(axis.get_view_interval())
    if high < 100 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    if high > 1e5 * low:  # so many long numbers would run into each other
        axis.set_major_locator(LogLocator(numticks=5))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def legend(holder: Axes | Figure, handles: list[Any] | None = None, **options: Any) -> None:
    """A legend of what has a label, by default in a row above the axes, where it hides nothing."""
    if handles is None:
        # Matplotlib's own list would leave out a user's name that starts with an underscore.
        drawn = [child for child in holder.get_children() if isinstance(child, Line2D | Patch)]
        handles = [each for each in drawn if not re.fullmatch(r"|_child\d+", str(each.get_label()))]
    above = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 4, "borderaxespad": 0.1}
    above |= {"columnspacing": 1.0, "handlelength": 1.6, "handletextpad": 0.5}
    if handles:
        names = [each.get_label() for each in handles]
        holder.legend(handles, names, frameon=False, fontsize="small", **options or above)


def shorten(name: str, most: int = 40) -> str:
    """A user's name on one line, with its middle left out if it would crowd the figure."""
    name, half = one_line(name), (most - 1) // 2
    return name if len(name) <= most else f"{name[:half]}…{name[-half:]}"
