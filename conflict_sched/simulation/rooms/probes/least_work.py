"""Eagle's order on a machine: the least work goes first, if the probes ahead allow it."""

import math

import numpy as np

from conflict_sched.compiled.kernels import hook, inline, kernel
from conflict_sched.compiled.state import Floats, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.simulation.core.claims import is_pending
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.notices import CLOSED, SATISFIED, observe
from conflict_sched.simulation.rooms.machine_queue import behind, keep_up
from conflict_sched.simulation.rooms.probes.machines import drop
from conflict_sched.simulation.rooms.probes.spans import (
    Entries,
    Members,
    Spans,
    Trees,
    add_entry,
    can_skip,
    following,
    hand_down,
    move_entry,
    note_gone,
    note_less_work,
    overtake_ahead_of,
    remove_entry,
    rows_of,
    trim,
    watch,
)
from conflict_sched.simulation.rooms.probes.state import Probes, is_long, is_sticky

#: A probe may be overtaken by tasks whose estimates add up to this many times its own.
_ALLOWANCE = 5
#: The probes in a leaf. A tree of fewer than _LEAVES leaves is quicker to scan than to renew.
LEAF_SIZE, _LEAVES = 256, 3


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


def install_least_work(probes: Probes) -> None:
    run, jobs = probes.run, len(probes.counts)
    trees = Trees(
        spans=Spans(),
        entries=Entries(),
        members=Members(room=run.claims.room),
        leaf_size=LEAF_SIZE,
        **{name: np.full(probes.length.size, NONE) for name in ("root", "last_leaf", "last_probe")},
        watched=np.full(jobs, NONE),
        epoch=np.zeros(jobs),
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
def _allowance(order: LeastWork, job: int, overtaken: float) -> float:
    return (
        math.inf if is_long(order.probes, job) else _ALLOWANCE * _estimate(order, job) - overtaken
    )


def choose(order: LeastWork, machine: int) -> int:
    """Drop the probes of jobs with no task left, and pick among the rest."""
    probes, trees, run = order.probes, order.trees, order.probes.run
    _catch_up(order)
    _index(order, machine)
    head = probes.queues.head
    while head[machine] != NONE and run.progress.unplaced[run.claims.job[head[machine]]] == 0:
        remove_entry(trees, machine, head[machine], NONE)
        drop(probes, head[machine], NONE)
    order.ahead = order.chosen = NONE
    if head[machine] != NONE and not is_long(probes, run.claims.job[head[machine]]):
        order.least = order.allowance = math.inf
        _search(order, machine)
    return order.chosen


@inline
def _index(order: LeastWork, machine: int) -> None:
    """Put into leaves the probes that have landed since the last choice."""
    trees, queues, run = order.trees, order.probes.queues, order.probes.run
    keep_up(trees.members, run)
    last = int(trees.last_probe[machine])
    if last != NONE and not is_pending(run, last):  # the machine has lost its queue in a failure
        last = trees.root[machine] = trees.last_leaf[machine] = trees.last_probe[machine] = NONE
    probe = behind(queues, machine, last)
    while probe != NONE:
        add_entry(trees, machine, probe, int(run.claims.job[probe]))
        probe = behind(queues, machine, probe)


@kernel
def _search(order: LeastWork, machine: int) -> None:
    """Go through the machine's tree from the front, and scan the leaves that could matter."""
    spans, span = order.trees.spans, int(order.trees.root[machine])
    is_deep = spans.leaves[span] >= _LEAVES
    while span != NONE:
        allowance = order.allowance
        if can_skip(spans, span, allowance, order.least):
            order.allowance = min(allowance, spans.allowance[span])
            order.ahead = order.ahead if spans.last[span] == NONE else spans.last[span]
        elif spans.front[span] != NONE:
            hand_down(spans, span)
            span = int(spans.front[span])
            continue
        else:
            _scan(order, machine, span)
            if is_deep:
                _renew(order, span, allowance)
        span = following(spans, span)
    trim(order.trees, machine)


@kernel
def _drop_spent(order: LeastWork, machine: int, leaf: int) -> None:
    spans, entries, ahead = order.trees.spans, order.trees.entries, order.ahead
    kept = spans.first[leaf]
    for row in rows_of(spans, leaf):
        probe = int(entries.probe[row])
        if order.probes.run.progress.unplaced[entries.job[row]] == 0:
            note_gone(order.trees, machine, probe, ahead)
            drop(order.probes, probe, ahead)
        else:
            move_entry(entries, row, kept)
            ahead, kept = probe, kept + 1
    spans.size[leaf] = kept - spans.first[leaf]


@inline
def _scan(order: LeastWork, machine: int, leaf: int) -> None:
    """Go on through a leaf, and leave it stale."""
    spans, entries, is_spent = order.trees.spans, order.trees.entries, False
    for row in rows_of(spans, leaf):
        is_spent |= order.probes.run.progress.unplaced[entries.job[row]] == 0
    if is_spent:
        _drop_spent(order, machine, leaf)
    ahead, chosen, least, allowance = order.ahead, order.chosen, order.least, order.allowance
    owed, spans.overtaken[leaf], spans.is_stale[leaf] = spans.overtaken[leaf], 0.0, True
    for row in rows_of(spans, leaf):
        job, overtaken = int(entries.job[row]), entries.overtaken[row] + owed
        work = _tasks_left(order, job) * _estimate(order, job)
        if (work < least) & (_estimate(order, job) <= allowance):
            chosen, least = ahead, work
        own = _allowance(order, job, overtaken)
        allowance = own if own < allowance else allowance
        entries.overtaken[row], ahead = overtaken, int(entries.probe[row])
    spans.last[leaf] = ahead if spans.size[leaf] else NONE
    order.ahead, order.chosen, order.least, order.allowance = ahead, chosen, least, allowance


@inline
def _renew(order: LeastWork, leaf: int, allowed: float) -> None:
    """Sum up a leaf that has just been scanned, with `allowed` the allowance ahead of it."""
    spans, entries = order.trees.spans, order.trees.entries
    estimate = work = allowance = barred = open_work = math.inf
    for row in rows_of(spans, leaf):
        watch(order.trees, row)
        job = int(entries.job[row])
        own = _estimate(order, job)
        estimate, work = min(estimate, own), min(work, order.assured[job] * own)
        allowance = min(allowance, _allowance(order, job, entries.overtaken[row]))
        if own <= allowed:
            open_work = min(open_work, order.assured[job] * own)
        else:
            barred = min(barred, own)
    spans.estimate[leaf], spans.work[leaf], spans.allowance[leaf] = estimate, work, allowance
    spans.barred[leaf], spans.open_work[leaf], spans.is_stale[leaf] = barred, open_work, False


def note_served(order: LeastWork, served: int) -> int:
    """The probe that has just been chosen yields a task, and so overtakes those ahead of it."""
    run = order.probes.run
    job, machine = int(run.claims.job[served]), int(run.claims.machine[served])
    row = append(order.yields, 1)
    order.yields.time[row], order.yields.job[row] = run.now, job
    order.unheard[job] += 1
    overtake_ahead_of(order.trees, served, _estimate(order, job))
    if not is_sticky(order.probes, job):
        remove_entry(order.trees, machine, served, order.chosen)
    return 0


@inline
def _catch_up(order: LeastWork) -> None:
    probes, yields = order.probes, order.yields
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
