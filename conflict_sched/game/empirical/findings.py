"""The empirical game: each scheduler picks a sizing rule, and a simulation says what that costs.

Its cost is the mean response time of its own jobs, plus their charges and tolls.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt

from conflict_sched.errors import InputError, suggestion, whole_number
from conflict_sched.game.empirical.check import (
    EmpiricalEquilibrium,
    Optimum,
    check_equilibrium,
    check_optimum,
)
from conflict_sched.game.empirical.search import (
    SELECTIONS,
    Candidate,
    find_equilibrium,
    find_optimum,
)
from conflict_sched.game.empirical.switches import Family
from conflict_sched.game.empirical.table import CostTable, Players, Profile, Simulator, Totals

MAX_PROFILES = 100_000
MAX_SEEDS = 10_000
MAX_RUNS = 1_000_000


@dataclass(frozen=True)
class Plan:
    """How much to simulate. The seeds count up from `first_seed`, the fresh ones last."""

    first_seed: int
    seeds: int
    fresh_seeds: int
    max_profiles: int
    select: str
    extra_runs: int = 0

    @classmethod
    def of(
        cls,
        players: Players,
        first_seed: int,
        seeds: int,
        fresh_seeds: int,
        max_profiles: int | None,
        select: str,
        extra_runs: int = 0,
    ) -> "Plan":
        if select not in SELECTIONS:
            hint = suggestion(select, SELECTIONS)
            raise InputError(f"There is no selection rule {select!r}. {hint}")
        moves = len(players.groups) * (len(players.strategies) - 1)
        if max_profiles is None:
            max_profiles = min(max(64, 16 * moves), MAX_PROFILES)
        # Everyone on each strategy, and the moves from one of those profiles.
        size = players.count(len(players.strategies))
        least = min(len(players.strategies) + moves, size)
        plan = cls(
            first_seed,
            whole_number("seeds", seeds, 1, MAX_SEEDS),
            whole_number("fresh_seeds", fresh_seeds, 2, MAX_SEEDS),
            whole_number("max_profiles", max_profiles, least, MAX_PROFILES),
            select,
            whole_number("extra_runs", extra_runs, 0, MAX_RUNS),
        )
        runs = min(size, plan.max_profiles) * plan.seeds + moves * plan.fresh_seeds
        if runs > MAX_RUNS:
            raise InputError(
                f"The game may take {runs:,} runs, and the limit is {MAX_RUNS:,}. "
                "Use fewer seeds, profiles or strategies."
            )
        return plan


@dataclass(frozen=True)
class SimulatedProfile:
    """A row of the search's table, with a rule and a cost for each scheduler."""

    sizing: tuple[str, ...]
    costs: tuple[float, ...]
    mean_response_time: float
    mean_containers: float
    unfinished_jobs: float
    #: Exact on the search's seeds if `explored`, and otherwise a lower bound.
    regret: float
    explored: bool


@dataclass(frozen=True)
class TriedToll:
    """The equilibrium at one toll, on the search's seeds."""

    toll: float
    converged: bool
    mean_response_time: float
    mean_containers: float
    unfinished_jobs: float


@dataclass(frozen=True)
class Findings:
    players: Players
    plan: Plan
    equilibrium: EmpiricalEquilibrium
    optimum: Optimum
    #: The equilibrium at the best toll found, if one was looked for.
    tolled: EmpiricalEquilibrium | None
    tolls: tuple[TriedToll, ...]
    profiles: tuple[SimulatedProfile, ...]


def play(
    simulator: Simulator,
    plan: Plan,
    toll: float = 0.0,
    find_toll: bool = False,
    families: Sequence[Family] = (),
) -> Findings:
    seeds = range(plan.first_seed, plan.first_seed + plan.seeds)
    fresh = range(seeds.stop, seeds.stop + plan.fresh_seeds)

    def equilibrium_at(toll: float) -> Candidate:
        return find_equilibrium(CostTable(simulator, seeds, toll), plan.max_profiles, plan.select)

    def checked(found: Candidate) -> EmpiricalEquilibrium:
        return check_equilibrium(simulator, found, times, fresh, families, seeds, plan.extra_runs)

    table = CostTable(simulator, seeds, toll)
    candidate = find_equilibrium(table, plan.max_profiles, plan.select)
    best = find_optimum(table)
    optimum, times = check_optimum(simulator, best, toll, fresh)
    equilibrium = checked(candidate)
    tolled, tried = None, []
    if find_toll:
        tried = _try_tolls(equilibrium_at, candidate, table.entries[best].totals)
        winner = min(tried, key=lambda each: (not each.converged, each.totals.mean_response_time))
        tolled = checked(winner)
    return Findings(
        players=simulator.players,
        plan=plan,
        equilibrium=equilibrium,
        optimum=optimum,
        tolled=tolled,
        tolls=tuple(TriedToll(each.toll, each.converged, *each.totals) for each in tried),
        profiles=tuple(_row(table, each) for each in sorted(table.entries, key=table.social_cost)),
    )


def _try_tolls(
    equilibrium_at: Callable[[float], Candidate], first: Candidate, optimum: Totals
) -> list[Candidate]:
    """Equilibria at a range of tolls, lowest toll first.

    Response time moves in steps with the toll and may dip in a narrow window only. The number of
    containers falls steadily, so after a coarse ladder we bisect for where it meets the optimum's.
    """
    tried = {first.toll: first}

    def too_greedy(toll: float) -> bool:
        toll = float(f"{toll:.2g}")
        if toll not in tried:
            tried[toll] = equilibrium_at(toll)
        return tried[toll].totals.mean_containers > optimum.mean_containers

    # At this toll the optimum's containers cost as much as its response time.
    scale = optimum.mean_response_time / optimum.mean_containers
    ladder = {scale / 8**rung: too_greedy(scale / 8**rung) for rung in range(4)}
    if too_greedy(0.0):
        low = max((toll for toll, greedy in ladder.items() if greedy), default=min(ladder) / 8)
        high = 8 * low
        for _ in range(4):
            middle = sqrt(low * high)
            low, high = (middle, high) if too_greedy(middle) else (low, middle)
    return [tried[toll] for toll in sorted(tried)]


def _row(table: CostTable, profile: Profile) -> SimulatedProfile:
    players, entry = table.players, table.entries[profile]
    return SimulatedProfile(
        tuple(players.strategies[a] for a in profile),
        tuple(float(entry.costs[players.group_of[i], a].mean()) for i, a in enumerate(profile)),
        *entry.totals,
        regret=entry.regret,
        explored=not entry.unexplored,
    )
