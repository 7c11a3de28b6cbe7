"""The part of a simulated table that is a whole game, as the payoff arrays that `solve` takes."""

import numpy as np

from conflict_sched.game.empirical.findings import Findings
from conflict_sched.game.empirical.search import by_use
from conflict_sched.game.empirical.table import Profile

#: Gambit's format lists every profile, alike or not: about 20 bytes a payoff.
MAX_PAYOFFS = 5_000_000


def whole_subgame(findings: Findings) -> list[int]:
    """Strategies whose profiles were all simulated, with the equilibrium's tried first."""
    players, costs = findings.players, _costs(findings)
    played = (rule for mix in findings.equilibrium.strategies.values() for rule in mix)
    wanted = (played, findings.optimum.sizing.values(), players.strategies)
    order = by_use(*(map(players.strategies.index, rules) for rules in wanted))
    schedulers = len(players.schedulers)

    def grown(first: int) -> list[int]:
        chosen = [first]
        for more in order:
            trial = sorted({*chosen, more})
            fits = schedulers * len(trial) ** schedulers <= MAX_PAYOFFS
            if fits and all(profile in costs for profile in players.profiles(trial)):
                chosen = trial
        return chosen

    return next((chosen for chosen in map(grown, order) if len(chosen) > 1), [])


def payoff_arrays(findings: Findings, strategies: list[int]) -> np.ndarray:
    """Minus the costs: an array a scheduler, with an axis a scheduler over `strategies`."""
    players, costs = findings.players, _costs(findings)
    shape = (len(strategies),) * len(players.schedulers)
    grid = np.indices(shape).reshape(len(shape), -1)
    # Sorting a group's choices gives the table's profile, and says whose cost is whose.
    order = np.empty_like(grid)
    for group in map(np.array, players.groups):
        order[group] = group[grid[group].argsort(axis=0)]
    known, rows = np.unique(
        np.ravel_multi_index(tuple(np.take_along_axis(grid, order, 0)), shape), return_inverse=True
    )
    profiles = np.take(strategies, np.transpose(np.unravel_index(known, shape)))
    table = np.array([costs[tuple(profile)] for profile in profiles.tolist()])
    payoffs = np.empty(grid.shape)
    np.put_along_axis(payoffs, order, -table[rows].T, axis=0)
    return payoffs.reshape(len(shape), *shape)


def _costs(findings: Findings) -> dict[Profile, tuple[float, ...]]:
    index = findings.players.strategies.index
    return {tuple(map(index, row.sizing)): row.costs for row in findings.profiles}
