"""`fcfs` and `easy`: each scheduler's jobs that have no claim stand in line, behind its head.

A job keeps its place while it is being decided, asleep or backing off. One that is held back, by a
quota or by its own scheduler, steps out of line until it is queued again.
"""

import numpy as np

from conflict_sched.compiled.kernels import Hook, call, hook, inline, kernel
from conflict_sched.compiled.state import Flags, Ints, State
from conflict_sched.simulation.core.freeing import next_decision
from conflict_sched.simulation.core.job_state import FOR_QUOTA, NONE
from conflict_sched.simulation.core.jobs import has_claims, wanted
from conflict_sched.simulation.core.ranks import JobHeap, pop_job, push_job
from conflict_sched.simulation.core.state import Discipline, Run


class Lines(State):
    run: Run
    heaps: list[JobHeap]  # for each scheduler. A job that has left is dropped on reaching the top
    head: Ints  # as last found
    # For each job:
    is_listed: Flags
    is_kept: Flags  # it is queued, and has yet to be picked
    #: With backfilling:
    note_kept: Hook  # (job) `is_kept` has changed
    first_to_pass: Hook  # (head) returns a kept job that may pass it, or NONE


def empty_lines(run: Run) -> Lines:
    jobs = len(run.jobs.submit)
    left, right = np.empty(jobs, np.int32), np.empty(jobs, np.int32)
    return Lines(
        run=run,
        heaps=[JobHeap(ranks=run.ranks, top=NONE, left=left, right=right) for _ in run.schedulers],
        head=np.full(len(run.schedulers), NONE),
        is_listed=np.zeros(jobs),
        is_kept=np.zeros(jobs),
    )


def in_line(lines: Lines) -> Discipline:
    hooks = {"admit": _admit, "pick": _pick, "review": _review}
    return Discipline(is_ranked=True, **{name: hook(one, lines) for name, one in hooks.items()})


@inline
def _is_in_line(lines: Lines, job: int) -> bool:
    run = lines.run
    is_held_back = run.waiting.reason[job] >= FOR_QUOTA
    return lines.is_kept[job] or not (is_held_back or has_claims(run, job) or wanted(run, job) == 0)


@kernel
def head_of(lines: Lines, scheduler: int) -> int:
    heap = lines.heaps[scheduler]
    while heap.count > 0 and not _is_in_line(lines, heap.top):
        lines.is_listed[pop_job(heap)] = False
    lines.head[scheduler] = heap.top
    return heap.top


@kernel
def _join(lines: Lines, job: int) -> None:
    run, scheduler = lines.run, lines.run.jobs.scheduler[job]
    before = lines.head[scheduler]
    if not lines.is_listed[job]:
        lines.is_listed[job] = True
        push_job(lines.heaps[scheduler], job)
    # A woken head that has been displaced would keep its nominated room from the new one.
    if head_of(lines, scheduler) != before and before != NONE and lines.is_kept[before]:
        call(run.sleep.lift, before)


@inline
def _keep(lines: Lines, job: int, is_kept: bool) -> None:
    lines.is_kept[job] = is_kept
    call(lines.note_kept, job)


def _admit(lines: Lines, job: int) -> int:
    lines.run.ranks.rank[job] = job
    if not _is_in_line(lines, job):
        return 0
    _keep(lines, job, True)
    _join(lines, job)
    return 1


def _pick(lines: Lines, scheduler: int) -> int:
    job = head_of(lines, scheduler)
    if not lines.is_kept[job]:
        job = call(lines.first_to_pass, job) if lines.first_to_pass.function else NONE
    if job != NONE:
        _keep(lines, job, False)
    return job


def _review(lines: Lines, job: int) -> int:
    run, scheduler = lines.run, lines.run.jobs.scheduler[job]
    if _is_in_line(lines, job):
        _join(lines, job)
    elif lines.is_listed[job] and not run.schedulers[scheduler].busy:
        next_decision(run, scheduler)
    return int(lines.is_kept[job] and head_of(lines, scheduler) != job)
