"""What `tune` returns, and the files that it leaves beside its runs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from conflict_sched.experiments.batch import display
from conflict_sched.experiments.batch.grid import ARM
from conflict_sched.experiments.batch.paper import Tabulated
from conflict_sched.experiments.batch.statistics import left_out_of
from conflict_sched.experiments.batch.store import Store
from conflict_sched.experiments.batch.trials import runs_in_words, write_answer
from conflict_sched.experiments.compare.compare import Comparison
from conflict_sched.experiments.tables.pairing import skips_unfinished
from conflict_sched.experiments.tune.space import Point, Space

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NAME = "tuning"
UNTUNED, TUNED = "untuned", "tuned"


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Tabulated):
    """The best values that a search found, and how they do on seeds that it never saw."""

    _space: Space
    _winner: Point
    #: -1 if the highest metric is best, and otherwise 1.
    _sign: int
    #: A row a trial: its values, its `rank`, its `first_score` on the first seeds and any `score`
    #: on all, its `unfinished` jobs, its `seeds` and any `error`. These scores flatter the winner.
    trials: pd.DataFrame
    #: The arms "untuned" and "tuned" on the fresh seeds. Publish these figures.
    comparison: Comparison
    #: How many runs it all took, and how many of them were found in the store.
    runs: int
    reused: int = 0

    @property
    def best(self) -> dict[str, Any]:
        """The winner's values by dotted key, ready to be overrides or an arm."""
        return self._space.overrides(self._winner)

    @property
    def score(self) -> pd.Series:
        """The winner on the fresh seeds: its row of `comparison.table`."""
        return self.comparison.table.loc[TUNED]

    @property
    def failed(self) -> pd.DataFrame:
        """The values and the `error` of each trial that failed."""
        return self.trials.loc[self.trials["error"].notna(), [*self._space.choices, "error"]]

    def plot(self) -> "Figure":
        """Each trial's score on the first seeds, against each of its values."""
        from conflict_sched.experiments.tune.plot import draw

        title = display.workloads(self.comparison.results)
        return draw(self._space, self.trials, self.comparison.metric, title)

    def _lead(self) -> str:
        return self.comparison._lead()

    def _caption(self) -> str:
        labels = self._space.labels(self._winner).items()
        lines = [
            f"Best of {display.count(len(self.trials), 'trial')}: "
            + ", ".join(f"{key}={label}" for key, label in labels),
            runs_in_words(self.runs, self.reused),
            f"On fresh seeds of {self.comparison._caption()}.",
        ]
        for key, own, number in self._space.numbers(self._winner):
            if own.is_near_an_end(number):
                lines.append(f"{key} is at an end of its range. A wider one may do better.")
        if doubt := self._doubt():
            lines.append(doubt)
        if len(failed := self.failed):
            trials = display.count(len(failed), "trial")
            lines.append(f"{trials} failed. The first error: {failed['error'].iloc[0]}")
        results = self.comparison.results
        for arm, errors in results.dropna(subset="error").groupby(ARM)["error"]:
            seeds = display.count(len(errors), "fresh seed")
            lines.append(f"The {arm} arm failed on {seeds}. The first error: {errors.iloc[0]}")
        return "\n".join(lines)

    def _doubt(self) -> str | None:
        """Why the fresh seeds do not show that the winner beats the untuned scenario."""
        table, metric = self.comparison.table, self.comparison.metric
        if UNTUNED not in table.index:
            return None
        if self._winner == self._space.start:
            return "No trial beat the untuned values."
        tuned, left_out = table.loc[TUNED], table[left_out_of(metric)]
        if skips_unfinished(metric) and left_out[TUNED] != left_out[UNTUNED]:
            return (
                f"The {left_out.idxmax()} arm leaves more unfinished, and those are not in its "
                "mean, so it may only look better than it is."
            )
        if self._sign * tuned["difference"] > 0:
            return "The untuned scenario does better here. Search on more seeds or values."
        # With one seed the ends are NaN, and show nothing either.
        if not all(self._sign * tuned[f"difference_{end}"] < 0 for end in ("low", "high")):
            return "These seeds do not show that the tuned values are better than the untuned."
        return None

    def _shown(self) -> pd.DataFrame:
        return self.comparison._shown()

    def _for_paper(self) -> pd.DataFrame:
        return self.comparison._for_paper()

    def _write(self, store: Store) -> None:
        about = {
            "best": self._space.labels(self._winner),
            "metric": self.comparison.metric,
            "fresh_seeds": self.comparison.table,
            "scenario": self.comparison.scenario,
        }
        write_answer(store, NAME, about, self.trials.reset_index(), self.plot())
