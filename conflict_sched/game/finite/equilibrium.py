"""What `solve` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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

    def plot(self) -> "Figure":
        """A bar for each player, divided among the strategies that it plays."""
        from conflict_sched.plotting import COLOURS, figure

        players = range(len(self.strategies))
        fig, (axes,) = figure(size=(6.4, 1.4 + 0.45 * len(players)))
        for player, mix in enumerate(self.strategies):
            used = np.flatnonzero(mix)
            shares, colours = mix[used], np.take(COLOURS[:6], used, mode="wrap")
            bars = axes.barh(player, shares, left=shares.cumsum() - shares, color=colours, ec="w")
            names = [f"{a}" if mix[a] > 0.03 else "" for a in used]
            axes.bar_label(bars, names, label_type="center", color="w", weight="bold")
        axes.set_yticks(players, [f"player {player}" for player in players])
        axes.set(xlim=(0, 1), xlabel="probability of each numbered strategy")
        axes.set_title(self._headline(), fontsize="medium")
        axes.invert_yaxis()
        return fig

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
