"""The record of attempts. A run that is wanted only for its summary folds the fruitless ones."""

import math

import numpy as np

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.table import append
from conflict_sched.schedulers.jobs import OPEN
from conflict_sched.schedulers.notes import REGRET
from conflict_sched.simulation.state import NONE, Folded, Run


def fold_fruitless(run: Run) -> None:
    """The attempts table will lack rows. Runs with few attempts are left whole."""
    jobs = len(run.jobs.submit)
    sums = {name: np.zeros(jobs) for name in ("attempts", "queue_time", "busy", "busy_early")}
    run.folded = Folded(beyond=100_000 + 2 * jobs, **sums)


@inline
def new_row(run: Run, scheduler: int) -> int:
    state = run.schedulers[scheduler]
    row, state.spare_row = state.spare_row, NONE
    if row == NONE:
        return append(run.attempts, 1)
    attempts, folded = run.attempts, run.folded
    job, start, decided = attempts.job[row], attempts.start[row], attempts.decided[row]
    folded.attempts[job] += 1
    folded.queue_time[job] += start - attempts.ready[row]
    folded.busy[job] += decided - start
    folded.busy_early[job] += max(min(decided, run.jobs.submit[-1]) - start, 0.0)
    return row


@kernel
def record_attempt(run: Run, scheduler: int) -> None:
    decision, attempts = run.schedulers[scheduler].decision, run.attempts
    row, receipt = decision.plan.attempt, run.layer.receipt
    attempts.end[row], attempts.containers[row] = run.now, decision.containers
    attempts.requested[row] = decision.wanted
    attempts.claims[row], attempts.accepted[row] = receipt.claims, receipt.accepted
    for note in range(decision.notes.size):
        attempts.notes[row, note] = decision.notes[note]


@inline
def note_if_spare(run: Run, scheduler: int) -> None:
    """The summary needs the row of a job's first attempt, of its last, and of each game."""
    state = run.schedulers[scheduler]
    decision = state.decision
    if run.attempts.count > run.folded.beyond and run.layer.receipt.claims == 0:
        is_between = decision.attempts > 0 and run.progress.status[decision.job] == OPEN
        if is_between and decision.wanted > 0 and math.isnan(decision.notes[REGRET]):
            state.spare_row = decision.plan.attempt
