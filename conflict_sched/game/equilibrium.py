"""What `solve` returns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Equilibrium:
    """A strategy for each player, with the evidence that nobody gains by leaving it."""

    #: For each player, the probability of each of its strategies.
    strategies: tuple[np.ndarray, ...]
    #: Each player's expected payoff.
    payoffs: np.ndarray
    #: The most that each player could gain by changing alone, in the payoffs' own units.
    regrets: np.ndarray
    #: False if the budget ran out. The strategies are then the nearest to an equilibrium seen.
    converged: bool
    #: Every pure equilibrium of the game: a row each, with a strategy's index for each player.
    pure_equilibria: np.ndarray

    @property
    def regret(self) -> float:
        """The largest regret of any player."""
        return float(self.regrets.max())

    def __repr__(self) -> str:
        lines = (f"  player {i}: {mix}, payoff {payoff}" for i, mix, payoff, _ in self._rows())
        return "\n".join([self._headline(), *lines])

    def _repr_html_(self) -> str:
        head = "".join(f"<th>{name}</th>" for name in ("player", "plays", "payoff", "regret"))
        rows = ("".join(f"<td>{cell}</td>" for cell in row) for row in self._rows())
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<p>{self._headline()}</p><table><tr>{head}</tr>{body}</table>"

    def _headline(self) -> str:
        if not self.converged:
            kind = "Not an equilibrium: the budget ran out"
        elif len(self.pure_equilibria):
            kind = f"Pure equilibrium (1 of {len(self.pure_equilibria):,})"
        else:
            kind = "Mixed equilibrium (the game has no pure one)"
        return f"{kind}, regret {self.regret:.3g}"

    def _rows(self) -> list[tuple[int, str, str, str]]:
        return [
            (player, _in_words(mix), f"{self.payoffs[player]:.6g}", f"{self.regrets[player]:.3g}")
            for player, mix in enumerate(self.strategies)
        ]


def _in_words(mix: np.ndarray) -> str:
    return " + ".join(f"strategy {a} ({100 * mix[a]:.4g}%)" for a in np.flatnonzero(mix))
