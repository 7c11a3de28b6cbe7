"""What a cell must achieve: limits on figures, and whether the runs of one size keep to them."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.experiments.batch.metrics import Metrics, including
from conflict_sched.game.empirical.intervals import skewed_interval
from conflict_sched.result.metrics import OF_ALL

UNFINISHED = "unfinished_jobs"
#: The figures of the time until a job's first attempt, which room does not shorten.
WAIT = re.compile(rf"(mean|p\d+)_wait({OF_ALL}.*)?")
_TAIL = 0.025
_USAGE = 'as in {"p95_start_delay": 60}, or --target p95_start_delay=60'


class Verdict(NamedTuple):
    """Whether the low ends, the means and the high ends of the figures' intervals are in limits."""

    may_meet: bool
    meets: bool
    surely_meets: bool


@dataclass(frozen=True)
class Target:
    #: The most that each figure may be, as a mean over seeds, by its column.
    limits: dict[str, float]
    #: The runs' metrics, with those that the limits need.
    metrics: Metrics

    @classmethod
    def of(cls, given: Mapping[Any, float] | None, metrics: Metrics) -> "Target":
        if not isinstance(given, Mapping) or not given:
            raise InputError(f"A target gives the most that a figure may be, {_USAGE}.")
        limits: dict[str, float] = {}
        for figure, limit in given.items():
            name, metrics = including(figure, metrics)
            if isinstance(limit, bool) or not (isinstance(limit, Real) and math.isfinite(limit)):
                raise InputError(f"The limit on {name} should be a number, not {limit!r}.")
            if name in limits:
                raise InputError(f"Two of the target's figures are named {name}.")
            limits[name] = float(limit)
        # A mean leaves out the jobs that did not finish, so a cell could meet it by losing them.
        if not all(OF_ALL in name for name in limits):
            limits.setdefault(UNFINISHED, 0.0)
        return cls(limits, metrics)

    def estimates(self, runs: pd.DataFrame) -> dict[str, tuple[float, float, float]]:
        """Each figure's mean, low and high over the seeds. A run without it is without bound."""
        values = runs.reindex(columns=list(self.limits)).fillna(math.inf)
        return {name: _estimate(values[name].to_numpy(np.float64)) for name in self.limits}

    def verdict(self, runs: pd.DataFrame) -> Verdict:
        if runs["error"].notna().any():
            return Verdict(False, False, False)
        estimates = self.estimates(runs)
        means, lows, highs = (
            all(estimates[name][end] <= limit for name, limit in self.limits.items())
            for end in range(3)
        )
        return Verdict(lows, means, highs)


def _estimate(values: np.ndarray) -> tuple[float, float, float]:
    if len(values) == 1 or not np.isfinite(values).all() or np.ptp(values) == 0:
        return (float(values.max()),) * 3
    mean, low, high = skewed_interval(values, _TAIL)
    # One seed on which the cell collapses can put the low end below zero, and so rule nothing out.
    # By Markov's inequality, a figure that is never negative seldom averages so far above its mean.
    return mean, max(low, _TAIL * mean) if values.min() >= 0 else low, high
