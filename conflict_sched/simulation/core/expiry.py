"""A job that has no claim when it `expires` waits no longer, and ends as pending.

One that is in an attempt then, or is not yet ready, is judged by `waiting` after its attempts.
"""

import numpy as np

from conflict_sched.cluster.cell import fits_room
from conflict_sched.cluster.fit import DOWN
from conflict_sched.cluster.neighbours import APART, PLAIN, SKEW, breaks, rules_of
from conflict_sched.compiled.kernels import call, hook, kernel
from conflict_sched.compiled.state import Floats, Ints, State
from conflict_sched.simulation.core.events import EXPIRE, handle, schedule
from conflict_sched.simulation.core.job_state import NONE, QUEUED, WAITING
from conflict_sched.simulation.core.jobs import EXPIRED, has_claims, wanted
from conflict_sched.simulation.core.notices import CLOSED, observe
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.core.tasks import give_up

#: The columns of `Waiting.refusals` that follow one for each resource.
IS_DOWN, BY_SPREAD, BY_ANTI_AFFINITY = -3, -2, -1


class _Expiry(State):
    run: Run
    order: Ints  # the jobs that expire, the soonest first
    passed: int  # of those
    counted: int  # the last job whose refusals were counted, or NONE
    changes: int  # of the cell by then


def install_expiry(run: Run, expires: Floats) -> None:
    order = np.argsort(expires, kind="stable")[: np.count_nonzero(~np.isnan(expires))]
    run.waiting.expires = expires
    run.waiting.refusals = np.zeros((len(expires), run.cell.total.size - IS_DOWN), np.int64)
    state = _Expiry(run=run, order=order, counted=NONE)
    handle(run, EXPIRE, hook(_expire, state))
    observe(run, (CLOSED,), hook(_hear, state))
    _expect_next(state)


@kernel
def _expect_next(expiry: _Expiry) -> None:
    run = expiry.run
    if expiry.passed < expiry.order.size:
        schedule(run, run.waiting.expires[expiry.order[expiry.passed]], EXPIRE, 0, 0, 0)
        run.machine_events += 1


def _expire(expiry: _Expiry, _: int) -> int:
    run = expiry.run
    run.machine_events -= 1
    for job in expiry.order[expiry.passed :]:
        if run.waiting.expires[job] > run.now:
            break
        expiry.passed += 1
        state = run.progress.state[job]
        if state in (QUEUED, WAITING) and not has_claims(run, job) and wanted(run, job) != 0:
            call(run.sleep.cancel, job)
            give_up(run, job, EXPIRED)
    _expect_next(expiry)
    return 0


def _hear(expiry: _Expiry, _: int, job: int) -> int:
    run, last = expiry.run, expiry.counted
    if run.progress.ending[job] != EXPIRED:
        return 0
    # Replicas expire one after another, and the cell need be gone through only for the first.
    is_alike = last != NONE and expiry.changes == run.cell.changes
    is_alike = is_alike and run.jobs.constraint[job] == run.jobs.constraint[last]
    for resource in range(run.cell.total.size):
        is_alike &= run.smallest.shape[job, resource] == run.smallest.shape[last, resource]
    if is_alike:
        for column in range(run.waiting.refusals.shape[1]):
            run.waiting.refusals[job, column] = run.waiting.refusals[last, column]
    else:
        _count_refusals(run, job)
    expiry.counted, expiry.changes = job, run.cell.changes
    return 0


@kernel
def _count_refusals(run: Run, job: int) -> None:
    """A machine counts under the first filter that refuses it, or under each resource it lacks."""
    cell, counts, shape = run.cell, run.waiting.refusals[job], run.smallest.shape[job]
    constraint, neighbours = run.jobs.constraint[job], run.cell.neighbours
    kind = rules_of(neighbours, constraint)
    for machine in range(cell.free.shape[0]):
        if not cell.allowed[constraint, machine]:
            continue
        if cell.free[machine, 0] == DOWN:
            counts[counts.size + IS_DOWN] += 1
        elif not fits_room(cell, cell.free, machine, shape, 1):
            lacks = 0
            for resource in range(shape.size):
                counts[resource] += shape[resource] > cell.free[machine, resource]
                lacks += shape[resource] > cell.free[machine, resource]
            counts[cell.gpu] += lacks == 0  # there is enough in all, but on no one device
        elif kind != PLAIN:
            column = 0
            for rule in range(neighbours.first_rule[kind], neighbours.first_rule[kind + 1]):
                if breaks(neighbours, rule, machine):
                    is_apart = neighbours.rules[rule, SKEW] == APART
                    column = min(column, BY_ANTI_AFFINITY if is_apart else BY_SPREAD)
            if column != 0:
                counts[counts.size + column] += 1
