"""Finds the best simple rules for one scenario."""

from collections.abc import Callable, Sequence
from typing import Any

_COARSE = (
    "max",
    "fraction:0.5",
    *(f"cap:{size}" for size in (8, 16, 32, 64, 128, 256, 512, 2048)),
    *(f"root:{seconds}" for seconds in (0.25, 1, 4, 16, 64)),
    *(f"free:{share}" for share in (0.03, 0.06, 0.12, 0.25, 0.5)),
)
_KEPT, _ROUNDS = 3, 4


def best_rules(costs: Callable[[Sequence[str]], list[Any]]) -> list[str]:
    """The three cheapest rules, best first. `costs` gives something to sort each rule by."""
    return search(costs, _COARSE, _neighbours)


def search(
    costs: Callable[[Sequence[str]], list[Any]],
    coarse: Sequence[str],
    neighbours: Callable[[str], list[str]],
) -> list[str]:
    """The three cheapest that are found from a coarse grid, best first.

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
    return sorted(known, key=known.__getitem__)[:_KEPT]


def _neighbours(rule: str) -> list[str]:
    """The rule with its number moved by up to three steps of 19% each way."""
    name, _, number = rule.partition(":")
    values = [float(number) * 2 ** (step / 4) for step in range(-3, 4)] if number else []
    if name == "cap":
        return [f"cap:{round(value)}" for value in values]
    return [f"{name}:{value:.3g}" for value in values if name == "root" or value <= 1]
