"""What one scheduler gains by switching alone, and the search for its best switch in a family."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from conflict_sched.game.empirical.table import Run, Simulator
from conflict_sched.seeds import generator

_SEEDS_TO_FIT_A_SLOPE = 20
_GRID, _REFINEMENTS = 7, 2


class Family(NamedTuple):
    """Rules that differ in one positive number."""

    low: float
    high: float
    #: From a number to the index of its rule, through `Simulator.add`.
    strategy: Callable[[float], int]


class Switch(NamedTuple):
    scheduler: int
    strategy: int


class Switches:
    """Switches from one profile, in which each scheduler draws its rule from its row of `mixes`."""

    def __init__(self, simulator: Simulator, mixes: np.ndarray, toll: float) -> None:
        self._simulator, self._mixes, self._toll = simulator, mixes, toll
        players = simulator.players
        first: dict[tuple[int, bytes], int] = {}
        for i, mix in enumerate(mixes):
            first.setdefault((players.group_of[i], mix.tobytes()), i)
        #: One scheduler for each way in which members of a group play.
        self.movers = list(first.values())

    def listed(self) -> list[Switch]:
        return [Switch(i, int(a)) for i in self.movers for a in np.flatnonzero(self._mixes[i] < 1)]

    def runs(self, seeds: Sequence[int], switch: Switch | None = None) -> list[Run]:
        def profile(seed: int) -> tuple[int, ...]:
            rng = generator(seed, "mixed strategies")
            drawn = [int(rng.choice(len(mix), p=mix)) for mix in self._mixes]
            if switch:
                drawn[switch.scheduler] = switch.strategy
            return tuple(drawn)

        return [Run(profile(seed), seed, self._toll) for seed in seeds]

    def simulate(self, switches: Sequence[Switch], seeds: Sequence[int]) -> None:
        """In one batch, so that all workers have work. `gains` then finds its runs done."""
        self._simulator([run for one in (None, *switches) for run in self.runs(seeds, one)])

    def gains(self, switch: Switch, seeds: Sequence[int]) -> tuple[np.ndarray, float]:
        """On each seed, with nothing else changed. Also the mean change in its unfinished jobs."""
        players, mixes, i = self._simulator.players, self._mixes, switch.scheduler

        def own(strategy: int) -> np.ndarray:
            outcomes = self._simulator(self.runs(seeds, Switch(i, strategy)))
            return np.array(
                [(one.costs(self._toll)[i], one.unfinished_jobs[i]) for one in outcomes]
            )

        after = own(switch.strategy)
        changes = sum(mixes[i, a] * (own(int(a)) - after) for a in np.flatnonzero(mixes[i]))
        gains, finished = np.transpose(changes)
        played = np.array([one.costs(self._toll) for one in self._simulator(self.runs(seeds))])
        peers = [j for j in players.groups[players.group_of[i]] if (mixes[j] == mixes[i]).all()]
        luck = played[:, i] - played[:, peers].mean(axis=1)
        return _calmed(gains, luck), float(0.0 - finished.mean())

    def changes_nothing(self, switch: Switch, seeds: Sequence[int]) -> bool:
        """Whether every scheduler's sizes and times are exactly as without it, on every seed."""
        before, after = (self._simulator(self.runs(seeds, one)) for one in (None, switch))
        return np.array_equal(before, after)

    def best_in(self, family: Family, mover: int, seeds: Sequence[int]) -> Switch:
        """Over a geometric grid, and then at ever smaller steps on both sides of the best.

        A rule that decides as the mover's own does is no switch, and ranks below any that loses.
        """
        values = np.geomspace(family.low, family.high, _GRID).tolist()
        step, found = values[1] / values[0], dict[float, tuple[bool, float]]()
        for _ in range(_REFINEMENTS + 1):
            switches = [Switch(mover, family.strategy(value)) for value in values]
            self.simulate(switches, seeds)
            for value, switch in zip(values, switches, strict=True):
                gain = self.gains(switch, seeds)[0].mean()
                found[value] = not self.changes_nothing(switch, seeds), gain
            best, step = max(found, key=found.__getitem__), step**0.5
            values = [one for one in (best / step, best * step) if family.low <= one <= family.high]
        return Switch(mover, family.strategy(best))


def _calmed(gains: np.ndarray, luck: np.ndarray) -> np.ndarray:
    """The gains, less what is explained by how the mover fared against its peers before moving.

    That has an expectation of zero. Bad luck in the jobs dealt outlasts the move and is paired away
    already. A job that was stranded by chance does not, and would pass for a large gain.
    """
    if len(gains) < _SEEDS_TO_FIT_A_SLOPE or not luck.var() > 0:
        return gains
    return gains - np.clip(np.cov(gains, luck)[0, 1] / luck.var(ddof=1), 0, 1) * luck
