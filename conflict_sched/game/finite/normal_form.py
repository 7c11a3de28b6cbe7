"""A finite game as users give it: one payoff array a player, with one axis a player.

Regret is computed here from those arrays alone, so that it checks the solvers and shares nothing
with them.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from conflict_sched.errors import InputError

MAX_PAYOFFS = 100_000_000
MAX_PLAYERS = 32
MAX_MAGNITUDE = 1e300  # sums and differences of payoffs must not overflow

#: The players, split into groups whose members can swap places without changing the game.
Groups = tuple[tuple[int, ...], ...]


def checked(payoffs: Iterable[ArrayLike]) -> list[np.ndarray]:
    """The payoffs as float arrays, or an error that says what is wrong with them."""
    if not np.iterable(payoffs):
        raise InputError("The payoffs should be a list with one array for each player.")
    arrays = [_numbers(table, player) for player, table in enumerate(payoffs)]
    if not 1 <= len(arrays) <= MAX_PLAYERS:
        raise InputError(f"A game needs 1 to {MAX_PLAYERS} payoff arrays, not {len(arrays)}.")
    for player, table in enumerate(arrays):
        if table.ndim != len(arrays):
            raise InputError(
                f"payoffs[{player}] has shape {table.shape}. Give one array for each player, with "
                f"one axis for each player: {len(arrays)} arrays need {len(arrays)} axes each."
            )
        if table.shape != arrays[0].shape:
            raise InputError(
                f"payoffs[{player}] has shape {table.shape}, but payoffs[0] has {arrays[0].shape}. "
                "In every array, axis i runs over the strategies of player i."
            )
    if 0 in arrays[0].shape:
        raise InputError(f"Player {arrays[0].shape.index(0)} has no strategy.")
    check_size(arrays[0].size * len(arrays))
    for player, table in enumerate(arrays):
        _check_finite(table, player)
    return [table.astype(float, copy=False) for table in arrays]


def check_size(payoffs: int) -> None:
    if payoffs > MAX_PAYOFFS:
        raise InputError(f"The game has {payoffs:,} payoffs. The limit is {MAX_PAYOFFS:,}.")


def _numbers(table: ArrayLike, player: int) -> np.ndarray:
    try:
        array = np.asarray(table)
        if array.dtype.kind in "biuf":
            return array
        if array.dtype.kind == "O":  # fractions, decimals and very large integers
            return array.astype(float)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"payoffs[{player}] is not a rectangular array of real numbers.")


def _check_finite(table: np.ndarray, player: int) -> None:
    usable = np.abs(table) <= np.float64(MAX_MAGNITUDE)
    if not usable.all():
        where = tuple(map(int, np.unravel_index(usable.argmin(), table.shape)))
        value = "NaN" if np.isnan(table[where]) else table[where]
        raise InputError(
            f"payoffs[{player}] is {value} at {where}. "
            f"Payoffs must be finite, and at most {MAX_MAGNITUDE:g} in size."
        )


def alike_players(payoffs: Sequence[np.ndarray]) -> Groups:
    """Find the groups. Two swaps that share a player imply the third, so one test a group does."""
    groups: list[list[int]] = []
    for player in range(len(payoffs)):
        for group in groups:
            if _can_swap(payoffs, group[0], player):
                group.append(player)
                break
        else:
            groups.append([player])
    return tuple(map(tuple, groups))


def _can_swap(payoffs: Sequence[np.ndarray], one: int, other: int) -> bool:
    partner = {one: other, other: one}
    return all(
        np.array_equal(table.swapaxes(one, other), payoffs[partner.get(player, player)])
        for player, table in enumerate(payoffs)
    )


def pure_equilibria(payoffs: Sequence[np.ndarray]) -> np.ndarray:
    """Every profile in which nobody gains by a change: one row each, in lexicographic order."""
    stable = np.ones(payoffs[0].shape, dtype=bool)
    for player, table in enumerate(payoffs):
        stable &= table == table.max(axis=player, keepdims=True)
    return np.argwhere(stable)


def expected_payoffs(payoffs: Sequence[np.ndarray], strategies: Sequence[np.ndarray]) -> np.ndarray:
    return np.array(
        [_against(table, i, strategies) @ strategies[i] for i, table in enumerate(payoffs)]
    )


def regrets(payoffs: Sequence[np.ndarray], strategies: Sequence[np.ndarray]) -> np.ndarray:
    """The most that each player could gain by changing its own strategy alone."""
    gains = []
    for player, table in enumerate(payoffs):
        # Taking out what the player cannot affect keeps a large offset from drowning the rest.
        values = _against(table - table.max(axis=player, keepdims=True), player, strategies)
        gains.append((values.max() - values) @ strategies[player])
    return np.array(gains)


def _against(table: np.ndarray, player: int, strategies: Sequence[np.ndarray]) -> np.ndarray:
    """What each pure strategy of `player` pays against the others' mixed ones."""
    for other in reversed(range(len(strategies))):
        if other != player:
            table = np.tensordot(table, strategies[other], axes=(other, 0))
    return table
