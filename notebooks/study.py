"""What the notebooks share: their traces, scenarios and size, and how they show many runs."""

import logging
import os
import tomllib
from collections.abc import Container, Mapping
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from IPython.display import Markdown
from matplotlib.figure import Figure
from scipy import stats

import conflict_sched
from conflict_sched.plotting import figure, log_scale

T = TypeVar("T")
Scenario = dict[str, Any]

RESPONSE = "mean_response_time"
SMALL = os.environ.get("NOTEBOOKS_SMALL", "0") not in ("", "0")
#: Dashes and hollow markers let a line show through another that lies on it.
_STYLES = ("o-", "s--", "^-.", "D:", "v-")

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


def gpu_pods(seed: int) -> conflict_sched.Workload:
    """Pods that ask for 130% of a cell's GPUs, drawn from Alibaba's or from made-up ones."""
    if path := os.environ.get("NOTEBOOKS_ALIBABA"):
        trace = conflict_sched.workload.load(path, format="alibaba-gpu-2023")
        pods, nodes, name = trace.jobs, trace.machines, trace.name
    else:
        if seed == 0:
            print("The workload is synthetic. Set NOTEBOOKS_ALIBABA to read Alibaba's trace.")
        pods = pd.DataFrame({"gpu": [0, 0.25, 0.45, 0.8, 1, 1, 2], "cpu": [8, 2, 4, 4, 8, 12, 24]})
        pods, name = pods.assign(memory=16), "synthetic pods"
        nodes = pd.DataFrame({"count": sized(500, 30), "cpu": 96, "memory": 384, "gpu": [2, 8]})
        nodes = nodes.loc[nodes.index.repeat(nodes["count"])]
    amounts, wanted = ["cpu", "memory", "gpu"], 1.3 * nodes["gpu"].sum()
    drawn = pods[amounts].sample(
        round(wanted / pods["gpu"].mean()), replace=True, random_state=seed
    )
    jobs = drawn.assign(job_id=range(len(drawn)), submit_time=0, tasks=1, duration=1)
    tables = (table.reset_index(drop=True) for table in (jobs, nodes[amounts]))
    return conflict_sched.workload.from_pandas(*tables, name=name)


def workflows() -> conflict_sched.Workload:
    """Alibaba's jobs in stages, or synthetic ones like them."""
    if path := os.environ.get("NOTEBOOKS_STAGES"):
        return conflict_sched.workload.load(path, format="alibaba-2018")
    print("The workload is synthetic. Set NOTEBOOKS_STAGES to read Alibaba's 2018 trace.")
    return conflict_sched.workload.load(workflows=sized(2000, 60))


def short_tasks() -> Scenario:
    """Generated tasks of seconds and 16 busy schedulers, where conflicts matter more than room."""
    folder = Path(__file__).parents[1] / "examples"
    scenario = tomllib.loads((folder / "short-tasks.toml").read_text(encoding="utf-8"))
    scenario["workload"]["profile"] = str(folder / scenario["workload"]["profile"])
    return scenario | sized({}, {"workload.end": 40})


def slurm_log() -> conflict_sched.Workload:
    """The log in NOTEBOOKS_SACCT, or else made-up jobs like those of a batch system."""
    if path := os.environ.get("NOTEBOOKS_SACCT"):
        columns = os.environ.get("NOTEBOOKS_SACCT_COLUMNS")
        return conflict_sched.workload.load(path, format="sacct", columns=columns)
    print("The workload is synthetic. Set NOTEBOOKS_SACCT to read a log of your own.")
    print("Its recorded starts are simulated too, so a good fit proves nothing here.")
    draw, count = np.random.default_rng(0), sized(4000, 300)
    seconds = draw.lognormal(6.5, 1.5, count).clip(1, 86_400)
    jobs = {
        "job_id": range(count),
        "submit_time": draw.exponential(120, count).cumsum(),
        "tasks": draw.choice([1, 1, 1, 2, 4], count),
        "duration": seconds,
        "estimate": seconds * draw.uniform(1, 4, count),
        "cpu": draw.choice([1, 4, 16], count),
        "owner": draw.choice(list("abcde"), count),
    }
    table = pd.DataFrame(jobs).assign(memory=0, gang=True, partition="main")
    machines = pd.DataFrame({"count": [16], "cpu": [16], "memory": [64]})
    log = conflict_sched.workload.from_pandas(table, machines, name="synthetic batch jobs")
    starts = conflict_sched.run({"schedulers.system": "batch"}, workload=log).jobs["start_time"]
    return replace(log, jobs=log.jobs.assign(recorded_start=starts))


def machines_of(log: conflict_sched.Workload, partition: str | None) -> pd.DataFrame:
    """A partition's machines. Those that name no partitions are all one."""
    machines = log.machines
    if partition is None or "partitions" not in machines:
        return machines
    # A job that was sent to several partitions names them all.
    wanted = set(partition.replace(",", "|").split("|"))
    return machines[[bool(wanted & set(str(own).split("|"))) for own in machines["partitions"]]]


def grown(log: conflict_sched.Workload, pool: pd.DataFrame, count: int) -> conflict_sched.Workload:
    """The log on a cell where copies of the machines in `pool` bring their number to `count`."""
    copies = pool.iloc[np.arange(count - len(pool)) % len(pool)]
    copies = copies.assign(machine=[f"added {number}" for number in range(len(copies))])
    machines = pd.concat([log.machines, copies], ignore_index=True)
    return replace(log, machines=machines.astype({"machine": str}))


def margin(values: pd.Series) -> float:
    """Half the width of the mean's 95% interval."""
    return round(stats.t.ppf(0.975, len(values) - 1) * values.sem(), 9)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def table(results: pd.DataFrame, keys: list[str], columns: Mapping[str, str]) -> pd.DataFrame:
    """From a row per run: means with their 95% intervals. `columns` gives each its heading."""

    def estimate(values: pd.Series) -> str:
        return _number(values.mean()) + (f" ± {_number(margin(values))}" if len(values) > 1 else "")

    groups = results.groupby(keys, sort=False)
    shown = groups[list(columns)].agg(estimate).rename(columns=columns)
    print(_title(results) + ", with 95% intervals" * (results["seed"].nunique() > 1))
    return shown.assign(unfinished=groups["unfinished_jobs"].mean()).rename_axis([None] * len(keys))


def ranking(results: pd.DataFrame, key: str, within: str = "", metric: str = RESPONSE) -> None:
    """Say which value of `key` has the least mean, and how many times as much the others have."""
    for name, rows in results.groupby(within, sort=False) if within else [("", results)]:
        means = rows.groupby(key, sort=False)[metric].mean().sort_values(kind="stable")
        best, least = means.index[0], means.iloc[0]
        others = (
            f"{arm} {_number(mean / least)} times" if least else f"{arm} {_number(mean)}"
            for arm, mean in means.iloc[1:].items()
        )
        print(
            f"{name}: " * bool(within) + f"{best} is best at {_number(least)}; {'; '.join(others)}."
        )


def means(results: pd.DataFrame, *keys: str, metric: str = RESPONSE) -> pd.Series:
    return results.groupby(list(keys), sort=False)[metric].mean()


def answer(*parts: bool) -> str:
    """To a question that is true if all these are."""
    return "Yes" if all(parts) else "In part" if any(parts) else "No"


def verdict(*rows: tuple[str, str, str]) -> Markdown:
    """A table to end a notebook with. Each row is a question, its answer and the evidence."""
    lines = (f"| {question} | **{answer}** | {evidence} |" for question, answer, evidence in rows)
    return Markdown("\n".join(["| Question | Answer | Evidence |", "|---|---|---|", *lines]))


def panels(
    results: pd.DataFrame, x: str, x_label: str, ys: Mapping[str, str], by: str, log: Container[str]
) -> Figure:
    """From a row per run: a panel for each column in `ys`, and a line for each value of `by`.

    `ys` gives each column its label, and `log` lists the columns whose axes are logarithmic. The
    others start at zero.
    """
    fig, all_axes = figure(1, len(ys), size=(3.4 + 3.8 * len(ys), 3.7))
    # Jobs that finish in no run, such as those that fit no machine, favour no line.
    least = results["unfinished_jobs"].min()
    ticks = sorted(results[x].unique())
    for axes, (y, y_label) in zip(all_axes, ys.items(), strict=True):
        for (name, rows), style in zip(results.groupby(by, sort=False), cycle(_STYLES)):
            line = rows.groupby(x)[y].agg(["mean", "min", "max"])
            bars = np.abs([line["mean"] - line["min"], line["max"] - line["mean"]])
            axes.errorbar(
                line.index, line["mean"], bars, fmt=style, mfc="none", capsize=2, label=name
            )
            short = line[rows.groupby(x)["unfinished_jobs"].max() > least]
            axes.scatter(short.index, short["mean"], s=130, facecolors="none", edgecolors="black")
        axes.set(xlabel=x_label, ylabel=y_label)
        for which, column in (("x", x), ("y", y)):
            if column in log and (results[column] > 0).all():
                log_scale(axes, which)
        if axes.get_yscale() == "linear":
            axes.set_ylim(np.array([-0.04, 1.06]) * (results[y].max() or 1))
        axes.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
    fig.legend(*all_axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    ringed = ". Ringed: more jobs did not finish" * any(results["unfinished_jobs"] > least)
    whiskers = ". Whiskers span the seeds" * (results["seed"].nunique() > 1)
    fig.suptitle(_title(results) + whiskers + ringed, fontsize="medium", wrap=True)
    return fig


def _title(results: pd.DataFrame) -> str:
    seeds = results["seed"].nunique()
    return f"{results['workload'].iloc[0]}: {seeds} seed{'s' * (seeds > 1)}"
