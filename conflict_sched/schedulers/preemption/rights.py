"""Who may evict whom. Schedulers plan by these rules, and the cell wakes and backfills by them."""

import numpy as np

from conflict_sched.cluster.cell import Cell, dominant_share
from conflict_sched.commit.running import Running
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import IntGrid, Ints, State
from conflict_sched.scenario.tables.simulation import PREEMPTION_RULES, CommitSettings
from conflict_sched.schedulers.jobs import Jobs

#: In the order of `PREEMPTION_RULES`. Only a user's OWN policy knows its rights, so the cell
#: reckons with no victims for it.
NO_RULE, BORG, KUBERNETES, FAIR, OWN = range(5)
# A share of a third must count as equal to a third.
_SLACK = 1e-9


class Rights(State):
    rule: int
    production: int  # under BORG, the least priority that is safe
    lowest: int  # the least priority of any job
    jobs: Jobs
    cell: Cell
    running: Running
    planned: IntGrid  # the change that the plan in hand makes to what each party holds
    holding: Ints  # scratch


def new_rights(settings: CommitSettings, jobs: Jobs, cell: Cell, running: Running) -> Rights:
    return Rights(
        rule=OWN if settings.own_preemption else PREEMPTION_RULES.index(settings.preempt),
        production=settings.production_priority or 0,
        lowest=jobs.priority.min(initial=2**62),
        jobs=jobs,
        cell=cell,
        running=running,
        planned=np.zeros_like(running.party_held),
        holding=np.zeros_like(cell.total),
    )


@inline
def goes_by_priority(rights: Rights) -> bool:
    return rights.rule in (BORG, KUBERNETES)


@inline
def size_of(rights: Rights, victim: int) -> int:
    """The containers that a job loses when one of them is evicted."""
    return rights.running.held[victim] if rights.jobs.gang[victim] else 1


@kernel
def _share(rights: Rights, job: int, shape: Ints, change: int) -> float:
    """The dominant share of the job's party over an equal one, with so many more containers."""
    held, party = rights.running.party_held, rights.running.party[job]
    for resource in range(shape.size):
        amount = held[party, resource] + rights.planned[party, resource]
        rights.holding[resource] = amount + change * shape[resource]
    return dominant_share(rights.cell, rights.holding) * held.shape[0]


@inline
def keeps_share(rights: Rights, victim: int, lost: int) -> bool:
    return _share(rights, victim, rights.running.shape[victim], -lost) >= 1 - _SLACK


@inline
def plan_change(rights: Rights, job: int, shape: Ints, containers: int) -> None:
    """Reckon with a job's gaining or losing containers. The caller takes it back afterwards."""
    for resource in range(shape.size):
        rights.planned[rights.running.party[job], resource] += containers * shape[resource]


@inline
def may_preempt(rights: Rights, job: int, shape: Ints, containers: int) -> bool:
    """Whether so many more containers of the job could have any victim."""
    if not rights.jobs.preempts[job]:
        return False
    if rights.rule == FAIR:
        return _share(rights, job, shape, containers) <= 1 + _SLACK
    return goes_by_priority(rights) and rights.jobs.priority[job] > rights.lowest


@inline
def may_evict(rights: Rights, job: int, victim: int) -> bool:
    """Whether a job that `may_preempt` may take a container of another, if it takes no more."""
    if rights.rule == FAIR:
        is_rival = rights.running.party[victim] != rights.running.party[job]
        return is_rival and keeps_share(rights, victim, size_of(rights, victim))
    priority = rights.jobs.priority
    is_safe = rights.rule == BORG and priority[victim] >= rights.production
    return priority[victim] < priority[job] and not is_safe


@inline
def standing(rights: Rights, victim: int) -> float:
    """The job that stands lowest loses its containers first."""
    if rights.rule == FAIR:
        return -_share(rights, victim, rights.running.shape[victim], 0)
    return float(rights.jobs.priority[victim])
