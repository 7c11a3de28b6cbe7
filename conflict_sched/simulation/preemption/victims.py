"""The rules: whom a job may evict on one machine, whom it would, and how bad that would be."""

from conflict_sched.cluster.cell import dominant_share
from conflict_sched.cluster.fit import fits_in
from conflict_sched.compiled.heap import Heap, pop, push
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Floats, IntGrid, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.simulation.jobs.eviction import Evictions
from conflict_sched.simulation.state import NONE, Run

RULES = ("borg", "kubernetes", "fair")
BORG, KUBERNETES, FAIR = range(3)
SCORES = 4


class Victims(Table):
    row: Ints  # of `Work.containers`


class Rules(State):
    run: Run
    evictions: Evictions
    rule: int
    production: int  # under BORG, the least priority that is safe
    lowest: int  # the least priority of any job
    planned: IntGrid  # the change that the plan in hand makes to what each scheduler holds

    order: Heap
    victims: Victims  # as `choose` leaves them, the least important first
    room: IntGrid  # one row
    holding: Ints  # scratch


@kernel
def _share(rules: Rules, scheduler: int, shape: Ints, change: int) -> float:
    """A scheduler's dominant share over its fair one, with the plan and so many more containers."""
    run = rules.run
    for resource in range(shape.size):
        held = run.schedulers[scheduler].held[resource] + rules.planned[scheduler, resource]
        rules.holding[resource] = held + change * shape[resource]
    return dominant_share(run.cell, rules.holding) * len(run.schedulers)


@inline
def may_preempt(rules: Rules, job: int, shape: Ints) -> bool:
    """Whether one more container of the job could have any victim."""
    if rules.rule == FAIR:
        return _share(rules, rules.run.jobs.scheduler[job], shape, 1) <= 1
    return rules.run.jobs.priority[job] > rules.lowest


@inline
def _standing(rules: Rules, victim: int) -> float:
    """The job that stands lowest loses its containers first."""
    run = rules.run
    if rules.rule == FAIR:
        return -_share(rules, run.jobs.scheduler[victim], run.progress.shape[victim], 0)
    return float(run.jobs.priority[victim])


@inline
def _may_evict(rules: Rules, job: int, victim: int) -> bool:
    run, priority = rules.run, rules.run.jobs.priority
    if rules.rule == FAIR:
        rival = run.jobs.scheduler[victim]
        has_excess = _share(rules, rival, run.progress.shape[victim], -1) >= 1
        return has_excess and rival != run.jobs.scheduler[job]
    is_safe = rules.rule == BORG and priority[victim] >= rules.production
    return priority[victim] < priority[job] and not is_safe


@kernel
def list_evictable(rules: Rules, job: int, machine: int) -> None:
    """Fill `order`: the lowest first, and of equals the latest to start. None is doomed yet."""
    tenants, latest = rules.evictions.tenants, rules.evictions.latest_tenant
    row, later, rules.order.count = latest[machine], NONE, 0
    while row != NONE:
        if rules.run.work.containers.held[row]:
            later = row
            if not tenants.doomed[row] and _may_evict(rules, job, tenants.job[row]):
                push(rules.order, _standing(rules, tenants.job[row]), -row, row)
        elif later == NONE:  # it has been released, and need not be passed again
            latest[machine] = tenants.before[row]
        else:
            tenants.before[later] = tenants.before[row]
        row = tenants.before[row]


@inline
def add_room(rules: Rules, room: Ints, row: int, sign: int) -> None:
    shape = rules.run.progress.shape[rules.evictions.tenants.job[row]]
    for resource in range(shape.size):
        room[resource] += sign * shape[resource]


@kernel
def choose(rules: Rules, job: int, shape: Ints, machine: int) -> bool:
    """Fill `victims` for one container, given the machine's `room`. Returns whether it fits."""
    victims, room = rules.victims, rules.room
    list_evictable(rules, job, machine)
    victims.count = 0
    takes_all = rules.rule == KUBERNETES
    while rules.order.count > 0 and (takes_all or not fits_in(room, 0, shape, 1)):
        last = append(victims, 1)
        victims.row[last] = pop(rules.order)
        add_room(rules, room[0], victims.row[last], 1)
    if not fits_in(room, 0, shape, 1):
        return False
    if rules.rule != BORG:
        _reprieve(rules, shape)
    return True


@kernel
def _reprieve(rules: Rules, shape: Ints) -> None:
    """Put back each victim that still fits, the most important first."""
    victims, room, left = rules.victims, rules.room, 0
    for place in range(victims.count - 1, -1, -1):
        add_room(rules, room[0], victims.row[place], -1)
        if fits_in(room, 0, shape, 1):
            victims.row[place] = NONE
        else:
            add_room(rules, room[0], victims.row[place], 1)
    for place in range(victims.count):
        victims.row[left] = victims.row[place]
        left += victims.row[place] != NONE
    victims.count = left


@kernel
def score(rules: Rules, scores: Floats) -> None:
    """How bad the chosen victims are. The first score that differs decides, and less is better."""
    tenants, victims = rules.evictions.tenants, rules.victims
    top, total, start = -1e300, 0.0, 0.0
    for row in victims.row[: victims.count]:
        # The last is of the highest standing, and of those the first to have started.
        top, start = _standing(rules, tenants.job[row]), tenants.start[row]
        total += top
    scores[0], scores[1], scores[2], scores[3] = top, victims.count, total, -start
    if rules.rule == KUBERNETES:
        scores[1], scores[2] = total + 2.0**31 * victims.count, victims.count
