"""What becomes of a job that is short of containers, under every architecture."""

import math

from conflict_sched.commit.transaction import (
    AFTER_ARRIVAL,
    CANNOT_FIT,
    NOT_HELD,
    QUOTA,
    UNTIL,
    Receipt,
)
from conflict_sched.compiled.kernels import call, inline, kernel
from conflict_sched.scenario.tables.simulation import (
    FIRST_DELAY,
    LONGEST_DELAY,
    OMEGA_ATTEMPTS,
    OMEGA_FRUITLESS,
)
from conflict_sched.simulation.jobs import life
from conflict_sched.simulation.jobs.life import wanted
from conflict_sched.simulation.jobs.queue import could_start, enqueue, enqueue_at
from conflict_sched.simulation.jobs.tasks import give_up, take_over
from conflict_sched.simulation.state import Run

#: A random policy may pass over room that it would take next time, so one refusal proves nothing.
HOPELESS_ATTEMPTS = 50
#: Machines that fail at random may never be up together in the numbers that a gang needs.
STALLED_ATTEMPTS = 100_000


@kernel
def retry(run: Run, job: int, receipt: Receipt, had_started: bool) -> None:
    """After an attempt, send the job back to its queue, unless it has all it needs or must end."""
    retries, found_room = run.retries, receipt.claims > 0
    retries.pending[job] = False
    retries.turned_back[job] = receipt.hold != NOT_HELD and receipt.held_by == QUOTA
    if found_room:
        retries.hopeless[job] = retries.stalled[job] = 0
    if wanted(run, job) == 0:
        return
    retries.fruitless[job] += not found_room and receipt.hold == NOT_HELD
    if receipt.hold != NOT_HELD:
        ending, time = _held(run, job, receipt)
    elif retries.omega:
        limit = OMEGA_ATTEMPTS if run.progress.fixed[job] else OMEGA_FRUITLESS
        spent = run.progress.attempts[job] > limit
        ending, time = life.OUT_OF_ATTEMPTS, math.inf if spent else run.now + FIRST_DELAY
    elif (had_started and lose_patience(run, job)) or call(retries.sleep, job):
        return
    else:
        if not found_room:
            _count_idle_attempt(run, job)
        stalled = retries.stalled[job] >= STALLED_ATTEMPTS
        over = stalled or retries.hopeless[job] >= HOPELESS_ATTEMPTS
        ending = life.OUTAGES if stalled else life.NO_ROOM
        time = math.inf if over else run.now + _back_off(run, job, found_room)
    if time == math.inf:
        give_up(run, job, ending)
    else:
        enqueue_at(run, job, time)


@kernel
def requeue(run: Run, job: int, delay: float) -> None:
    """Between attempts, queue a job that has lost containers or promises, unless it is queued."""
    if wanted(run, job) != 0 and not run.retries.pending[job]:
        if delay > 0:
            enqueue_at(run, job, run.now + delay)
        else:
            enqueue(run, job)


@inline
def longer(delay: float) -> float:
    """The next of the delays, which double. They begin from 0."""
    return min(max(2 * delay, FIRST_DELAY), LONGEST_DELAY)


@kernel
def lose_patience(run: Run, job: int) -> bool:
    """Count a try since the job's first container. Returns whether it now makes do with those."""
    retries = run.retries
    retries.since_start[job] += 1
    if retries.since_start[job] < retries.patience or run.progress.held[job] == 0:
        return False
    take_over(run, job)
    return True


@inline
def _back_off(run: Run, job: int, found_room: bool) -> float:
    delay = run.retries.delay
    delay[job] = 0.0 if found_room else longer(delay[job])
    return max(delay[job], FIRST_DELAY)


@inline
def _held(run: Run, job: int, receipt: Receipt) -> tuple[int, float]:
    """How a job that a check has held would end, and when it tries again: infinity for never."""
    if receipt.hold == CANNOT_FIT:
        return life.TOO_LARGE, math.inf
    time = math.inf if receipt.hold == UNTIL else run.now + _back_off(run, job, False)
    if receipt.hold == AFTER_ARRIVAL:
        arrivals = run.jobs.submit
        time = max(time, arrivals[run.arrived] if run.arrived < arrivals.size else math.inf)
    ending = life.OVER_QUOTA if receipt.held_by == QUOTA else life.NOT_ADMITTED
    return ending, min(time, receipt.until)


@kernel
def _count_idle_attempt(run: Run, job: int) -> None:
    """Count an attempt that found no room, if no job is running, due to start or yet to arrive."""
    state, retries, progress = run.schedulers[run.jobs.scheduler[job]], run.retries, run.progress
    if progress.holding > 0 or progress.promises > 0 or run.arrived < run.jobs.submit.size:
        return
    retries.stalled[job] += retries.random_failures
    if state.partial or (state.refresh > 0 and state.seen != run.public.changes):
        return
    if not run.layer.books and could_start(run, run.cell, job):
        # The cell may have emptied only while the scheduler was deciding.
        snapshot = run.attempts.snapshot[state.decision.plan.attempt]
        retries.hopeless[job] += snapshot >= run.busy_until
    else:
        retries.hopeless[job] += run.returns == 0
