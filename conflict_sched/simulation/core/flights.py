"""Transactions in flight, under `commit.lag`. Their schedulers go on deciding meanwhile.

All take the same time, so they land in the order that they were sent. One that lands is put in a
decision of the cell's own, and its attempt then ends like any other. Until then only its scheduler
knows of it: that one has a view of its own, from which its claims in flight are taken off.
"""

import numpy as np

from conflict_sched.cluster.cell import Cell, behind, changed, copy_machine
from conflict_sched.cluster.fit import DOWN
from conflict_sched.cluster.neighbours import PLAIN, kind_of, rules_of
from conflict_sched.cluster.room import add_room
from conflict_sched.commit.layer import known_serial
from conflict_sched.commit.transaction import NO_MACHINE, Transaction, devices_for
from conflict_sched.compiled.kernels import hook, inline, kernel
from conflict_sched.compiled.state import Flags, FloatGrid, IntGrid, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.schedulers.decision import Decision
from conflict_sched.schedulers.notes import NOTES
from conflict_sched.simulation.core.attempt import end_attempt
from conflict_sched.simulation.core.events import LAND, handle
from conflict_sched.simulation.core.state import Run

#: Columns of `_Flights.numbers`.
_SCHEDULER, _JOB, _ATTEMPT, _ATTEMPTS, _CONTAINERS, _WANTED, _CLAIMS, _VICTIMS, _WORDS = range(9)
_WIDTH = 9


class _Flights(Table):
    numbers: IntGrid
    shape: IntGrid
    notes: FloatGrid
    fresh: Flags
    searched: Flags


class _Words(Table):
    """Each flight's claims, and then its victims. A claim is a pair for each candidate: the
    machine, and the serial as of which the scheduler knew it. Last come any devices of claims."""

    word: Ints


class _View(State):
    cell: Cell
    assumed: IntGrid  # its claims in flight, as a grid of room
    total: Ints  # of those, by resource
    seen: int  # changes of the snapshot


class _Air(State):
    run: Run
    views: list[_View]  # for each scheduler
    flights: _Flights
    words: _Words
    landed: int  # rows of `flights`
    words_landed: int


def install_flights(run: Run, landing: Decision) -> None:
    """Each scheduler that does not wait has a `view` apart from its snapshot."""
    machines, resources = run.cell.free.shape[0], run.cell.total.size
    landing.plan.known = np.zeros(machines * run.layer.by_sequence, np.int64)
    run.decisions = [*run.decisions, landing]
    run.layer.transactions = [*run.layer.transactions, landing.plan]
    air = _Air(
        run=run,
        views=[
            _View(
                cell=state.view,
                assumed=np.zeros((machines * (not state.waits), run.cell.free.shape[1]), np.int64),
                total=np.zeros(resources),
            )
            for state in run.schedulers
        ],
        flights=_Flights(
            numbers=np.empty((0, _WIDTH)),
            shape=np.empty((0, resources)),
            notes=np.empty((0, len(NOTES))),
        ),
        words=_Words(),
    )
    run.send, run.show_own = hook(_send, air), hook(_show_own, air)
    handle(run, LAND, hook(_land, air))


def _send(air: _Air, scheduler: int) -> int:
    run, flights, words = air.run, air.flights, air.words
    decision = run.decisions[scheduler]
    plan, row, candidates = decision.plan, append(flights, 1), 1 + decision.plan.others.shape[1]
    size = 2 * candidates * plan.count + plan.victims.count
    size += plan.count * (run.cell.device > 0)
    numbers, at = flights.numbers[row], append(words, size)
    numbers[_SCHEDULER], numbers[_JOB], numbers[_ATTEMPT] = scheduler, plan.job, plan.attempt
    numbers[_ATTEMPTS], numbers[_CONTAINERS] = decision.attempts, decision.containers
    numbers[_WANTED], numbers[_CLAIMS] = decision.wanted, plan.count
    numbers[_VICTIMS], numbers[_WORDS] = plan.victims.count, size
    flights.fresh[row], flights.searched[row] = decision.fresh, plan.searched
    for resource in range(plan.shape.size):
        flights.shape[row, resource] = plan.shape[resource]
    for note in range(decision.notes.size):
        flights.notes[row, note] = decision.notes[note]
    for claim in range(plan.count):
        _assume(air, plan, claim, 1)
        if run.cell.device > 0:
            words.word[words.count - plan.count + claim] = plan.devices[claim]
        for rank in range(candidates):
            machine = plan.others[claim, rank - 1] if rank > 0 else plan.machines[claim]
            is_dated = run.layer.by_sequence and machine != NO_MACHINE
            words.word[at] = machine
            words.word[at + 1] = known_serial(run.layer, plan, machine + 0) if is_dated else 0
            at += 2
    for victim in range(plan.victims.count):
        words.word[at + victim] = plan.victims.claim[victim]
    run.in_flight += 1
    return 0


def _land(air: _Air, _: int) -> int:
    run, flights, words, row = air.run, air.flights, air.words.word, air.landed
    number, numbers, at = len(run.schedulers), flights.numbers[row], air.words_landed
    decision = run.decisions[number]
    plan = decision.plan
    decision.scheduler = plan.scheduler = numbers[_SCHEDULER]
    decision.job = plan.job = numbers[_JOB]
    decision.attempts, decision.containers = numbers[_ATTEMPTS], numbers[_CONTAINERS]
    decision.wanted, decision.fresh = numbers[_WANTED], flights.fresh[row]
    plan.attempt, plan.count = numbers[_ATTEMPT], numbers[_CLAIMS]
    plan.searched, plan.whole = flights.searched[row], run.jobs.gang[plan.job]
    for resource in range(plan.shape.size):
        plan.shape[resource] = flights.shape[row, resource]
    for note in range(decision.notes.size):
        decision.notes[note] = flights.notes[row, note]
    for claim in range(plan.count):
        plan.machines[claim] = words[at]
        if run.cell.device > 0:
            plan.devices[claim] = words[air.words_landed + numbers[_WORDS] - plan.count + claim]
        _assume(air, plan, claim, -1)
        for rank in range(1 + plan.others.shape[1]):
            if rank > 0:
                plan.others[claim, rank - 1] = words[at]
            if run.layer.by_sequence and words[at] != NO_MACHINE:
                plan.known[words[at]] = words[at + 1]
            at += 2
    plan.victims.count = 0
    append(plan.victims, numbers[_VICTIMS])
    for victim in range(plan.victims.count):
        plan.victims.claim[victim] = words[at + victim]
    air.landed, air.words_landed = row + 1, air.words_landed + numbers[_WORDS]
    run.in_flight -= 1
    if air.landed > run.in_flight:
        _drop_landed(air)
    end_attempt(run, number)
    return 0


@kernel
def _drop_landed(air: _Air) -> None:
    flights, words, gone = air.flights, air.words, air.landed
    for row in range(flights.count - gone):
        for column in range(_WIDTH):
            flights.numbers[row, column] = flights.numbers[row + gone, column]
        for column in range(flights.shape.shape[1]):
            flights.shape[row, column] = flights.shape[row + gone, column]
        for column in range(flights.notes.shape[1]):
            flights.notes[row, column] = flights.notes[row + gone, column]
        flights.fresh[row], flights.searched[row] = (
            flights.fresh[row + gone],
            flights.searched[row + gone],
        )
    for at in range(words.count - air.words_landed):
        words.word[at] = words.word[at + air.words_landed]
    flights.count, words.count = flights.count - gone, words.count - air.words_landed
    air.landed = air.words_landed = 0


@kernel
def _assume(air: _Air, plan: Transaction, claim: int, sign: int) -> None:
    view, machine, shape = air.views[plan.scheduler], plan.machines[claim] + 0, plan.shape
    add_room(view.cell, view.assumed, machine, shape, devices_for(plan, claim), sign)
    for resource in range(shape.size):
        view.total[resource] += sign * shape[resource]
    _draw(view, air.run.schedulers[plan.scheduler].snapshot, machine)


@inline
def _draw(view: _View, snapshot: Cell, machine: int) -> None:
    """Less than nothing may be free, so that a scheduler does not count on its victims twice."""
    free = view.cell.free
    copy_machine(view.cell, snapshot, machine)
    if free[machine, 0] != DOWN:
        for column in range(free.shape[1]):
            free[machine, column] -= view.assumed[machine, column]
        free[machine, 0] -= free[machine, 0] == DOWN


def _show_own(air: _Air, scheduler: int) -> int:
    """Bring a scheduler's view up to date with its snapshot."""
    run, view = air.run, air.views[scheduler]
    snapshot, decision = run.schedulers[scheduler].snapshot, run.decisions[scheduler]
    everything = behind(snapshot, view.seen)
    for step in range(snapshot.machines.size if everything else snapshot.changes - view.seen):
        _draw(view, snapshot, step if everything else changed(snapshot, view.seen + step))
    view.seen = snapshot.changes
    for resource in range(view.total.size):
        total, used = snapshot.total[resource], snapshot.used[resource] + view.total[resource]
        view.cell.total[resource], view.cell.used[resource] = total, min(used, total)
    if rules_of(snapshot.neighbours, run.jobs.constraint[decision.job]) != PLAIN:
        _list_neighbours(air, decision)
    return 0


@kernel
def _list_neighbours(air: _Air, decision: Decision) -> None:
    numbers, assumed, at = air.flights.numbers, decision.assumed, air.words_landed
    stride = 2 * (1 + decision.plan.others.shape[1])
    for row in range(air.landed, air.flights.count):
        kind = kind_of(decision.cell.neighbours, numbers[row, _JOB])
        if numbers[row, _SCHEDULER] == decision.scheduler and kind != PLAIN:
            first = append(assumed, numbers[row, _CLAIMS])
            for claim in range(numbers[row, _CLAIMS]):
                assumed.kind[first + claim] = kind
                assumed.machine[first + claim] = air.words.word[at + stride * claim]
        at += numbers[row, _WORDS]
