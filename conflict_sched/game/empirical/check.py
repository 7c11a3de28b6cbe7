"""Measure an equilibrium on seeds that the search never saw.

The search picks whatever its own seeds flatter, so nothing that is reported comes from them. Here
each gain is paired: one scheduler, on one seed, with nothing changed but its own strategy.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from conflict_sched.game.empirical.intervals import skewed_interval
from conflict_sched.game.empirical.search import Candidate
from conflict_sched.game.empirical.switches import Family, Switch, Switches
from conflict_sched.game.empirical.table import Profile, Run, SchedulerFigures, Simulator, Totals
from conflict_sched.game.student import linear_ratios

#: An equilibrium is established if no switch can gain more than this share of the mean cost.
TOLERANCE = 0.03


@dataclass(frozen=True)
class Estimate:
    """A mean over the fresh seeds, with its 95% interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Deviation:
    """What a scheduler saves, in seconds per job, when it alone switches to `sizing`."""

    #: It stands for the alike schedulers that play as it does.
    scheduler: str
    sizing: str
    gain: Estimate
    #: How many more of its jobs do not finish then, on average.
    extra_unfinished_jobs: float
    #: How many it was measured on. None in a game that was saved without it.
    seeds: int | None = None
    #: True if the new rule decided as the old one on every seed, so that its gain tests nothing.
    changed_nothing: bool = False


@dataclass(frozen=True)
class EmpiricalEquilibrium:
    #: For each scheduler, the probability of each sizing rule that it plays.
    strategies: dict[str, dict[str, float]]
    toll: float
    #: False if a move still gained more than its standard error when the search ran out.
    converged: bool
    #: The largest mean gain from a deviation, in seconds per job.
    regret: float
    #: The true regret is at most this, with 95% confidence.
    regret_bound: float
    #: True if a deviation pays beyond doubt (5%, over all of them) on the fresh seeds.
    refuted: bool
    deviations: tuple[Deviation, ...]
    mean_response_time: Estimate
    unfinished_jobs: float
    #: The mean response time, as a multiple of the optimum's.
    price_of_anarchy: Estimate
    #: The mean over schedulers of response time, tolls and charges, and of the charges alone.
    mean_cost: float | None = None
    mean_charge: float = 0.0

    @property
    def tested(self) -> bool:
        """Whether any of the deviations changed a decision."""
        return not all(deviation.changed_nothing for deviation in self.deviations)

    @property
    def established(self) -> bool:
        """Whether it was tested, and the bound on the regret is within 3% of the mean cost."""
        cost = self.mean_cost or self.mean_response_time.mean
        return self.tested and self.regret_bound <= TOLERANCE * cost


@dataclass(frozen=True)
class Optimum:
    """The profile with the lowest mean response time over all jobs that the search saw."""

    sizing: dict[str, str]
    mean_response_time: Estimate
    unfinished_jobs: float


def check_optimum(
    simulator: Simulator, profile: Profile, toll: float, seeds: Sequence[int]
) -> tuple[Optimum, np.ndarray]:
    """The optimum, and its mean response time on each seed."""
    players = simulator.players
    totals = _totals(simulator([Run(profile, seed, toll) for seed in seeds]))
    sizing = {name: players.strategies[profile[i]] for i, name in enumerate(players.schedulers)}
    times = np.array(totals.mean_response_time)
    return Optimum(sizing, estimate(times), float(np.mean(totals.unfinished_jobs))), times


def check_equilibrium(
    simulator: Simulator,
    candidate: Candidate,
    optimum: np.ndarray,
    seeds: range,
    families: Sequence[Family] = (),
    search_seeds: Sequence[int] = (),
    extra_runs: int = 0,
) -> EmpiricalEquilibrium:
    """`optimum` is the optimum's mean response time on each of the seeds."""
    players, mixes = simulator.players, candidate.mixes
    switches = Switches(simulator, mixes, candidate.toll)
    searched = [switches.best_in(one, i, search_seeds) for i in switches.movers for one in families]
    tried = dict.fromkeys([*switches.listed(), *searched], seeds)
    switches.simulate(list(tried), seeds)
    outcomes = simulator(switches.runs(seeds))
    cost = float(np.mean([outcome.costs(candidate.toll) for outcome in outcomes]))
    _add_seeds(switches, tried, TOLERANCE * cost, extra_runs)
    deviations, refuted = [], False
    for switch, own in tried.items():
        gains, unfinished = switches.gains(switch, own)
        names = players.schedulers[switch.scheduler], simulator.labels[switch.strategy]
        is_idle = switches.changes_nothing(switch, own)
        deviations.append(Deviation(*names, estimate(gains), unfinished, len(own), is_idle))
        refuted |= bool(estimate(gains, 0.05 / len(tried)).low > 1e-9 * cost)
    totals = _totals(outcomes)
    times = np.array(totals.mean_response_time)
    return EmpiricalEquilibrium(
        strategies={
            name: {players.strategies[a]: float(mix[a]) for a in np.flatnonzero(mix)}
            for name, mix in zip(players.schedulers, mixes, strict=True)
        },
        toll=candidate.toll,
        converged=candidate.converged,
        regret=max(0.0, *(deviation.gain.mean for deviation in deviations)),
        # Only the interval of the truly best deviation has to hold, so their number needs no
        # correction.
        regret_bound=max(0.0, *(deviation.gain.high for deviation in deviations)),
        refuted=refuted,
        deviations=tuple(deviations),
        mean_response_time=estimate(times),
        unfinished_jobs=float(np.mean(totals.unfinished_jobs)),
        price_of_anarchy=_ratio(times, optimum),
        mean_cost=cost,
        mean_charge=float(np.mean([outcome.mean_charge for outcome in outcomes])),
    )


def _add_seeds(switches: Switches, tried: dict[Switch, range], enough: float, runs: int) -> None:
    """Double the seeds of the switches that may or may not gain `enough`, until one surely does."""
    while True:
        gains = {one: estimate(switches.gains(one, seeds)[0]) for one, seeds in tried.items()}
        unsure = [one for one, gain in gains.items() if gain.high > enough]
        if not unsure or any(gain.low > enough for gain in gains.values()):
            return
        seeds = tried[unsure[0]]
        more = min(len(seeds), runs // (len(unsure) + 1))
        if more < len(seeds) / 4:
            return
        runs -= more * (len(unsure) + 1)
        tried.update(dict.fromkeys(unsure, range(seeds.start, seeds.stop + more)))
        switches.simulate(unsure, tried[unsure[0]])


def estimate(values: np.ndarray, tail: float = 0.025) -> Estimate:
    return Estimate(*skewed_interval(values, tail))


def _ratio(above: np.ndarray, below: np.ndarray) -> Estimate:
    """The ratio of two means over the same seeds, with an interval by the delta method."""
    if not below.any():  # jobs and decisions that take no time
        return Estimate(*[np.inf if above.any() else 1.0] * 3)
    return estimate(linear_ratios(above, below))


def _totals(outcomes: Sequence[SchedulerFigures]) -> Totals:
    return Totals(*np.transpose([outcome.totals() for outcome in outcomes]))
