"""The record of attempts. A run that is wanted only for its summary drops the fruitless ones."""

import math

import numpy as np

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.table import append
from conflict_sched.schedulers.decision import Decision
from conflict_sched.schedulers.notes import REGRET
from conflict_sched.simulation.core.job_state import NONE, WAITING
from conflict_sched.simulation.core.jobs import has_ended
from conflict_sched.simulation.core.state import DroppedAttempts, Run


def drop_fruitless(run: Run) -> None:
    """The attempts table will lack rows. Runs with few attempts are left whole."""
    if run.board.sharers > 1:  # sums by job would not say which scheduler made the attempts
        return
    jobs = len(run.jobs.submit)
    sums = {name: np.zeros(jobs) for name in ("attempts", "queue_time", "busy", "busy_early")}
    run.dropped = DroppedAttempts(beyond=100_000 + 2 * jobs, **sums)


@inline
def new_row(run: Run, scheduler: int) -> int:
    state = run.schedulers[scheduler]
    row, state.spare_row = state.spare_row, NONE
    if row == NONE:
        return append(run.attempts, 1)
    attempts, dropped = run.attempts, run.dropped
    job, start, decided = attempts.job[row], attempts.start[row], attempts.decided[row]
    dropped.attempts[job] += 1
    dropped.queue_time[job] += start - attempts.ready[row]
    dropped.busy[job] += decided - start
    dropped.busy_early[job] += max(min(decided, run.jobs.submit[-1]) - start, 0.0)
    return row


@kernel
def record_attempt(run: Run, decision: Decision) -> None:
    attempts, row, receipt = run.attempts, decision.plan.attempt, run.layer.receipt
    attempts.end[row], attempts.containers[row] = run.now, decision.containers
    attempts.requested[row] = decision.wanted
    attempts.put_off[row] = decision.plan.wait if decision.plan.wait > 0 else math.nan
    attempts.claims[row], attempts.accepted[row] = receipt.claims, receipt.accepted
    for note in range(decision.notes.size):
        attempts.notes[row, note] = decision.notes[note]


@inline
def note_wait(run: Run, decision: Decision) -> None:
    """Record why the job now waits, and whether the attempt's row can be used again."""
    state, job = run.schedulers[decision.scheduler], decision.job
    is_waiting = run.progress.state[job] == WAITING
    run.attempts.reason[decision.plan.attempt] = run.waiting.reason[job] if is_waiting else NONE
    # The summary needs the row of a job's first attempt, of its last, and of each game.
    if run.attempts.count > run.dropped.beyond and run.layer.receipt.claims == 0:
        is_between = decision.attempts > 0 and not has_ended(run, job)
        is_plain = decision.wanted > 0 and math.isnan(decision.notes[REGRET])
        if is_between and is_plain and state.spare_row == NONE:
            state.spare_row = decision.plan.attempt
