"""From the runs of a trial to its score."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.experiments.batch.statistics import check_metric, left_out_of, objective
from conflict_sched.experiments.batch.trials import Trials
from conflict_sched.experiments.tables.pairing import better_end, skips_unfinished
from conflict_sched.experiments.tune.search import Score, Trial, ranked


@dataclass
class Scores:
    """A `Scorer`. What is None is settled by the first run that ends."""

    trials: Trials
    metric: str | None = None
    #: Whether the "lowest" or the "highest" mean is best.
    best: str | None = None
    label: str = "Tuning"
    #: Those that every trial has.
    keys: Mapping[str, Any] = field(default_factory=dict)
    _is_checked: bool = False

    def __call__(self, settings: list[dict[str, Any]], seeds: Sequence[int]) -> list[Score]:
        tables = self.trials.run([{**self.keys, **own} for own in settings], seeds, self.label)
        sound = [runs for runs in tables if runs["error"].isna().all()]
        if sound and not self._is_checked:
            together = pd.concat(sound)
            self.metric = self.metric or objective(together)
            self.best = self.best or better_end(self.metric)
            check_metric(together, (), self.metric)
            self._is_checked = True
        return list(map(self._score, tables))

    def winner(self, tried: Sequence[Trial]) -> Trial:
        best = ranked(tried)[0]
        if best.worse.failed:
            raise self.trials.failure("Every trial failed. The first error")
        if best.worse.cost == math.inf:
            raise InputError(
                f"No trial has a finite {self.metric} on every seed, so none is best. "
                "Too many jobs do not finish: see what one run says of them."
            )
        return best

    @property
    def sign(self) -> int:
        """Turns the metric into a cost, and back."""
        return -1 if self.best == "highest" else 1

    def _score(self, runs: pd.DataFrame) -> Score:
        if errors := list(runs["error"].dropna()):
            return Score(True, math.inf, math.inf, errors[0])
        metric = str(self.metric)
        means = runs.reindex(columns=[metric, left_out_of(metric)]).mean(skipna=False).to_numpy()
        if math.isnan(means[0]):  # as when no job has finished
            return Score(False, math.inf, math.inf)
        return Score(False, means[1] if skips_unfinished(metric) else 0.0, self.sign * means[0])
