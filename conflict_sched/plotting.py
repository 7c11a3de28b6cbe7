"""The one style of every figure. Nothing here touches pyplot or Matplotlib's global settings."""

from io import BytesIO
from typing import Any

from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

#: Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
COLOUR_MAP = "cividis"


class _Figure(Figure):
    def draw(self, renderer: Any) -> None:
        # Names come from users' files, where a dollar sign is a dollar sign.
        for text in self.findobj(Text):
            if not text.get_text().startswith(r"$\mathdefault{"):  # Matplotlib's own ticks
                text.set_parse_math(False)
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
