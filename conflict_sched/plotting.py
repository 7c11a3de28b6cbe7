"""The one style of every figure. Nothing here touches pyplot or Matplotlib's global settings."""

import re
from io import BytesIO
from pathlib import Path
from typing import Any

from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import (
    FuncFormatter,
    LogFormatter,
    LogLocator,
    NullFormatter,
    ScalarFormatter,
)

from conflict_sched.errors import InputError

__all__ = ["figure", "log_scale"]

#: Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
COLOUR_MAP = "cividis"


class _Figure(Figure):
    def draw(self, renderer: Any) -> None:
        # Names come from users' files, where a dollar sign is a dollar sign.
        for text in self.findobj(Text):
            # Wrapping measures text as mathematics whatever it is told, unless it is escaped.
            if text.get_wrap():
                text.set_text(re.sub(r"(?<!\\)\$", r"\\$", text.get_text()))
            text.set_parse_math(text.get_wrap())
        for axis in self.findobj(Axis):
            for formatter, ticks in (
                (axis.get_major_formatter(), axis.get_major_ticks()),
                (axis.get_minor_formatter(), axis.get_minor_ticks()),
            ):
                # Matplotlib's own numbers, such as powers of ten, are written as mathematics.
                if isinstance(formatter, LogFormatter | ScalarFormatter):
                    for label in (axis.offsetText, *(t for k in ticks for t in k.findobj(Text))):
                        label.set_parse_math(True)
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure and its axes, row by row. `size` is in inches; `options` go to `Figure.subplots`."""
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


def save(fig: Figure, file: Path) -> None:
    """In the format that the file's name asks for."""
    if file.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"{file} should end in .png, .pdf or .svg.")
    fig.savefig(file)


def log_scale(axes: Axes, which: str) -> None:
    """Make the "x" or "y" axis logarithmic, with plain numbers. Call it after plotting."""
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
    name, half = " ".join(name.split()), (most - 1) // 2
    return name if len(name) <= most else f"{name[:half]}…{name[-half:]}"
