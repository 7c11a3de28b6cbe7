"""Policies and architectures side by side, on the same seeds."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from conflict_sched.errors import InputError
from conflict_sched.experiments.batch import display
from conflict_sched.experiments.batch.grid import Grid, Seeds
from conflict_sched.experiments.batch.metrics import MetricsGiven, columns_of
from conflict_sched.experiments.batch.runner import Runner
from conflict_sched.experiments.batch.statistics import (
    RESPONSE_TIME,
    check_metric,
    means,
    objective,
)
from conflict_sched.experiments.batch.store import FORMAT_VERSION, parse_marker
from conflict_sched.experiments.sweep.sweep import RESULTS
from conflict_sched.experiments.tables.pairing import Pairing, Within
from conflict_sched.experiments.tables.pivot import GridResults
from conflict_sched.experiments.tables.view import choices, frame
from conflict_sched.folders import check_output, whole_folder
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
class Comparison(GridResults):
    """Runs of several arms on the same seeds. An arm is one combination of the compared values."""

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
            # A folder without these keys was saved with the first row as the baseline of all.
            chosen = choices(about.get("baseline"), about.get("within", ()), about.get("best"))
            return cls(results, tuple(about["varied"]), *fields, **chosen)
        except (pa.ArrowException, OSError, KeyError) as error:
            raise InputError(f"The comparison in {folder} is damaged: {error}") from None

    @property
    def table(self) -> pd.DataFrame:
        """`paired()`: the comparison's own metric, against its own baseline."""
        return self.paired()

    def plot(
        self, metric: str | None = None, baseline: Any = None, within: Within = None
    ) -> "Figure":
        """Each arm's seeds and mean, beside its ratio to the table's baseline."""
        from conflict_sched.experiments.compare.plot import draw

        view = self.showing(metric, baseline, within)
        pairing = view._pairing()
        samples = pairing.samples(self.results, view.metric)
        return draw(view.table, samples, pairing, view.metric, self._method())

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the runs, the table and the plot. The folder appears whole or not at all."""
        about = {
            "format_version": FORMAT_VERSION,
            "varied": self.varied,
            "metric": self.metric,
            "metrics": self.metrics,
            "baseline": self.baseline,
            "within": self.within,
            "best": self.best,
            "table": json.loads(self.table.reset_index().to_json(None, orient="records")),
            "scenario": self.scenario,
        }
        with whole_folder(Path(folder), MARKER, overwrite) as fresh:
            (fresh / MARKER).write_text(json.dumps(about, indent=2) + "\n")
            self.results.to_parquet(fresh / RESULTS)
            self.plot().savefig(fresh / PLOT)

    def _is_paired(self) -> bool:
        return len(set(self._pairing().arms)) > 1

    def _label_columns(self) -> int:
        return len(self._pairing().within) + 1

    def _method(self) -> str:
        seeds = self.results["seed"].nunique()
        method = f"means over {seeds} paired seeds, with 95% intervals"
        return f"{display.workloads(self.results)}: {method if seeds > 1 else 'one seed'}"

    def _caption(self) -> str:
        notes = self._notes(self._is_paired())
        return f"{self._method()}.{notes}" if notes else self._method()

    def _for_paper(self) -> pd.DataFrame:
        """Narrow enough for one column, unless the user's metrics widen it."""
        shown = self._shown(usual=()).drop(columns="change", errors="ignore")
        return shown if self.results["unfinished_jobs"].any() else shown.drop(columns="unfinished")

    def _shown(self, usual: tuple[str, ...] = _ALSO_SHOWN) -> pd.DataFrame:
        table, pairing = self.table, self._pairing()
        columns = [
            (display.key_title(key), list(map(display.value_label, table[key])))
            for key in pairing.within
        ]
        columns += [
            (display.key_titles(pairing.compared), pairing.arms),
            (_heading(self.metric), self._marked(table, display.estimates(table))),
            ("unfinished", display.unfinished(table)),
            *(self._against(table) if self._is_paired() else []),
        ]
        if usual and "unfinished_workflows" in table:
            usual = (*_OF_WORKFLOWS, *usual[2:])
        for metric in self.metrics or usual:
            is_idle = metric == "missed_deadlines" and not self.results[metric].any()
            if metric != self.metric and not is_idle:
                estimates = display.estimates(means(self.results, self.varied, metric))
                columns.append((_heading(metric), estimates))
        return frame(columns, pairing.order)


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
    baseline: Any = None,
    within: Within = None,
    overrides: Mapping[str, Any] | None = None,
    workload: Workload | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    address: str | None = None,
    workers: int | None = None,
    metrics: MetricsGiven = None,
) -> Comparison:
    """Run every combination of the values given on the same seeds.

    `sizing`, `placement` and `architecture` are lists, or dicts that give each value a name, and
    `vary` is as in `sweep`. With none of them, `nash` is compared with four other sizing rules.
    `metric` is by default the mean response time of workflows if there are any, else of jobs.
    Each arm is set against the first, or the `baseline`, at each value of the keys `within`, as in
    `Comparison.showing`. A run that fails stops the comparison. The other arguments are `sweep`'s.

    Examples:
        >>> table = conflict_sched.compare("demo", sizing=["cap:64", "nash"], seeds=2).table
    """
    axes = axes_of(sizing, placement, architecture, vary)
    runner = Runner(
        scenario, overrides, workload, address=address, workers=workers, metrics=metrics
    )
    grid = Grid.of(axes, seeds, runner.scenario.seed)
    changes = grid.changes()
    if len(changes) > MAX_ARMS * len(grid.seeds):
        raise InputError(f"A comparison holds at most {MAX_ARMS} arms. Use sweep for more.")
    chosen = choices(baseline, within)
    Pairing.of(grid.points(), chosen.get("baseline"), chosen.get("within"))
    if out is not None:
        check_folder(out, overwrite)
    runner.check(grid)
    if metric not in (None, RESPONSE_TIME):
        # Only a run can tell which figures there are. The runner does not repeat it.
        first = pd.json_normalize(runner.summaries(changes[:1]))
        check_metric(first, (), str(metric), of="the baseline's")
    results = grid.table(runner.summaries(changes, "Comparing"))
    metric = metric or objective(results)
    added = tuple(columns_of(runner.metrics, results))
    comparison = Comparison(
        results, tuple(grid.axes), runner.stored_scenario(), metric, added, **chosen
    )
    if out is not None:
        comparison.save(out, overwrite=overwrite)
    return comparison


def check_folder(out: str | Path, overwrite: bool) -> None:
    if "://" in str(out):
        raise InputError(f"A comparison is saved in a folder. Only a sweep can go to {out}.")
    check_output(Path(out), MARKER, overwrite)


def axes_of(
    sizing: Any, placement: Any, architecture: Any, vary: Mapping[str, Any] | None
) -> dict[str, Any]:
    """The keys that `compare` varies, with their values."""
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
    return axes or {"schedulers.sizing": DEFAULT_SIZING}
