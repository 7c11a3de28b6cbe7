"""EASY backfilling: a job may pass the head of its line if, by the estimates, it cannot delay it.

Either it ends by the head's shadow time, or its scheduler is shown only the room that is spare.
"""

import numpy as np

from conflict_sched.cluster.cell import by_resource, has_enough
from conflict_sched.cluster.fit import fits_in
from conflict_sched.cluster.requests import could_start
from conflict_sched.compiled.kernels import Hook, hook, kernel
from conflict_sched.compiled.state import Int32s, Ints, State
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.job_tree import (
    JobTrees,
    empty_trees,
    first_passing,
    insert,
    remove,
)
from conflict_sched.simulation.core.jobs import has_claims
from conflict_sched.simulation.core.ranks import precedes
from conflict_sched.simulation.core.state import BY_SHADOW, IN_SPARE, IN_TURN, Discipline, Run
from conflict_sched.simulation.queues.line import Lines, empty_lines, head_of, in_line
from conflict_sched.simulation.queues.reservation import (
    Reservation,
    empty_reservation,
    longest_stay,
    reserve,
)
from conflict_sched.simulation.queues.withheld import Withheld, show_all, withhold


class _Backfilling(State):
    run: Run
    lines: Lines
    kept: JobTrees  # for each scheduler
    reservation: Reservation
    withheld: list[Withheld]
    test: Hook
    head: int  # of the search in hand
    roomy: Int32s  # the first `count` have room for the least that any kept job needs
    count: int  # or NONE, until that is asked
    least: Ints


def with_backfilling(run: Run, is_pool: bool) -> Discipline:
    """Each of its schedulers needs a cell of its own in its decision, to be shown less in."""
    lines = empty_lines(run)
    state = _Backfilling(
        run=run,
        lines=lines,
        kept=empty_trees(
            run.ranks, len(run.schedulers), by_resource(run.cell), run.jobs.constraint
        ),
        reservation=empty_reservation(run, is_pool),
        withheld=[Withheld(room=1) for _ in run.schedulers],
        roomy=run.cell.machines.copy(),
        least=np.zeros_like(run.cell.total),
    )
    state.test = hook(_may_pass, state)
    lines.note_kept, lines.first_to_pass = hook(_note_kept, state), hook(_first_to_pass, state)
    discipline = in_line(lines)
    discipline.restrict = hook(_restrict, state)
    return discipline


def _note_kept(state: _Backfilling, job: int) -> int:
    run = state.run
    if state.lines.is_kept[job]:
        insert(state.kept, run.jobs.scheduler[job], job, run.smallest, longest_stay(run, job))
    else:
        remove(state.kept, run.jobs.scheduler[job], job)
    return 0


def _first_to_pass(state: _Backfilling, head: int) -> int:
    kept, scheduler = state.kept, state.run.jobs.scheduler[head]
    for resource in range(state.least.size):
        state.least[resource] = kept.needs.shape[kept.roots[scheduler], resource]
    state.head, state.count = head, NONE
    return first_passing(kept, scheduler, state.test)


def _may_pass(state: _Backfilling, node: int) -> int:
    run, needs, reservation = state.run, state.kept.needs, state.reservation
    cell, together = run.cell, needs.together[node]
    if not has_enough(cell, needs.shape[node], together):
        return 0
    if state.count == NONE and not _prepare(state):
        return 0
    is_short = run.now + state.kept.length[node] <= reservation.shadow
    if reservation.pool > 0:
        is_spare = together <= reservation.spare_slots
        return int(together <= reservation.free_slots and (is_short or is_spare))
    room = cell.free if is_short else reservation.spare
    return int(could_start(needs, node, cell, room, state.roomy[: state.count]))


@kernel
def _prepare(state: _Backfilling) -> bool:
    """Returns False if no machine has room for any kept job, so that no reservation is needed."""
    free, state.count = state.run.cell.free, 0
    if state.reservation.pool == 0:
        for machine in range(free.shape[0]):
            state.roomy[state.count] = machine
            state.count += fits_in(free, machine, state.least, 1)
        if state.count == 0:
            return False
    reserve(state.reservation, state.head, False)
    return True


def _restrict(state: _Backfilling, scheduler: int, is_asked_again: int) -> int:
    run, own, withheld = state.run, state.run.schedulers[scheduler], state.withheld[scheduler]
    job, head = own.decision.job, head_of(state.lines, scheduler)
    show_all(withheld, own)
    if head == NONE or not precedes(run.ranks, head, job):
        own.passing = IN_TURN
    elif not is_asked_again or own.passing == IN_TURN:
        reserve(state.reservation, head, False)
        is_short = run.now + longest_stay(run, job) <= state.reservation.shadow
        own.passing = BY_SHADOW if is_short and not has_claims(run, job) else IN_SPARE
    if own.passing == IN_SPARE:
        reserve(state.reservation, head, True)
        _withhold(state, scheduler)
    return 0


@kernel
def _withhold(state: _Backfilling, scheduler: int) -> None:
    view, withheld = state.run.schedulers[scheduler].decision.cell, state.withheld[scheduler]
    reservation = state.reservation
    for machine in reservation.machines[: reservation.count]:
        for column in range(view.free.shape[1]):
            hidden = max(view.free[machine, column] - reservation.spare[machine, column], 0)
            view.free[machine, column] -= hidden
            if column < view.used.size:
                view.used[column] += hidden
        withhold(withheld, view, machine)
