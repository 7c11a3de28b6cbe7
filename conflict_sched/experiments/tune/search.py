"""The search: an even spread of trials, and then Optuna's Parzen estimator around the best.

The trials depend only on the seed and on how the earlier ones ranked. So a search that is started
again asks for the same runs, and finds them stored: Optuna needs no storage of its own.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, NamedTuple

import optuna
from scipy.stats import qmc

from conflict_sched.experiments.tune.space import Point, Range, Space
from conflict_sched.seeds import generator

TRIALS, AT_ONCE, MAX_TRIALS = 40, 4, 2000
#: One trial in so many goes on from the first seeds to all of them.
_KEPT_ONE_IN = 3
#: The trials of the even spread: so many, and as many again for each number or choice to make.
_SPREAD = 3
#: After so many points in a row that were tried already, a source of points has no new ones.
_REPEATS = 50


class Score(NamedTuple):
    """Means over seeds. The lesser score is better, so nobody wins by dropping slow jobs."""

    failed: bool
    #: The jobs that `cost` leaves out.
    left_out: float
    #: The metric, with its sign changed if higher is better.
    cost: float
    error: str = ""


#: From overrides and seeds to the score of each of the overrides.
Scorer = Callable[[list[dict[str, Any]], Sequence[int]], list[Score]]


@dataclass(eq=False)
class Trial:
    point: Point
    #: On the first seeds, and on all of them if it went on.
    first: Score
    final: Score | None = None

    @property
    def score(self) -> Score:
        return self.final or self.first

    def rank(self) -> tuple[Any, ...]:
        return self.score.failed, self.final is None, self.score


def first_seeds(seeds: Sequence[int]) -> Sequence[int]:
    return seeds[: max(1, len(seeds) // _KEPT_ONE_IN)]


def search(
    space: Space, score: Scorer, seeds: Sequence[int], most: int, at_once: int
) -> list[Trial]:
    """Up to `most` distinct trials, in their order. It gives up if the whole spread fails."""
    trials: list[Trial] = []
    spread, spread_size = _spread(space, seeds[0]), _SPREAD * (1 + len(space.distributions))
    while len(trials) < most:
        tried = [trial.point for trial in trials]
        if not trials:
            points = _new(spread, tried, min(max(spread_size, at_once), most))
        else:
            wanted = min(at_once, most - len(trials))
            with _quiet_optuna():
                points = _new(_suggestions(space, trials, seeds[0]), tried, wanted)
            points += _new(spread, tried + points, wanted - len(points))
        if not points:
            break
        scores = score(list(map(space.overrides, points)), first_seeds(seeds))
        trials += map(Trial, points, scores)
        _promote(trials, space, score, seeds)
        if all(trial.score.failed for trial in trials):
            break
    return trials


def _promote(trials: list[Trial], space: Space, score: Scorer, seeds: Sequence[int]) -> None:
    """Give the leaders all the seeds. One that then fails makes way for the next."""
    while True:
        sound = sorted((one for one in trials if not one.score.failed), key=lambda one: one.first)
        leaders = sound[: math.ceil(len(sound) / _KEPT_ONE_IN)]
        if not (due := [one for one in leaders if one.final is None]):
            return
        scores = score([space.overrides(one.point) for one in due], seeds)
        for trial, final in zip(due, scores, strict=True):
            trial.final = final


def _new(points: Iterator[Point], tried: list[Point], wanted: int) -> list[Point]:
    found: list[Point] = []
    for _ in range(wanted):
        untried = (one for one in islice(points, _REPEATS) if one not in tried and one not in found)
        if (point := next(untried, None)) is None:
            break
        found.append(point)
    return found


def _spread(space: Space, seed: int) -> Iterator[Point]:
    """Halton's sequence, which leaves no wide gap, as a few random points would."""
    names = list(space.distributions)
    sequence = qmc.Halton(len(names), seed=generator(seed, "spread of trials"))

    def at(shares: dict[str, float]) -> Point:
        return space.point(lambda n, of: int(shares[n] * of), lambda n, own: own.along(shares[n]))

    return (at(dict(zip(names, sequence.random()[0].tolist(), strict=True))) for _ in count())


def _suggestions(space: Space, trials: list[Trial], seed: int) -> Iterator[Point]:
    """The estimator goes by the order of trials alone, so it is told their ranks.

    That way it also steers clear of those that failed or dropped jobs, which have no fair score.
    """
    own_seed = int(generator(seed, "suggestions", len(trials)).integers(2**32))
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(n_startup_trials=0, seed=own_seed)
    )
    ranks = {trial: rank for rank, trial in enumerate(sorted(trials, key=Trial.rank))}
    distributions = space.distributions
    for trial in trials:
        used = {name: distributions[name] for name in trial.point}
        told = optuna.create_trial(params=trial.point, distributions=used, value=ranks[trial])
        study.add_trial(told)
    return (_ask(space, study.ask()) for _ in count())


def _ask(space: Space, trial: optuna.Trial) -> Point:
    def draw(name: str, own: Range) -> float:
        if own.is_whole:
            return trial.suggest_int(name, int(own.low), int(own.high), log=own.is_wide)
        return trial.suggest_float(name, own.low, own.high, log=own.is_wide)

    return space.point(lambda name, of: trial.suggest_categorical(name, range(of)), draw)


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    """It would announce each study. The user's own studies keep their logging."""
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
