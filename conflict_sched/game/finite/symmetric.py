"""A game in which only the number of alike players on each strategy matters, not who they are.

Five alike players with six strategies have 252 such profiles in place of 7,776. A player who is
like no other is a group of one, so every finite game has this form.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import gammaln

from conflict_sched.game.finite.normal_form import Groups


class Lineups:
    """The ways in which some alike players can spread over their strategies."""

    def __init__(self, players: int, strategies: int) -> None:
        #: One row a lineup: the players' strategies, in rising order.
        self.choices = np.array(
            list(combinations_with_replacement(range(strategies), players)), dtype=int
        )
        self.counts = np.array([np.bincount(row, minlength=strategies) for row in self.choices])
        self._orders = np.rint(np.exp(gammaln(players + 1) - gammaln(self.counts + 1).sum(axis=1)))

    def chances(self, mix: np.ndarray) -> np.ndarray:
        """The probability of each lineup when every player draws from `mix`."""
        return self._orders * mix[self.choices].prod(axis=1)


class SymmetricGame:
    """Payoffs to one member of each group, when all members of a group play the same mix.

    `tables[g]` has an axis for the member's own strategy, and then one for each group, which runs
    over the lineups of the member's rivals in that group: `rivals[g][h]`. A point holds the
    groups' mixes end to end, and `spans[g]` is the part of group g.
    """

    def __init__(self, tables: Sequence[np.ndarray], rivals: list[list[Lineups]]) -> None:
        self.rivals = rivals
        self.tables = [_as_losses(table) for table in tables]
        ends = np.cumsum([len(table) for table in tables])
        self.spans = [slice(end - len(table), end) for end, table in zip(ends, tables, strict=True)]
        self.size = int(ends[-1])

    @classmethod
    def of(cls, payoffs: Sequence[np.ndarray], groups: Groups) -> "SymmetricGame":
        """Keep, of full payoff arrays, the entries that differ by more than the players' names."""
        strategies = [payoffs[0].shape[group[0]] for group in groups]
        rivals = rival_lineups([len(group) for group in groups], strategies)
        tables = []
        for g, (member, *_) in enumerate(groups):
            axes = np.ix_(range(strategies[g]), *(range(len(each.choices)) for each in rivals[g]))
            index = {member: axes[0]}
            for group, lineups, axis in zip(groups, rivals[g], axes[1:], strict=True):
                for place, rival in enumerate(player for player in group if player != member):
                    index[rival] = lineups.choices[axis, place]
            tables.append(payoffs[member][tuple(index[player] for player in sorted(index))])
        return cls(tables, rivals)

    def values(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The payoff of every pure strategy, and its slope in the log of every probability."""
        values, slopes = np.empty(self.size), np.empty((self.size, self.size))
        for own, table, rivals in zip(self.spans, self.tables, self.rivals, strict=True):
            chances = [
                each.chances(point[span]) for each, span in zip(rivals, self.spans, strict=True)
            ]
            for h in reversed(range(len(rivals))):
                # The groups after h are already averaged out of `table`.
                by_lineup = table
                for earlier in chances[:h]:
                    by_lineup = earlier @ by_lineup.reshape(len(table), len(earlier), -1)
                weighted = by_lineup.reshape(len(table), -1) * chances[h]
                slopes[own, self.spans[h]] = weighted @ rivals[h].counts
                table = table.reshape(len(table), -1, len(chances[h])) @ chances[h]
            values[own] = table.ravel()
        return values, slopes

    def mixes(self, point: np.ndarray) -> list[np.ndarray]:
        return [point[span] / point[span].sum() for span in self.spans]


def rival_lineups(players: Sequence[int], strategies: Sequence[int]) -> list[list[Lineups]]:
    """For a member of each group, the lineups of its rivals in each group."""
    groups = range(len(players))
    return [[Lineups(players[h] - (g == h), strategies[h]) for h in groups] for g in groups]


def _as_losses(table: np.ndarray) -> np.ndarray:
    """Payoffs from -1 to 0, with 0 for a best response. The equilibria stay the same."""
    losses = table - table.max(axis=0)
    return losses / (-losses.min() or 1.0)
