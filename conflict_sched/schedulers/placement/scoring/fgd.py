"""The `fgd` placement: fragmentation gradient descent (Weng and others, 2023).

As in its authors' simulator, scores are whole numbers up to 100, and the first machine wins a tie.

A machine scores 100 / (1 + exp(d)), where d is the growth of its fragment in GPUs. A share tries
each device. Typical shapes that come from the arrivals are counted again whenever those have grown
by a tenth.
"""

import math

import numpy as np

from conflict_sched.cluster.cell import (
    Cell,
    behind,
    changed,
    device_columns,
    permits,
    slots_on_devices,
)
from conflict_sched.cluster.devices import NO_DEVICES
from conflict_sched.cluster.fit import fits_in
from conflict_sched.cluster.fragments import (
    Shapes,
    Typical,
    fragment,
    learn_typical,
    list_shapes,
    none_typical,
)
from conflict_sched.cluster.room import add_room, copy_room, tightest_in
from conflict_sched.compiled.kernels import Hook, entry, hook, inline, kernel
from conflict_sched.compiled.state import Int32Grid, IntGrid, Ints, State
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, has_room
from conflict_sched.schedulers.placement.scoring.picking import (
    Shortlist,
    list_machines_with_room,
    placement,
    shortlist_for,
)
from conflict_sched.schedulers.placement.scoring.typical import typical_jobs

_NO_ROOM, _NO_CHANGE = -1, 50
#: Scores that are remembered, by all schedulers together.
_REMEMBERED = 1 << 23
#: Shapes are learned again when the arrivals have grown by this factor.
_GROWTH = 1.1


class _Scores(State):
    """A score stands until its machine changes, and most jobs are like some job before them."""

    cell: Cell
    typical: Typical
    seen: int  # changes of the cell
    clock: int
    changed_at: Ints  # of each machine
    shape: Ints  # of each job. All schedulers share it
    # For each row, at which shapes take turns if there are too many:
    cpu: Ints
    gpu: Ints
    scored_at: IntGrid  # by machine
    score: Int32Grid


class _Fgd(State):
    decision: Decision
    shortlist: Shortlist
    scores: _Scores
    learns: bool
    room: IntGrid  # one row of scratch


def fgd(context: Context) -> Hook:
    decision, ranking, common = context.decision, context.scenario.ranking, context.common
    if decision.cell.device == 0:
        state = _Even(decision=decision, shortlist=shortlist_for(context))
        return placement(context, hook(_score_evenly, state))
    learns = ranking.typical == "arrivals" and ranking.typical_file is None
    # What a scheduler has learned is its own, so then its scores are too.
    key = (_Scores, id(decision.cell), decision.scheduler if learns else None)
    if key not in common:
        common[key] = _no_scores(context, learns)
    policy = _Fgd(
        decision=decision,
        shortlist=shortlist_for(context),
        scores=common[key],
        learns=learns,
        room=decision.cell.free[:1].copy(),
    )
    context.scheduler.devices = hook(_name_device, policy)
    return placement(context, hook(_score_all, policy), hook(_score_again, policy))


def _no_scores(context: Context, learns: bool) -> _Scores:
    if Shapes not in context.common:
        own = given = list_shapes(context.jobs, context.machines, context.resources, context.scale)
        if (jobs := typical_jobs(context.scenario)) is not None:
            given = list_shapes(jobs, context.machines, context.resources, context.scale)
        context.common[Shapes] = own, given
    (own, given), machines = context.common[Shapes], len(context.machines)
    typical = none_typical(given)
    if not learns:
        entry(learn_typical)(typical, len(given.shape))
    rows = max(min(len(own.cpu), _REMEMBERED // (machines * len(context.names))), 1)
    return _Scores(
        cell=context.decision.cell,
        typical=typical,
        seen=-1,
        changed_at=np.zeros(machines),
        shape=own.shape,
        cpu=np.zeros(rows),
        gpu=np.zeros(rows),
        scored_at=np.zeros((rows, machines), np.int64),
        score=np.zeros((rows, machines), np.int32),
    )


class _Even(State):
    decision: Decision
    shortlist: Shortlist


def _score_evenly(state: _Even, _length: int) -> int:
    """A cell with no GPUs has no fragments."""
    list_machines_with_room(state.decision, state.shortlist)
    state.shortlist.scores[: state.shortlist.count] = _NO_CHANGE
    return 0


def _score_all(policy: _Fgd, _length: int) -> int:
    decision, scores, shortlist, count = policy.decision, policy.scores, policy.shortlist, 0
    cell, shape, row = decision.cell, decision.plan.shape, _catch_up(policy)
    constraint, score = decision.jobs.constraint[decision.job], scores.score[row]
    for machine in range(score.size):
        if fits_in(cell.free, machine, shape, 1) and permits(cell, constraint, machine):
            if scores.scored_at[row, machine] < scores.changed_at[machine]:
                copy_room(policy.room, 0, cell.free, machine)
                score[machine], scores.scored_at[row, machine] = (
                    _best(policy, machine)[0],
                    scores.clock,
                )
            shortlist.machines[count], shortlist.scores[count] = machine, score[machine]
            count += score[machine] != _NO_ROOM
    shortlist.count = count
    if decision.is_repeated:
        for place in range(count):
            planned = shortlist.machines[place] + 0
            if decision.taken[planned] > 0 and has_room(decision, planned):
                _score_again(policy, place)
    return 0


@kernel
def _catch_up(policy: _Fgd) -> int:
    """Forget the scores that no longer stand. Returns the job's row."""
    decision, scores = policy.decision, policy.scores
    cell, shape = scores.cell, decision.plan.shape
    row = scores.shape[decision.job] % scores.cpu.size
    scores.clock += 1
    # Jobs are in order of arrival, so all up to this one have arrived.
    if policy.learns and decision.job + 1 > _GROWTH * scores.typical.counted:
        learn_typical(scores.typical, decision.job + 1)
        scores.seen = -1
    if behind(cell, scores.seen):
        scores.changed_at[:] = scores.clock
    else:
        for change in range(scores.seen, cell.changes):
            scores.changed_at[changed(cell, change)] = scores.clock
    scores.seen = cell.changes
    if scores.cpu[row] != shape[0] or scores.gpu[row] != shape[cell.gpu]:
        scores.cpu[row], scores.gpu[row], scores.scored_at[row, :] = shape[0], shape[cell.gpu], 0
    return row


@kernel
def _score_again(policy: _Fgd, place: int) -> int:
    """For one more container, beside those that the plan has on the machine."""
    decision, machine = policy.decision, policy.shortlist.machines[place] + 0
    copy_room(policy.room, 0, decision.cell.free, machine)
    for _ in range(decision.taken[machine]):
        add_room(decision.cell, policy.room, 0, decision.plan.shape, _best(policy, machine)[1], -1)
    policy.shortlist.scores[place] = _best(policy, machine)[0]
    return 0


def _name_device(policy: _Fgd, machine: int) -> int:
    """Whole devices are all alike, so to insist on some would only bring conflicts."""
    decision = policy.decision
    if decision.plan.shape[decision.cell.gpu] >= decision.cell.device:
        return NO_DEVICES
    copy_room(policy.room, 0, decision.room, machine)
    return _best(policy, machine)[1]


@kernel
def _best(policy: _Fgd, machine: int) -> tuple[int, int]:
    """The score of a machine that has `_Fgd.room`, and the devices that give it."""
    cell, room, shape = policy.decision.cell, policy.room, policy.decision.plan.shape
    free, amount = room[0, device_columns(cell)], shape[cell.gpu]
    if amount > 0 and slots_on_devices(cell, room, 0, shape) == 0:
        return _NO_ROOM, NO_DEVICES
    before = fragment(policy.scores.typical, machine, room[0, 0], free)
    if not 0 < amount < cell.device:
        devices = tightest_in(cell, room, 0, shape)
        return _score(policy, machine, devices, before), devices
    best, devices, tried = _NO_ROOM, NO_DEVICES, 0
    for number in range(free.size):
        if free[number] >= amount and free[number] != tried:
            score, tried = _score(policy, machine, 1 << number, before), free[number]
            if score > best:
                best, devices = score, 1 << number
    return best, devices


@inline
def _score(policy: _Fgd, machine: int, devices: int, before: float) -> int:
    cell, room, shape = policy.decision.cell, policy.room, policy.decision.plan.shape
    typical = policy.scores.typical
    add_room(cell, room, 0, shape, devices, -1)
    after = fragment(typical, machine, room[0, 0], room[0, device_columns(cell)])
    add_room(cell, room, 0, shape, devices, 1)
    return int(100 / (1 + math.exp((after - before) / (typical.total * cell.device))))
