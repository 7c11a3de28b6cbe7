"""A table with a column for each value of one key, and the figure that goes with it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd
from pandas.api.types import is_any_real_numeric_dtype as is_numeric

from conflict_sched.errors import InputError
from conflict_sched.experiments.batch import display
from conflict_sched.experiments.batch.statistics import check_metric, left_out_of
from conflict_sched.experiments.tables.pairing import (
    Pairing,
    Within,
    find_key,
    numbered,
    telling_keys,
)
from conflict_sched.experiments.tables.view import Best, View, but_for_baselines, choices

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_COLUMNS = 50


@dataclass(frozen=True, eq=False, repr=False)
class Pivot(View):
    """The means of a comparison or a sweep, with a column for each value of one key.

    Below them come the changes against any baseline, and the unfinished jobs if there are any.
    """

    #: The key whose values head the columns.
    columns: str
    #: Whether changes are shown although no baseline was named. They are then against the first.
    is_paired: bool = False

    @property
    def table(self) -> pd.DataFrame:
        """The means as numbers. `paired()` has their intervals and changes."""
        wide = self._wide(self.paired()["mean"].tolist()).astype(float)
        return wide.rename_axis(columns=self.columns)

    def plot(self, log: str = "") -> "Figure":
        """A line for each arm, beside its change against the table's baseline, if that has one.

        `log` is "x", "y" or "xy".
        """
        from conflict_sched.experiments.tables.plots import lines

        pairing, keys = self._pairing(), [*self._rows(), self.columns]
        x = self.columns if self.columns in pairing.within else (*pairing.within, self.columns)[0]
        against = pairing.baseline if self._has_changes() else None
        return lines(self.paired(), keys, self.metric, self._title(), x, log, against)

    def _pairing(self) -> Pairing:
        return pairing_for(self._points(), self.columns, self.baseline, self.within)

    def _has_changes(self) -> bool:
        return self.is_paired or self.baseline is not None

    def _rows(self) -> list[str]:
        return telling_keys(self._points().drop(columns=self.columns))

    def _wide(self, cells: list[Any]) -> pd.DataFrame:
        """A cell for each grid point, laid out in the order in which the values were given."""
        points, keys = self._points(), self._rows()
        rows = points[keys].drop_duplicates().set_index(keys).index
        wide = pd.DataFrame(index=rows, columns=points[self.columns].unique(), dtype=object)
        values = wide.to_numpy(copy=True)
        values[numbered(points, keys), numbered(points, [self.columns])] = pd.Series(
            cells, dtype=object
        )
        return pd.DataFrame(values, rows, wide.columns, dtype=object)

    def _caption(self) -> str:
        intervals = ", with 95% intervals" if self.results["seed"].nunique() > 1 else ""
        return f"{self._title()}{intervals}.{self._notes(self._has_changes())}"

    def _label_columns(self) -> int:
        return len(self._rows())

    def _span(self) -> str:
        return display.key_title(self.columns)

    def _shown(self) -> pd.DataFrame:
        table = self.paired()
        means = display.aligned(table["mean"], table["high"])
        blocks = {display.metric_title(self.metric): self._marked(table, means)}
        if self._has_changes():
            changes = display.aligned(
                100 * table["change"], 100 * table["change_high"], "+", most=1
            )
            title = f"change against {self._pairing().baseline} (%)"
            blocks[title] = but_for_baselines(table, changes)
        if table[left_out_of(self.metric)].any():
            blocks[display.metric_title(left_out_of(self.metric))] = display.unfinished(table)
        if (table["seeds"] < self.results["seed"].nunique()).any():
            blocks["seeds whose runs did not fail"] = list(map(str, table["seeds"]))
        head = list(map(display.key_title, self._rows()))
        head += map(display.value_label, self.results[self.columns].unique())
        rows: list[list[str]] = []
        for title, cells in blocks.items():
            rows.append([display.Heading(title), *[""] * (len(head) - 1)])
            wide = self._wide(cells)
            labels = wide.index.to_frame().itertuples(index=False)
            for label, row in zip(labels, wide.to_numpy().tolist(), strict=True):
                if any(row):
                    rows.append([*map(display.value_label, label), *row])
        return pd.DataFrame(rows, columns=head, dtype=object)


@dataclass(frozen=True, eq=False, repr=False)
class GridResults(View):
    """What a comparison and a sweep have in common."""

    def pivot(
        self,
        columns: str,
        metric: str | None = None,
        baseline: Any = None,
        within: Within = None,
        best: Best = None,
    ) -> Pivot:
        """A table with a column for each value of the key `columns`, and a row for the others'.

        The best mean of each group is marked, unless `best` is False. The other arguments are those
        of `showing`. The table's `plot` has its metric and its baseline.
        """
        check_metric(self.results, self.varied, metric or self.metric)
        kept: dict[str, Any] = {"best": True} | choices(self.baseline, self.within, self.best)
        own = kept | choices(baseline, within, best)
        fields = (self.results, self.varied, self.scenario, metric or self.metric)
        pivot = Pivot(*fields, find_key(columns, self.varied), self._is_paired(), **own)
        pivot._pairing()
        return pivot

    def _is_paired(self) -> bool:
        """Whether its tables show differences, and not means alone."""
        raise NotImplementedError


def pairing_for(
    points: pd.DataFrame, columns: str, baseline: str | None, within: Within
) -> Pairing:
    """The groups of a table pivoted on `columns`. It refuses one that cannot be made."""
    columns = find_key(columns, list(points))
    if len(points.columns) < 2:
        raise InputError(f"A pivoted table needs another varied key than {columns}, for its rows.")
    if (count := points[columns].nunique()) > MAX_COLUMNS:
        raise InputError(
            f"{columns} has {count:,} values, and a table {MAX_COLUMNS} columns at most."
        )
    # Names are compared at each number, whichever of the two heads the columns.
    others = telling_keys(points.drop(columns=columns))
    is_across = not is_numeric(points[columns]) and all(is_numeric(points[k]) for k in others)
    return Pairing.of(points, baseline, within, others if is_across else [columns])
