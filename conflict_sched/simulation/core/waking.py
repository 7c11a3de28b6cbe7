"""A job that has no container and no room sleeps, until room in which it could start is freed.

So does a stage that pulls its tasks and has only some of its containers. Its own finish holds up
others, and the room that it needs is mostly freed by its own workflow, a slot at a time.

Room is nominated for each job that is woken, so that one release does not wake them all. That
keeps no rival from claiming it. After the job's attempt, what it has left wakes the next.

No sleeper could start in the room that is not nominated. So only a machine that has been freed
since the last look can make a difference, and only those are asked first.

A sleeper whose neighbours rule out every machine is barred: no release of room can help it, so
it is not asked until one of its tallies changes.

The cell cannot tell whom a user's preemption policy would evict. Under one, a sleeper also has an
alarm, and one whose policy named too few victims is woken whenever room is freed.
"""

import math

import numpy as np

from conflict_sched.cluster.cell import by_resource, has_enough
from conflict_sched.cluster.fit import DOWN, fits_in
from conflict_sched.cluster.neighbours import PLAIN, TALLY, rules_of
from conflict_sched.cluster.requests import (
    Requests,
    could_fit_on,
    could_start,
    could_start_in,
    count_slots,
    slots_on,
)
from conflict_sched.cluster.room import add_room, copy_room, deduct
from conflict_sched.compiled.kernels import FloatHook, Hook, PairHook, call, hook, inline, kernel
from conflict_sched.compiled.state import Flags, Int32s, IntGrid, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.schedulers.preemption.rights import FAIR, NO_RULE, OWN, may_evict, may_preempt
from conflict_sched.schedulers.preemption.victims import Choice, choose, empty_choice
from conflict_sched.simulation.core.events import WAKE, handle
from conflict_sched.simulation.core.freeing import mark_freed
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.job_tree import (
    BARRED,
    MIXED,
    JobTrees,
    empty_trees,
    first_in,
    first_passing,
    insert,
    remove,
    set_together,
)
from conflict_sched.simulation.core.jobs import has_claims, review_place
from conflict_sched.simulation.core.notices import pair, unpair
from conflict_sched.simulation.core.queue import enqueue
from conflict_sched.simulation.core.ranks import is_ahead
from conflict_sched.simulation.core.snapshots import learn
from conflict_sched.simulation.core.state import Run


class _Nominations(Table):
    machine: Int32s
    amounts: IntGrid


class _Hopeful(Table):
    job: Ints  # its policy named victims, so that a little more room may be enough


class _Barred(Table):
    """For each tally, a list of the sleepers that were barred since it last changed."""

    job: Ints
    earlier: Ints  # the next row of that list, or NONE


class _Survey(State):
    """The room on some machines that a sleeper could have. Those with too little are not listed."""

    room: IntGrid
    machines: Int32s
    count: int
    search: int  # of `JobTrees.searches`, that it was made for
    taker: int  # the kind of job whose victims' room it includes, or NONE


class _Waker(State):
    run: Run
    sleepers: JobTrees  # a tree for each queue policy, since ranks compare only within one
    tree: Ints  # of each scheduler, or NONE if its jobs do not sleep
    test: Hook
    least: Ints  # that any sleeper in the tree being searched needs
    freed: _Survey
    anywhere: _Survey
    choice: Choice
    is_fair_on: PairHook
    hopeful: _Hopeful
    is_asleep: Flags
    barred: _Barred
    last_barred: Ints  # for each tally, where its list begins

    nominations: _Nominations
    first: Ints  # of each job's nominations
    count: Ints
    woken: int  # jobs that have any
    nominated: IntGrid  # a grid of room


def install_waking(run: Run, tree: Ints, kinds: Ints, share: FloatHook) -> None:
    """Jobs are of one kind if they have the same machines, `share` and right to evict."""
    free, jobs = run.cell.free, len(kinds)
    waker = _Waker(
        run=run,
        sleepers=empty_trees(run.ranks, tree.max() + 1, by_resource(run.cell), kinds),
        tree=tree,
        least=np.zeros_like(run.cell.total),
        freed=_Survey(room=np.empty_like(free), machines=run.cell.machines.copy()),
        anywhere=_Survey(room=np.empty_like(free), machines=run.cell.machines.copy()),
        choice=empty_choice(run.rights),
        hopeful=_Hopeful(room=1),
        is_asleep=np.zeros(jobs, bool),
        barred=_Barred(room=1),
        last_barred=np.full(run.cell.neighbours.row.size, NONE),
        nominations=_Nominations(amounts=np.empty((0, free.shape[1]))),
        first=np.zeros(jobs, np.int64),
        count=np.zeros(jobs, np.int64),
        nominated=np.zeros_like(free),
    )
    waker.test, waker.sleepers.share = hook(_could_wake, waker), share
    if run.rights.rule == FAIR:
        waker.is_fair_on = hook(_is_fair_on, waker)
    if run.rights.rule == OWN:
        run.sleep.alarm = np.full(jobs, math.inf)
    run.sleep.freed, run.sleep.is_freed = np.zeros(len(free), np.int32), np.zeros(len(free), bool)
    run.sleep.begin, run.sleep.lift = hook(_sleep, waker), hook(_lift, waker)
    run.sleep.cancel, run.sleep.unbar = hook(_cancel, waker), hook(_unbar, waker)
    handle(run, WAKE, hook(_wake, waker))


def _sleep(waker: _Waker, job: int) -> int:
    run, scheduler = waker.run, waker.run.jobs.scheduler[job]
    # Any other job with claims must count its patience. In an idle cell no release will come.
    may_sleep = not has_claims(run, job) or (run.sleep.to_grow and run.progress.pending[job] == 0)
    is_idle = run.progress.holding == 0 and run.returns == 0
    if waker.tree[scheduler] == NONE or not may_sleep or is_idle:
        return 0
    if _evicts(run, run.smallest, job, job):
        waker.least[:] = 0
        survey = waker.anywhere
        _survey(waker, survey, run.cell.machines, job, False)
        machines = survey.machines[: survey.count]
        could = could_start(run.smallest, job, run.cell, survey.room, machines)
        if could and _has_victims(waker, job, machines, False):
            return 0
    elif could_start_in(run.smallest, job, run.cell):
        return 0
    if not run.schedulers[scheduler].discipline.is_ranked:
        run.ranks.rank[job] = 0.0  # so the oldest is woken first
    insert(waker.sleepers, waker.tree[scheduler], job, run.smallest, 0.0)
    run.sleep.count += 1
    waker.is_asleep[job] = True
    if rules_of(run.cell.neighbours, run.jobs.constraint[job]) != PLAIN:
        _bar_if_ruled_out(waker, job)
    if run.rights.rule == OWN and run.decisions[run.concluding].plan.searched:
        row = append(waker.hopeful, 1)
        waker.hopeful.job[row] = job
    return 1


@kernel
def _bar_if_ruled_out(waker: _Waker, job: int) -> None:
    cell, constraint, barred = waker.run.cell, waker.run.jobs.constraint[job], waker.barred
    shape = waker.run.smallest.shape[job]
    if count_slots(cell, cell.capacity, cell.machines, shape, constraint, 1) > 0:
        return
    set_together(waker.sleepers, job, BARRED)
    neighbours, kind = cell.neighbours, rules_of(cell.neighbours, constraint)
    for rule in range(neighbours.first_rule[kind], neighbours.first_rule[kind + 1]):
        tally, row = neighbours.rules[rule, TALLY], append(barred, 1)
        barred.job[row], barred.earlier[row] = job, waker.last_barred[tally]
        waker.last_barred[tally] = row


def _unbar(waker: _Waker, tally: int) -> int:
    row, waker.last_barred[tally] = waker.last_barred[tally], NONE
    while row != NONE:
        job, row = waker.barred.job[row], waker.barred.earlier[row]
        if waker.is_asleep[job]:
            set_together(waker.sleepers, job, waker.run.smallest.together[job])
    return 0


def _cancel(waker: _Waker, job: int) -> int:
    if waker.is_asleep[job]:
        _take_out(waker, job)
    return _lift(waker, job)


def _wake(waker: _Waker, value: int) -> int:
    """The WAKE event. Its value is 0 if room has been freed, and for an alarm the job plus 1."""
    run, sleep = waker.run, waker.run.sleep
    if value > 0:
        if sleep.alarm[value - 1] == run.now:
            _rouse(waker, value - 1)
        return 0
    if run.rights.rule == FAIR:  # any change of shares may give a sleeper victims anywhere
        for machine in run.cell.machines:
            mark_freed(run, machine)
    job = _next_to_wake(waker)
    while job != NONE:
        _nominate(waker, job)
        _rouse(waker, job)
        if review_place(run, job):  # it is behind another, and will not use the room
            _lift(waker, job)
        job = _next_to_wake(waker)
    for hopeful in waker.hopeful.job[: waker.hopeful.count]:
        if sleep.alarm[hopeful] < math.inf:
            _rouse(waker, hopeful)
    waker.hopeful.count = 0
    if run.progress.holding + waker.woken == 0:  # they find out whether they can ever start
        for tree in range(waker.sleepers.roots.size):
            while first_in(waker.sleepers, tree) != NONE:
                _rouse(waker, first_in(waker.sleepers, tree))
    for machine in sleep.freed[: sleep.changes]:
        sleep.is_freed[machine] = False
    sleep.changes, sleep.is_due = 0, False
    return 0


@kernel
def _rouse(waker: _Waker, job: int) -> None:
    _take_out(waker, job)
    enqueue(waker.run, job)


@kernel
def _take_out(waker: _Waker, job: int) -> None:
    waker.is_asleep[job] = False
    remove(waker.sleepers, waker.tree[waker.run.jobs.scheduler[job]], job)
    waker.run.sleep.count -= 1
    if waker.run.sleep.alarm.size > 0:
        waker.run.sleep.alarm[job] = math.inf


@kernel
def _next_to_wake(waker: _Waker) -> int:
    """Of each tree's first job that could start, the oldest."""
    sleepers, oldest = waker.sleepers, NONE
    for tree in range(sleepers.roots.size):
        root = sleepers.roots[tree]
        if root != NONE:
            for resource in range(waker.least.size):
                waker.least[resource] = sleepers.needs.shape[root, resource]
            job = first_passing(sleepers, tree, waker.test)
            if job != NONE and (
                oldest == NONE or is_ahead(sleepers.ranks, job, job + 0.0, oldest, oldest + 0.0)
            ):
                oldest = job
    return oldest


@inline
def _evicts(run: Run, needs: Requests, node: int, job: int) -> bool:
    return may_preempt(run.rights, job, needs.shape[node], needs.together[node])


def _could_wake(waker: _Waker, node: int) -> int:
    run, sleepers, needs = waker.run, waker.sleepers, waker.sleepers.needs
    if needs.together[node] == BARRED:
        return 0
    if run.rights.rule not in (NO_RULE, OWN) and sleepers.kind[node] == MIXED:
        return 1
    cell, job, shape = run.cell, sleepers.first[node], needs.shape[node]
    taker = job if _evicts(run, needs, node, job) else NONE
    if taker == NONE and not has_enough(cell, shape, needs.together[node]):
        return 0
    _update(waker, waker.freed, run.sleep.freed[: run.sleep.changes], taker)
    machines = waker.freed.machines[: waker.freed.count]
    if count_slots(cell, waker.freed.room, machines, shape, needs.constraint[node], 1) == 0:
        return 0
    if needs.together[node] == 1:
        return int(node != taker or _has_victims(waker, job, machines, True))
    _update(waker, waker.anywhere, cell.machines, taker)
    machines = waker.anywhere.machines[: waker.anywhere.count]
    return int(could_start(needs, node, cell, waker.anywhere.room, machines))


@inline
def _update(waker: _Waker, survey: _Survey, machines: Int32s, taker: int) -> None:
    kind = NONE if taker == NONE else waker.sleepers.kind[taker]
    if survey.search != waker.sleepers.searches or survey.taker != kind:
        _survey(waker, survey, machines, taker, True)
        survey.search, survey.taker = waker.sleepers.searches, kind


@inline
def _has_victims(waker: _Waker, job: int, machines: Int32s, is_waking: bool) -> bool:
    """Fair shares may allow each victim on a machine, and yet not all that a container needs."""
    run = waker.run
    if run.rights.rule != FAIR or run.smallest.together[job] > 1:
        return True
    for machine in machines:  # noqa: SIM110 (a kernel cannot use a generator)
        if call(waker.is_fair_on, job, pair(machine, is_waking)):
            return True
    return False


def _is_fair_on(waker: _Waker, job: int, where: int) -> int:
    run, (machine, is_waking), room = waker.run, unpair(where), waker.choice.room
    for resource in range(room.shape[1]):
        nominated = is_waking * waker.nominated[machine, resource]
        room[0, resource] = run.cell.free[machine, resource] - nominated
    shape = run.smallest.shape[job]
    is_allowed = could_fit_on(run.cell, machine, shape, run.jobs.constraint[job])
    return int(is_allowed and choose(waker.choice, job, shape, machine))


@kernel
def _survey(waker: _Waker, survey: _Survey, machines: Int32s, taker: int, is_waking: bool) -> None:
    """What is free or a `taker` may evict, and if it `is_waking` is not nominated for another."""
    run, room = waker.run, survey.room
    free, running, devices = run.cell.free, run.running, run.claims.devices
    survey.count, survey.search = 0, NONE
    for machine in machines:
        if free[machine, 0] == DOWN or (
            taker == NONE and not fits_in(free, machine, waker.least, 1)
        ):
            continue
        for resource in range(room.shape[1]):
            amount = free[machine, resource] - is_waking * waker.nominated[machine, resource]
            room[machine, resource] = amount
        claim = NONE if taker == NONE else running.newest[machine]
        while claim != NONE:
            victim = run.claims.job[claim] + 0
            if may_evict(run.rights, taker, victim):
                add_room(run.cell, room, machine + 0, running.shape[victim], devices[claim], 1)
            claim = running.links.older[claim] + 0
        for resource in range(room.shape[1]):
            room[machine, resource] = max(room[machine, resource], 0)
        survey.machines[survey.count] = machine
        survey.count += fits_in(room, machine, waker.least, 1)


@kernel
def _nominate(waker: _Waker, job: int) -> None:
    """As much as the job could take. Its scheduler is shown those machines, in any view."""
    run, nominations, survey = waker.run, waker.nominations, waker.anywhere
    left, shape, first = run.jobs.widest[job], run.smallest.shape[job], nominations.count
    left = run.progress.unplaced[job] if has_claims(run, job) else left
    for resource in range(shape.size):
        waker.least[resource] = shape[resource]
    freed = run.sleep.freed[: run.sleep.changes]
    machines = run.cell.machines if run.smallest.together[job] > 1 else freed
    _survey(waker, survey, machines, job if _evicts(run, run.smallest, job, job) else NONE, True)
    for machine in survey.machines[: survey.count]:
        slots = slots_on(run.cell, survey.room, machine, shape, run.smallest.constraint[job])
        if min(slots, left) > 0:
            row = append(nominations, 1)
            nominations.machine[row] = machine
            copy_room(nominations.amounts, row, survey.room, machine)
            deduct(run.cell, survey.room, machine + 0, shape, min(slots, left))
            for column in range(survey.room.shape[1]):
                nominations.amounts[row, column] -= survey.room[machine, column]
                waker.nominated[machine, column] += nominations.amounts[row, column]
            left -= slots
    waker.first[job], waker.count[job] = first, nominations.count - first
    waker.woken += 1
    for sharer in range(run.board.sharers):
        learn(run, run.jobs.scheduler[job] + sharer, nominations.machine[first:], waker.count[job])


@kernel
def _lift(waker: _Waker, job: int) -> int:
    nominations, first = waker.nominations, waker.first[job]
    for row in range(first, first + waker.count[job]):
        for column in range(waker.nominated.shape[1]):
            waker.nominated[nominations.machine[row], column] -= nominations.amounts[row, column]
        mark_freed(waker.run, nominations.machine[row])
    waker.woken -= waker.count[job] > 0
    waker.count[job] = 0
    if waker.woken == 0:
        nominations.count = 0
    return 0
