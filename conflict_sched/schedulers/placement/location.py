"""`location` and `naive-location`: a uniform draw in the nearest tier that has a machine."""

import numpy as np

from conflict_sched.cluster.fit import DOWN
from conflict_sched.cluster.labels.constraints import OUTSIDE, LabelledMachines, job_wishes
from conflict_sched.cluster.labels.wishes import NODE
from conflict_sched.cluster.requests import slots_on
from conflict_sched.cluster.rows import check_size
from conflict_sched.compiled.kernels import Hook, hook, inline, kernel
from conflict_sched.compiled.random import Random, below, stream
from conflict_sched.compiled.state import Int8s, Int32s, Ints, State
from conflict_sched.errors import InputError
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, has_room, take
from conflict_sched.schedulers.placement.scoring.picking import placement
from conflict_sched.schedulers.placement.scoring.plain import tie_break
from conflict_sched.schedulers.placement.scoring.shortlist import Shortlist, shortlist_for
from conflict_sched.schedulers.placement.scoring.usage import CPU


class _Tiers(State):
    tiers: Int8s  # of each machine, for one wish after another
    wish: Ints  # of each job
    pool: Int32s
    drawn: Int32s  # how often each machine of the pool has been


class _Locator(State):
    decision: Decision
    tiers: _Tiers
    shortlist: Shortlist
    naive: bool
    random: Random


def location(context: Context) -> Hook:
    return hook(_place, _locator(context, naive=False))


def naive_location(context: Context) -> Hook:
    return hook(_place, _locator(context, naive=True))


def as_scores(context: Context) -> Hook:
    """For the placement game. A tier is worth more than any risk."""
    locator = _locator(context, naive=False)
    return placement(context, hook(_score_all, locator), hook(_draw_again, locator))


def _locator(context: Context, naive: bool) -> _Locator:
    if _Tiers not in context.common:
        context.common[_Tiers] = _tiers(context)
    random = stream(context.scenario.seed, "location", context.decision.scheduler)
    return _Locator(
        decision=context.decision,
        tiers=context.common[_Tiers],
        shortlist=shortlist_for(context),
        naive=naive,
        random=random,
    )


def _tiers(context: Context) -> _Tiers:
    labelled, size = (
        LabelledMachines(context.machines, context.scenario.ranking),
        len(context.machines),
    )
    if not labelled.registry:
        raise InputError(
            f"The location placements use only machines that have the label {NODE}, or a city, "
            f"country or continent under it, and none has. Add labels such as {NODE}=;"
            f"{NODE}/country=PT to the table of machines."
        )
    wishes, wish = job_wishes(context.jobs)
    check_size("labels", len(wishes), size)
    tiers = np.array([labelled.tiers(each) for each in wishes], np.int8).ravel()
    return _Tiers(tiers=tiers, wish=wish, pool=np.zeros(size), drawn=np.zeros(size))


def _place(locator: _Locator, job: int) -> int:
    decision, pool, drawn = locator.decision, locator.tiers.pool, locator.tiers.drawn
    missing = decision.wanted
    for tier in range(OUTSIDE):
        count = _gather(locator, tier) if missing else 0
        while missing and count:
            place = below(locator.random, count)
            machine = int(pool[place])
            # A naive draw may hit a full machine. That container waits for the next attempt.
            if has_room(decision, machine):
                take(decision, machine)
            missing -= 1
            drawn[place] += 1
            if not _eligible(locator, machine, drawn[place]):
                count -= 1
                pool[place], drawn[place] = pool[count], drawn[count]
    return 0


def _score_all(locator: _Locator, _length: int) -> int:
    shortlist = locator.shortlist
    shortlist.count = 0
    for tier in range(OUTSIDE):
        for machine in locator.tiers.pool[: _gather(locator, tier)]:
            shortlist.machines[shortlist.count] = machine
            shortlist.scores[shortlist.count] = tie_break(locator.random) - tier
            shortlist.count += 1
    return 0


def _draw_again(locator: _Locator, place: int) -> int:
    locator.shortlist.scores[place] += tie_break(locator.random)
    return 0


@kernel
def _gather(locator: _Locator, tier: int) -> int:
    tiers, pool, drawn = locator.tiers.tiers, locator.tiers.pool, locator.tiers.drawn
    row, count = locator.tiers.wish[locator.decision.job] * pool.size, 0
    for machine in range(pool.size):
        if tiers[row + machine] == tier and _eligible(locator, machine, 0):
            pool[count], drawn[count] = machine, 0
            count += 1
    return count


@inline
def _eligible(locator: _Locator, machine: int, drawn: int) -> bool:
    decision = locator.decision
    if not locator.naive:
        return has_room(decision, machine)
    # Blind to load, but not to size: a tier of small machines would hold a large job for ever.
    cell, constraint = decision.cell, decision.jobs.constraint[decision.job]
    slots = slots_on(cell, cell.capacity, machine, decision.plan.shape, constraint)
    return cell.free[machine, CPU] != DOWN and slots > drawn
