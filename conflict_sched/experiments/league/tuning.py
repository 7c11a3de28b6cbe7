"""Finds the best simple rules for one scenario."""

import math
from collections.abc import Callable, Sequence
from typing import Any

_COARSE = (
    "max",
    "fraction:0.5",
    *(f"cap:{size}" for size in (8, 16, 32, 64, 128, 256, 512, 2048)),
    *(f"root:{seconds}" for seconds in (0.25, 1, 4, 16, 64)),
    *(f"free:{share}" for share in (0.03, 0.06, 0.12, 0.25, 0.5)),
    *(f"patient:{share}" for share in (0.12, 0.25, 0.5, 1)),
)
_FAMILIES = ("cap:", "root:", "free:", "patient:")
_KEPT, _ROUNDS = 3, 4
_FAR_BEHIND, _SMALL_SCORE = 1.5, 10.0


Rank = tuple[float, float]


class Heats:
    """Ranks rules on the tuning seeds. One that is far behind on the first runs on no other.

    `ranks` gives, for each rule on some seeds, the jobs that it left out and its mean score.
    """

    def __init__(
        self, ranks: Callable[[Sequence[str], list[int]], list[Rank]], seeds: list[int]
    ) -> None:
        self._ranks, self._seeds, self._best = ranks, seeds, math.inf

    def __call__(self, rules: Sequence[str]) -> list[Rank]:
        first = dict(zip(rules, self._ranks(rules, self._seeds[:1]), strict=True))
        whole = (score for left_out, score in first.values() if not left_out)
        self._best = min([self._best, *whole])
        # A lead in a small count, of missed deadlines say, may be luck at any ratio.
        limit = _FAR_BEHIND * max(self._best, _SMALL_SCORE)
        close = [rule for rule in rules if first[rule][1] <= limit]
        full = dict(zip(close, self._ranks(close, self._seeds), strict=True))
        return [full.get(rule, (math.inf, first[rule][1])) for rule in rules]


def best_rules(costs: Callable[[Sequence[str]], list[Any]]) -> list[str]:
    """The finalists, best first. `costs` gives something to sort each rule by.

    The three cheapest are often one rule under three numbers, and fail together on other jobs. So
    the best of each other family goes with them.
    """
    known = _explore(costs, _COARSE, _neighbours)
    leaders = (next(rule for rule in known if rule.startswith(name)) for name in _FAMILIES)
    return sorted({*known[:_KEPT], *leaders}, key=known.index)


def search(
    costs: Callable[[Sequence[str]], list[Any]],
    coarse: Sequence[str],
    neighbours: Callable[[str], list[str]],
) -> list[str]:
    """The three cheapest that are found from a coarse grid, best first."""
    return _explore(costs, coarse, neighbours)[:_KEPT]


def _explore(
    costs: Callable[[Sequence[str]], list[Any]],
    coarse: Sequence[str],
    neighbours: Callable[[str], list[str]],
) -> list[str]:
    """All that were tried, best first.

    A coarse grid would flatter the policy that they are set against. So the search goes on around
    the leaders, and again around the winner for as long as that changes, even beyond the grid.
    """
    known = dict(zip(coarse, costs(coarse), strict=True))
    for turn in range(_ROUNDS):
        leaders = sorted(known, key=known.__getitem__)[: 1 if turn else _KEPT]
        near = sorted({other for rule in leaders for other in neighbours(rule)} - set(known))
        known |= zip(near, costs(near), strict=True)
        if min(known, key=known.__getitem__) == leaders[0]:
            break
    return sorted(known, key=known.__getitem__)


def _neighbours(rule: str) -> list[str]:
    """The rule with its number moved by up to three steps of 19% each way."""
    name, _, number = rule.partition(":")
    values = [float(number) * 2 ** (step / 4) for step in range(-3, 4)] if number else []
    if name == "cap":
        return [f"cap:{round(value)}" for value in values]
    return [f"{name}:{value:.3g}" for value in values if name == "root" or value <= 1]
