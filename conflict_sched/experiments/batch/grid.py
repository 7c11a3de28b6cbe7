"""A grid of scenario values times seeds, and the table that holds a row for each of its runs."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.experiments.batch.workload_axis import WORKLOAD, WORKLOAD_NAME
from conflict_sched.workload.model.workload import Workload

MAX_RUNS = 250_000
#: Not a scenario key: each of its values is a dict of overrides, for keys that change together.
ARM = "arm"

Seeds = int | Iterable[int]


@dataclass(frozen=True)
class Grid:
    #: For each varied key, its values under the labels that tables and figures show.
    axes: dict[str, dict[Any, Any]]
    seeds: list[int]

    @classmethod
    def of(cls, vary: Mapping[str, Any], seeds: Seeds | None, first_seed: int) -> "Grid":
        """`seeds` is a list, or a count from `first_seed`. A dict names a key's values."""
        if not isinstance(vary, Mapping):
            raise InputError('vary should map keys to values, as in {"schedulers.count": [2, 4]}.')
        if "seed" in vary and seeds is not None:
            raise InputError("Either vary seed or give seeds, not both.")
        axes = {
            key: _arms(values, ["seed", *vary]) if key == ARM else _axis(key, values)
            for key, values in vary.items()
            if key != "seed"
        }
        chosen = _values(vary["seed"]) if "seed" in vary else 1 if seeds is None else seeds
        grid = cls(axes, _seeds(chosen, first_seed))
        if len(grid.seeds) * math.prod(map(len, axes.values())) > MAX_RUNS:
            raise InputError(f"The grid has over {MAX_RUNS:,} runs. Split it into several sweeps.")
        return grid

    def changes(self) -> list[dict[str, Any]]:
        """The overrides of each run. The last key changes fastest, after the seed."""
        points = self._points([axis.values() for axis in self.axes.values()])
        return [point.pop(ARM, {}) | point for point in points]

    def labels(self) -> list[dict[str, Any]]:
        """What the tables call each run's values, in the order of `changes`."""
        return self._points(list(self.axes.values()))

    def points(self) -> pd.DataFrame:
        """A row for each combination of the varied keys' labels."""
        return pd.DataFrame(list(product(*self.axes.values())), columns=list(self.axes))

    def table(self, summaries: Sequence[Mapping[str, Any] | None]) -> pd.DataFrame:
        """A row a run: its labels, its seed and its summary, with dots in nested names."""
        points = pd.DataFrame(self.labels())
        values = pd.DataFrame(
            {name: math.nan if value is None else value for name, value in flat(summary or {})}
            for summary in summaries
        )
        if WORKLOAD in self.axes:
            values = values.rename(columns={WORKLOAD: WORKLOAD_NAME})
        table = points.join(values.drop(columns=list(points), errors="ignore"))
        return table.copy()  # the copy joins the columns, or pandas would warn of each one added

    def _points(self, axes: Sequence[Iterable[Any]]) -> list[dict[str, Any]]:
        keys = [*self.axes, "seed"]
        return [dict(zip(keys, point, strict=True)) for point in product(*axes, self.seeds)]


def label_of(value: Any) -> str:
    """A value as a user would name it. A policy object goes by its class, or by its own repr."""
    if isinstance(value, str | Path):
        return str(value)
    if isinstance(value, Workload):
        return value.name
    if hasattr(value, "__name__"):
        return value.__name__
    return type(value).__name__ if type(value).__repr__ is object.__repr__ else repr(value)


def _axis(key: str, given: Any) -> dict[Any, Any]:
    values = _values(given.values() if isinstance(given, Mapping) else given)
    labels = _values(given.keys()) if isinstance(given, Mapping) else values
    if not values:
        raise InputError(f"{key} has no values to vary over.")
    # A column of Parquet has one type.
    kinds = {bool if isinstance(label, bool) else isinstance(label, Real) for label in labels}
    if kinds not in ({bool}, {True}):
        labels = [label_of(label) for label in labels]
    are_plain = all(isinstance(value, str | Real) for value in values)
    _refuse_repeats(key, labels, "" if are_plain else " Name the values in a dict.")
    return dict(zip(labels, values, strict=True))


def _arms(given: Any, varied: Sequence[str]) -> dict[Any, Any]:
    arms = _values(given.values() if isinstance(given, Mapping) else given)
    if not all(isinstance(arm, Mapping) for arm in arms):
        raise InputError(
            'Each arm should be a set of overrides, such as {"schedulers.sizing": "max"}. '
            "On the command line: --arm schedulers.sizing=max."
        )
    arms = [dict(flat(arm)) for arm in arms]
    if clashes := [key for arm in arms for key in arm if key in varied]:
        raise InputError(f"An arm cannot set {clashes[0]}, which is varied across the arms.")
    names = list(given if isinstance(given, Mapping) else map(_arm_name, arms))
    if names:
        _refuse_repeats(ARM, names)
    return _axis(ARM, dict(zip(names, arms, strict=True)))


def _arm_name(arm: Mapping[str, Any]) -> str:
    settings = (f"{key.partition('.')[2] or key}={label_of(value)}" for key, value in arm.items())
    return " ".join(settings) or "unchanged"


def _values(given: Any) -> list[Any]:
    many = isinstance(given, Iterable) and not isinstance(given, str)
    values = islice(given, MAX_RUNS + 1) if many else [given]
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def _seeds(given: Seeds, first: int) -> list[int]:
    seeds = _values(range(first, first + int(given)) if isinstance(given, Integral) else given)
    if not seeds or not all(isinstance(seed, int) for seed in seeds):
        raise InputError(f"seeds should be a count from 1 or whole numbers, not {given!r}.")
    _refuse_repeats("seed", seeds)
    return seeds


def _refuse_repeats(key: str, labels: list[Any], advice: str = "") -> None:
    label, count = Counter(labels).most_common(1)[0]
    if count > 1:
        raise InputError(f"{key} has the value {label} twice.{advice}")


def flat(summary: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in summary.items():
        if isinstance(value, Mapping):
            yield from flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
