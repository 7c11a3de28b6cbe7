"""Mesos's offers: all that is free is locked for one scheduler at a time, so nothing conflicts.

Events: ALLOCATE is a round, OFFER an offer's delivery, REDEEM its answer, and REVIEW a reminder
to hold a round.

No offer is made while less than `commit.min_offer_cpu` is free, unless nothing more will be
released. A scheduler that has declined an offer waits until the cell changes or all offers are
answered, so that free room comes together again. A claim can still be lost with a machine that
fails while the offer is out.
"""

import math

import numpy as np

from conflict_sched.cluster.cell import adjust, adjust_devices, dominant_share, touch_all
from conflict_sched.cluster.fit import DOWN
from conflict_sched.commit.claims import RESERVED
from conflict_sched.commit.transaction import devices_for
from conflict_sched.compiled.kernels import hook, inline, kernel
from conflict_sched.compiled.state import Flags, Floats, IntGrid, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.schedulers.decision import decision_time
from conflict_sched.simulation.core.attempt import (
    begin_attempt,
)
from conflict_sched.simulation.core.claims import add_pending, set_devices
from conflict_sched.simulation.core.events import (
    ALLOCATE,
    OFFER,
    REDEEM,
    REVIEW,
    handle,
    schedule,
)
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.notices import (
    CONCLUDED,
    ENQUEUED,
    SETTLED,
    STOPPED,
    SWITCHED,
    tell,
    use_room,
)
from conflict_sched.simulation.core.queue import first_waiting
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.core.tasks import redeem
from conflict_sched.simulation.core.waiting import requeue
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.setup import Draft, Setup


class _Offers(Table):
    """A row is used again once its offer has been answered."""

    scheduler: Ints
    time: Floats
    amounts: IntGrid  # a row holds every machine's room, one machine after another
    changes: Ints  # of the cell, by then
    forced: Flags  # made though it is too small, because waiting would free nothing
    partial: Flags  # another offer had some of the room
    first_attempt: Ints
    attempts: Ints
    first_claim: Ints
    next_unused: Ints


class _Allocator(State):
    run: Run
    interval: float
    delivery_time: float
    least_cpu: int
    most_jobs: int

    offers: _Offers
    unused: int
    outstanding: int
    locked: Ints
    free: Ints  # the live cell's, flat like `locked`
    shown: Ints  # likewise, the cell that schedulers read
    round_due: bool
    reminder: float
    answers: int  # to offers so far
    last_taken: int  # the last of them that placed anything
    declined: Ints  # for each scheduler, its last that placed nothing on a cell with no work
    declined_at: Ints  # for each scheduler, `Cell.changes` as the last that it declined was made

    # Of the offer in hand:
    offer: int
    totals: Ints  # what is left, by resource
    tried: int  # jobs
    thinking: float  # seconds


def extend(draft: Draft) -> Extension:
    return _Mesos()


class _Mesos(Extension):
    def install(self, run: Run, setup: Setup) -> None:
        settings, free = setup.scenario.commit, run.cell.free
        allocator = _Allocator(
            run=run,
            interval=settings.offer_interval,
            delivery_time=settings.offer_time,
            least_cpu=int(min(settings.min_offer_cpu * setup.scale[0], 2.0**62)),
            most_jobs=settings.jobs_per_offer or len(run.jobs.submit),
            offers=_Offers(room=2, amounts=np.empty((0, free.size))),
            unused=NONE,
            locked=np.zeros(free.size),
            free=free.reshape(-1),
            shown=run.public.free.reshape(-1),
            totals=np.zeros(free.shape[1]),
            reminder=-math.inf,
            declined=np.zeros(len(run.schedulers)),
            declined_at=np.full(len(run.schedulers), NONE),
        )
        heard = (ENQUEUED, STOPPED, SWITCHED, CONCLUDED)
        use_room(run, hook(_set_aside, allocator), heard, hook(_hear, allocator))
        handle(run, REVIEW, hook(_ask_for_round, allocator))
        handle(run, ALLOCATE, hook(_round, allocator))
        handle(run, OFFER, hook(_deliver, allocator))
        handle(run, REDEEM, hook(_respond, allocator))


def _hear(allocator: _Allocator, kind: int, subject: int) -> int:
    if kind == CONCLUDED:
        _decided(allocator, subject)
    else:
        _ask_for_round(allocator, 0)
    return 0


@inline
def _ask_for_round(allocator: _Allocator, _: int) -> int:
    if not allocator.round_due:
        allocator.round_due = True
        schedule(allocator.run, allocator.run.now + allocator.interval, ALLOCATE, 0, 0, 0)
    return 0


def _round(allocator: _Allocator, _: int) -> int:
    run = allocator.run
    allocator.round_due = False
    forced = allocator.outstanding == 0 and run.now >= run.busy_until
    scheduler = _lowest_share(allocator, forced)
    if scheduler == NONE:
        return 0
    # Offers that overlap could keep the free room in pieces for ever, each too small for the jobs.
    if allocator.outstanding > 0 and allocator.declined_at[scheduler] == run.cell.changes:
        return 0
    offer = _new_offer(allocator)
    offers, amounts = allocator.offers, allocator.offers.amounts[offer]
    _measure(allocator, amounts)
    if forced or (allocator.totals[0] >= allocator.least_cpu and _has_room(allocator)):
        _lock(allocator.locked, amounts, 1)
        offers.scheduler[offer], offers.time[offer] = scheduler, run.now
        offers.changes[offer] = run.cell.changes
        offers.forced[offer], offers.partial[offer] = forced, allocator.outstanding > 1
        schedule(run, run.now + allocator.delivery_time, OFFER, scheduler, 0, offer)
        return 0
    _drop_offer(allocator, offer)
    # Jobs that wait for their last containers hold the others, so no release may ever come.
    if allocator.reminder <= run.now < run.busy_until:
        allocator.reminder = run.busy_until
        schedule(run, run.busy_until, REVIEW, 0, 0, 0)
    return 0


@kernel
def _lowest_share(allocator: _Allocator, idle: bool) -> int:
    """Of the schedulers with jobs waiting, the one whose largest share of a resource is least.

    While no work is left to end, those that decline take turns. Otherwise one whose jobs cannot
    fit would have every offer, and the jobs that hold the room would never get their next attempt.
    """
    run, chosen, least = allocator.run, NONE, (allocator.answers + 1, 0.0)
    for scheduler in range(len(run.schedulers)):
        if first_waiting(run, scheduler) != NONE:
            share = dominant_share(run.cell, run.schedulers[scheduler].held)
            turn = max(allocator.declined[scheduler], allocator.last_taken) if idle else 0
            if (turn, share) < least:
                chosen, least = scheduler, (turn, share)
    return chosen


@kernel
def _new_offer(allocator: _Allocator) -> int:
    allocator.outstanding += 1
    offer = allocator.unused
    if offer == NONE:
        return append(allocator.offers, 1)
    allocator.unused = allocator.offers.next_unused[offer]
    return offer


@kernel
def _drop_offer(allocator: _Allocator, offer: int) -> None:
    allocator.outstanding -= 1
    allocator.offers.next_unused[offer], allocator.unused = allocator.unused, offer


@kernel
def _measure(allocator: _Allocator, amounts: Ints) -> None:
    """Fill in what is free and unlocked."""
    free, locked = allocator.free, allocator.locked
    for place in range(amounts.size):
        amounts[place] = max(free[place] - locked[place], DOWN)
    _add_up(amounts, allocator.totals)


@kernel
def _add_up(amounts: Ints, totals: Ints) -> None:
    for resource in range(totals.size):
        total = 0
        for machine in range(amounts.size // totals.size):
            total += max(amounts[np.uint64(machine * totals.size + resource)], 0)
        totals[resource] = total


@kernel
def _lock(locked: Ints, amounts: Ints, sign: int) -> None:
    for place in range(amounts.size):
        amount = max(amounts[place], 0)
        locked[place] += amount if sign > 0 else -amount


@inline
def _has_room(allocator: _Allocator) -> bool:
    """Whether the offer has any CPU and any memory, where the cell has them."""
    totals, whole = allocator.totals, allocator.run.bare.total
    return (totals[0] > 0 or whole[0] == 0) and (totals[1] > 0 or whole[1] == 0)


def _deliver(allocator: _Allocator, offer: int) -> int:
    """The scheduler places its whole queue on the offer, and answers when it has decided on all."""
    run, offers = allocator.run, allocator.offers
    _show(allocator, offers.amounts[offer])
    run.schedulers[offers.scheduler[offer]].partial = offers.partial[offer]
    offers.first_attempt[offer], offers.attempts[offer] = run.attempts.count, 0
    offers.first_claim[offer] = run.claims.count
    allocator.offer, allocator.thinking, allocator.tried = offer, 0.0, 0
    run.schedulers[offers.scheduler[offer]].spare_row = NONE  # an offer's rows are consecutive
    _go_on(allocator)
    return 0


@kernel
def _decided(allocator: _Allocator, scheduler: int) -> None:
    decision = allocator.run.schedulers[scheduler].decision
    allocator.thinking += decision_time(decision.jobs, decision.job, decision.wanted)
    offers, offer = allocator.offers, allocator.offer
    offers.attempts[offer] = allocator.run.attempts.count - offers.first_attempt[offer]
    allocator.tried += 1
    _go_on(allocator)


@kernel
def _go_on(allocator: _Allocator) -> None:
    """Ask about the scheduler's next job, or else send its answer."""
    run, offers, offer = allocator.run, allocator.offers, allocator.offer
    scheduler, roomy = offers.scheduler[offer], offers.forced[offer] or _has_room(allocator)
    if allocator.tried < allocator.most_jobs and roomy and begin_attempt(run, scheduler):
        run.attempts.snapshot[run.attempts.count - 1] = offers.time[offer]
    else:
        schedule(run, run.now + allocator.thinking, REDEEM, scheduler, 0, offer)


@kernel
def _show(allocator: _Allocator, amounts: Ints) -> None:
    shown, public, cell = allocator.shown, allocator.run.public, allocator.run.cell
    for place in range(amounts.size):
        shown[place] = amounts[place]
    touch_all(public)
    _add_up(amounts, allocator.totals)
    for resource in range(cell.total.size):
        public.used[resource], public.total[resource] = cell.used[resource], cell.total[resource]


def _set_aside(allocator: _Allocator, scheduler: int) -> int:
    """An offer's room at commit: it is locked for this scheduler, so every claim is reserved."""
    run, plan = allocator.run, allocator.run.layer.transactions[scheduler]
    for claim in range(plan.count):
        machine, devices = plan.machines[claim] + 0, devices_for(plan, claim)
        set_devices(run, add_pending(run, plan.job, machine, RESERVED, 1), devices)
        adjust(run.public, machine, plan.shape, 1)
        if run.cell.device > 0:
            adjust_devices(run.public, machine, plan.shape, devices, 1)
    for resource in range(plan.shape.size):
        allocator.totals[resource] -= plan.count * plan.shape[resource]
    run.layer.receipt.accepted = plan.count
    return 0


def _respond(allocator: _Allocator, offer: int) -> int:
    run, offers = allocator.run, allocator.offers
    _lock(allocator.locked, offers.amounts[offer], -1)
    claim, first = offers.first_claim[offer], offers.first_attempt[offer]
    for attempt in range(first, first + offers.attempts[offer]):
        run.attempts.end[attempt] = run.now
        claim += _launch(allocator, attempt, claim)
    allocator.answers += 1
    if claim > offers.first_claim[offer]:
        allocator.last_taken = allocator.answers
    else:
        allocator.declined_at[offers.scheduler[offer]] = offers.changes[offer]
        if offers.forced[offer]:
            allocator.declined[offers.scheduler[offer]] = allocator.answers
    _drop_offer(allocator, offer)
    return _ask_for_round(allocator, 0)


@kernel
def _launch(allocator: _Allocator, attempt: int, first: int) -> int:
    """Redeem an attempt's claims, bar those that are needed no more. Returns how many it had."""
    run, attempts = allocator.run, allocator.run.attempts
    job, reserved = attempts.job[attempt] + 0, attempts.accepted[attempt] + 0
    if reserved > 0:
        attempts.claims[attempt] -= max(reserved - run.progress.unplaced[job], 0)
        attempts.accepted[attempt] = redeem(run, first, reserved, attempt)
    tell(run, SETTLED, attempt)
    requeue(run, job, 0.0)
    return reserved
