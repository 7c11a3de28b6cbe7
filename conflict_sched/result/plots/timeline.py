"""A few machines over time: what each scheduler holds on them, and where claims were rejected."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from conflict_sched.errors import InputError
from conflict_sched.plotting import COLOURS, figure, legend, shorten
from conflict_sched.result.plots import series
from conflict_sched.result.plots.figures import nothing, stack, time_axis
from conflict_sched.result.plots.series import Window
from conflict_sched.result.record import Record
from conflict_sched.result.titles import title
from conflict_sched.workload.description import number

MAX_MACHINES = 16
_DEFAULT_MACHINES = 4
_BINS = 400
# Black would hide the conflicts' marks, so the palette's yellow stands in for it.
_FILLS = (*COLOURS[:6], "#F0E442", COLOURS[7])
_MARK: dict[str, Any] = {"marker": "|", "markersize": 6, "color": "black", "linestyle": ""}


def timeline(
    result: Record, machines: Iterable[Any] | None, start: float | None, end: float | None
) -> Figure:
    window, capacity = Window.of(result, start, end), result.machines.set_index("machine")
    if machines is None:
        names = series.notable_machines(result, window, _DEFAULT_MACHINES)
    else:
        names = _checked(machines, capacity.index)
    used = result.summary["utilisation_by_resource"]
    resource, edges = max(used, key=used.get), window.edges(_BINS)
    containers, conflicts = (
        table[table["machine"].isin(names)] for table in (result.containers, result.conflicts)
    )
    containers = containers[
        (containers["end_time"] > window.start) & (containers["start_time"] < window.end)
    ]
    band, labels = _bands(result, containers, resource)

    rows = max(len(names), 1)
    fig, panels = figure(rows, size=(9.5, max(1.2 + 1.2 * rows, 3.2)), sharex=True)
    for axes, name in zip(panels, names, strict=False):
        scale, whole = time_axis(axes, result, window), capacity.loc[name, resource]
        here, below = containers["machine"] == name, np.zeros(_BINS)
        for index, own in containers[here].groupby(band[here.to_numpy()]):
            held = series.mean_held(own, [resource], edges)[resource].to_numpy()
            below = stack(axes, edges / scale, below, 100 * held / (whole or 1), _FILLS[index])
        lost = np.histogram(conflicts["time"][conflicts["machine"] == name], edges)[0] > 0
        marks = (edges[1:] + edges[:-1])[lost] / 2 / scale
        axes.plot(marks, np.full(len(marks), 108), **_MARK)
        axes.set(ylim=(0, 115), yticks=[0, 50, 100])
        heading = f"machine {shorten(str(name))}, capacity {number(whole)}"
        axes.set_title(heading, loc="left", fontsize="small", pad=3)
        axes.label_outer()
    if not names:
        nothing(panels[0], "No machines")
    keys: list[Any] = [
        Patch(color=_FILLS[index], label=shorten(labels[index], 24)) for index in np.unique(band)
    ]
    if conflicts["time"].between(window.start, window.end).any():
        keys.append(Line2D([], [], label="conflict", **_MARK))
    legend(fig, keys + panels[0].get_legend_handles_labels()[0], loc="outside right center")
    fig.supylabel(f"{shorten(resource)} held (% of the machine)", fontsize="medium")
    fig.suptitle(title([result]), fontsize="medium", wrap=True)
    return fig


def _checked(machines: Iterable[Any], known: pd.Index) -> list[Any]:
    is_one = isinstance(machines, str) or not isinstance(machines, Iterable)
    names = [machines] if is_one else list(dict.fromkeys(machines))
    if not 1 <= len(names) <= MAX_MACHINES:
        raise InputError(f"A timeline shows 1 to {MAX_MACHINES} machines, not {len(names):,}.")
    for name in names:
        if name not in known:
            raise InputError(
                f"{name!r} is not a machine of this run. Its machines table starts with "
                f"{', '.join(map(repr, known[:3].tolist()))}."
            )
    return names


def _bands(result: Record, containers: pd.DataFrame, resource: str) -> tuple[Any, list[str]]:
    """Each container's band, and the bands' names: schedulers, or the largest and the rest."""
    names, jobs = list(result.summary["schedulers"]), result.jobs
    owner = jobs["scheduler"].iloc[pd.Index(jobs["job_id"]).get_indexer(containers["job_id"])]
    if len(names) <= len(_FILLS):
        return pd.Index(names).get_indexer(owner), names
    held = (containers["end_time"] - containers["start_time"]) * containers[resource]
    largest = held.groupby(owner.to_numpy()).sum().nlargest(len(_FILLS) - 1).index
    band = largest.get_indexer(owner)
    return np.where(band < 0, len(_FILLS) - 1, band), [*largest, "other schedulers"]
