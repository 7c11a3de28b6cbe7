"""The runs of a grid, with the choices that all their tables and figures follow."""

from dataclasses import dataclass, field, replace
from numbers import Number
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conflict_sched.errors import InputError
from conflict_sched.experiments.batch import display
from conflict_sched.experiments.batch.grid import label_of
from conflict_sched.experiments.batch.paper import Tabulated
from conflict_sched.experiments.batch.statistics import check_metric, left_out_of
from conflict_sched.experiments.tables.pairing import (
    Pairing,
    Within,
    better_end,
    listed,
    skips_unfinished,
)

Best = bool | str | None
#: A heading and its cells. Two headings may be alike, since users name parameters and metrics.
Column = tuple[str, list[str]]


@dataclass(frozen=True, eq=False, repr=False)
class View(Tabulated):
    #: A row a run: the varied keys, `seed` and the summary.
    results: pd.DataFrame
    varied: tuple[str, ...]
    #: The resolved scenario that the varied keys were applied to. A default that depends on them
    #: is left out.
    scenario: dict[str, Any]
    #: The column of `results` that tables and figures are about.
    metric: str
    #: What `showing` chose, or None.
    baseline: str | None = field(default=None, kw_only=True)
    within: tuple[str, ...] | None = field(default=None, kw_only=True)
    best: Best = field(default=None, kw_only=True)

    def showing(
        self,
        metric: str | None = None,
        baseline: Any = None,
        within: Within = None,
        best: Best = None,
    ) -> Self:
        """The same runs, with these choices for every table and figure. The others are kept.

        `baseline` names an arm. Arms are compared at each value of the keys `within`: by default
        those of the workload, the cluster and failures, and `schedulers.count`. With `within=[]`,
        all rows have one baseline. `best` marks the "lowest" or "highest" mean of each group. True
        is the highest for utilisation, utility and fairness, and otherwise the lowest.
        """
        if metric is not None:
            check_metric(self.results, self.varied, metric)
        view = replace(self, metric=metric or self.metric, **choices(baseline, within, best))
        if baseline is not None or within is not None or best:
            view._pairing()
        return view

    def paired(
        self, metric: str | None = None, baseline: Any = None, within: Within = None
    ) -> pd.DataFrame:
        """A row for each grid point, indexed by its name, set against the first or the `baseline`.

        `mean`, `low` and `high` are the mean over seeds and its 95% interval. `difference` is the
        mean of the row less its `baseline`, over the `pairs` of runs that have the same seed.
        `change` is that as a share of the baseline's mean. Each has its `_low` and `_high`.
        """
        view = self.showing(metric, baseline, within)
        return view._pairing().table(self.results, view.metric)

    def to_latex(self, metric: str | None = None, **chosen: Any) -> str:
        """A `tabular` for a `table`, which needs booktabs. The arguments are those of `showing`."""
        return Tabulated.to_latex(self.showing(metric, **chosen))

    def to_markdown(self, metric: str | None = None, **chosen: Any) -> str:
        """The caption, and a table with the intervals. The arguments are those of `showing`."""
        return Tabulated.to_markdown(self.showing(metric, **chosen))

    def _points(self) -> pd.DataFrame:
        return self.results[list(self.varied)].drop_duplicates(ignore_index=True)

    def _pairing(self) -> Pairing:
        return Pairing.of(self._points(), self.baseline, self.within)

    def _lead(self) -> str:
        return display.lead(self.results)

    def _title(self) -> str:
        seeds = display.count(self.results["seed"].nunique(), "seed")
        return f"{display.workloads(self.results)}: {seeds}"

    def _best_end(self) -> str:
        return self.best if isinstance(self.best, str) else better_end(self.metric)

    def _marked(self, table: pd.DataFrame, cells: list[str]) -> list[str]:
        """The cells of the table's means, with the best of them marked if that was chosen."""
        if not self.best:
            return cells
        is_best = self._pairing().best(table, self.metric, self._best_end())
        return [
            display.Bold(cell) if best else cell for cell, best in zip(cells, is_best, strict=True)
        ]

    def _against(self, table: pd.DataFrame) -> list[Column]:
        """The columns of differences and changes, which are blank for the baselines."""
        differences = zip(table["difference"], table["difference_high"], strict=True)
        against = [display.with_margin(mean, high, "+") for mean, high in differences]
        return [
            (f"against {self._pairing().baseline}", but_for_baselines(table, against)),
            ("change", but_for_baselines(table, list(map(display.percent, table["change"])))),
        ]

    def _notes(self, is_paired: bool) -> str:
        """Further lines of a caption, which say what was set against what."""
        if not (is_paired or self.best):
            return ""
        pairing = self._pairing()
        # "The same" suits a key whose title is a plural, such as "schedulers", and "each" does not.
        titles = display.key_titles(pairing.within, " and ")
        same = f" with the same {titles}" if titles else ""
        notes = f"\nAgainst {pairing.baseline}{same}." if is_paired and same else ""
        if self.best:
            notes += f"\nMarked: the {self._best_end()} mean{same and ' of those'}{same}"
            if skips_unfinished(self.metric) and self.results[left_out_of(self.metric)].any():
                notes += ", among the arms that leave the fewest unfinished"
            notes += "."
        return notes


def choices(baseline: Any, within: Within, best: Best = None) -> dict[str, Any]:
    """What a user gave, as the fields of a `View` hold it."""
    if best not in (None, True, False, "lowest", "highest"):
        raise InputError(f'best should be "lowest", "highest", True or False, not {best!r}.')
    if baseline is not None:
        baseline = str(baseline) if isinstance(baseline, Number) else label_of(baseline)
    given = {
        "baseline": baseline,
        "within": None if within is None else listed(within),
        "best": best,
    }
    return {name: one for name, one in given.items() if one is not None}


def but_for_baselines(table: pd.DataFrame, cells: list[str]) -> list[str]:
    is_baseline = table.index == table["baseline"]
    return ["" if blank else cell for cell, blank in zip(cells, is_baseline, strict=True)]


def frame(columns: list[Column], order: NDArray[np.intp] | None = None) -> pd.DataFrame:
    """The columns as a table to show, with its rows in that order."""
    # Cells stay Python's objects, so that those that are `Bold` remain so.
    table = pd.DataFrame(dict(enumerate(cells for _, cells in columns)), dtype=object)
    table = table.set_axis([heading for heading, _ in columns], axis="columns")
    return table if order is None else table.iloc[order]
