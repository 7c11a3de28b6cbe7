"""The report's section on GPUs: how many were held, and how many were free but of no use."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from conflict_sched import plotting
from conflict_sched.engine.result import Result
from conflict_sched.experiments.report import page as html
from conflict_sched.experiments.report.page import Html
from conflict_sched.result.titles import title

_POINTS = 1000


def gpu_fragments(result: Result) -> list[Html]:
    """Nothing, if the run had no GPUs or never held any."""
    share = result.summary.get("gpu_fragmentation")
    if share is None or not result.tables["gpus"]["allocated"].any():
        return []
    source = result.scenario["ranking"].get("typical_file") or "the whole workload"
    text = (
        f"Over the run, {share:.1%} of the cell's GPUs were fragments: free, but of no use to a "
        f"typical job of {source}. Such a job may need more of one device, more CPU or another "
        "model, or no GPU at all."
    )
    plot = partial(_plot, result.tables["gpus"], result.machines["gpu"].sum(), title([result]))
    caption = "The shares of the cell's GPUs that are held, and that are fragments."
    return [html.section("GPU fragmentation", html.words(text), html.figures({caption: plot}))]


def _plot(series: pd.DataFrame, gpus: float, heading: str) -> Figure:
    figure, (axes,) = plotting.figure()
    times = np.linspace(series["time"].iloc[0], series["time"].iloc[-1], _POINTS)
    shown = series.iloc[series["time"].searchsorted(times, side="right") - 1]
    for name, label in {"allocated": "held", "fragment": "fragments"}.items():
        axes.step(times, shown[name] / gpus, where="post", label=label)
    axes.set(xlabel="time (s)", ylabel="share of GPUs", ylim=(0, 1.02))
    plotting.legend(axes)
    figure.suptitle(heading, fontsize="medium", wrap=True)
    return figure
