"""Which machine each pod goes to, and how much it is granted there.

A machine's free amount over a window is its capacity less its peak bookings in it. A job's one
ranking goes by the window from now to its deadline, or one second if it has none. A group counts as
the sum of its members, which are ranked afresh over the job's run.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from conflict_sched.cluster.fit import EVERY, fits_in
from conflict_sched.commit.bookings.demands import Request
from conflict_sched.compiled.state import Flags, Floats, IntGrid, Ints
from conflict_sched.scenario.loading import Scenario
from conflict_sched.scenario.weights import CRITERIA
from conflict_sched.schedulers.placement.scoring.hosts import best_first, host_scorer

#: From what hosts have free, best first. After the resources comes minus the number of pods held.
Ranking = Callable[[IntGrid], NDArray[np.intp]]
_STEPS = 10


def ranking(method: str, scenario: Scenario, resources: tuple[str, ...], scale: Floats) -> Ranking:
    """Hosts are compared in the workload's own units."""
    known = [criterion for criterion, name in enumerate(CRITERIA[:-1]) if name in resources]
    columns = [resources.index(CRITERIA[criterion]) for criterion in known]

    def criteria(free: IntGrid) -> np.ndarray:
        values = np.zeros((len(free), len(CRITERIA)))
        values[:, known], values[:, -1] = free[:, columns] / scale[columns], -free[:, -1]
        return values

    if method in ("best-fit", "worst-fit"):
        sign = 1 if method == "best-fit" else -1
        return lambda free: np.argsort(sign * criteria(free)[:, :2].sum(axis=1), kind="stable")
    score = host_scorer(method, scenario.ranking, scenario.read)
    return lambda free: best_first(score(criteria(free)))


def grant(low: Ints, high: Ints, free: Ints, stepping: bool = False) -> Ints:
    """How much of each resource to give, where at least the minimum is free."""
    if not stepping:
        return np.where(free >= high, high, low)
    steps = low + (high - low) * np.arange(_STEPS + 1)[:, None] // _STEPS
    return np.where(steps <= free, steps, low).max(axis=0)


@dataclass(frozen=True, eq=False)
class HostChooser:
    rank: Ranking
    groups: Ints | None  # of each host, numbered from 0
    stepping: bool
    top: int  # each pod draws among this many of the best hosts that fit it
    random: np.random.Generator

    def order(self, free: IntGrid) -> Ints:
        """The ranking made once for a job: of the groups if there are any, or else of the hosts."""
        return self.rank(free if self.groups is None else self._pooled(free))

    def place(
        self, request: Request, order: Ints, free: IntGrid, allowed: Flags
    ) -> tuple[Ints, IntGrid] | None:
        """Each pod's host and grant, or None unless all fit. This uses up `free`."""
        hosts, grants = np.empty(len(request.low), np.int64), np.empty_like(request.low)
        for pod, (low, high) in enumerate(zip(request.low, request.high, strict=True)):
            fits = fits_in(free, EVERY, low, 1) & allowed
            if not fits.any():
                return None
            hosts[pod] = host = self._draw(self._candidates(order, free, fits))
            grants[pod] = grant(low, high, free[host, :-1], self.stepping)
            free[host, :-1] -= grants[pod]
            free[host, -1] -= 1
        return hosts, grants

    def _candidates(self, order: Ints, free: IntGrid, fits: Flags) -> Iterator[int]:
        if self.groups is None:
            yield from order[fits[order]]
            return
        # A group that has a member with room has room as a whole, so that needs no test of its own.
        roomy = np.bincount(self.groups[fits], minlength=len(order)) > 0
        for group in order[roomy[order]]:
            members = self._members[group]
            if fits[members].sum() > 1:  # a ranking is most of the cost of placing a pod
                members = members[self.rank(free[members])]
            yield from members[fits[members]]

    def _draw(self, candidates: Iterator[int]) -> int:
        best = [host for _, host in zip(range(self.top), candidates, strict=False)]
        return best[self.random.integers(len(best))] if len(best) > 1 else best[0]

    def _pooled(self, free: IntGrid) -> IntGrid:
        assert self.groups is not None
        totals = np.zeros((len(self._members), free.shape[1]), np.int64)
        np.add.at(totals, self.groups, free)
        return totals

    @cached_property
    def _members(self) -> list[Ints]:
        assert self.groups is not None
        by_group = np.argsort(self.groups, kind="stable")
        return np.split(by_group, np.bincount(self.groups).cumsum()[:-1])
