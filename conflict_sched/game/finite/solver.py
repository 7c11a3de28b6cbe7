"""`solve`: a Nash equilibrium of any finite game, with its regret."""

import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from conflict_sched.errors import InputError, suggestion
from conflict_sched.game.finite import normal_form
from conflict_sched.game.finite.equilibrium import Equilibrium
from conflict_sched.game.finite.homotopy import TOLERANCE, mixed_equilibrium
from conflict_sched.game.finite.normal_form import Groups
from conflict_sched.game.finite.symmetric import SymmetricGame

Strategies = tuple[np.ndarray, ...]

# Each rule scores equilibria from their payoffs, one row each. The first of the highest wins.
_RULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "best": lambda payoffs: payoffs.sum(axis=1),
    "worst": lambda payoffs: -payoffs.sum(axis=1),
    "fairest": lambda payoffs: payoffs.min(axis=1),
    "first": lambda payoffs: np.zeros(len(payoffs)),
}
# Nashpy cannot be interrupted, and it walks every subset of all strategies, even in a narrow game.
_MAX_STRATEGIES_FOR_NASHPY = 12
_MAX_STRATEGIES_TO_MIX = 5000  # the path solver factorises a square matrix of this side


def solve(
    payoffs: Iterable[ArrayLike], *, select: str = "best", budget: float = 60.0
) -> Equilibrium:
    """Find a pure equilibrium or, where there is none, a mixed one. Players maximise.

    `payoffs` holds N arrays of shape (s_1, ..., s_N), one for each player.

    `select` chooses among the equilibria found: "best" has the highest total payoff, "worst" the
    lowest, "fairest" the highest payoff to the player who gets least, and "first" is the first
    found. All pure equilibria are found; of the mixed ones, at least one.

    `budget` is the seconds that the search for a mixed equilibrium may take. If they run out, the
    answer has `converged` False, and a warning is issued.

    Examples:
        >>> pennies = [[[1, -1], [-1, 1]], [[-1, 1], [1, -1]]]
        >>> mixes = conflict_sched.game.solve(pennies).strategies
    """
    if select not in _RULES:
        raise InputError(f"There is no selection rule {select!r}. {suggestion(select, _RULES)}")
    if not (isinstance(budget, Real) and float(budget) >= 0):
        raise InputError(f"The budget should be a number of seconds, 0 or more, not {budget!r}.")
    tables = normal_form.checked(payoffs)
    pure = normal_form.pure_equilibria(tables)
    if len(pure):
        scores = _RULES[select](np.column_stack([table[tuple(pure.T)] for table in tables]))
        choices = zip(tables[0].shape, pure[scores.argmax()], strict=True)
        strategies = tuple((np.arange(count) == choice).astype(float) for count, choice in choices)
    else:
        found = _mixed_equilibria(tables, budget)
        scores = _RULES[select](np.array([normal_form.expected_payoffs(tables, s) for s in found]))
        strategies = found[scores.argmax()]
    answer = Equilibrium(
        strategies=strategies,
        payoffs=normal_form.expected_payoffs(tables, strategies),
        regrets=normal_form.regrets(tables, strategies),
        converged=_holds(tables, strategies, TOLERANCE),
        pure_equilibria=pure,
    )
    if not answer.converged:
        message = f"No equilibrium within {budget} s. The answer has regret {answer.regret:.3g}."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return answer


def _holds(tables: Sequence[np.ndarray], strategies: Strategies, tolerance: float) -> bool:
    ranges = np.array([np.ptp(table) for table in tables])
    return bool((normal_form.regrets(tables, strategies) <= tolerance * ranges).all())


def _mixed_equilibria(tables: Sequence[np.ndarray], budget: float) -> list[Strategies]:
    """Equilibria in which alike players play alike. Every finite game has one (Nash, 1951)."""
    shape = tables[0].shape
    if sum(shape) > _MAX_STRATEGIES_TO_MIX:
        raise InputError(
            f"The game has no pure equilibrium, and {sum(shape):,} strategies in all. "
            f"The limit for a mixed equilibrium is {_MAX_STRATEGIES_TO_MIX:,}."
        )
    groups = normal_form.alike_players(tables)
    if len(shape) == 2 and sum(shape) <= _MAX_STRATEGIES_FOR_NASHPY:
        # Nashpy misses equilibria where payoffs tie, and what it does return is only a proposal.
        proposals = (_by_player(pair[: len(groups)], groups) for pair in _by_supports(tables))
        if found := [pair for pair in proposals if _holds(tables, pair, 1e-14)]:
            return found
    deadline = time.monotonic() + budget
    return [_by_player(mixed_equilibrium(SymmetricGame.of(tables, groups), deadline), groups)]


def _by_supports(tables: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
    import nashpy  # takes a second, and most games never need it

    with warnings.catch_warnings(action="ignore"):
        pairs = nashpy.Game(*tables).support_enumeration(non_degenerate=True)
        return [[mix / mix.sum() + 0.0 for mix in pair] for pair in pairs]  # + 0.0: no -0.0


def _by_player(mixes: Sequence[np.ndarray], groups: Groups) -> Strategies:
    of = {player: mix for group, mix in zip(groups, mixes, strict=True) for player in group}
    return tuple(of[player].copy() for player in sorted(of))
