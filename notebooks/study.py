"""What the notebooks share: their traces, scenarios and size, and how they show many runs."""

import logging
import os
from collections.abc import Container, Mapping
from itertools import cycle
from typing import Any, TypeVar

import pandas as pd
from matplotlib.figure import Figure

import conflict_sched
from conflict_sched.experiments.batch.display import estimates
from conflict_sched.experiments.batch.statistics import interval, means
from conflict_sched.plotting import MARKERS, figure, log_scale

T = TypeVar("T")
Scenario = dict[str, Any]

SMALL = os.environ.get("NOTEBOOKS_SMALL", "0") not in ("", "0")

# On import in a notebook, Ray advises installing widgets that nothing here uses.
logging.getLogger("ray.widgets.util").setLevel(logging.WARNING)


def sized(full: T, small: T) -> T:
    return small if SMALL else full


def runs(seeds: int) -> dict[str, Any]:
    """Arguments of a batch of runs. At the small size, Ray would take longer than they do."""
    return sized({"seeds": seeds}, {"seeds": 2, "workers": 1})


def google() -> Scenario:
    """The [workload] table: Google's trace if it is at hand, and else a synthetic one like it."""
    table = {"format": "google-2011", "parts": sized("0-13", "0")}
    if path := os.environ.get("NOTEBOOKS_GOOGLE"):
        return table | {"path": path}
    try:
        conflict_sched.workload.load(**table)
    except conflict_sched.InputError as error:
        print(f"The workload is synthetic. {error}")
        return {"jobs": sized(15_120, 500), "machines": sized(12_477, 1_000)}
    return table


def as_recorded() -> Scenario:
    """The whole cell, 60% taken by other work, at Omega's decision times."""
    return {"workload": google(), "cluster": {"background": 0.6}}


def contended() -> Scenario:
    """The same jobs on a quarter of the machines, with 0.1 s of deciding for each container."""
    return {
        "workload": google(),
        "cluster": {"background": 0.6, "share": 0.25},
        "schedulers": {"container_time": 0.1},
    }


def alibaba() -> Scenario:
    """The [workload] table: Alibaba's pods or synthetic ones, arriving at about 20 a second."""
    sample = {"sample": sized(1.0, 0.1)}
    if path := os.environ.get("NOTEBOOKS_ALIBABA"):
        return {"format": "alibaba-gpu-2023", "path": path, "load_scale": 10_000} | sample
    print("The workload is synthetic. Set NOTEBOOKS_ALIBABA to read Alibaba's trace.")
    return {"jobs": 7_255, "tasks": 7_255, "machines": 1_213, "hours": 0.1} | sample


def margin(values: pd.Series) -> float:
    """Half the width of the mean's 95% interval."""
    mean, _, high = interval(values)
    return high - mean


def table(results: pd.DataFrame, keys: list[str], columns: Mapping[str, str]) -> pd.DataFrame:
    """From a row a run: means with their 95% intervals. `columns` gives each its heading."""
    found = {label: means(results, keys, name).set_index(keys) for name, label in columns.items()}
    shown = {label: pd.Series(estimates(rows), rows.index) for label, rows in found.items()}
    unfinished = results.groupby(keys)["unfinished_jobs"].mean()
    print(_title(results))
    return pd.DataFrame(shown).assign(unfinished=unfinished)


def panels(
    results: pd.DataFrame, x: str, x_label: str, ys: Mapping[str, str], by: str, log: Container[str]
) -> Figure:
    """From a row a run: a panel for each column in `ys`, and a line for each value of `by`.

    `ys` gives each column its label, and `log` lists the columns whose axes are logarithmic.
    """
    fig, all_axes = figure(1, len(ys), size=(2.6 + 3.6 * len(ys), 3.7))
    for axes, (y, y_label) in zip(all_axes, ys.items(), strict=True):
        lines = means(results, [by, x], y).groupby(by, sort=False)
        for (name, line), marker in zip(lines, cycle(MARKERS)):
            bars = line["high"] - line["mean"]
            axes.errorbar(line[x], line["mean"], bars, marker=marker, ms=4, capsize=2, label=name)
            short = line[line["unfinished_jobs"] > 0]
            axes.scatter(short[x], short["mean"], s=130, facecolors="none", edgecolors="black")
        axes.set(xlabel=x_label, ylabel=y_label)
        for which, column in (("x", x), ("y", y)):
            if column in log:
                log_scale(axes, which)
    fig.legend(*all_axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    ringed = ". Ringed: some jobs did not finish" if results["unfinished_jobs"].any() else ""
    fig.suptitle(_title(results) + ringed, fontsize="medium", wrap=True)
    return fig


def _title(results: pd.DataFrame) -> str:
    seeds = results["seed"].nunique()
    method = f"{seeds} seeds, 95% intervals" if seeds > 1 else "one seed"
    return f"{results['workload'].iloc[0]}: {method}"
