"""The search: an even spread of trials, then Optuna's Parzen estimator, and bisection on a line.

The trials depend only on the seed and on how the earlier ones ranked. So a search that is started
again asks for the same runs, and finds them stored: Optuna needs no storage of its own.
"""

from bisect import insort
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, islice, pairwise
from typing import Any, NamedTuple

import optuna
from scipy.stats import qmc

from conflict_sched.experiments.tune.space import Point, Range, Space
from conflict_sched.seeds import generator

TRIALS, MAX_TRIALS = 40, 2000
#: The trials of the even spread, for each number or choice that there is to make.
_SPREAD = 4
#: A gap between two trials is not halved once it is this share of its range.
_FINEST = 0.005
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
    def worse(self) -> Score:
        """The worse of its scores. The first seeds alone may have been lucky."""
        return max(self.first, self.final or self.first)


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """The best first. That is the best on all the seeds, unless every trial has failed."""
    finals = {trial: trial.final for trial in trials if trial.final and not trial.final.failed}
    leader = min(finals, key=finals.__getitem__, default=None)
    return sorted(trials, key=lambda trial: (trial is not leader, trial.worse))


def first_seeds(seeds: Sequence[int]) -> Sequence[int]:
    return seeds[: max(1, len(seeds) // 3)]


def search(
    space: Space, score: Scorer, seeds: Sequence[int], most: int, at_once: int | None = None
) -> list[Trial]:
    """Up to `most` distinct trials, in their order. It gives up if the whole spread fails.

    The untuned values come first and get all the seeds, so no winner does worse on those.
    """
    trials: list[Trial] = []
    spread, at_once = _spread(space, seeds[0]), at_once or 2 * len(space.choices)
    points = [] if space.start is None else [space.start]
    points += _new(spread, points, max(_SPREAD * len(space.distributions), at_once))
    while points := points[: most - len(trials)]:
        scores = score(list(map(space.overrides, points)), first_seeds(seeds))
        trials += map(Trial, points, scores)
        if points[0] == space.start and not scores[0].failed:
            (trials[0].final,) = score([space.overrides(points[0])], seeds)
        _challenge(trials, space, score, seeds)
        if len(trials) == most or all(trial.worse.failed for trial in trials):
            break
        points = _next_round(space, trials, spread, seeds[0], at_once)
    return trials


def _challenge(trials: list[Trial], space: Space, score: Scorer, seeds: Sequence[int]) -> None:
    """Give all the seeds to each trial that may beat the leader, the likeliest first."""
    for trial in sorted(trials, key=lambda trial: trial.first):
        if trial.final is None and not trial.first.failed:
            leader = ranked(trials)[0]
            if leader.final and trial.first >= leader.worse:
                return
            (trial.final,) = score([space.overrides(trial.point)], seeds)


def _next_round(
    space: Space, trials: list[Trial], spread: Iterator[Point], seed: int, size: int
) -> list[Point]:
    tried = [trial.point for trial in trials]
    # Where there are choices too, the estimator keeps half of the round for the others.
    near = size if len(space.distributions) == 1 else size // 2
    points = _new(_between(space, ranked(trials)[0].point, tried), tried, near)
    with _quiet_optuna():
        points += _new(_suggestions(space, trials, seed), tried + points, size - len(points))
    return points + _new(spread, tried + points, size - len(points))


def _between(space: Space, leader: Point, tried: list[Point]) -> Iterator[Point]:
    """If the leader has one number, halve the gaps to its neighbours, the widest first.

    The best size often lies just short of a cliff, where conflicts take over. The estimator
    scatters its trials too widely to find such an edge in a few dozen runs.
    """
    numbers = {name: own for name, own in space.ranges.items() if name in leader}
    if len(numbers) != 1:
        return
    ((name, own),) = numbers.items()
    here = own.share_of(leader[name])
    line = [
        own.share_of(p[name]) for p in tried if name in p and p | {name: leader[name]} == leader
    ]
    below = max((share for share in line if share < here), default=0.0)
    above = min((share for share in line if share > here), default=1.0)
    edges = [below, here, above]
    while True:
        low, high = max(pairwise(edges), key=lambda gap: gap[1] - gap[0])
        if high - low < _FINEST:
            return
        insort(edges, (low + high) / 2)
        yield leader | {name: own.rounded(own.along((low + high) / 2))}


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
    ranks = {trial: rank for rank, trial in enumerate(ranked(trials))}
    distributions = space.distributions
    for trial in trials:
        used = {name: distributions[name] for name in trial.point}
        told = optuna.create_trial(params=trial.point, distributions=used, value=ranks[trial])
        study.add_trial(told)
    while True:
        yield _ask(space, study.ask())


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
