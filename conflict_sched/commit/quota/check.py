"""The quota rule as a check at commit. A job is judged and charged with its first container.

Nothing happens between the test and the charge, so parallel schedulers cannot overspend together.
"""

import numpy as np

from conflict_sched.cluster.cell import Cell
from conflict_sched.cluster.requests import Requests, fits_on
from conflict_sched.commit.layer import CommitLayer, hold
from conflict_sched.commit.quota import accounts as quota
from conflict_sched.commit.quota.accounts import NO_JOB, Book, next_passing
from conflict_sched.commit.transaction import AFTER_ARRIVAL, BACK_OFF, QUOTA, UNTIL, Transaction
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Flags, FloatGrid, Floats, Ints, State


class QuotaCheck(State):
    layer: CommitLayer
    public: Cell  # what schedulers are shown
    book: Book
    work_conserving: bool
    period: float  # 0 if there is one that never ends
    period_start: float
    period_end: float
    startup: float  # is charged for each task, since the charge is set before the job's size

    # For each job:
    request: FloatGrid  # CPU and memory, in the workload's units
    tasks: Ints
    estimate: Floats
    smallest: Requests
    holds: Ints  # attempts that were turned back
    failed: Ints  # `Cell.changes` when it last passed but found no room

    # For each grant, in order:
    grants: int
    job: Ints
    time: Floats
    start: Floats  # of its period
    waived: Flags


@kernel
def on_queued(check: QuotaCheck, job: int) -> int:
    """A blocked job is not waiting yet. If it counted, a deadlock would never be seen as one."""
    if check.book.stage[job] == quota.FUTURE:
        seconds = check.tasks[job] * (check.startup + check.estimate[job])
        quota.arrive(check.book, job, check.request[job, 0], check.request[job, 1], seconds)
    return 0


@kernel
def on_closed(check: QuotaCheck, job: int) -> int:
    if quota.ARRIVED <= check.book.stage[job] <= quota.SEEN:
        quota.withdraw(check.book, job)
    return 0


def test(check: QuotaCheck, number: int) -> int:
    plan = check.layer.transactions[number]
    if check.book.stage[plan.job] == quota.GONE:
        return 0
    if plan.time >= check.period_end:
        _begin_period(check, plan.time)
    finding = quota.judge(check.book, plan.job)
    waived = finding == quota.OVER_SHARE and check.work_conserving and not _in_demand(check, plan)
    if finding == quota.PASSES or waived:
        check.waived[check.grants] = waived
    else:
        check.holds[plan.job] += 1
        _hold(check, finding)
    return 0


def charge(check: QuotaCheck, number: int) -> int:
    plan, receipt, grant = check.layer.transactions[number], check.layer.receipt, check.grants
    if check.book.stage[plan.job] == quota.GONE:
        return 0
    if receipt.accepted > 0:
        quota.grant(check.book, plan.job)
        check.job[grant], check.time[grant] = plan.job, plan.time
        check.start[grant] = check.period_start
        check.grants += 1
    elif receipt.claims == 0:
        check.failed[plan.job] = check.layer.cell.changes
    return 0


@kernel
def _begin_period(check: QuotaCheck, now: float) -> None:
    quota.reset(check.book)
    number = np.floor(now / check.period)
    if (number + 1) * check.period <= now:  # the division rounded down
        number += 1
    check.period_start, check.period_end = number * check.period, (number + 1) * check.period


@kernel
def _in_demand(check: QuotaCheck, plan: Transaction) -> bool:
    """Whether a job that is within its quota could use room that this plan claims."""
    job = next_passing(check.book, NO_JOB) if plan.count > 0 or check.layer.books else NO_JOB
    while job != NO_JOB:
        if check.failed[job] != check.layer.cell.changes and _could_use(check, job, plan):
            return True
        job = next_passing(check.book, job)
    return False


@inline
def _could_use(check: QuotaCheck, job: int, plan: Transaction) -> bool:
    cell, shape = check.public, check.smallest.shape[job]
    for claim in range(plan.count):
        if fits_on(cell, cell.free, plan.machines[claim], shape, check.smallest.constraint[job]):
            return True
    return check.layer.books  # which job a span of time would suit takes a placement to say


@kernel
def _hold(check: QuotaCheck, finding: int) -> None:
    kind = UNTIL
    if finding == quota.OVER_SHARE:
        # In a deadlock no counter will move until a job arrives or the period ends.
        deadlock = check.book.unseen == 0 and next_passing(check.book, NO_JOB) == NO_JOB
        kind = AFTER_ARRIVAL if deadlock else BACK_OFF
    hold(check.layer.receipt, QUOTA, kind, np.inf if finding == quota.NEVER else check.period_end)
