"""What `capacity` returns, and the files that it leaves beside its runs."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from conflict_sched.experiments.batch import display
from conflict_sched.experiments.batch.paper import Tabulated
from conflict_sched.experiments.batch.store import Store
from conflict_sched.experiments.batch.trials import runs_in_words, write_answer
from conflict_sched.experiments.capacity.target import UNFINISHED, Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NAME = "capacity"
ENDS = ("", "_low", "_high")


@dataclass(frozen=True, eq=False, repr=False)
class Capacity(Tabulated):
    """The fewest machines or schedulers that meet a target, and the counts that were tried."""

    #: "machines" or "schedulers".
    of: str
    _target: Target
    #: A row a run: its `count`, its `seed`, the summary, and `error` where it failed.
    results: pd.DataFrame
    #: The resolved scenario that the counts were applied to.
    scenario: dict[str, Any]
    #: How many runs it all took, and how many of them were found in the store.
    runs: int
    reused: int = 0

    @property
    def fewest(self) -> int | None:
        """The fewest whose means over the seeds meet the target, or None if none tried does."""
        return self._first("meets")

    @property
    def low(self) -> int | None:
        """The low end of the 95% interval: the fewest that the seeds do not rule out."""
        return self._first("may_meet")

    @property
    def high(self) -> int | None:
        """The high end: the fewest that meet the target beyond doubt, if any tried does."""
        return self._first("surely_meets")

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row a count, with the mean of each figure and its `_low` and `_high`.

        `may_meet`, `meets` and `surely_meets` say whether the low ends, the means and the high
        ends are all within their limits.
        """
        rows = {}
        for count, runs in self.results.groupby("count"):
            figures = {
                name + end: value
                for name, estimate in self._target.estimates(runs).items()
                for end, value in zip(ENDS, estimate, strict=True)
            }
            rows[count] = {
                **figures,
                UNFINISHED: runs[UNFINISHED].mean(),
                "failed_runs": runs["error"].count(),
                **self._target.verdict(runs)._asdict(),
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(self.of)

    @property
    def failed(self) -> pd.DataFrame:
        """The `count`, `seed` and `error` of each run that failed."""
        return self.results.loc[self.results["error"].notna(), ["count", "seed", "error"]]

    def plot(self) -> "Figure":
        """Each figure against the count, with its limit and the answer's interval."""
        from conflict_sched.experiments.capacity.plot import draw

        limits = {name: self._target.limits[name] for name in self._figures()}
        title = f"{display.workloads(self.results)}\n{self._answer()}"
        return draw(self.table, limits, (self.fewest, self.low, self.high), title)

    def _first(self, column: str) -> int | None:
        return min(self.table.index[self.table[column]].tolist(), default=None)

    def _figures(self) -> list[str]:
        return [name for name in self._target.limits if name != UNFINISHED] or [UNFINISHED]

    def _answer(self) -> str:
        if self.fewest is None:
            return f"no number of {self.of} tried, up to {self.table.index[-1]:,}, meets the target"
        answer = display.count(self.fewest, self.of.removesuffix("s"))
        if self.results["seed"].nunique() == 1:
            return f"{answer}, on one seed"
        high = f"over {self.table.index[-1]:,}" if self.high is None else f"{self.high:,}"
        return f"{answer} (95% interval: {self.low:,} to {high})"

    def _lead(self) -> str:
        return display.lead(self.results)

    def _caption(self) -> str:
        limits = self._target.limits.items()
        target = ", and ".join(f"{display.metric_title(n)} at most {x:,.10g}" for n, x in limits)
        seeds = display.count(self.results["seed"].nunique(), "seed")
        lines = [
            f"Target: {target}.",
            f"{'Fewest that meet it:' if self.fewest else 'But'} {self._answer()}.",
            f"{display.workloads(self.results)}: {seeds}. {runs_in_words(self.runs, self.reused)}",
        ]
        return "\n".join([*lines, *self._cautions()])

    def _cautions(self) -> list[str]:
        table, cautions = self.table, []
        if self.fewest is None and (always := table[UNFINISHED].min()) > 0:
            cautions.append(
                f"At every count, jobs do not finish: {display.number(always)} or more in a run. "
                f"If no machine suits them, allow for them with a limit on {UNFINISHED}."
            )
        worse = table.index[~table["may_meet"] & (table.index > (self.fewest or math.inf))]
        if len(worse):
            cautions.append(
                f"More {self.of} do not always do better: {worse[0]:,} miss the target. "
                "So a count that was not tried may meet it with fewer."
            )
        if len(failed := self.failed):
            cautions.append(
                f"{display.count(len(failed), 'run')} failed, and their counts miss the target. "
                f"The first error: {failed['error'].iloc[0]}"
            )
        return cautions

    def _shown(self) -> pd.DataFrame:
        table = self.table
        shown = {self.of: [f"{count:,}" for count in table.index]}
        for name in self._figures():
            shown[display.metric_title(name)] = list(map(_cell, *(table[name + e] for e in ENDS)))
        if table[UNFINISHED].any() and UNFINISHED not in self._figures():
            shown["unfinished"] = display.unfinished(table)
        verdicts = table[["may_meet", "meets", "surely_meets"]].sum(axis="columns")
        words = verdicts.map({0: "no", 1: "probably not", 2: "probably", 3: "yes"})
        shown["meets the target"] = list(words.where(table["failed_runs"] == 0, "failed"))
        return pd.DataFrame(shown)

    def _write(self, store: Store) -> None:
        about = {name: getattr(self, name) for name in ("of", "fewest", "low", "high")}
        about |= {"target": self._target.limits, "table": self.table.reset_index()}
        write_answer(store, NAME, about | {"scenario": self.scenario}, self.results, self.plot())


def _cell(mean: float, low: float, high: float) -> str:
    return "unbounded" if math.isinf(mean) else display.with_ends(mean, low, high)
