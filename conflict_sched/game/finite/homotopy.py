"""Mixed equilibria of any finite game, by following a path that ends at one.

Give each player a bonus of t * sum(w[a] * log p[a]) for its mix p, with weights w that sum to 1.
An equilibrium of that game makes `payoff[a] + t * w[a] / p[a]` equal over a player's strategies,
and its regret in the real game is below t. For a large t the only one lies near p = w. For almost
all w the solutions form a smooth curve from there to t = 0, ties or no ties, so w is drawn at
random. The curve may turn back in t, and is therefore followed by arc length, in log p and log t.
Near its end the strategies in use can be read off, and Newton's method gives the exact mix.
"""

import time
from collections.abc import Iterator

import numpy as np
from scipy.linalg import lstsq

from conflict_sched.game.finite.symmetric import SymmetricGame

#: An answer counts as an equilibrium when no player's regret is over this share of its range.
TOLERANCE = 1e-9

_FIRST_ATTEMPT_TO_FINISH = np.log(1e-2)
_END = np.log(1e-30)  # far enough for a game with a few huge penalties among small payoffs
_SHORTEST_STEP, _LONGEST_STEP = 1e-7, 4.0


def mixed_equilibrium(game: SymmetricGame, deadline: float) -> list[np.ndarray]:
    """One mix a group: an equilibrium, or the nearest to one seen by `deadline` (monotonic)."""
    rng = np.random.default_rng(0)
    best, least = np.ones(game.size), np.inf
    steps = 500 + 50 * game.size
    while True:
        weights = np.concatenate(game.mixes(rng.uniform(0.2, 1.0, game.size)))
        for point in _candidates(game, weights, steps):
            regret, exact = scaled_regret(game, point)
            if exact:
                return game.mixes(point)
            if regret < least:
                best, least = point, regret
            if time.monotonic() > deadline:
                return game.mixes(best)
        if least <= TOLERANCE / 10:
            return game.mixes(best)
        steps += steps // 2  # the path was lost, or is longer than we allowed: take another


def scaled_regret(game: SymmetricGame, point: np.ndarray) -> tuple[float, bool]:
    """The largest regret, and whether rounding in the payoffs that are in play explains it."""
    point = np.concatenate(game.mixes(point))
    values, _ = game.values(point)
    regrets = np.array([(values[span].max() - values[span]) @ point[span] for span in game.spans])
    stakes = np.array([-values[span] @ point[span] for span in game.spans])
    return regrets.max(), bool((regrets <= 1e-13 * stakes).all())


def _candidates(game: SymmetricGame, weights: np.ndarray, steps: int) -> Iterator[np.ndarray]:
    """The points of one path, and now and then a guess at its end."""
    next_attempt = _FIRST_ATTEMPT_TO_FINISH
    for _, (place, tangent) in zip(range(steps), _path(game, weights), strict=False):
        point = np.exp(place[:-1])
        if place[-1] < next_attempt and tangent[-1] < 0:
            next_attempt = place[-1] - 1.5
            # An unused strategy fades like t or, where it ties with the best, like a root of t.
            fading = tangent[:-1] / tangent[-1]
            for support in np.unique([fading < 0.2, fading < 0.75], axis=0):
                yield from _finish(game, point * support)
        yield point


def _path(game: SymmetricGame, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Places (log p, log t) along the curve, each with its tangent."""
    tangent = np.append(np.zeros(game.size), -1.0)
    place = np.log(np.append(weights, 20.0 * sum(r.choices.shape[1] + 1 for r in game.rivals[0])))
    step = 1.0
    while step > _SHORTEST_STEP and _END < place[-1] < 20:
        found = _correct(game, weights, place + step * tangent, tangent)
        # A sharp turn may be a jump to another curve, or to this one in the wrong direction.
        if found is None or found[1] @ tangent < 0.95:
            step /= 2
            continue
        step = min(step * (1.8 if found[1] @ tangent > 0.99 else 1.1), _LONGEST_STEP)
        place, tangent = found
        yield found


def _correct(
    game: SymmetricGame, weights: np.ndarray, place: np.ndarray, tangent: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Newton's method from a predicted place back to the curve, if that is near."""
    allowed = 0.3
    sides = np.zeros((game.size + 1, 2))
    sides[-1, 1] = 1.0
    for _ in range(8):
        point = np.exp(place[:-1])
        bonus = weights * np.exp(place[-1] - place[:-1])
        values, slopes = game.values(point)
        slopes = np.column_stack([slopes - np.diag(bonus), bonus])
        sides[:-1, 0], slopes = _indifference(game, point, values + bonus, slopes)
        try:
            change, ahead = np.linalg.solve(np.vstack([slopes, tangent]), sides).T
        except np.linalg.LinAlgError:
            return None
        distance = float(np.abs(change).max())
        if not distance < allowed:
            return None
        place, allowed = place - change, distance / 2
        if distance < 1e-5:
            return place, ahead / np.linalg.norm(ahead)
    return None


def _indifference(
    game: SymmetricGame, point: np.ndarray, values: np.ndarray, slopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Residuals and slopes of: each strategy pays as the likeliest does, and each mix sums to 1."""
    for span in game.spans:
        likeliest = span.start + point[span].argmax()
        values[span] -= values[likeliest]
        slopes[span] -= slopes[likeliest].copy()
        values[likeliest] = point[span].sum() - 1
        slopes[likeliest, span] = point[span]
    scale = np.abs(slopes).max(axis=1)
    scale[scale == 0] = 1.0
    return values / scale, slopes / scale[:, None]


def _finish(game: SymmetricGame, point: np.ndarray) -> Iterator[np.ndarray]:
    """Make the players indifferent among the strategies that `point` uses, if that can be done."""
    for _ in range(10):
        if not all(point[span].any() for span in game.spans):
            return
        used = point > 0
        residuals, slopes = _indifference(game, point, *game.values(point))
        # Least squares, because ties leave whole families of solutions.
        change = lstsq(slopes[np.ix_(used, used)], residuals[used], cond=1e-11)[0]
        if np.abs(change).max() > 10:
            return
        point[used] *= np.where(change < 1 - 1e-9, 1 - change, 0.0)
        if np.abs(change).max() < 1e-13:
            break
    if all(point[span].any() for span in game.spans):
        yield point
