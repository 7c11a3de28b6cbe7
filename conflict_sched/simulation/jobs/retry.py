"""What becomes of a job that an attempt has left short of containers."""

from conflict_sched.compiled.kernels import kernel
from conflict_sched.scenario.tables.simulation import (
    FIRST_DELAY,
    LONGEST_DELAY,
    OMEGA_ATTEMPTS,
    OMEGA_FRUITLESS,
)
from conflict_sched.schedulers.jobs import ABANDONED, UNSCHEDULABLE
from conflict_sched.simulation.jobs.queue import could_start, enqueue_at, wanted
from conflict_sched.simulation.jobs.tasks import give_up, take_over
from conflict_sched.simulation.state import Run

# A random policy may pass over room that it would take next time, so one refusal proves nothing.
_HOPELESS_ATTEMPTS = 50


@kernel
def retry(run: Run, job: int, found_room: bool, had_started: bool) -> None:
    """Send the job back to its queue, unless it has all it needs or must do without."""
    retries = run.retries
    retries.pending[job] = False
    if found_room:
        retries.hopeless[job] = 0
    if wanted(run, job) == 0:
        return
    if retries.omega:
        limit = OMEGA_ATTEMPTS if run.work.fixed[job] else OMEGA_FRUITLESS
        if run.progress.attempts[job] > limit:
            give_up(run, job, ABANDONED)
        else:
            enqueue_at(run, job, run.now + FIRST_DELAY)
    elif had_started and out_of_patience(run, job):
        take_over(run, job)
    elif not found_room and _hopeless(run, job):
        give_up(run, job, UNSCHEDULABLE)
    else:
        enqueue_at(run, job, run.now + back_off(run, job, found_room))


@kernel
def back_off(run: Run, job: int, found_room: bool) -> float:
    delay = run.retries.delay
    delay[job] = 0.0 if found_room else min(max(2 * delay[job], FIRST_DELAY), LONGEST_DELAY)
    return max(delay[job], FIRST_DELAY)


@kernel
def out_of_patience(run: Run, job: int) -> bool:
    """Count an attempt after the job's first container."""
    retries = run.retries
    retries.since_start[job] += 1
    return retries.since_start[job] >= retries.patience and run.progress.held[job] > 0


@kernel
def _hopeless(run: Run, job: int) -> bool:
    """Count an attempt that found no room, if nothing is running and nothing can change."""
    desk = run.desks[run.jobs.scheduler[job]]
    if (
        run.progress.holding > 0
        or run.arrived < run.jobs.submit.size
        or run.timers > 0
        or (desk.refresh > 0 and desk.seen != run.public.changes)
    ):
        return False
    if could_start(run, run.cell, job):
        # The cell may have emptied only while the scheduler was deciding.
        if run.attempts.snapshot[desk.scheduler.decision.plan.attempt] < run.busy_until:
            return False
    elif run.returns > 0:
        return False
    run.retries.hopeless[job] += 1
    return run.retries.hopeless[job] >= _HOPELESS_ATTEMPTS
