"""Find the equilibria and the optimum of a table that may be too large to simulate whole."""

import time
from collections import Counter
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from conflict_sched.game.empirical.table import CostTable, Move, Profile, Totals
from conflict_sched.game.finite.homotopy import TOLERANCE, mixed_equilibrium, scaled_regret
from conflict_sched.game.finite.symmetric import Lineups, SymmetricGame, rival_lineups

#: Which of several equilibria is reported: the sign that its mean response time is ranked by.
SELECTIONS = {"worst": -1, "best": 1}
_SECONDS_TO_MIX = 60.0


class Candidate(NamedTuple):
    """An equilibrium of the table, or else its profile of least regret."""

    #: A row for each scheduler, with the probability of each strategy.
    mixes: np.ndarray
    #: Its regret is zero, or within the noise of the seeds.
    converged: bool
    toll: float
    totals: Totals


def find_equilibrium(table: CostTable, limit: int, select: str) -> Candidate:
    """Fill the table with at most `limit` profiles, and pick an equilibrium from it."""
    players = table.players
    strategies = range(len(players.strategies))
    whole = players.count(len(strategies)) <= limit
    if whole:
        table.fill(players.profiles(strategies), limit)
    else:
        _explore(table, limit, select)
    profile = _least_regret(table, select)
    entry = table.entries[profile]
    if whole and entry.regret > 0:
        return _mixed(table)
    mixes = np.eye(len(strategies))[list(profile)]
    return Candidate(mixes, table.is_stable(profile), table.toll, entry.totals)


def find_optimum(table: CostTable) -> Profile:
    return min(table.entries, key=lambda profile: (table.social_cost(profile), len(set(profile))))


def _least_regret(table: CostTable, select: str) -> Profile:
    def rank(profile: Profile) -> tuple[float, float, int]:
        cost = SELECTIONS[select] * table.social_cost(profile)
        return table.entries[profile].regret, cost, len(set(profile))

    return min((p for p, entry in table.entries.items() if not entry.unexplored), key=rank)


def _explore(table: CostTable, limit: int, select: str) -> None:
    players = table.players
    # The first step serves both searches, and gives one profile whose regret is known.
    table.fill(players.neighbours(find_optimum(table)), limit)
    _descend(table, limit // 3)
    # A whole game of two strategies is what can be exported, so keep room for one if it is small.
    room = players.count(2) - 2
    _chase_gains(table, limit - room if room <= limit // 4 else limit)
    _complete_subgame(table, limit, _least_regret(table, select))
    _descend(table, limit)


def _descend(table: CostTable, limit: int) -> None:
    """Look around the best profile for everyone, until none next to it is better."""
    while table.entries[best := find_optimum(table)].unexplored:
        if not table.fill(table.players.neighbours(best), limit):
            return


def _chase_gains(table: CostTable, limit: int) -> None:
    """Follow best responses from every profile that may yet be an equilibrium.

    While none has been found, go on from the profile with the least regret known so far.
    """
    players, entries = table.players, table.entries
    followed: set[Profile] = set()
    profile: Profile | None = find_optimum(table)
    while profile is not None and table.fill(players.neighbours(profile), limit):
        followed.add(profile)
        if entries[profile].regret > 0:
            gains = {move: table.gain(profile, move) for move in players.moves(profile)}
            profile = _rush(table, limit, profile, max(gains, key=gains.__getitem__))
        if profile in followed:
            profile = _next_start(table)


def _next_start(table: CostTable) -> Profile | None:
    entries = table.entries
    found = any(entry.regret == 0 and not entry.unexplored for entry in entries.values())
    starts = (
        p for p, entry in entries.items() if entry.unexplored and not (found and entry.regret)
    )
    return min(starts, key=lambda p: (entries[p].regret, table.social_cost(p)), default=None)


def _rush(table: CostTable, limit: int, profile: Profile, move: Move) -> Profile:
    """Let alike schedulers copy a move that pays, and bisect for where the next would not gain."""
    players = table.players
    low, high = 1, players.lineups(profile)[move.group].count(move.old)
    while low < high:
        middle = (low + high) // 2
        pair = [players.after(profile, move, times) for times in (middle, middle + 1)]
        if not table.fill(pair, limit):
            break
        low, high = (middle + 1, high) if table.gain(pair[0], move) > 0 else (low, middle)
    return players.after(profile, move, low)


def _complete_subgame(table: CostTable, limit: int, equilibrium: Profile) -> None:
    players = table.players
    moves = sorted(players.moves(equilibrium), key=lambda move: -table.gain(equilibrium, move))
    order = by_use(equilibrium, find_optimum(table), (move.new for move in moves))
    for size in range(2, max(2, len(set(equilibrium))) + 1):
        if players.count(size) <= limit:
            table.fill(players.profiles(order[:size]), limit)


def by_use(*choices: Iterable[int]) -> list[int]:
    """The strategies of the first list, the commonest first, then those new in the second, ..."""
    return list({a: None for each in choices for a, _ in Counter(each).most_common()})


def _mixed(table: CostTable) -> Candidate:
    """An equilibrium of a whole table in which alike schedulers draw from the same mix."""
    players = table.players
    sizes, strategies = [len(group) for group in players.groups], len(players.strategies)
    rivals = rival_lineups(sizes, [strategies] * len(sizes))
    game = SymmetricGame([_payoffs(table, g, each) for g, each in enumerate(rivals)], rivals)
    mixes = mixed_equilibrium(game, time.monotonic() + _SECONDS_TO_MIX)
    converged = scaled_regret(game, np.concatenate(mixes))[0] <= TOLERANCE
    by_scheduler = np.array([mixes[players.group_of[i]] for i in range(len(players.schedulers))])
    return Candidate(by_scheduler, bool(converged), table.toll, _expected(table, mixes))


def _payoffs(table: CostTable, group: int, rivals: list[Lineups]) -> np.ndarray:
    players = table.players
    payoffs = np.empty((len(players.strategies), *(len(each.choices) for each in rivals)))
    for own, *rows in np.ndindex(payoffs.shape):
        lineups = [each.choices[row].tolist() for each, row in zip(rivals, rows, strict=True)]
        lineups[group].append(own)
        payoffs[own, *rows] = -table.entries[players.joined(lineups)].costs[group, own].mean()
    return payoffs


def _expected(table: CostTable, mixes: list[np.ndarray]) -> Totals:
    players = table.players
    draws = []
    for group, mix in zip(players.groups, mixes, strict=True):
        lineups = Lineups(len(group), len(mix))
        draws.append(list(zip(lineups.choices.tolist(), lineups.chances(mix), strict=True)))
    total = np.zeros(len(Totals._fields))
    for draw in product(*draws):
        choices, chances = zip(*draw, strict=True)
        total += np.prod(chances) * np.array(table.entries[players.joined(choices)].totals)
    return Totals(*total.tolist())
