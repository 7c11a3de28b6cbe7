"""Policies and architectures side by side, on the same seeds."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from conflict_sched.errors import InputError, suggestion
from conflict_sched.experiments.batch import display
from conflict_sched.experiments.batch.grid import Grid, Seeds
from conflict_sched.experiments.batch.metrics import MetricsGiven, columns_of
from conflict_sched.experiments.batch.paper import Tabulated
from conflict_sched.experiments.batch.runner import Runner
from conflict_sched.experiments.batch.statistics import (
    RESPONSE_TIME,
    check_metric,
    means,
    objective,
)
from conflict_sched.experiments.batch.store import FORMAT_VERSION, parse_marker
from conflict_sched.experiments.sweep.sweep import RESULTS
from conflict_sched.folders import check_output, whole_folder
from conflict_sched.game.student import interval
from conflict_sched.scenario.loading import Source
from conflict_sched.workload.model.workload import Workload

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARKER = "comparison.json"
PLOT = "comparison.png"
DEFAULT_SIZING = ("max", "fraction:0.5", "cap:128", "best-response", "nash")
MAX_ARMS = 200
_ALSO_SHOWN = (RESPONSE_TIME, "p99_response_time", "conflict_fraction", "missed_deadlines")
#: In place of the first two of those.
_OF_WORKFLOWS = ("p99_workflow_response_time", "mean_workflow_stretch")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabulated):
    """Runs of several arms on the same seeds. An arm is one combination of the compared values."""

    #: A row a run, arm after arm: the compared keys, `seed` and the summary.
    results: pd.DataFrame
    varied: tuple[str, ...]
    #: The resolved scenario that the compared values were applied to. A default that depends on
    #: them is left out.
    scenario: dict[str, Any]
    #: The figure of the summary that `table` and `plot` are about.
    metric: str = RESPONSE_TIME
    #: Further columns of `results` that are printed, from `compare`'s `metrics`.
    metrics: tuple[str, ...] = ()

    @classmethod
    def load(cls, folder: str | Path) -> "Comparison":
        """Read a folder that `save` wrote."""
        folder = Path(folder).expanduser()
        marker = folder / MARKER
        if not marker.is_file():
            raise InputError(f"{folder} does not hold a comparison (no {MARKER}).")
        about = parse_marker(marker.read_bytes(), str(marker))
        try:
            results = pd.read_parquet(folder / RESULTS)
            fields = (about["scenario"], about["metric"], tuple(about.get("metrics", ())))
            return cls(results, tuple(about["varied"]), *fields)
        except (pa.ArrowException, OSError, KeyError) as error:
            raise InputError(f"The comparison in {folder} is damaged: {error}") from None

    @property
    def table(self) -> pd.DataFrame:
        """`paired()`: the comparison's own metric, against the first arm."""
        return self.paired()

    def paired(self, metric: str | None = None, baseline: str | None = None) -> pd.DataFrame:
        """A row an arm, indexed by its name. The baseline is the first arm unless one is named.

        `mean`, `low` and `high` are the mean over seeds and its 95% interval. `difference`,
        `difference_low` and `difference_high` are those of the arm less the baseline, seed by seed.
        `change` is `difference` as a share of the baseline's mean.
        """
        metric = metric or self.metric
        table = means(self.results, self.varied, metric)
        names = self._names(table)
        if baseline is not None and baseline not in names:
            raise InputError(f"{baseline!r} is not an arm. {suggestion(str(baseline), names)}")
        base = 0 if baseline is None else names.index(baseline)
        samples = self._samples(metric)
        differences = [interval(sample - samples[base]) for sample in samples]
        table[["difference", "difference_low", "difference_high"]] = differences
        table["change"] = table["difference"] / (table["mean"].iloc[base] or np.nan)
        return table.set_axis(pd.Index(names, name="name"))

    def plot(self, metric: str | None = None, baseline: str | None = None) -> "Figure":
        """Each arm's seeds and mean, beside its ratio to the `baseline`, or else to the least."""
        from conflict_sched.experiments.compare.plot import draw

        metric = metric or self.metric
        table = self.paired(metric, baseline)
        base = None if baseline is None else list(table.index).index(baseline)
        return draw(table, self._samples(metric), base, metric, self._caption())

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the runs, the table and the plot. The folder appears whole or not at all."""
        about = {
            "format_version": FORMAT_VERSION,
            "varied": self.varied,
            "metric": self.metric,
            "metrics": self.metrics,
            "table": json.loads(self.table.reset_index().to_json(None, orient="records")),
            "scenario": self.scenario,
        }
        with whole_folder(Path(folder), MARKER, overwrite) as fresh:
            (fresh / MARKER).write_text(json.dumps(about, indent=2) + "\n")
            self.results.to_parquet(fresh / RESULTS)
            self.plot().savefig(fresh / PLOT)

    def _samples(self, metric: str) -> np.ndarray:
        """A row an arm and a column a seed."""
        arms = self.results.groupby(list(self.varied), sort=False).ngroup()
        table = self.results.assign(arm=arms).pivot(index="arm", columns="seed", values=metric)
        return table.to_numpy(np.float64)

    def _telling_keys(self) -> list[str]:
        return [key for key in self.varied if self.results[key].nunique() > 1] or list(self.varied)

    def _names(self, table: pd.DataFrame) -> list[str]:
        values = table[self._telling_keys()].astype(str)
        return [", ".join(row) for row in values.itertuples(index=False)]

    def _lead(self) -> str:
        return display.lead(self.results)

    def _caption(self) -> str:
        seeds = self.results["seed"].nunique()
        method = f"means over {seeds} paired seeds, with 95% intervals"
        return f"{display.workloads(self.results)}: {method if seeds > 1 else 'one seed'}"

    def _for_paper(self) -> pd.DataFrame:
        """Narrow enough for one column, unless the user's metrics widen it."""
        shown = self._shown(usual=()).drop(columns="change", errors="ignore")
        return shown if self.results["unfinished_jobs"].any() else shown.drop(columns="unfinished")

    def _shown(self, usual: tuple[str, ...] = _ALSO_SHOWN) -> pd.DataFrame:
        table = self.table
        differences = zip(table["difference"], table["difference_high"], strict=True)
        shown = {
            ", ".join(key.rpartition(".")[2] for key in self._telling_keys()): list(table.index),
            _heading(self.metric): display.estimates(table),
            "unfinished": display.unfinished(table),
        }
        if len(table) > 1:
            against = [display.with_margin(mean, high, "+") for mean, high in differences]
            changes = ["n/a" if np.isnan(share) else f"{share:+.1%}" for share in table["change"]]
            shown |= {f"against {table.index[0]}": ["", *against[1:]], "change": ["", *changes[1:]]}
        if usual and "unfinished_workflows" in table:
            usual = (*_OF_WORKFLOWS, *usual[2:])
        for metric in self.metrics or usual:
            if metric != "missed_deadlines" or self.results[metric].any():
                estimates = display.estimates(means(self.results, self.varied, metric))
                shown.setdefault(_heading(metric), estimates)
        return pd.DataFrame(shown)


def _heading(metric: str) -> str:
    return display.metric_title(metric).replace("response time", "response")


def compare(
    scenario: Source = None,
    *,
    sizing: Any = None,
    placement: Any = None,
    architecture: Any = None,
    vary: Mapping[str, Any] | None = None,
    seeds: Seeds = 5,
    metric: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    workload: Workload | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    address: str | None = None,
    workers: int | None = None,
    metrics: MetricsGiven = None,
) -> Comparison:
    """Run every combination of the values given on the same seeds. The first is the baseline.

    `sizing`, `placement` and `architecture` are lists, or dicts that give each value a name, and
    `vary` is as in `sweep`. With none of them, `nash` is compared with four other sizing rules.
    `metric` is by default the mean response time of workflows if there are any, else of jobs.
    A run that fails stops the comparison. The other arguments are those of `sweep`.

    Examples:
        >>> table = conflict_sched.compare("demo", sizing=["cap:64", "nash"], seeds=2).table
    """
    lists = {
        "commit.architecture": architecture,
        "schedulers.sizing": sizing,
        "schedulers.placement": placement,
    }
    axes = {key: values for key, values in lists.items() if values is not None}
    for key, values in (vary or {}).items():
        if key in axes:
            raise InputError(f"{key} is given twice.")
        axes[key] = values
    runner = Runner(
        scenario, overrides, workload, address=address, workers=workers, metrics=metrics
    )
    grid = Grid.of(axes or {"schedulers.sizing": DEFAULT_SIZING}, seeds, runner.scenario.seed)
    changes = grid.changes()
    if len(changes) > MAX_ARMS * len(grid.seeds):
        raise InputError(f"A comparison holds at most {MAX_ARMS} arms. Use sweep for more.")
    if out is not None:
        if "://" in str(out):
            raise InputError(f"A comparison is saved in a folder. Only a sweep can go to {out}.")
        check_output(Path(out), MARKER, overwrite)
    if metric not in (None, RESPONSE_TIME):
        # Only a run can tell which figures there are. The runner does not repeat it.
        first = pd.json_normalize(runner.summaries(changes[:1]))
        check_metric(first, (), str(metric), of="the baseline's")
    results = grid.table(runner.summaries(changes, "Comparing"))
    metric = metric or objective(results)
    added = tuple(columns_of(runner.metrics, results))
    comparison = Comparison(results, tuple(grid.axes), runner.stored_scenario(), metric, added)
    if out is not None:
        comparison.save(out, overwrite=overwrite)
    return comparison
