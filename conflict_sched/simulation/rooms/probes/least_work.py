"""Eagle's order on a machine: the least work goes first, if the probes ahead allow it."""

import math

import numpy as np

from conflict_sched.compiled.kernels import hook, inline, kernel
from conflict_sched.compiled.state import Floats, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.notices import CLOSED, SATISFIED, observe
from conflict_sched.simulation.rooms.machine_queue import behind, keep_up
from conflict_sched.simulation.rooms.probes.machines import drop
from conflict_sched.simulation.rooms.probes.spans import (
    UNWATCHED,
    Members,
    Spans,
    Trees,
    add_leaf,
    can_skip,
    following,
    hand_down,
    note_less_work,
    overtake_spans,
    trim,
    watch,
)
from conflict_sched.simulation.rooms.probes.state import Probes, is_long

#: A probe may be overtaken by tasks whose estimates add up to this many times its own.
_ALLOWANCE = 5
#: The probes in a leaf. A queue of fewer than _LEAVES leaves is quicker to scan than to index.
LEAF_SIZE, _LEAVES = 16, 4


class Yields(Table):
    time: Floats
    job: Ints


class LeastWork(State):
    probes: Probes
    trees: Trees
    #: Machines hear of a task taken two delays later. Those from `heard` on are not yet known.
    yields: Yields
    heard: int
    unheard: Ints  # of each job
    #: The spans count on each job's having at least so many tasks left. This falls by halves, since
    #: a wide job would otherwise outdate a leaf on every machine with each of its tasks.
    assured: Ints

    # The choice so far. As a place in a queue, NONE is its front.
    ahead: int  # the last probe that has been passed
    allowance: float  # the least of those passed
    least: float  # work
    chosen: int  # the probe ahead of the one with that work
    chosen_from: int  # the probe ahead of the scan that found it


def install_least_work(probes: Probes) -> None:
    run, jobs = probes.run, len(probes.counts)
    trees = Trees(
        spans=Spans(),
        members=Members(room=run.claims.room),
        leaf_size=LEAF_SIZE,
        root=np.full(probes.length.size, NONE),
        watched=np.full(jobs, NONE),
    )
    order = LeastWork(
        probes=probes,
        trees=trees,
        yields=Yields(),
        unheard=np.zeros(jobs),
        assured=run.jobs.tasks.copy(),
    )
    probes.choose, probes.served = hook(choose, order), hook(note_served, order)
    observe(run, (SATISFIED, CLOSED), hook(_hear_no_task_left, trees))


def _hear_no_task_left(trees: Trees, _: int, job: int) -> int:
    note_less_work(trees, job)
    return 0


@inline
def _estimate(order: LeastWork, job: int) -> float:
    """In whole nanoseconds, whose sums are exact in any order, so that rounding breaks no tie."""
    nanoseconds: float = np.rint(order.probes.run.jobs.estimate[job] * 1e9)
    return nanoseconds


@inline
def _tasks_left(order: LeastWork, job: int) -> int:
    return int(order.probes.run.progress.unplaced[job] + order.unheard[job])


@inline
def _allowance(order: LeastWork, probe: int, job: int) -> float:
    overtaken: float = order.trees.members.overtaken[probe]
    return (
        math.inf if is_long(order.probes, job) else _ALLOWANCE * _estimate(order, job) - overtaken
    )


def choose(order: LeastWork, machine: int) -> int:
    """Drop the probes of jobs with no task left, and pick among the rest."""
    probes, trees, run = order.probes, order.trees, order.probes.run
    _catch_up(order)
    head = probes.queues.head
    while head[machine] != NONE and run.progress.unplaced[run.claims.job[head[machine]]] == 0:
        drop(probes, head[machine], NONE)
    order.ahead = order.chosen = order.chosen_from = NONE
    if head[machine] == NONE or trees.members.span[head[machine]] == NONE:
        trees.root[machine] = NONE
    if head[machine] == NONE or is_long(probes, run.claims.job[head[machine]]):
        return NONE
    order.least = order.allowance = math.inf
    if trees.root[machine] != NONE:
        _search(order, machine)
    indexed, enough = order.ahead, _LEAVES if trees.root[machine] == NONE else 1
    leaves = _scan(order, machine, NONE, 0.0) // trees.leaf_size
    if leaves >= enough:
        _index(order, machine, indexed, leaves)
    return order.chosen


@inline
def _scan(order: LeastWork, machine: int, leaf: int, overtaken: float) -> int:
    """Go on through a leaf, or with NONE the rest of the queue. Returns the probes that stay."""
    probes, members, run = order.probes, order.trees.members, order.probes.run
    start, ahead, count = order.ahead, order.ahead, 0
    least, allowance = order.least, order.allowance
    probe = behind(probes.queues, machine, ahead)
    while probe != NONE and members.span[probe] == leaf:
        job, after = int(run.claims.job[probe]), int(probes.queues.links.behind[probe])
        if run.progress.unplaced[job] == 0:
            drop(probes, probe, ahead)
        else:
            work = _tasks_left(order, job) * _estimate(order, job)
            if work < least and _estimate(order, job) <= allowance:
                order.chosen, order.chosen_from, least = ahead, start, work
            members.overtaken[probe] += overtaken
            allowance = min(allowance, _allowance(order, probe, job))
            ahead, count = probe, count + 1
        probe = after
    order.ahead, order.least, order.allowance = ahead, least, allowance
    return count


@kernel
def _search(order: LeastWork, machine: int) -> None:
    """Go through the machine's tree from the front, and scan the leaves that could matter."""
    spans, span = order.trees.spans, int(order.trees.root[machine])
    while span != NONE:
        start, allowance = order.ahead, order.allowance
        if can_skip(spans, span, allowance, order.least):
            order.allowance = min(allowance, spans.allowance[span])
            order.ahead = start if spans.last[span] == NONE else spans.last[span]
        elif spans.front[span] != NONE:
            hand_down(spans, span)
            span = int(spans.front[span])
            continue
        else:
            count = _scan(order, machine, span, spans.overtaken[span])
            _renew(order, span, behind(order.probes.queues, machine, start), count, allowance)
        span = following(spans, span)
    trim(order.trees, machine)


@inline
def _renew(order: LeastWork, leaf: int, probe: int, count: int, allowed: float) -> None:
    """Sum up a leaf that has just been scanned, with `allowed` the allowance ahead of it."""
    spans, last = order.trees.spans, NONE
    estimate = work = allowance = barred = open_work = math.inf
    for _ in range(count):
        job = int(order.probes.run.claims.job[probe])
        watch(order.trees, job, probe)
        own = _estimate(order, job)
        estimate, work = min(estimate, own), min(work, order.assured[job] * own)
        allowance = min(allowance, _allowance(order, probe, job))
        if own <= allowed:
            open_work = min(open_work, order.assured[job] * own)
        else:
            barred = min(barred, own)
        last, probe = probe, int(order.probes.queues.links.behind[probe])
    spans.last[leaf], spans.overtaken[leaf], spans.is_stale[leaf] = last, 0.0, False
    spans.estimate[leaf], spans.work[leaf], spans.allowance[leaf] = estimate, work, allowance
    spans.barred[leaf], spans.open_work[leaf] = barred, open_work


@kernel
def _index(order: LeastWork, machine: int, ahead: int, leaves: int) -> None:
    """Put the probes behind `ahead` into so many new leaves."""
    trees, queues = order.trees, order.probes.queues
    chosen = behind(queues, machine, order.chosen)
    for _ in range(leaves):
        leaf = add_leaf(trees, machine)
        for _ in range(trees.leaf_size):
            ahead = behind(queues, machine, ahead)
            trees.members.span[ahead] = leaf
        if trees.members.span[chosen] == NONE:  # it is behind this leaf too
            order.chosen_from = ahead


def note_served(order: LeastWork, served: int) -> int:
    """The probe that has just been chosen yields a task, and so overtakes those ahead of it."""
    run, queues, trees = order.probes.run, order.probes.queues, order.trees
    job, machine = int(run.claims.job[served]), int(run.claims.machine[served])
    row, estimate = append(order.yields, 1), _estimate(order, job)
    order.yields.time[row], order.yields.job[row] = run.now, job
    order.unheard[job] += 1
    probe = behind(queues, machine, order.chosen_from)
    while probe != served:
        trees.members.overtaken[probe] += estimate
        probe = queues.links.behind[probe]
    if trees.root[machine] != NONE:
        overtake_spans(trees, machine, int(trees.members.span[served]), estimate)
    return 0


@inline
def _catch_up(order: LeastWork) -> None:
    probes, yields, members = order.probes, order.yields, order.trees.members
    while (
        order.heard < yields.count and yields.time[order.heard] + 2 * probes.delay <= probes.run.now
    ):
        job = yields.job[order.heard]
        order.unheard[job] -= 1
        if _tasks_left(order, job) < order.assured[job]:
            order.assured[job] = (_tasks_left(order, job) + 1) // 2
            note_less_work(order.trees, job)
        order.heard += 1
    if order.heard == yields.count:
        order.heard = yields.count = 0
    for claim in range(keep_up(members, probes.run), probes.run.claims.count):
        members.overtaken[claim], members.span[claim] = 0.0, NONE
        members.next_watched[claim] = UNWATCHED
