"""Export to Gambit's strategic-game format, `.nfg`, in its payoff version."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from conflict_sched.errors import InputError
from conflict_sched.folders import write_file
from conflict_sched.game.finite.normal_form import checked


def write_nfg(
    payoffs: Iterable[ArrayLike],
    path: str | PathLike[str],
    *,
    title: str = "",
    players: Sequence[str] | None = None,
    strategies: Sequence[Sequence[str]] | None = None,
) -> None:
    """Write the game that `solve` would take. `strategies` holds a list of names a player.

    Examples:
        >>> conflict_sched.game.write_nfg([[[3, 0], [5, 1]], [[3, 5], [0, 1]]], "dilemma.nfg")
    """
    tables = checked(payoffs)
    shape = tables[0].shape
    if players is None:
        players = [f"Player {player}" for player in range(len(shape))]
    if strategies is None:
        strategies = [list(map(str, range(count))) for count in shape]
    if len(players) != len(shape):
        raise InputError(f"The game has {len(shape)} players, but {len(players)} are named.")
    if (named := tuple(map(len, strategies))) != shape:
        raise InputError(f"The players have {shape} strategies, but {named} are named.")
    # Gambit reads decimals exactly, and its manual promises no exponents.
    values, index = np.unique([table.ravel(order="F") for table in tables], return_inverse=True)
    words = [np.format_float_positional(value, trim="-") for value in values]
    lines = [
        f"NFG 1 R {_quoted(title)} {_listed(players)}",
        f"{{ {' '.join(map(_listed, strategies))} }}\n",
        # A line a profile, with the first player's strategy changing fastest.
        *(" ".join(words[i] for i in row) for row in index.T),
    ]
    write_file(Path(path), "\n".join([*lines, ""]).encode())


def _listed(labels: Iterable[str]) -> str:
    return f"{{ {' '.join(map(_quoted, labels))} }}"


def _quoted(label: str) -> str:
    # Gambit refuses control characters and stray spaces. It can escape a quote but not a
    # backslash, which could swallow the closing quote.
    words = "".join(c if c.isprintable() else " " for c in str(label)).split()
    return '"' + " ".join(words).replace("\\", "/").replace('"', '\\"') + '"'
