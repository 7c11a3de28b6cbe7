"""What becomes of a job that is short of containers: why it waits, and what wakes it."""

import math

from conflict_sched.cluster.requests import could_start_in
from conflict_sched.commit.transaction import (
    AFTER_ARRIVAL,
    CANNOT_FIT,
    NOT_HELD,
    QUOTA,
    UNTIL,
    UNTIL_FREED,
    Receipt,
)
from conflict_sched.compiled.kernels import call, inline, kernel
from conflict_sched.scenario.tables.simulation import (
    FIRST_DELAY,
    LONGEST_DELAY,
    OMEGA_ATTEMPTS,
    OMEGA_FRUITLESS,
)
from conflict_sched.simulation.core import jobs
from conflict_sched.simulation.core.events import ENQUEUE, WAKE, schedule
from conflict_sched.simulation.core.job_state import (
    AT_TIME,
    FOR_CONFLICT,
    FOR_QUOTA,
    FOR_ROOM,
    ON_ROOM,
    WAITING,
)
from conflict_sched.simulation.core.jobs import has_claims, is_due, review_place, set_state, wanted
from conflict_sched.simulation.core.queue import enqueue, rest
from conflict_sched.simulation.core.state import IN_SPARE, Run
from conflict_sched.simulation.core.tasks import give_up, take_over

#: A random policy may pass over room that it would take next time, so one refusal proves nothing.
HOPELESS_ATTEMPTS = 50
#: Machines that fail at random may never be up together in the numbers that a gang needs.
STALLED_ATTEMPTS, STALLED_SECONDS = 100_000, 1e7


@inline
def _wait(run: Run, job: int, reason: int, wakes: int) -> None:
    set_state(run, job, WAITING)
    run.waiting.reason[job], run.waiting.wakes[job] = reason, wakes


@kernel
def _wait_until(run: Run, job: int, reason: int, time: float) -> None:
    _wait(run, job, reason, AT_TIME)
    schedule(run, time, ENQUEUE, run.jobs.scheduler[job], job, 0)


@inline
def _wait_for_room(run: Run, job: int, found_room: bool) -> None:
    """A user's policy may find victims at any time, so under one a sleeper also backs off."""
    _wait(run, job, FOR_ROOM, ON_ROOM)
    if run.sleep.alarm.size > 0:
        run.sleep.alarm[job] = run.now + _back_off(run, job, found_room)
        schedule(run, run.sleep.alarm[job], WAKE, run.jobs.scheduler[job], job, job + 1)
    else:
        run.waiting.delay[job] = 0.0


@kernel
def retry(run: Run, job: int, receipt: Receipt, had_started: bool) -> None:
    """After an attempt the job waits for another, unless it has all it needs or must end."""
    waiting, found_room = run.waiting, receipt.claims > 0
    rest(run, job)
    if found_room:
        waiting.hopeless[job] = waiting.stalled[job] = 0
    if wanted(run, job) == 0:
        return
    waiting.fruitless[job] += not found_room and receipt.hold == NOT_HELD
    rejected, short = receipt.claims - receipt.accepted, run.progress.unplaced[job]
    reason = FOR_CONFLICT if rejected > short - rejected else FOR_ROOM
    if waiting.expires.size > 0 and waiting.expires[job] <= run.now and not has_claims(run, job):
        give_up(run, job, jobs.EXPIRED)
        return
    if receipt.hold == UNTIL_FREED:
        _wait(run, job, FOR_QUOTA + receipt.held_by, ON_ROOM)
        review_place(run, job)
        return
    if receipt.hold != NOT_HELD:
        reason = FOR_QUOTA + receipt.held_by
        ending, time = _held(run, job, receipt)
    elif waiting.drops and not (found_room or had_started or has_claims(run, job)):
        ending, time = jobs.DROPPED, math.inf
    elif waiting.omega:
        limit = OMEGA_ATTEMPTS if run.progress.fixed[job] else OMEGA_FRUITLESS
        spent = run.progress.attempts[job] > limit
        delay = waiting.retry_delay if rejected > 0 else FIRST_DELAY
        ending, time = jobs.OUT_OF_ATTEMPTS, math.inf if spent else run.now + delay
    elif run.sleep.to_grow and run.progress.held[job] > 0 and call(run.sleep.begin, job):
        _wait_for_room(run, job, found_room)
        return
    elif had_started and lose_patience(run, job):
        return
    elif not found_room and _is_stranded(run, job):
        ending, time = jobs.MACHINES_GONE, math.inf
    else:
        if not found_room:
            _count_idle_attempt(run, job)
        stalled = waiting.stalled[job] >= STALLED_ATTEMPTS or (
            waiting.stalled[job] > 0 and run.now >= waiting.stalled_at[job] + STALLED_SECONDS
        )
        over = stalled or waiting.hopeless[job] >= HOPELESS_ATTEMPTS
        if not over and call(run.sleep.begin, job):
            _wait_for_room(run, job, found_room)
            return
        ending = jobs.OUTAGES if stalled else jobs.NO_ROOM
        time = math.inf if over else run.now + _back_off(run, job, found_room)
        time = run.now + waiting.retry_delay if rejected > 0 else time
    if time == math.inf:
        give_up(run, job, ending)
    else:
        _wait_until(run, job, reason, time)


@inline
def _is_stranded(run: Run, job: int) -> bool:
    """Such a job would hold up a line for ever. Only its placement can judge a job of pods."""
    if run.usable.changes == 0 or run.layer.books or has_claims(run, job):
        return False
    return not could_start_in(run.smallest, job, run.usable)


@kernel
def requeue(run: Run, job: int, delay: float) -> None:
    """Between attempts, queue a job that has lost claims, unless an attempt is already due."""
    if wanted(run, job) == 0:
        return
    if jobs.is_asleep(run, job):
        jobs.stop_sleeping(run, job)
    if is_due(run, job):
        review_place(run, job)
    elif delay > 0:
        _wait_until(run, job, FOR_ROOM, run.now + delay)
        review_place(run, job)
    else:
        enqueue(run, job)


@inline
def longer(delay: float) -> float:
    """The next of the delays, which double. They begin from 0."""
    return min(max(2 * delay, FIRST_DELAY), LONGEST_DELAY)


@kernel
def lose_patience(run: Run, job: int) -> bool:
    """Count a try since the job's first container. Returns whether it now makes do with those."""
    waiting = run.waiting
    waiting.since_start[job] += 1
    if waiting.since_start[job] < waiting.patience or run.progress.held[job] == 0:
        return False
    take_over(run, job)
    return True


@inline
def _back_off(run: Run, job: int, found_room: bool) -> float:
    delay = run.waiting.delay
    delay[job] = 0.0 if found_room else longer(delay[job])
    return max(delay[job], FIRST_DELAY)


@inline
def _held(run: Run, job: int, receipt: Receipt) -> tuple[int, float]:
    """How a job that a check has held would end, and when it tries again: infinity for never."""
    if receipt.hold == CANNOT_FIT:
        return jobs.TOO_LARGE, math.inf
    time = math.inf if receipt.hold == UNTIL else run.now + _back_off(run, job, False)
    # Any job that runs may be the last parent of a stage, which is as good as an arrival.
    may_free_stage = run.progress.awaited.size > 0 and run.progress.holding > 0
    if receipt.hold == AFTER_ARRIVAL and not may_free_stage:
        arrivals = run.jobs.submit
        time = max(time, arrivals[run.arrived] if run.arrived < arrivals.size else math.inf)
    ending = jobs.OVER_QUOTA if receipt.held_by == QUOTA else jobs.NOT_ADMITTED
    return ending, min(time, receipt.until)


@kernel
def _count_idle_attempt(run: Run, job: int) -> None:
    """Count an attempt that found no room, if no job is running, due to start or yet to arrive."""
    state, waiting, progress = run.schedulers[run.progress.decider[job]], run.waiting, run.progress
    if (
        progress.holding + progress.all_pending + run.in_flight > 0
        or run.arrived < run.jobs.submit.size
    ):
        return
    if waiting.stalled[job] == 0:
        waiting.stalled_at[job] = run.now
    waiting.stalled[job] += waiting.random_failures
    is_stale = state.refresh > 0 and state.seen != run.public.changes
    if state.partial or state.passing == IN_SPARE or is_stale:
        return
    if not run.layer.books and could_start_in(run.smallest, job, run.cell):
        # The cell may have emptied only while the scheduler was deciding.
        snapshot = run.attempts.snapshot[run.decisions[run.concluding].plan.attempt]
        waiting.hopeless[job] += snapshot >= run.busy_until
    else:
        waiting.hopeless[job] += run.returns == 0
