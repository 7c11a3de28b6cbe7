"""Warns once of each key that has no effect in some runs of a batch, and says in which."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from conflict_sched.experiments.batch.grid import ARM, flat, label_of
from conflict_sched.scenario.effects import changed_keys, idle_keys, idle_sentence
from conflict_sched.scenario.loading import Scenario

_MOST_NAMED = 4
#: A run's varied keys, with the names of their values.
Labels = Mapping[str, Any]


class IdleKeys:
    def __init__(self, scenario: Scenario) -> None:
        #: The keys that count until an arm overrides what they need.
        self._working = set(changed_keys(scenario)) - set(idle_keys(scenario))
        self._told: set[str] = set()

    def warn(self, variants: Iterable[Scenario], labels: Sequence[Labels]) -> None:
        runs: dict[tuple[str, str], set[int]] = defaultdict(set)
        for position, variant in enumerate(variants):
            for key, need in idle_keys(variant).items():
                if key not in self._told:
                    runs[key, need].add(position)
        for (key, need), positions in runs.items():
            self._told.add(key)
            is_general = len(positions) == len(labels) and key not in self._working
            where = "" if is_general else _where(list(map(_names, labels)), positions, key)
            warnings.warn(idle_sentence(key, need, where), stacklevel=1)


def _names(labels: Labels) -> dict[str, str]:
    return {key: label_of(value) for key, value in flat(labels) if key != "seed"}


def _where(runs: list[dict[str, str]], positions: set[int], idle: str) -> str:
    """The runs at these positions, by as few keys as tell them from the others."""
    ours = [runs[position] for position in sorted(positions)]
    others = [run for position, run in enumerate(runs) if position not in positions]

    def values(some: list[dict[str, str]], keys: list[str]) -> dict[tuple[Any, ...], None]:
        return dict.fromkeys(tuple(map(run.get, keys)) for run in some)

    # The idle key itself is the last resort, as it is the others that make it idle.
    keys = list(dict.fromkeys(key for run in runs for key in run))
    for key in [idle, *reversed(keys)]:
        fewer = [one for one in keys if one != key]
        if fewer and not values(ours, fewer).keys() & values(others, fewer).keys():
            keys = fewer
    if not keys:
        return ""
    names = [_name(keys, one) for one in values(ours, keys)]
    more = f" or {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return f" in the arm {' or '.join(names[:_MOST_NAMED])}{more}"


def _name(keys: list[str], values: tuple[Any, ...]) -> str:
    """As the tables call it, if it has a name, and otherwise as `--arm` would set it."""
    given = [(key, value) for key, value in zip(keys, values, strict=True) if value is not None]
    parts = (value if key == ARM else f"{key}={value}" for key, value in given)
    return f'"{", ".join(parts) or "unchanged"}"'
