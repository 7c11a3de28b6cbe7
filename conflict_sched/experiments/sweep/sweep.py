"""A grid over scenario keys, times seeds, that can be stopped and resumed."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from conflict_sched.errors import InputError
from conflict_sched.experiments.batch import display
from conflict_sched.experiments.batch.grid import Grid, Seeds
from conflict_sched.experiments.batch.metrics import MetricsGiven
from conflict_sched.experiments.batch.runner import Runner
from conflict_sched.experiments.batch.statistics import RESPONSE_TIME, left_out_of, means, objective
from conflict_sched.experiments.batch.store import MARKER, Store
from conflict_sched.experiments.tables.pivot import GridResults
from conflict_sched.experiments.tables.view import frame
from conflict_sched.scenario.loading import Source
from conflict_sched.workload.model.workload import Workload

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESULTS = "results.parquet"


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(GridResults):
    """The runs of a grid. `results` has an `error` where a run failed."""

    #: How many runs were found in the store rather than simulated.
    reused: int = 0

    @classmethod
    def load(cls, location: str | Path) -> "Sweep":
        """Read the last sweep that ran to its end in a folder or under an s3:// address."""
        store = Store(location)
        if not store.exists():
            raise InputError(f"{location} does not hold a sweep (no {MARKER}).")
        data = store.read(RESULTS)
        if data is None:
            raise InputError(
                f"The sweep in {location} has not ended, or only tune or capacity has used the "
                "folder. Run the sweep again to resume."
            )
        try:
            results = pd.read_parquet(BytesIO(data))
            about, results.attrs = json.loads(results.attrs["sweep"]), {}
            return cls(results, tuple(about["varied"]), about["scenario"], objective(results))
        except (pa.ArrowException, OSError, ValueError, KeyError):
            raise InputError(
                f"{location}/{RESULTS} is damaged. Run the sweep again to rebuild it."
            ) from None

    @property
    def failed(self) -> pd.DataFrame:
        """The varied keys, `seed` and `error` of each run that failed."""
        return self.results.loc[self.results["error"].notna(), [*self.varied, "seed", "error"]]

    def means(self, metric: str | None = None) -> pd.DataFrame:
        """For each grid point: `seeds`, `mean`, its 95% `low` and `high`, and `unfinished_jobs`."""
        return means(self.results, self.varied, metric or self.metric)

    def plot(
        self, metric: str | None = None, x: str | None = None, log: str = "", baseline: Any = None
    ) -> "Figure":
        """`metric` against the key `x`, with a line for each value of the other keys.

        By default `x` is the first key that has numbers. `log` is "x", "y" or "xy". If the table
        has a baseline, or one is named here, a second panel has the changes against it.
        """
        from conflict_sched.experiments.tables.plots import lines

        view = self.showing(metric, baseline)
        table, against = view.means(), None
        if view._is_paired():
            pairing = view._pairing()
            table, against = view.paired(), pairing.baseline
            if x is None and len(pairing.within) == 1:
                (x,) = pairing.within
        return lines(table, self.varied, view.metric, self._title(), x, log, against)

    def heat_map(
        self, metric: str | None = None, x: str | None = None, y: str | None = None
    ) -> "Figure":
        """`metric` over the keys `x` and `y`, with a panel for each value of any others."""
        from conflict_sched.experiments.tables.plots import heat_map

        metric = metric or self.metric
        return heat_map(self.means(metric), self.varied, metric, self._title(), x, y)

    def _is_paired(self) -> bool:
        return self.baseline is not None or self.within is not None

    def _label_columns(self) -> int:
        return len(self.varied)

    def _caption(self) -> str:
        runs, failed = display.count(len(self.results), "run"), self.failed
        lines = [f"{runs}, {self.reused:,} of them stored earlier." if self.reused else f"{runs}."]
        if len(failed) < len(self.results):
            intervals = ", with 95% intervals" if self.results["seed"].nunique() > 1 else ""
            lines[0] += f" {self._title()}{intervals}."
        if len(failed):
            lines.append(f"{len(failed):,} failed. The first error: {failed['error'].iloc[0]}")
        return "\n".join(lines) + self._notes(self._is_paired())

    def _shown(self) -> pd.DataFrame:
        if RESPONSE_TIME not in self.results:
            return pd.DataFrame()
        table = self.paired() if self._is_paired() else self.means()
        columns = [
            (display.key_title(key), list(map(display.value_label, table[key])))
            for key in self.varied
        ]
        if len(self.failed):
            columns.append(("seeds", list(map(str, table["seeds"]))))
        columns.append(
            (display.metric_title(self.metric), self._marked(table, display.estimates(table)))
        )
        columns.append((left_out_of(self.metric).replace("_", " "), display.unfinished(table)))
        if self._is_paired():
            columns += self._against(table)
        elif self.metric != "conflict_fraction":
            columns.append(
                ("conflict fraction", display.estimates(self.means("conflict_fraction")))
            )
        return frame(columns, self._pairing().order if self._is_paired() or self.best else None)


def sweep(
    scenario: Source = None,
    vary: Mapping[str, Any] | None = None,
    *,
    seeds: Seeds | None = None,
    overrides: Mapping[str, Any] | None = None,
    workload: Workload | None = None,
    out: str | Path | None = None,
    address: str | None = None,
    workers: int | None = None,
    metrics: MetricsGiven = None,
) -> Sweep:
    """Run every combination of the values in `vary`, once for each seed.

    `vary` maps dotted keys to lists of values, or to dicts that give each value a name. The values
    of the key "arm" are dicts of overrides, for keys that change together. Those of "workload" are
    workloads or their files. `seeds` is a list, or a count that starts at the scenario's seed.

    `metrics` adds columns: a dict of functions that take a `Result` and return a number, or a list
    of built-in names such as "start_delay_by_size". They are worked out where the run is.

    Each run is stored as it ends in `out`, a folder or an s3:// address, and runs already there are
    not repeated. A run that fails is recorded with its error, and tried again by the next call.

    Runs go to the Ray cluster at `address`, at most `workers` at a time. Without an address,
    `workers=1` keeps them in this process, and by default a local Ray starts once it saves time.

    Examples:
        >>> means = conflict_sched.sweep("demo", {"schedulers.count": [2, 8]}).means()
    """
    runner = Runner(scenario, overrides, workload, out, address, workers, metrics)
    grid = Grid.of({} if vary is None else vary, seeds, runner.scenario.seed)
    runner.check(grid)
    outcomes = runner.run(grid.changes(), "Sweeping")
    results = grid.table([outcome.summary for outcome in outcomes])
    results["error"] = pd.Series([outcome.error for outcome in outcomes], dtype="str")
    reused = sum(outcome.reused for outcome in outcomes)
    done = Sweep(results, tuple(grid.axes), runner.stored_scenario(), objective(results), reused)
    if runner.store:
        # The description travels inside the table, so that one write replaces both.
        described = results.copy()
        described.attrs["sweep"] = json.dumps({"varied": done.varied, "scenario": done.scenario})
        runner.store.write(RESULTS, described.to_parquet())
    return done
