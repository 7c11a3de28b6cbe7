"""Which points of a grid are set against each other, and what their paired seeds show."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conflict_sched.errors import InputError, suggestion
from conflict_sched.experiments.batch.statistics import (
    left_out_of,
    means,
    ratio_interval,
)
from conflict_sched.game.student import interval

Within = str | Iterable[str] | None

#: These tables and keys set the problem, and the others a way to solve it. Two ways to solve
#: different problems say nothing about each other.
_CONDITIONS = ("workload", "cluster", "failures", "schedulers.count")
_HIGHER_IS_BETTER = ("utilisation", "utility", "jain_")


@dataclass(frozen=True, eq=False)
class Pairing:
    """A grid's points in groups. Each group has all the arms, and one of them is the baseline."""

    #: A row for each combination of the varied keys' values, in the grid's order.
    points: pd.DataFrame
    #: The keys whose values make a group, and those whose values make an arm.
    within: tuple[str, ...]
    compared: tuple[str, ...]
    #: The baseline's name, as in `arms`.
    baseline: str

    @classmethod
    def of(
        cls, points: pd.DataFrame, baseline: str | None, within: Within, usual: Sequence[str] = ()
    ) -> "Pairing":
        """Without `within`, the groups follow from the baseline's name, the keys, or `usual`."""
        keys = telling_keys(points)
        if not keys:
            raise InputError("No key is varied, so there is nothing to compare.")
        if within is None:
            choices = [_default_groups(keys, usual)]
            # The name of a whole point is the baseline of all. One key's value is that of the
            # points that differ from it in that key alone.
            others: list[tuple[str, ...]] = [tuple(k for k in keys if k != one) for one in keys]
            choices += [] if baseline is None else [(), *others]
        else:
            named = [find_key(key, list(points)) for key in listed(within)]
            choices = [tuple(key for key in keys if key in named and points[key].nunique() > 1)]
            if len(choices[0]) == len(keys):
                raise InputError(f"Within each {', '.join(keys)}, nothing is left to compare.")
        fitting = []
        for groups in dict.fromkeys(choices):
            compared = tuple(key for key in keys if key not in groups)
            if (name := _find_arm(points[list(compared)], baseline)) is not None:
                fitting.append(cls(points, groups, compared, name))
        if not fitting:
            arms = dict.fromkeys(names(points[[key for key in keys if key not in choices[0]]]))
            raise InputError(f"{baseline!r} is not an arm. {suggestion(str(baseline), arms)}")
        if len(fitting) > 1 and fitting[0].within != choices[0]:
            holders = " and ".join(one.compared[0] for one in fitting)
            raise InputError(f"{baseline!r} is a value of {holders}. Say which keys are `within`.")
        return fitting[0]

    @property
    def arms(self) -> list[str]:
        """The arm of each point."""
        return names(self.points[list(self.compared)])

    @property
    def groups(self) -> NDArray[np.intp]:
        """The group of each point, numbered in the order in which they first appear."""
        return numbered(self.points, self.within)

    @property
    def bases(self) -> NDArray[np.intp]:
        """For each point, the position of its group's baseline."""
        groups, rows = self.groups, np.flatnonzero(np.array(self.arms) == self.baseline)
        by_group = np.empty(groups.max() + 1, np.intp)
        by_group[groups[rows]] = rows
        return by_group[groups]

    @property
    def order(self) -> NDArray[np.intp]:
        """The positions of the points, group after group."""
        return np.argsort(self.groups, kind="stable")

    def samples(self, results: pd.DataFrame, metric: str) -> NDArray[np.float64]:
        """A row for each point and a column for each seed."""
        rows, seeds = numbered(results, list(self.points)), numbered(results, ["seed"])
        samples = np.full((len(self.points), seeds.max() + 1), np.nan)
        samples[rows, seeds] = results[metric].to_numpy(np.float64)
        return samples

    def table(self, results: pd.DataFrame, metric: str) -> pd.DataFrame:
        """Each point's mean, and how it differs from its baseline on the seeds that both ended."""
        table = means(results, list(self.points), metric)
        samples = self.samples(results, metric)
        ended = ~np.isnan(self.samples(results, "unfinished_jobs"))
        bases, figures = self.bases, []
        pairs = ended & ended[bases]
        for ours, theirs, both in zip(samples, samples[bases], pairs, strict=True):
            ratio = np.array(ratio_interval(ours[both], theirs[both]))
            figures.append((*interval(ours[both] - theirs[both]), *(ratio - 1)))
        ends = ("", "_low", "_high")
        table[[name + end for name in ("difference", "change") for end in ends]] = figures
        index = pd.Index(names(self.points[telling_keys(self.points)]), name="name")
        table = table.set_axis(index)
        return table.assign(baseline=index[bases], pairs=pairs.sum(axis=1))

    def best(self, table: pd.DataFrame, metric: str, end: str) -> NDArray[np.bool_]:
        """Which rows of `table` have the "lowest" or "highest" mean of their group.

        An arm cannot win by giving up on slow jobs, so it must also leave the fewest unfinished.
        """
        score = table["mean"] if end == "lowest" else -table["mean"]
        if skips_unfinished(metric):
            dropped = table[left_out_of(metric)].where(score.notna())
            score = score.where(dropped == dropped.groupby(self.groups).transform("min"))
        return (score == score.groupby(self.groups).transform("min")).to_numpy()


def skips_unfinished(metric: str) -> bool:
    """Whether leaving jobs unfinished could flatter the figure."""
    return metric != "missed_deadlines" and not metric.startswith("unfinished_")


def better_end(metric: str) -> str:
    is_gain = metric.startswith("finished_") or any(word in metric for word in _HIGHER_IS_BETTER)
    return "highest" if is_gain else "lowest"


def telling_keys(points: pd.DataFrame) -> list[str]:
    """The keys that have more than one value, or all if none has."""
    return [key for key in points if points[key].nunique() > 1] or list(points)


def find_key(name: str, varied: Sequence[str]) -> str:
    """The varied key of that name. Its last part will do, if no other key ends alike."""
    found = [key for key in varied if key.endswith(f".{name}")]
    if name not in varied and len(found) != 1:
        hint = suggestion(str(name), varied) if varied else "No key is varied."
        raise InputError(f"{name!r} is not a varied key. {hint}")
    return name if name in varied else found[0]


def listed(within: str | Iterable[str]) -> tuple[str, ...]:
    return (
        tuple(within) if isinstance(within, Iterable) and not isinstance(within, str) else (within,)
    )


def names(values: pd.DataFrame) -> list[str]:
    return [", ".join(row) for row in values.astype(str).itertuples(index=False)]


def numbered(table: pd.DataFrame, keys: Sequence[str]) -> NDArray[np.intp]:
    """For each row, which combination of the keys' values it has, in order of appearance."""
    if not keys:
        return np.zeros(len(table), np.intp)
    return table.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy(np.intp)


def _default_groups(keys: list[str], usual: Sequence[str]) -> tuple[str, ...]:
    conditions = [key for key in keys if {key, key.partition(".")[0]} & set(_CONDITIONS)]
    for choice in (conditions, usual):
        groups = tuple(key for key in keys if key in choice)
        if 0 < len(groups) < len(keys):
            return groups
    return ()


def _find_arm(values: pd.DataFrame, name: str | None) -> str | None:
    arms = names(values)
    if name is None or name in arms:
        return arms[0] if name is None else name
    # Among fractions, a 2 that the user gave has become 2.0.
    with suppress(ValueError):
        only: Any = values.squeeze(axis="columns")
        if only.ndim == 1 and only.dtype.kind in "if":
            return arms[only.tolist().index(float(name))]
    return None
