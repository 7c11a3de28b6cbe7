"""Check `game.solve` on seeded random games of 2 to 5 players and 2 to 5 strategies each.

    python benchmarks/solve_random_games.py [--games 500] [--seed 0] [--no-pure]

Every other game has ties. Most random games have a pure equilibrium, which is the easy case, so
--no-pure keeps only those that have none. Regret is recomputed here, profile by profile. The
script fails if any game has a regret over 1e-6 of its payoff range or takes over 5 CPU seconds.
"""

import argparse
import sys
import time
from functools import reduce

import numpy as np

from conflict_sched import game


def random_game(rng, ties):
    players = rng.integers(2, 6)
    shape = (players, *rng.integers(2, 6, players))
    return rng.integers(0, rng.integers(2, 6), shape) if ties else rng.normal(size=shape)


def has_pure_equilibrium(payoffs):
    best = [table == table.max(axis=i, keepdims=True) for i, table in enumerate(payoffs)]
    return np.all(best, axis=0).any()


def regret(payoffs, strategies):
    chances = reduce(np.multiply.outer, strategies)
    return max(
        (chances * (table.take([other], axis=i) - table)).sum()
        for i, table in enumerate(payoffs)
        for other in range(table.shape[i])
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--games", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-pure", action="store_true")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    game.solve([np.eye(2), -np.eye(2)])  # imports are not part of any game's time
    seconds, regrets, mixed = [], [], 0
    while len(seconds) < options.games:
        payoffs = random_game(rng, ties=len(seconds) % 2)
        pure = has_pure_equilibrium(payoffs)
        if pure and options.no_pure:
            continue
        start = time.process_time()
        answer = game.solve(payoffs)
        seconds.append(time.process_time() - start)
        regrets.append(regret(payoffs, answer.strategies) / (np.ptp(payoffs) or 1))
        mixed += not pure
    print(f"{options.games} games, {mixed} without a pure equilibrium")
    print(f"largest regret: {max(regrets):.2g} of the payoff range")
    print(f"CPU seconds a game: mean {np.mean(seconds):.3f}, longest {max(seconds):.2f}")
    return int(max(regrets) > 1e-6 or max(seconds) > 5)


if __name__ == "__main__":
    sys.exit(main())
