"""The costs of the empirical game, simulated when they are first asked for.

Alike schedulers are alike only on average: a seed deals them different jobs. The table therefore
holds one cost for each strategy that a group uses, averaged over its members and the seeds.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations_with_replacement, product
from math import comb, prod
from typing import NamedTuple

import numpy as np

from conflict_sched.game.finite.normal_form import Groups
from conflict_sched.seeds import generator

#: A strategy's index for each scheduler. The table keeps them in rising order within a group.
Profile = tuple[int, ...]


class Run(NamedTuple):
    profile: Profile
    seed: int
    toll: float


class SchedulerFigures(NamedTuple):
    """What a run gave each scheduler. Response time is over its finished jobs."""

    mean_response_time: np.ndarray
    mean_containers: np.ndarray
    finished_jobs: np.ndarray
    unfinished_jobs: np.ndarray
    mean_charge: np.ndarray

    def costs(self, toll: float) -> np.ndarray:
        return self.mean_response_time + self.mean_charge + toll * self.mean_containers

    def totals(self) -> "Totals":
        time, containers = np.average(self[:2], axis=1, weights=self.finished_jobs)
        return Totals(time, containers, self.unfinished_jobs.sum())


class Totals(NamedTuple):
    """Over the jobs of all schedulers. Tolls and charges only change hands, and do not count."""

    mean_response_time: float
    mean_containers: float
    unfinished_jobs: float


class Move(NamedTuple):
    """One member of a group changes its strategy."""

    group: int
    old: int
    new: int

    def back(self) -> "Move":
        return Move(self.group, self.new, self.old)


@dataclass(frozen=True)
class Players:
    """Who plays, who is like whom, and what they can play."""

    schedulers: tuple[str, ...]
    groups: Groups
    strategies: tuple[str, ...]

    @cached_property
    def group_of(self) -> dict[int, int]:
        return {member: g for g, group in enumerate(self.groups) for member in group}

    def count(self, strategies: int) -> int:
        """How many profiles differ by more than the names of alike schedulers."""
        return prod(comb(len(group) + strategies - 1, len(group)) for group in self.groups)

    def profiles(self, strategies: Iterable[int]) -> Iterator[Profile]:
        chosen = sorted(strategies)
        lineups = (combinations_with_replacement(chosen, len(group)) for group in self.groups)
        return map(self.joined, product(*lineups))

    def joined(self, lineups: Iterable[Iterable[int]]) -> Profile:
        """The profile in which each group plays its lineup."""
        choices = zip(chain(*self.groups), chain(*map(sorted, lineups)), strict=True)
        return tuple(strategy for _, strategy in sorted(choices))

    def lineups(self, profile: Profile) -> list[list[int]]:
        return [[profile[member] for member in group] for group in self.groups]

    def moves(self, profile: Profile) -> Iterator[Move]:
        for g, lineup in enumerate(self.lineups(profile)):
            for old, new in product(sorted(set(lineup)), range(len(self.strategies))):
                if old != new:
                    yield Move(g, old, new)

    def after(self, profile: Profile, move: Move, times: int = 1) -> Profile:
        lineups = self.lineups(profile)
        first = lineups[move.group].index(move.old)
        lineups[move.group][first : first + times] = [move.new] * times
        return self.joined(lineups)

    def neighbours(self, profile: Profile) -> list[Profile]:
        return [self.after(profile, move) for move in self.moves(profile)]

    def permutation(self, seed: int) -> np.ndarray:
        """Who stands in for each scheduler on this seed: any of its group, with equal chance.

        Otherwise a small edge, such as going first in a tie, would stick to one strategy.
        """
        # The stream's name decides its draws, so stored games need this one to repeat.
        rng, order = generator(seed, "seats"), np.arange(len(self.schedulers))
        for group in self.groups:
            order[list(group)] = rng.permutation(group)
        return order


class Simulator:
    """Remembers runs, and assigns the rules: what goes in and comes out is in profile order."""

    def __init__(
        self,
        players: Players,
        simulate: Callable[[list[Run]], Sequence[SchedulerFigures]],
        heed_toll: Iterable[int] = (),
    ) -> None:
        """`heed_toll` are the strategies that act on the toll. Others' runs serve every toll."""
        self.players = players
        self.runs: dict[Run, SchedulerFigures] = {}
        #: Those of the players' strategies, and then of any that a search has added.
        self.labels = list(players.strategies)
        self._simulate, self._heed_toll = simulate, set(heed_toll)

    def add(self, label: str, heeds_toll: bool = False) -> int:
        """The index of a strategy that one scheduler may try, outside the table."""
        if label not in self.labels:
            self.labels.append(label)
        self._heed_toll |= {self.labels.index(label)} if heeds_toll else set()
        return self.labels.index(label)

    def __call__(self, runs: Sequence[Run]) -> list[SchedulerFigures]:
        orders = {seed: self.players.permutation(seed) for seed in {run.seed for run in runs}}
        permuted = [self._permuted(run, orders[run.seed]) for run in runs]
        if missing := [run for run in dict.fromkeys(permuted) if run not in self.runs]:
            self.runs.update(zip(missing, self._simulate(missing), strict=True))
        return [
            SchedulerFigures(*(field[orders[run.seed]] for field in self.runs[run]))
            for run in permuted
        ]

    def _permuted(self, run: Run, order: np.ndarray) -> Run:
        profile = tuple(run.profile[place] for place in order.argsort())
        return Run(profile, run.seed, 0.0 if self._heed_toll.isdisjoint(profile) else run.toll)


@dataclass
class Entry:
    """What is known of one profile."""

    #: By group and strategy in use, on each seed.
    costs: dict[tuple[int, int], np.ndarray]
    totals: Totals
    #: The largest gain among the moves simulated so far, and how many are still to be.
    regret: float = 0.0
    unexplored: int = 0


class CostTable:
    """The game at one toll, on the search's seeds. It starts with everyone on the same strategy."""

    def __init__(self, simulator: Simulator, seeds: Sequence[int], toll: float) -> None:
        self.players, self.toll = simulator.players, toll
        self.entries: dict[Profile, Entry] = {}
        self._simulator, self._seeds = simulator, seeds
        players = self.players
        uniform = [(a,) * len(players.schedulers) for a in range(len(players.strategies))]
        self._luck = self._measure_luck(uniform)
        self.fill(uniform, len(uniform))

    def fill(self, profiles: Iterable[Profile], limit: int) -> bool:
        """Simulate these, unless the table would then hold more than `limit` profiles."""
        missing = [profile for profile in dict.fromkeys(profiles) if profile not in self.entries]
        if missing and len(self.entries) + len(missing) > limit:
            return False
        for profile, outcomes in zip(missing, self._outcomes(missing), strict=True):
            self._add(profile, outcomes)
        return True

    def gain(self, profile: Profile, move: Move) -> float:
        """What the mover saves. Both profiles must be in the table."""
        before, after = (float(costs.mean()) for costs in self._costs_around(profile, move))
        return before - after if abs(before - after) > 1e-12 * abs(before) else 0.0

    def is_stable(self, profile: Profile) -> bool:
        """No move gains more than its standard error. The seeds cannot say more than that."""

        def error(move: Move) -> float:
            gains = np.subtract(*self._costs_around(profile, move))
            return gains.std() / np.sqrt(max(1, len(gains) - 1))

        return all(self.gain(profile, move) <= error(move) for move in self.players.moves(profile))

    def social_cost(self, profile: Profile) -> float:
        return self.entries[profile].totals.mean_response_time

    def _costs_around(self, profile: Profile, move: Move) -> tuple[np.ndarray, np.ndarray]:
        before, after = self.entries[profile], self.entries[self.players.after(profile, move)]
        return before.costs[move.group, move.old], after.costs[move.group, move.new]

    def _outcomes(self, profiles: Sequence[Profile]) -> list[list[SchedulerFigures]]:
        runs = [Run(profile, seed, self.toll) for profile in profiles for seed in self._seeds]
        outcomes = iter(self._simulator(runs))
        return [[next(outcomes) for _ in self._seeds] for _ in profiles]

    def _costs(self, outcomes: Sequence[SchedulerFigures]) -> np.ndarray:
        """A row a scheduler and a column a seed."""
        return np.transpose([outcome.costs(self.toll) for outcome in outcomes])

    def _measure_luck(self, uniform: Sequence[Profile]) -> np.ndarray:
        """How far each scheduler lies above its group when all play the best common strategy.

        That comes from the jobs it was dealt, and can dwarf what a strategy changes. Its
        expectation is zero, so taking it out of every cost removes noise and adds no bias.
        """
        luck = min(map(self._costs, self._outcomes(uniform)), key=np.mean)
        for group in self.players.groups:
            luck[list(group)] -= luck[list(group)].mean(axis=0)
        return luck

    def _add(self, profile: Profile, outcomes: Sequence[SchedulerFigures]) -> None:
        costs: dict[tuple[int, int], list[np.ndarray]] = {}
        for member, cost in enumerate(self._costs(outcomes) - self._luck):
            costs.setdefault((self.players.group_of[member], profile[member]), []).append(cost)
        entry = self.entries[profile] = Entry(
            {role: np.mean(values, axis=0) for role, values in costs.items()},
            Totals(*np.mean([outcome.totals() for outcome in outcomes], axis=0).tolist()),
        )
        for move in self.players.moves(profile):
            other = self.players.after(profile, move)
            if neighbour := self.entries.get(other):
                entry.regret = max(entry.regret, self.gain(profile, move))
                neighbour.regret = max(neighbour.regret, self.gain(other, move.back()))
                neighbour.unexplored -= 1
            else:
                entry.unexplored += 1
