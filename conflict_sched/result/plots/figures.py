"""A run in plots: response times, utilisation, conflicts and who caused them."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from conflict_sched.binning import Floats
from conflict_sched.commit.layer import CAUSES
from conflict_sched.errors import InputError
from conflict_sched.plotting import COLOUR_MAP, COLOURS, figure, legend, log_scale, shorten
from conflict_sched.result.display import differences
from conflict_sched.result.plots import series, sizes
from conflict_sched.result.plots.series import Window
from conflict_sched.result.quantities import seconds
from conflict_sched.result.record import Record
from conflict_sched.result.titles import title
from conflict_sched.workload.description import number

_SIZE = (6.4, 4.0)
_BINS = 150
_MOST_SCHEDULERS = 24
_MOST_WRITTEN = 10


def overview(result: Record) -> Figure:
    fig, panels = figure(2, 2, size=(11.5, 7.6))
    window = Window.of(result)
    _by_size(panels[:2], result)
    _utilisation(panels[2], result, window)
    _attribution(panels[3], result)
    fig.suptitle(title([result]), fontsize="medium", wrap=True)
    return fig


def by_size(result: Record) -> Figure:
    fig, panels = figure(1, 2, size=(11.5, 4.2))
    _by_size(panels, result)
    fig.suptitle(title([result]), fontsize="medium", wrap=True)
    return fig


def _by_size(panels: Sequence[Axes], result: Record) -> None:
    jobs = result.jobs[result.jobs["measured"] & (result.jobs["status"] == "finished")]
    for axes, draw in zip(panels, (sizes.containers_by_tasks, sizes.slowdown_by_size), strict=True):
        if jobs.empty:
            nothing(axes, "No job finished")
        else:
            draw(axes, jobs)


def response_times(results: Sequence[Record]) -> Figure:
    fig, axes = _single(results)
    _response_times(axes, results)
    return fig


def utilisation(result: Record, start: float | None, end: float | None) -> Figure:
    fig, axes = _single([result])
    _utilisation(axes, result, Window.of(result, start, end))
    return fig


def conflicts(result: Record, start: float | None, end: float | None) -> Figure:
    fig, axes = _single([result])
    _conflicts(axes, result, Window.of(result, start, end))
    return fig


def attribution(result: Record) -> Figure:
    fig, axes = _single([result], _SIZE if len(result.summary["schedulers"]) <= 12 else (7.6, 6.0))
    _attribution(axes, result)
    return fig


def time_axis(axes: Axes, result: Record, window: Window) -> float:
    """Label the x axis, mark the warm-up and the last arrival, and return the seconds in a unit."""
    unit, scale = window.unit
    submitted, warmup = result.jobs["submit_time"], result.scenario["workload"]["warmup"]
    if len(submitted):
        first, last = submitted.min() / scale, submitted.max() / scale
        if warmup and window.start < submitted.min() + warmup:
            axes.axvspan(first, first + warmup / scale, color="0.92", zorder=0, label="warm-up")
        if window.start < submitted.max() < window.end:
            axes.axvline(last, color="0.35", linestyle=":", linewidth=1, label="last arrival")
    ending = f"; the run ends at {number(window.last / scale)} {unit}"
    rest = ending if window.end < window.last else ""
    axes.set(xlim=(window.start / scale, window.end / scale), xlabel=f"time ({unit}){rest}")
    return scale


def stack(
    axes: Axes, edges: Floats, below: Floats, heights: Floats, colour: str, label: str = ""
) -> Floats:
    """Fill a band on top of `below`, and return its upper side."""
    above = below + heights
    # Bins like the one before them would only swell a vector image.
    new = np.append(True, abs(np.diff([above, below])).max(axis=0) > 1e-9 * above.max())
    steps = edges[np.append(new, True)]
    axes.stairs(above[new], steps, baseline=below[new], fill=True, fc=colour, label=label)
    return above


def nothing(axes: Axes, why: str) -> None:
    axes.text(0.5, 0.5, why, ha="center", va="center", color="0.4", transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])


def _single(results: Sequence[Record], size: tuple[float, float] = _SIZE) -> tuple[Figure, Axes]:
    fig, (axes,) = figure(size=size)
    fig.suptitle(title(results), fontsize="medium", wrap=True)
    return fig, axes


def _response_times(axes: Axes, results: Sequence[Record]) -> None:
    if len(results) > len(COLOURS):
        raise InputError(f"One figure holds at most {len(COLOURS)} results, not {len(results)}.")
    axes.set(xlabel="response time (s)", ylabel="jobs finished within this time (%)")
    if not any(result.summary["finished_jobs"] for result in results):
        return nothing(axes, "No job finished")
    names = differences(results) if len(results) > 1 else ["this run"]
    for result, name in zip(results, names, strict=True):
        jobs, summary = result.jobs, result.summary
        mean, left = summary["mean_response_time"], summary["unfinished_jobs"]
        label = shorten(name, 60) + ("" if mean is None else f": mean {seconds(mean)}")
        label += f", {left:,} unfinished" if left else ""
        _share_done(axes, jobs["response_time"][jobs["measured"]], label=label)
    if len(results) == 1:
        ideal = jobs["longest_task"][jobs["measured"]]
        _share_done(axes, ideal, label="longest task alone", color="0.55", ls="--", zorder=1.5)
    axes.set_ylim(0, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0, symbol=""))
    if any(np.any(line.get_xdata()) for line in axes.lines):
        log_scale(axes, "x")
    is_long = max(map(len, names)) > 20
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.22)}
    legend(axes, None, **below if is_long else {"loc": "best"})


def _share_done(axes: Axes, times: pd.Series, **style: Any) -> None:
    x, y = series.finished_within(times)
    axes.step(np.append(x[:1], x), np.append(0 * y[:1], y), where="post", **style)


def _utilisation(axes: Axes, result: Record, window: Window) -> None:
    edges = window.edges(_BINS)
    scale = time_axis(axes, result, window)
    axes.set_ylabel("capacity held (%)")
    shares = series.utilisation(result, edges)
    if not shares.to_numpy().any():
        return nothing(axes, "No container held anything")
    # Resources often move together, and a solid line would hide the one beneath it.
    for (name, share), dashes in zip(shares.items(), cycle(("-", "--", "-."))):
        steps, label = 100 * np.append(share, share.iloc[-1]), shorten(str(name), 16)
        axes.step(edges / scale, steps, where="post", linestyle=dashes, label=label)
    axes.set_ylim(bottom=0)
    legend(axes)


def _conflicts(axes: Axes, result: Record, window: Window) -> None:
    edges = window.edges(_BINS)
    scale = time_axis(axes, result, window)
    axes.set_ylabel("conflicts (claims/s)")
    rates = series.rejections(result, edges) / (edges[1] - edges[0])
    if rates.empty:
        return nothing(axes, "No conflicts")
    below = np.zeros(_BINS)
    # A cause has one colour in every figure, whichever others occur.
    for cause, colour in zip(CAUSES, COLOURS, strict=False):
        if cause in rates:
            name = cause.replace("_", " ")
            below = stack(axes, edges / scale, below, rates[cause].to_numpy(), colour, name)
    axes.set_ylim(0, 1.05 * below.max())
    legend(axes)


def _attribution(axes: Axes, result: Record) -> None:
    axes.set(xlabel="scheduler that won", ylabel="scheduler that lost")
    rows = series.measured_conflicts(result)
    if rows.empty:
        return nothing(axes, "No conflicts")
    table = series.attribution(rows, list(result.summary["schedulers"]), _MOST_SCHEDULERS)
    counts = table.to_numpy()
    # One large count, such as that of the pooled schedulers, would leave the others one colour.
    is_wide = counts.max() > 20 * np.median(counts[counts > 0])
    norm = LogNorm(1, counts.max()) if is_wide else Normalize(0, counts.max())
    image = axes.imshow(np.ma.masked_equal(counts, 0), COLOUR_MAP, norm, aspect="auto")
    assert axes.figure is not None
    ticks, plain = None if is_wide else MaxNLocator(6, integer=True), StrMethodFormatter("{x:,.0f}")
    bar = axes.figure.colorbar(
        image, ax=axes, label="conflicts (claims)", ticks=ticks, format=plain
    )
    bar.minorticks_off()
    winners, losers = (
        [shorten(name, 18) for name in side] for side in (table.columns, table.index)
    )
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    is_crowded = len(winners) * (max(map(len, winners)) + 1) > 50
    size = "small" if len(losers) <= 16 else "x-small"
    axes.set_xticks(range(len(winners)), winners, size=size, **slant if is_crowded else {})
    axes.set_yticks(range(len(losers)), losers, size=size)
    axes.grid(visible=False)
    stale, fitted = seconds(rows["staleness"].median()), rows["would_have_fitted"].mean()
    axes.set_title(f"Median staleness {stale}; {fitted:.0%} would have fitted", fontsize="small")
    if len(losers) <= _MOST_WRITTEN:
        digits = "small" if len(winners) <= 8 else "x-small"
        for row, column in zip(*counts.nonzero(), strict=True):
            count = counts[row, column]
            colour = "black" if norm(count) > 0.5 else "white"
            text = f"{count:,}" if count < 100_000 else f"{count / 1000:,.0f}k"
            axes.text(column, row, text, ha="center", va="center", color=colour, size=digits)
