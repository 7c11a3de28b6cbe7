"""Measure an equilibrium on seeds that the search never saw.

The search picks whatever its own seeds flatter, so nothing that is reported comes from them. Here
each gain is paired: one scheduler, on one seed, with nothing changed but its own strategy.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from conflict_sched.game.empirical.search import Candidate
from conflict_sched.game.empirical.table import Outcome, Players, Profile, Run, Simulator, Totals
from conflict_sched.game.student import interval
from conflict_sched.seeds import generator

_SEEDS_TO_FIT_A_SLOPE = 20


@dataclass(frozen=True)
class Estimate:
    """A mean over the fresh seeds, with its 95% interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Deviation:
    """What a scheduler saves, in seconds a job, when it alone switches to `sizing`."""

    #: It stands for the alike schedulers that play as it does.
    scheduler: str
    sizing: str
    gain: Estimate
    #: How many more of its jobs do not finish then, on average.
    extra_unfinished_jobs: float


@dataclass(frozen=True)
class EmpiricalEquilibrium:
    #: For each scheduler, the probability of each sizing rule that it plays.
    strategies: dict[str, dict[str, float]]
    toll: float
    #: False if a move still gained more than its standard error when the search ran out.
    converged: bool
    #: The largest mean gain from a deviation, in seconds a job.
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
    simulator: Simulator, candidate: Candidate, optimum: np.ndarray, seeds: Sequence[int]
) -> EmpiricalEquilibrium:
    """`optimum` is the optimum's mean response time on each of the seeds."""
    players, mixes = simulator.players, candidate.mixes
    runs = [Run(_draw(mixes, seed), seed, candidate.toll) for seed in seeds]
    deviations, refuted = _deviations(simulator, mixes, runs)
    totals = _totals(simulator(runs))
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
        # correction. Its upper end is nominally one of 97.5%, which leaves room for skewed gains.
        regret_bound=max(0.0, *(deviation.gain.high for deviation in deviations)),
        refuted=refuted,
        deviations=tuple(deviations),
        mean_response_time=estimate(times),
        unfinished_jobs=float(np.mean(totals.unfinished_jobs)),
        price_of_anarchy=_ratio(times, optimum),
    )


def _deviations(
    simulator: Simulator, mixes: np.ndarray, runs: Sequence[Run]
) -> tuple[list[Deviation], bool]:
    """Every deviation from the runs' profiles, and whether one of them pays beyond doubt."""
    players, toll = simulator.players, runs[0].toll
    movers, strategies = _movers(players, mixes), range(len(players.strategies))
    # One batch, so that all workers have work. What follows finds its runs done.
    simulator([_switched(run, i, a) for i in movers for a in strategies for run in runs])
    played = np.array([outcome.costs(toll) for outcome in simulator(runs)])
    deviations, refuted = [], False
    tail = 0.05 / (mixes[movers] < 1).sum()
    for i in movers:
        outcomes = [simulator([_switched(run, i, a) for run in runs]) for a in strategies]
        costs = np.array([[each.costs(toll)[i] for each in row] for row in outcomes])
        lost = np.array([np.mean([each.unfinished_jobs[i] for each in row]) for row in outcomes])
        peers = [j for j in players.groups[players.group_of[i]] if (mixes[j] == mixes[i]).all()]
        luck = played[:, i] - played[:, peers].mean(axis=1)
        for a in np.flatnonzero(mixes[i] < 1):
            gains = _calmed(mixes[i] @ (costs - costs[a]), luck)
            names = players.schedulers[i], players.strategies[a]
            deviations.append(Deviation(*names, estimate(gains), float(lost[a] - mixes[i] @ lost)))
            refuted |= bool(estimate(gains, tail).low > 1e-9 * np.abs(costs).max())
    return deviations, refuted


def _calmed(gains: np.ndarray, luck: np.ndarray) -> np.ndarray:
    """The gains, less what is explained by how the mover fared against its peers before moving.

    That has an expectation of zero. Bad luck in the jobs dealt outlasts the move and is paired away
    already. A job that was stranded by chance does not, and would pass for a large gain.
    """
    if len(gains) < _SEEDS_TO_FIT_A_SLOPE or not luck.var() > 0:
        return gains
    return gains - np.clip(np.cov(gains, luck)[0, 1] / luck.var(ddof=1), 0, 1) * luck


def estimate(values: np.ndarray, tail: float = 0.025) -> Estimate:
    return Estimate(*interval(values, tail))


def _ratio(above: np.ndarray, below: np.ndarray) -> Estimate:
    """The ratio of two means over the same seeds, with an interval by the delta method."""
    if not below.any():  # jobs and decisions that take no time
        return Estimate(*[np.inf if above.any() else 1.0] * 3)
    ratio = above.mean() / below.mean()
    return estimate(ratio + (above - ratio * below) / below.mean())


def _totals(outcomes: Sequence[Outcome]) -> Totals:
    return Totals(*np.transpose([outcome.totals() for outcome in outcomes]))


def _draw(mixes: np.ndarray, seed: int) -> Profile:
    rng = generator(seed, "mixed strategies")
    return tuple(int(rng.choice(len(mix), p=mix)) for mix in mixes)


def _movers(players: Players, mixes: np.ndarray) -> list[int]:
    """One scheduler for each way in which members of a group play."""
    first: dict[tuple[int, bytes], int] = {}
    for i, mix in enumerate(mixes):
        first.setdefault((players.group_of[i], mix.tobytes()), i)
    return list(first.values())


def _switched(run: Run, scheduler: int, strategy: int) -> Run:
    return run._replace(profile=(*run.profile[:scheduler], strategy, *run.profile[scheduler + 1 :]))
