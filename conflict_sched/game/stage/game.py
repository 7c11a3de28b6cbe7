"""The stage game as an object to build, inspect, plot and solve."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from conflict_sched.errors import InputError, suggestion
from conflict_sched.game.stage import reading
from conflict_sched.game.stage.cost import offer_room
from conflict_sched.game.stage.curves import HORIZONS
from conflict_sched.game.stage.player import Player, check_count, check_number
from conflict_sched.game.stage.state import Participant, Stage, StageRules, empty_stage
from conflict_sched.scenario.tables.simulation import LONGEST_DELAY

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Profile = Sequence[int]
MAX_PLAYERS = 256
MAX_PAYOFFS = 2_000_000
_CHOICES = {
    "tasks": ("split", "pull"),
    "release": ("job", "container"),
    "detect": ("fit", "sequence"),
    "accept": ("incremental", "all-or-nothing"),
}


@dataclass(frozen=True)
class StageSolution:
    containers: tuple[int, ...]
    costs: tuple[float, ...]
    #: The most that any player could save by changing its size alone, as a share of its cost.
    regret: float
    #: Best responses did not settle, and this is the profile of least regret that they reached.
    cycle: bool


class StageGame:
    """Schedulers that size one job each on the same snapshot. `nash` solves this very game.

    `free` is what each machine has free: a row of resources, or a single number. `releases` lists
    what running jobs will give back, as (seconds from now, amount of each resource). `dispersion`
    is the standard deviation of a job's task durations over their mean. `history` is the seconds
    over which the players' arrival rates were seen. The cell's capacity is what is free plus the
    releases. The other arguments mean what they do in a scenario.

    A profile is a number of containers for each player. Players are counted from 0.
    """

    def __init__(
        self,
        free: ArrayLike,
        players: Iterable[Player],
        *,
        toll: float = 0.0,
        releases: Iterable[tuple[float, ArrayLike]] = (),
        dispersion: float = 0.0,
        history: float = 3600.0,
        tasks: str = "split",
        release: str = "job",
        patience: int = 50,
        detect: str = "fit",
        accept: str = "incremental",
    ) -> None:
        machines = _machines(free)
        self.players = _players(players, machines.shape[1])
        for name, value in zip(_CHOICES, (tasks, release, detect, accept), strict=True):
            if value not in _CHOICES[name]:
                raise InputError(f"{name} is {value!r}. {suggestion(str(value), _CHOICES[name])}")
        check_number("toll", toll)
        check_number("dispersion", dispersion)
        check_number("history", history)
        check_count("patience", patience, 0, 10**9)
        rules = StageRules(
            toll=float(toll),
            pull=tasks == "pull",
            release_early=release == "container",
            longest_wait=patience * LONGEST_DELAY,
            all_or_nothing=accept == "all-or-nothing",
        )
        count, resources = machines.shape
        stage = empty_stage(len(self.players), resources, count, rules, detect == "sequence")
        stage.players, stage.dispersion = len(self.players), float(dispersion)
        stage.history, stage.elapsed, stage.spread = history, history, rules.doubt
        _fill_cell(stage, machines, releases)
        _fill_participants(stage, self.players, machines.sum(axis=0))
        self._stage = stage
        self._ask(reading.PREPARE)

    def __repr__(self) -> str:
        players = "".join(f"\n  {index}: {player}" for index, player in enumerate(self.players))
        return f"StageGame on {self._stage.sample.count:,} machines, between{players}"

    def sizes(self, player: int) -> list[int]:
        """The sizes worth playing, smallest first: ceil(tasks / waves) for each number of waves."""
        chosen = self.players[self._index(player)]
        if chosen.containers is not None:
            return [int(chosen.containers)]
        return reading.sizes_of(int(chosen.tasks))

    def conflicts(self, profile: Profile) -> NDArray[np.float64]:
        """The claims that each player expects to lose at its first attempt."""
        self._play(profile)
        return np.array([self._ask(reading.CONFLICTS, p, int(k)) for p, k in enumerate(profile)])

    def costs(self, profile: Profile) -> NDArray[np.float64]:
        self._play(profile)
        return np.array([self._ask(reading.COST, p, int(k)) for p, k in enumerate(profile)])

    def cost_curve(self, player: int, profile: Profile | None = None) -> pd.DataFrame:
        """A row for each of a player's sizes, against the others' in `profile` or the solution.

        The columns are the `cost`, the expected `conflicts`, and each term of the cost.
        """
        index = self._index(player)
        self._play(self.solve().containers if profile is None else profile)
        if (fixed := self.players[index].containers) is not None:
            self._stage.participants[index].size = int(fixed)
        return reading.cost_curve(self._stage, index)

    def best_response(self, player: int, profile: Profile) -> int:
        """A player's cheapest size against the others in `profile`; among equals, the smallest."""
        fixed = self.players[self._index(player)].containers
        self._play(profile)
        return int(self._ask(reading.RESPONSE, player) if fixed is None else fixed)

    def regret(self, profile: Profile) -> float:
        """The most that a player could save by changing its size alone, as a share of its cost."""
        self._play(profile)
        return self._ask(reading.REGRET)

    def solve(self) -> StageSolution:
        """A pure equilibrium, by iterated best response."""
        self._ask(reading.SOLVE)
        stage = self._stage
        profile = tuple(participant.size for participant in stage.participants)
        return StageSolution(
            profile, tuple(self.costs(profile).tolist()), stage.regret, stage.cycle
        )

    def payoffs(self) -> list[NDArray[np.float64]]:
        """Minus each player's cost at every profile of `sizes`, as `game.solve` takes them."""
        sizes = [self.sizes(player) for player in range(len(self.players))]
        shape = [len(own) for own in sizes]
        if math.prod(shape) * len(shape) > MAX_PAYOFFS or len(shape) > 32:
            raise InputError(
                f"This game has too many payoffs to list: {len(shape)} players and "
                f"{math.prod(shape):,} profiles. Use solve(), or fewer players or tasks."
            )
        table = np.empty([*shape, len(shape)])
        for index in np.ndindex(*shape):
            table[index] = -self.costs([own[i] for own, i in zip(sizes, index, strict=True)])
        return list(np.moveaxis(table, -1, 0))

    def plot(self, profile: Profile | None = None) -> "Figure":
        """Each player's cost and conflicts by size, with `profile` or else the solution marked.

        Two players also get their best responses to each other, which cross at an equilibrium.
        """
        from conflict_sched.game.stage.plot import plot_curves

        profile = self.solve().containers if profile is None else profile
        names = [p.name or f"player {index}" for index, p in enumerate(self.players)]
        curves = [self.cost_curve(player, profile) for player in range(len(names))]
        played = {"cost": self.costs(profile), "conflicts": self.conflicts(profile)}
        responses = None
        if len(names) == 2:
            first = {k: self.best_response(0, (profile[0], k)) for k in self.sizes(1)}
            responses = first, {k: self.best_response(1, (k, profile[1])) for k in self.sizes(0)}
        return plot_curves(names, curves, pd.DataFrame(played, list(profile)), responses)

    def _index(self, player: int) -> int:
        check_count("player", player, 0, len(self.players) - 1)
        return int(player)

    def _play(self, profile: Profile) -> None:
        if np.shape(profile) != (len(self.players),):
            raise InputError(f"A profile must list {len(self.players)} sizes, one for each player.")
        for index, (participant, size) in enumerate(
            zip(self._stage.participants, profile, strict=True)
        ):
            check_count(f"The size of player {index}", size, 1, participant.tasks)
            participant.size = int(size)

    def _ask(self, question: int, player: int = 0, size: int = 0) -> float:
        if question == reading.SOLVE:
            for participant, chosen in zip(self._stage.participants, self.players, strict=True):
                participant.size = int(chosen.containers or chosen.tasks)
        return reading.ask(self._stage, question, player, size)


def _amounts(name: str, values: Any) -> NDArray[np.float64]:
    try:
        amounts = np.array(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers, in rows of equal length.") from None
    if not (np.isfinite(amounts) & (amounts >= 0)).all():
        raise InputError(f"{name} has a negative or non-finite number.")
    return amounts


def _machines(free: ArrayLike) -> NDArray[np.float64]:
    machines = _amounts("free", free)
    if machines.ndim not in (1, 2) or machines.size == 0:
        raise InputError("free must have a number, or a row of resources, for each machine.")
    return machines.reshape(len(machines), -1)


def _players(given: Iterable[Player], resources: int) -> tuple[Player, ...]:
    players = tuple(given) if isinstance(given, Iterable) else ()
    if not 1 <= len(players) <= MAX_PLAYERS or not all(isinstance(p, Player) for p in players):
        raise InputError(f"players must be a list of 1 to {MAX_PLAYERS} Player objects.")
    for index, player in enumerate(players):
        if np.size(player.shape) != resources:
            raise InputError(
                f"The shape of player {index} has {np.size(player.shape)} resources, "
                f"but free has {resources}."
            )
    return players


def _fill_cell(
    stage: Stage, machines: NDArray[np.float64], releases: Iterable[tuple[float, ArrayLike]]
) -> None:
    sample, total = stage.sample, machines.sum(axis=0)
    sample.free[:], sample.count, sample.weight = machines.T, len(machines), 1.0
    for release in releases:
        if not isinstance(release, Sequence) or len(release) != 2:
            raise InputError(f"A release must be (seconds, amount), not {release!r}.")
        check_number("The time of a release", release[0])
        amount = _amounts("The amount of a release", release[1]).ravel()
        if amount.size != total.size:
            raise InputError(f"A release has {amount.size} resources, but free has {total.size}.")
        stage.released[:, release[0] < HORIZONS] += amount[:, None]


def _fill_participants(stage: Stage, players: Sequence[Player], free: NDArray[np.float64]) -> None:
    for participant, player in zip(stage.participants, players, strict=False):
        _fill_participant(participant, player)
    work = [p.arrival_rate * p.tasks * p.duration for p in players]
    load = work @ np.array([p.shape for p in players])
    for resource, row in enumerate(zip(free + stage.released[:, -1], free, load, strict=True)):
        offer_room(stage, resource, *row)
    allowed = [p.deadline for p in players if p.deadline is not None and p.deadline > 0]
    stage.miss = stage.rules.miss * (geometric_mean(allowed) if allowed else 0.0)


def _fill_participant(participant: Participant, player: Player) -> None:
    participant.tasks, participant.duration, participant.queue = (
        int(player.tasks),
        player.duration,
        player.queue,
    )
    participant.job_time, participant.container_time = player.job_time, player.container_time
    participant.slack = math.nan if player.deadline is None else player.deadline
    participant.size, participant.fixed = (
        int(player.containers or player.tasks),
        player.containers is not None,
    )
    participant.arrival_rate = player.arrival_rate
    participant.contest.own.shape[:] = player.shape
