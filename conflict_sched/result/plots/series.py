"""The numbers behind a run's plots. Their size is bounded, however large the run."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conflict_sched.binning import Floats, mean_level
from conflict_sched.errors import InputError
from conflict_sched.result.record import Record, rejected_claims

_UNITS = {"days": 86_400.0, "h": 3_600.0, "min": 60.0}
_POINTS = 400
#: The share of its peak below which what the cell holds counts as a tail.
_THIN = 0.05


@dataclass(frozen=True)
class Window:
    """A stretch of the run's clock, in seconds."""

    start: float
    end: float
    #: When the run itself ends.
    last: float

    @classmethod
    def of(cls, result: Record, start: float | None = None, end: float | None = None) -> "Window":
        """By default from the first submission until all but a long, thin tail is over."""
        for name, value in (("start", start), ("end", end)):
            if value is not None and not (isinstance(value, Real) and math.isfinite(value)):
                raise InputError(f"{name} should be a number of seconds, not {value!r}.")
        submitted = result.jobs["submit_time"]
        first = float(submitted.min()) if len(submitted) else 0.0
        times = (submitted, result.attempts["end_time"], result.containers["end_time"])
        last = max(float(column.to_numpy().max(initial=first)) for column in times)
        last = last if last > first else first + 1
        start = first if start is None else start
        if end is None:
            busy = _busy_until(result, first, last)
            end = busy if start < busy else last
        if start >= end:
            raise InputError(
                f"start ({start:,g} s) should come before end ({end:,g} s). "
                f"The run lasts from {first:,.0f} to {last:,.0f} s."
            )
        return cls(start, end, last)

    @property
    def unit(self) -> tuple[str, float]:
        """A unit that suits the window's length, and its seconds."""
        fitting = (unit for unit in _UNITS.items() if self.end - self.start >= 5 * unit[1])
        return next(fitting, ("s", 1.0))

    def edges(self, bins: int) -> Floats:
        return np.linspace(self.start, self.end, bins + 1)


def _busy_until(result: Record, first: float, last: float) -> float:
    """A few stragglers can outlast the rest many times over, and would squeeze it into a corner."""
    resource = next(iter(result.summary["utilisation_by_resource"]))
    edges = np.linspace(first, last, 10_001)
    held = mean_held(result.containers, [resource], edges)[resource].to_numpy()
    drained = edges[np.flatnonzero(held >= _THIN * held.max())[-1] + 1]
    conflict = result.conflicts["time"].to_numpy().max(initial=first)
    busy = max(drained, conflict, result.jobs["submit_time"].to_numpy().max(initial=first)) - first
    return first + 1.05 * busy if busy < 0.75 * (last - first) else last


def finished_within(times: pd.Series) -> tuple[Floats, Floats]:
    """Times, and the share of jobs done by each. A job without a time never counts as done."""
    done = np.sort(times.dropna().to_numpy(np.float64))
    # Even steps in rank would flatten the slowest jobs, which decide the mean.
    even = np.linspace(0, len(done) - 1, min(len(done), _POINTS)).round().astype(np.intp)
    points = np.unique(np.concatenate([done[even], done[-_POINTS:]]))
    return points, np.searchsorted(done, points, side="right") / max(len(times), 1)


def mean_held(containers: pd.DataFrame, resources: list[str], edges: Floats) -> pd.DataFrame:
    """The mean amount of each resource that containers hold, a row for each of some even bins."""
    starts, ends = (containers[name].to_numpy(np.float64) for name in ("start_time", "end_time"))
    held = {}
    for name in resources:
        amounts = containers[name].to_numpy(np.float64)
        held[name] = mean_level(edges, (starts, amounts), (ends, amounts))
    return pd.DataFrame(held, index=range(len(edges) - 1))


def utilisation(result: Record, edges: Floats) -> pd.DataFrame:
    """The share of each resource's capacity that is held, a row a bin."""
    capacity = result.machines[list(result.summary["utilisation_by_resource"])].sum()
    capacity = capacity[capacity > 0]
    return mean_held(result.containers, list(capacity.index), edges) / capacity


def rejections(result: Record, edges: Floats) -> pd.DataFrame:
    """Claims rejected, a row a bin and a column for each cause that occurs."""
    conflicts, attempts = result.conflicts, result.attempts
    counts = {
        cause: np.histogram(times, edges)[0] for cause, times in conflicts.groupby("cause")["time"]
    }
    lost = rejected_claims(attempts)
    total = np.histogram(attempts["end_time"], edges, weights=lost)[0]
    # Good claims that fell with their transaction have no row of their own.
    counts["rolled_back"] = counts.get("rolled_back", 0) + (total - sum(counts.values())).clip(0)
    table = pd.DataFrame(counts)
    return table.loc[:, table.any()]


def measured_conflicts(result: Record) -> pd.DataFrame:
    """Without those of the warm-up's jobs, as in the summary."""
    jobs, conflicts = result.jobs, result.conflicts
    early = jobs.loc[~jobs["measured"], "job_id"]
    return conflicts[~conflicts["job_id"].isin(early)] if len(early) else conflicts


def attribution(conflicts: pd.DataFrame, schedulers: list[str], most: int) -> pd.DataFrame:
    """Claims lost by each row's scheduler to each column's.

    Beyond `most` schedulers, those least involved are pooled. Claims that no rival took, such as
    those on a machine that failed, have a last column.
    """
    names, count = pd.Index(schedulers), len(schedulers)
    loser, winner = (_positions(names, conflicts[side]) for side in ("scheduler", "winner"))
    labels, place = list(schedulers), np.arange(count)
    if count > most:
        involved = np.bincount(loser, None, count) + np.bincount(winner[winner >= 0], None, count)
        kept = np.sort(np.argsort(-involved, kind="stable")[: most - 1])
        labels, place = [*names[kept], f"{count - most + 1:,} others"], np.full(count, most - 1)
        place[kept] = np.arange(most - 1)
    size = len(labels)
    cells = place[loser] * (size + 1) + np.where(winner < 0, size, place[winner])
    counts = np.bincount(cells, None, size * (size + 1)).reshape(size, size + 1)
    table = pd.DataFrame(counts, labels, [*labels, "no rival"])
    return table if counts[:, -1].any() else table.iloc[:, :-1]


def _positions(names: pd.Index, column: pd.Series) -> NDArray[np.intp]:
    """Like `names.get_indexer`, without a Python string for each row."""
    codes, found = column.factorize()
    return np.append(names.get_indexer(found), -1)[codes]


def notable_machines(result: Record, window: Window, count: int) -> list[Any]:
    """Those with the most conflicts in the window, and then those with the most containers."""
    conflicts, containers = result.conflicts, result.containers
    inside = (containers["end_time"] > window.start) & (containers["start_time"] < window.end)
    columns = (
        conflicts["machine"][conflicts["time"].between(window.start, window.end)],
        containers["machine"][inside],
    )
    known = pd.Index(result.machines["machine"])
    lost, held = (column.value_counts().reindex(known, fill_value=0) for column in columns)
    return known[np.lexsort((-held, -lost))[:count]].tolist()
