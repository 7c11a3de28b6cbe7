"""`fcfs` and `easy`: each scheduler's jobs that hold no room stand in line, oldest first."""

import numpy as np

from conflict_sched.commit.transaction import NOT_HELD
from conflict_sched.compiled.kernels import Hook, call, hook, inline, kernel
from conflict_sched.compiled.state import Flags, Int8s, Ints, State
from conflict_sched.simulation.jobs.life import wanted
from conflict_sched.simulation.jobs.queue import next_decision
from conflict_sched.simulation.state import NONE, Run, listen

#: A job keeps its place while it is AWAY: being decided, asleep or backing off. One that is HELD,
#: by a quota or by its own scheduler, keeps its place too, but blocks nobody.
OUTSIDE, KEPT, AWAY, HELD = range(4)


class Lines(State):
    run: Run
    stage: Int8s
    #: Each line is a ring. The entries after the jobs' are the schedulers', where the rings close.
    behind: Ints
    ahead: Ints
    backfills: Flags  # for each scheduler
    backfill: Hook  # (head) returns a kept job that may pass it, or NONE


def install_lines(run: Run, queues: list[object]) -> Lines:
    entries = np.arange(len(run.jobs.submit) + len(queues))
    lines = Lines(
        run=run,
        stage=np.zeros(len(run.jobs.submit)),
        behind=entries,
        ahead=entries.copy(),
        backfills=[queue == "easy" for queue in queues],
    )
    admit, pick = hook(_admit, lines), hook(_pick, lines)
    for state, queue in zip(run.schedulers, queues, strict=True):
        if queue in ("fcfs", "easy"):
            state.admit, state.pick, state.blocks = admit, pick, True
    listen(
        run,
        committed=hook(_committed, lines),
        concluded=hook(_concluded, lines),
        satisfied=hook(_make_way, lines),
        closed=hook(_make_way, lines),
        freed=hook(_freed, lines),
    )
    return lines


@inline
def _head(lines: Lines, scheduler: int) -> int:
    job = lines.behind[lines.stage.size + scheduler]
    while job < lines.stage.size and lines.stage[job] == HELD:
        job = lines.behind[job]
    return job if job < lines.stage.size else NONE


def _admit(lines: Lines, job: int) -> int:
    run, scheduler = lines.run, lines.run.jobs.scheduler[job]
    if run.progress.held[job] + run.progress.promised[job] > 0 or wanted(run, job) == 0:
        return 0
    if lines.stage[job] == OUTSIDE:
        follower = end = lines.stage.size + scheduler
        if job < lines.ahead[end] < end:  # it has been evicted, and goes back to its place
            follower = lines.behind[end]
            while follower < job:
                follower = lines.behind[follower]
        lines.ahead[job], lines.behind[job] = lines.ahead[follower], follower
        lines.behind[lines.ahead[job]] = lines.ahead[follower] = job
    lines.stage[job] = AWAY
    if _head(lines, scheduler) != job:
        lines.stage[job] = KEPT
    return int(lines.stage[job] == KEPT)


def _pick(lines: Lines, scheduler: int) -> int:
    job = _head(lines, scheduler)
    if lines.stage[job] != KEPT:
        job = call(lines.backfill, job) if lines.backfills[scheduler] else NONE
    if job != NONE:
        lines.stage[job] = AWAY
    return job


def _committed(lines: Lines, scheduler: int) -> int:
    return _leave(lines, lines.run.schedulers[scheduler].decision.job)


@kernel
def _leave(lines: Lines, job: int) -> int:
    if lines.stage[job] != OUTSIDE:
        lines.stage[job] = OUTSIDE
        lines.behind[lines.ahead[job]] = lines.behind[job]
        lines.ahead[lines.behind[job]] = lines.ahead[job]
    return 0


def _make_way(lines: Lines, job: int) -> int:
    """A job may cease to need room between attempts, as when a queued claim of Apollo's starts."""
    run, scheduler = lines.run, lines.run.jobs.scheduler[job]
    if lines.stage[job] in (AWAY, HELD):
        _leave(lines, job)
        if not run.schedulers[scheduler].busy:
            next_decision(run, scheduler)
    return 0


def _concluded(lines: Lines, scheduler: int) -> int:
    job = lines.run.schedulers[scheduler].decision.job
    if lines.stage[job] == AWAY and lines.run.layer.receipt.hold != NOT_HELD:
        lines.stage[job] = HELD
    return 0


def _freed(lines: Lines, _: int) -> int:
    for scheduler in range(lines.backfills.size):
        if lines.backfills[scheduler] and not lines.run.schedulers[scheduler].busy:
            next_decision(lines.run, scheduler)
    return 0
