"""Mesos's offers: all that is free is locked for one scheduler at a time, so nothing conflicts.

Events: ALLOCATE is a round, DECIDE an offer's delivery, COMMIT its answer, and REVIEW a reminder
to hold a round.
"""

import math

import numpy as np

from conflict_sched.cluster.cell import adjust, touch_all
from conflict_sched.cluster.fit import DOWN
from conflict_sched.commit.layer import Transaction, commit
from conflict_sched.compiled.kernels import hook, inline, kernel
from conflict_sched.compiled.state import Flags, Floats, Int32s, IntGrid, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.schedulers.decision import decide, decision_time
from conflict_sched.simulation.attempt import PROCEED, accept, begin_attempt, conclude, judge
from conflict_sched.simulation.events import ALLOCATE, COMMIT, DECIDE, REVIEW, handle, schedule
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.jobs.queue import enqueue, first_waiting, wanted
from conflict_sched.simulation.jobs.tasks import start_containers
from conflict_sched.simulation.setup import Setup
from conflict_sched.simulation.state import NONE, Rules, Run


class _Offers(Table):
    """A row is used again once its offer has been answered."""

    scheduler: Ints
    time: Floats
    amounts: IntGrid  # a row holds every machine's resources, one machine after another
    forced: Flags  # made though it is too small, because waiting would free nothing
    first_attempt: Ints
    attempts: Ints
    first_claim: Ints
    next_unused: Ints


class _Claims(Table):
    machine: Int32s


class _Allocator(State):
    run: Run
    interval: float
    delivery_time: float
    least_cpu: int
    most_jobs: int

    offers: _Offers
    unused: int
    outstanding: int
    claims: _Claims
    answer: Transaction
    locked: Ints
    free: Ints  # the live cell's, flat like `locked`
    shown: Ints  # likewise, the cell that schedulers read
    totals: Ints  # of the offer in hand, by resource
    round_due: bool
    reminder: float


class Architecture(Extension):
    def install(self, run: Run, setup: Setup, index: int) -> Rules:
        settings, free = setup.scenario.commit, run.cell.free
        allocator = _Allocator(
            run=run,
            interval=settings.offer_interval,
            delivery_time=settings.offer_time,
            least_cpu=int(min(settings.min_offer_cpu * setup.scale[0], 2.0**62)),
            most_jobs=settings.jobs_per_offer or len(run.jobs.submit),
            offers=_Offers(room=2, amounts=np.empty((0, free.size))),
            unused=NONE,
            claims=_Claims(),
            answer=Transaction(
                machines=run.desks[0].scheduler.decision.plan.machines.copy(),
                shape=np.zeros(free.shape[1]),
            ),
            locked=np.zeros(free.size),
            free=free.reshape(-1),
            shown=run.public.free.reshape(-1),
            totals=np.zeros(free.shape[1]),
            reminder=-math.inf,
        )
        for desk in run.desks:
            desk.busy = True  # so that nothing but an offer starts a decision
        ask = hook(_ask_for_round, allocator)
        handle(run, REVIEW, ask)
        handle(run, ALLOCATE, hook(_round, allocator))
        handle(run, DECIDE, hook(_deliver, allocator))
        handle(run, COMMIT, hook(_respond, allocator))
        return Rules(enqueued=ask, released=ask, machine=ask)


@inline
def _ask_for_round(allocator: _Allocator, _: int) -> int:
    if not allocator.round_due:
        allocator.round_due = True
        schedule(allocator.run, allocator.run.now + allocator.interval, ALLOCATE, 0, 0, 0)
    return 0


def _round(allocator: _Allocator, _: int) -> int:
    run = allocator.run
    allocator.round_due = False
    scheduler = _lowest_share(run)
    if scheduler == NONE:
        return 0
    forced = allocator.outstanding == 0 and run.now >= run.busy_until
    offer = _new_offer(allocator)
    offers, amounts = allocator.offers, allocator.offers.amounts[offer]
    _measure(allocator, amounts)
    if forced or (allocator.totals[0] >= allocator.least_cpu and _has_room(allocator)):
        _lock(allocator.locked, amounts, 1)
        offers.scheduler[offer], offers.time[offer], offers.forced[offer] = (
            scheduler,
            run.now,
            forced,
        )
        schedule(run, run.now + allocator.delivery_time, DECIDE, scheduler, 0, offer)
        return 0
    _drop_offer(allocator, offer)
    # Jobs that wait for their last containers hold the others, so no release may ever come.
    if allocator.reminder <= run.now < run.busy_until:
        allocator.reminder = run.busy_until
        schedule(run, run.busy_until, REVIEW, 0, 0, 0)
    return 0


@kernel
def _lowest_share(run: Run) -> int:
    """Of the schedulers with jobs waiting, the one whose largest share of a resource is least."""
    chosen, lowest = NONE, math.inf
    for scheduler in range(run.schedulers):
        if first_waiting(run, scheduler) != NONE:
            held, share = run.desks[scheduler].held, 0.0
            for resource in range(held.size):
                share = max(share, held[resource] / max(run.cell.total[resource], 1))
            if share < lowest:
                chosen, lowest = scheduler, share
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
    scheduler, served, thinking = offers.scheduler[offer], 0, 0.0
    _show(allocator, offers.amounts[offer])
    offers.first_attempt[offer], offers.first_claim[offer] = (
        run.attempts.count,
        allocator.claims.count,
    )
    while (
        served < allocator.most_jobs
        and (offers.forced[offer] or _has_room(allocator))
        and begin_attempt(run, scheduler)
    ):
        run.attempts.snapshot[run.attempts.count - 1] = offers.time[offer]
        thinking += _place(allocator, scheduler)
        served += 1
    offers.attempts[offer] = served
    run.timers += 1  # while the locks last, finding no room proves nothing
    schedule(run, run.now + thinking, COMMIT, scheduler, 0, offer)
    return 0


@kernel
def _show(allocator: _Allocator, amounts: Ints) -> None:
    shown, public, cell = allocator.shown, allocator.run.public, allocator.run.cell
    for place in range(amounts.size):
        shown[place] = amounts[place]
    touch_all(public)
    _add_up(amounts, allocator.totals)
    for resource in range(cell.total.size):
        public.used[resource], public.total[resource] = cell.used[resource], cell.total[resource]


@kernel
def _place(allocator: _Allocator, scheduler: int) -> float:
    """Decide on one job, and set its claims aside for the answer. Returns the decision's time."""
    run = allocator.run
    decide(run.desks[scheduler].scheduler)
    decision = run.desks[scheduler].scheduler.decision
    plan, verdict = decision.plan, judge(run, scheduler)
    if verdict == PROCEED and plan.count > 0:
        accept(run, scheduler)
        run.progress.promised[decision.job] += plan.count
        first = append(allocator.claims, plan.count)
        for claim in range(plan.count):
            allocator.claims.machine[first + claim] = plan.machines[claim]
            adjust(run.public, plan.machines[claim], plan.shape, 1)
        for resource in range(plan.shape.size):
            allocator.totals[resource] -= plan.count * plan.shape[resource]
    conclude(run, scheduler, verdict)
    seconds = decision_time(run.jobs, decision.job, decision.wanted)
    run.attempts.decided[plan.attempt] = run.now + seconds
    return seconds


def _respond(allocator: _Allocator, offer: int) -> int:
    run, offers = allocator.run, allocator.offers
    run.timers -= 1
    _lock(allocator.locked, offers.amounts[offer], -1)
    claim, first = offers.first_claim[offer], offers.first_attempt[offer]
    for attempt in range(first, first + offers.attempts[offer]):
        run.attempts.end[attempt] = run.now
        claim += _launch(allocator, attempt, claim)
    _drop_offer(allocator, offer)
    return _ask_for_round(allocator, 0)


@kernel
def _launch(allocator: _Allocator, attempt: int, first: int) -> int:
    """Start what an attempt was promised, bar claims that have lapsed or whose machine is down."""
    run, answer = allocator.run, allocator.answer
    attempts, progress = run.attempts, run.progress
    job, promised = attempts.job[attempt] + 0, attempts.accepted[attempt] + 0
    progress.promised[job] -= promised
    answer.scheduler, answer.attempt, answer.whole = (
        run.jobs.scheduler[job],
        attempt,
        run.jobs.gang[job],
    )
    answer.count = min(promised, progress.unplaced[job])
    for resource in range(answer.shape.size):
        answer.shape[resource] = progress.shape[job, resource]
    for claim in range(answer.count):
        answer.machines[claim] = allocator.claims.machine[first + claim]
    started = commit(run.layer, answer)
    attempts.claims[attempt] -= promised - answer.count
    attempts.accepted[attempt] = started
    if started > 0:
        start_containers(run, job, answer.machines, started)
    if wanted(run, job) != 0 and not run.retries.pending[job]:
        enqueue(run, job)
    return promised
