"""Evictions as a part of the transaction: nobody is evicted for a claim that is rejected."""

import numpy as np

from conflict_sched.cluster.devices import has_device
from conflict_sched.commit.claims import EVICTED
from conflict_sched.commit.layer import NO_FIT, VICTIM, Check, lend
from conflict_sched.commit.transaction import Transaction
from conflict_sched.compiled.kernels import hook, inline, kernel
from conflict_sched.compiled.state import Int32s, Ints, State
from conflict_sched.schedulers.preemption.rights import FAIR, keeps_share, may_preempt, plan_change
from conflict_sched.simulation.core.claims import is_running
from conflict_sched.simulation.core.eviction import evict, mark
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.state import Run


class _Evicting(State):
    run: Run
    first_conflict: int  # of the transaction in hand
    denied: Ints  # for each machine, the last attempt that could not have a victim there


def install_evictions(run: Run) -> None:
    state = _Evicting(run=run, denied=np.full(len(run.cell.free), NONE))
    run.layer.preemption = Check(test=hook(_lend, state), apply=hook(_evict, state))


@kernel
def _lend_room(run: Run, claim: int, containers: int) -> None:
    shape = run.progress.shape[run.claims.job[claim]]
    lend(run.layer, run.claims.machine[claim], shape, run.claims.devices[claim], containers)


def _lend(state: _Evicting, number: int) -> int:
    """While the claims are judged, the room of the victims that still run counts as free."""
    run, plan = state.run, state.run.layer.transactions[number]
    state.first_conflict, kept = run.layer.conflicts.count, 0
    is_allowed = run.rights.rule != FAIR or _is_still_fair(run, plan)
    for claim in plan.victims.claim[: plan.victims.count]:
        if is_allowed and is_running(run, claim):
            _lend_room(run, claim + 0, 1)
            plan.victims.claim[kept], kept = claim, kept + 1
        elif is_running(run, claim) or run.claims.state[claim] == EVICTED:
            state.denied[run.claims.machine[claim]] = plan.attempt
    plan.victims.count = kept
    return 0


@kernel
def _is_still_fair(run: Run, plan: Transaction) -> bool:
    """Shares may have changed while the scheduler was deciding."""
    rights, jobs = run.rights, run.claims.job
    is_fair = may_preempt(rights, plan.job, plan.shape, plan.count)
    for change in (-1, 0, 1):
        for claim in plan.victims.claim[: plan.victims.count]:
            if is_running(run, claim):
                plan_change(rights, jobs[claim], run.progress.shape[jobs[claim]], change)
                is_fair &= change != 0 or keeps_share(rights, jobs[claim], 0)
    return is_fair


def _evict(state: _Evicting, number: int) -> int:
    """Evict, in order, as many of each machine's victims as its accepted claims have need of."""
    run, plan = state.run, state.run.layer.transactions[number]
    claims, conflicts, victims = (
        run.claims,
        run.layer.conflicts,
        plan.victims.claim[: plan.victims.count],
    )
    for row in range(state.first_conflict, conflicts.count):
        if conflicts.cause[row] == NO_FIT and state.denied[conflicts.machine[row]] == plan.attempt:
            conflicts.cause[row] = VICTIM
    for claim in victims:
        _lend_room(run, claim + 0, -1)
    first = needed = 0
    while first < victims.size:
        last, is_short = _last_fellow(run, victims, first), False
        for claim in victims[first : last + 1]:
            is_short |= _is_in_the_way(run, claim + 0)
        if is_short:
            for claim in victims[first : last + 1]:
                _lend_room(run, claim + 0, 1)
                victims[needed], needed = claim, needed + 1
        first = last + 1
    for claim in victims[:needed]:
        _lend_room(run, claim + 0, -1)  # `evict` gives the room back for good
        mark(run, claim)
    for claim in victims[:needed]:
        if is_running(run, claim):
            evict(run, claims.job[claim] + 0, plan.job)
    return 0


@kernel
def _is_in_the_way(run: Run, claim: int) -> bool:
    """Whether its machine is overdrawn. Of GPUs, only its own devices count."""
    cell, machine = run.cell, run.claims.machine[claim]
    for column in range(cell.free.shape[1]):
        if cell.free[machine, column] < 0 and (cell.device == 0 or column != cell.gpu):
            number = column - cell.total.size
            if number < 0 or has_device(run.claims.devices[claim], number):
                return True
    return False


@inline
def _last_fellow(run: Run, victims: Int32s, first: int) -> int:
    """A gang's containers are listed together, and go or stay together."""
    jobs, last = run.claims.job, first
    job = jobs[victims[first]]
    while run.jobs.gang[job] and last + 1 < victims.size and jobs[victims[last + 1]] == job:
        last += 1
    return last
