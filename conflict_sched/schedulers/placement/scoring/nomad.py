"""The `nomad` placements: how Nomad's service and batch schedulers rank nodes, as of release 1.11.

Each attempt shuffles the machines. Each container gets the best of the next few that have room,
and the search for the one after goes on from there, round and round the same order.
"""

import numpy as np

from conflict_sched.commit.running import NONE
from conflict_sched.compiled.kernels import Hook, hook, inline, kernel
from conflict_sched.compiled.random import Random, below, stream
from conflict_sched.compiled.state import Flags, Int32s, IntGrid, State
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, has_room
from conflict_sched.schedulers.placement.scoring.picking import Shortlist, placement, shortlist_for
from conflict_sched.schedulers.placement.scoring.usage import CPU, MEMORY, in_use, installed

_BATCH_LIMIT = 2
#: So many machines that score 0 or less are passed over, and count only if the others run out.
_MOST_SKIPPED = 3


class Search(State):
    decision: Decision
    shortlist: Shortlist
    installed: IntGrid
    spreads: bool  # the scheduler algorithm is "spread", and not "binpack"
    is_batch: Flags  # for each job
    service_limit: int
    skipped: Int32s
    random: Random

    order: Int32s
    #: Only so many places of `order` have been drawn, since most attempts look at few machines.
    shuffled: int
    place: int  # where the last search ended
    #: The attempt that the shuffle is for:
    job: int
    attempts: int


def binpack(context: Context) -> Hook:
    return _placement(context, _batch_jobs(context), spreads=False)


def batch(context: Context) -> Hook:
    return _placement(context, np.ones(len(context.jobs), bool), spreads=False)


def spread(context: Context) -> Hook:
    return _placement(context, _batch_jobs(context), spreads=True)


def service_limit(machines: int) -> int:
    """The machines that are compared for a service: log2 of their number, rounded up."""
    return max((machines - 1).bit_length(), _BATCH_LIMIT)


def _batch_jobs(context: Context) -> Flags:
    """As in Nomad, a job of no stated type is a service."""
    if "job_class" not in context.jobs:
        return np.zeros(len(context.jobs), bool)
    return (context.jobs["job_class"] == "batch").to_numpy(bool, copy=True)


def _placement(context: Context, is_batch: Flags, spreads: bool) -> Hook:
    search = Search(
        decision=context.decision,
        shortlist=shortlist_for(context),
        installed=installed(context),
        spreads=spreads,
        is_batch=is_batch,
        service_limit=service_limit(len(context.machines)),
        skipped=np.zeros(_MOST_SKIPPED),
        random=stream(context.scenario.seed, "placement", context.decision.scheduler),
        order=np.arange(len(context.machines)),
        job=-1,
    )
    return placement(context, hook(_score_next_few, search), afresh=True)


def _score_next_few(search: Search, _length: int) -> int:
    decision, shortlist, skipped = search.decision, search.shortlist, 0
    if decision.job != search.job or decision.attempts != search.attempts:
        search.job, search.attempts = decision.job, decision.attempts
        search.shuffled = search.place = 0
    limit = _BATCH_LIMIT if search.is_batch[decision.job] else search.service_limit
    shortlist.count = 0
    for _ in range(search.order.size):
        machine = _next_machine(search)
        if not has_room(decision, machine):
            continue
        score = _score(search, machine)
        if score <= 0 and skipped < _MOST_SKIPPED:
            search.skipped[skipped] = machine
            skipped += 1
        else:
            _add(shortlist, machine, score)
            if shortlist.count == limit:
                break
    for passed in search.skipped[: min(skipped, limit - shortlist.count)]:
        _add(shortlist, passed + 0, _score(search, passed + 0))
    return 0


@inline
def _next_machine(search: Search) -> int:
    order, place = search.order, search.place
    if place == search.shuffled:
        drawn = place + below(search.random, order.size - place)
        order[place], order[drawn] = order[drawn], order[place]
        search.shuffled += 1
    search.place = place + 1 if place + 1 < order.size else 0
    return int(order[place])


@inline
def _add(shortlist: Shortlist, machine: int, score: float) -> None:
    shortlist.machines[shortlist.count], shortlist.scores[shortlist.count] = machine, score
    shortlist.count += 1


@kernel
def _score(search: Search, machine: int) -> float:
    decision = search.decision
    free, shape, planned = decision.cell.free, decision.plan.shape, decision.taken[machine] + 0
    cpu = in_use(search.installed, free, machine, CPU, shape[CPU] * (planned + 1))
    memory = in_use(search.installed, free, machine, MEMORY, shape[MEMORY] * (planned + 1))
    together = planned + _running_on(decision, machine)
    return node_score(cpu, memory, search.spreads, together, decision.containers)


@inline
def _running_on(decision: Decision, machine: int) -> int:
    """The containers that the job has there from its earlier attempts."""
    running, count = decision.running, 0
    claim = running.newest[machine] if running.held[decision.job] > 0 else NONE
    while claim != NONE:
        count += running.claims.job[claim] == decision.job
        claim = running.links.older[claim] + 0
    return count


@inline
def node_score(cpu: float, memory: float, spreads: bool, together: int, containers: int) -> float:
    """The score of a machine that would have these shares in use.

    It has `together` of the job's `containers` already. Without any, the penalty for them is left
    out of the mean, and does not count as 0.
    """
    emptiness = 10.0 ** (1 - cpu) + 10.0 ** (1 - memory)  # from 2 to 20
    fit = min(max(emptiness - 2 if spreads else 20 - emptiness, 0.0), 18.0) / 18
    return fit if together == 0 else (fit - (together + 1) / containers) / 2
