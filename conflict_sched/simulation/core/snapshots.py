"""Stale views: the cell as it was at a scheduler's last refresh, with what receipts have shown.

A view is a place in one history of the cell's changes. A copy of the cell is moved to that place
only when the scheduler is asked, so schedulers can share copies, and idle ones cost nothing.
"""

import math

import numpy as np

from conflict_sched.cluster.cell import Cell, behind, changed, machines_of, part_of, touch
from conflict_sched.commit.layer import note_shown
from conflict_sched.compiled.kernels import call, hook, inline, kernel
from conflict_sched.compiled.state import Flags, FloatGrid, Int32s, IntGrid, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.notices import REFRESHED, SHOWN, is_heard, pair, tell
from conflict_sched.simulation.core.state import Run

#: Copies have about so many machines in all. Schedulers beyond that share them.
_MACHINES_COPIED = 1_000_000


class _Changes(Table):
    machine: Int32s
    tick: Ints
    serial: Ints  # of the commit layer, when a scheduler learned of the change
    before: IntGrid  # what was free
    after: IntGrid


class _Copy(State):
    cell: Cell
    place: Ints  # in each part's history
    holder: int  # the scheduler whose view it shows, or NONE
    learned: _Changes  # from that scheduler's receipts


class _Snapshots(State):
    run: Run
    ticks: int  # moments at which some scheduler has refreshed
    latest: IntGrid  # what was free at the last of them
    seen: int
    history: list[_Changes]  # of each part of the cell
    trim_at: int  # rows, in any one part
    copies: list[_Copy]

    # For each scheduler:
    copy: Ints
    in_parts: Flags
    rounds: Ints
    learned: list[_Changes]
    used: IntGrid
    total: IntGrid
    # For each scheduler and part, at its last refresh:
    tick: IntGrid
    time: FloatGrid
    serial: IntGrid
    changes: IntGrid


def copies_for(machines: int) -> int:
    return max(_MACHINES_COPIED // machines, 1)


def install_snapshots(run: Run, in_parts: list[bool]) -> None:
    """The stale schedulers' snapshots are the copies."""
    states, resources = run.schedulers, run.cell.total.size
    parts = max(state.decision.ages.size for state in states)
    cells = {id(state.snapshot): state.snapshot for state in states if state.refresh}
    number = {key: index for index, key in enumerate(cells)}
    grid = (len(states), parts)

    def changes() -> _Changes:
        return _Changes(room=4, before=run.cell.free[:0], after=run.cell.free[:0])

    snapshots = _Snapshots(
        run=run,
        latest=run.public.free.copy(),
        history=[changes() for _ in range(parts)],
        copies=[
            _Copy(cell=cell, place=np.zeros(parts), holder=NONE, learned=changes())
            for cell in cells.values()
        ],
        copy=[number.get(id(state.snapshot), NONE) for state in states],
        in_parts=in_parts,
        rounds=np.zeros(len(states)),
        learned=[changes() for _ in states],
        used=np.zeros((len(states), resources)),
        total=np.tile(run.public.total, (len(states), 1)),
        time=np.full(grid, run.now),
        **{name: np.zeros(grid) for name in ("tick", "serial", "changes")},
    )
    for index, state in enumerate(states):
        # Whole refreshes come in turn, as those of independent schedulers would.
        turn, turns = (1, parts) if in_parts[index] else (index + 1, len(states))
        state.next_refresh = run.now + state.refresh * turn / turns
    if parts > 1:
        run.layer.part_serials = np.zeros(grid, np.int64)
    run.refresh, run.next_refresh = hook(_refresh_views, snapshots), -math.inf
    run.show, run.learned = hook(_show, snapshots), hook(_learned, snapshots)


@kernel
def learn(run: Run, scheduler: int, machines: Int32s, count: int) -> None:
    """However old its view, a scheduler learns the state of the machines that it won or lost."""
    if run.schedulers[scheduler].refresh > 0:
        for claim in range(count):
            call(run.learned, scheduler, machines[claim])


def _learned(snapshots: _Snapshots, scheduler: int, machine: int) -> int:
    run, free = snapshots.run, snapshots.run.public.free
    learned = snapshots.learned[scheduler]
    _add(learned, machine, snapshots.ticks, free[machine], free[machine])
    learned.serial[learned.count - 1] = run.layer.serial
    tell(run, SHOWN, pair(scheduler, machine))
    return 0


@kernel
def _add(changes: _Changes, machine: int, tick: int, before: Ints, after: Ints) -> None:
    row = append(changes, 1)
    changes.machine[row], changes.tick[row] = machine, tick
    for resource in range(before.size):
        changes.before[row, resource], changes.after[row, resource] = (
            before[resource],
            after[resource],
        )


@kernel
def _set(grid: IntGrid, row: int, values: Ints) -> None:
    for column in range(values.size):
        grid[row, column] = values[column]


@inline
def _write(cell: Cell, machine: int, free: Ints) -> None:
    _set(cell.free, machine, free)
    touch(cell, machine)


def _refresh_views(snapshots: _Snapshots, _: int) -> int:
    """Runs before the first event at or after a refresh, when the cell is still as it was then."""
    run = snapshots.run
    _record_changes(snapshots)
    run.next_refresh = math.inf
    for scheduler in range(len(run.schedulers)):
        state = run.schedulers[scheduler]
        if state.refresh > 0:
            if state.next_refresh <= run.now:
                _refresh(snapshots, scheduler)
            run.next_refresh = min(run.next_refresh, state.next_refresh)
    return 0


@kernel
def _record_changes(snapshots: _Snapshots) -> None:
    cell, latest, longest = snapshots.run.public, snapshots.latest, 0
    everything, machines = behind(cell, snapshots.seen), cell.free.shape[0]
    snapshots.ticks += 1
    for step in range(machines if everything else cell.changes - snapshots.seen):
        machine, differs = step if everything else changed(cell, snapshots.seen + step), False
        for resource in range(latest.shape[1]):
            differs |= latest[machine, resource] != cell.free[machine, resource]
        if differs:
            history = snapshots.history[part_of(machine, machines, len(snapshots.history))]
            _add(history, machine, snapshots.ticks, latest[machine], cell.free[machine])
            _set(latest, machine, cell.free[machine])
            longest = max(longest, history.count)
    snapshots.seen = cell.changes
    if longest > snapshots.trim_at:
        _trim(snapshots)


@kernel
def _refresh(snapshots: _Snapshots, scheduler: int) -> None:
    """The whole view, or else one part in each round, which no other scheduler has that round."""
    run, state, parts = snapshots.run, snapshots.run.schedulers[scheduler], len(snapshots.history)
    in_parts, machines = snapshots.in_parts[scheduler], snapshots.latest.shape[0]
    period = state.refresh / parts if in_parts else state.refresh
    missed = (run.now - state.next_refresh) // period
    time = state.next_refresh + missed * period
    state.next_refresh = time + period
    state.refreshes += missed + 1
    snapshots.rounds[scheduler] += int(missed % parts) + 1
    for age in range(int(min(missed + 1, parts)) if in_parts else parts):
        part = (scheduler + snapshots.rounds[scheduler] - age) % parts
        snapshots.tick[scheduler, part] = snapshots.ticks
        snapshots.time[scheduler, part] = time - age * period * in_parts
        snapshots.serial[scheduler, part] = run.layer.serial
        snapshots.changes[scheduler, part] = run.public.changes
        if in_parts and is_heard(run, SHOWN):
            for machine in machines_of(part, machines, parts):
                tell(run, SHOWN, pair(scheduler, machine))
    if not in_parts:
        tell(run, REFRESHED, scheduler)
    oldest = (scheduler + snapshots.rounds[scheduler] + 1) % parts
    state.seen = snapshots.changes[scheduler, oldest]
    _set(snapshots.used, scheduler, run.public.used)
    _set(snapshots.total, scheduler, run.public.total)

    learned, kept = snapshots.learned[scheduler], 0
    for row in range(learned.count):
        part = part_of(learned.machine[row], machines, parts)
        if learned.tick[row] >= snapshots.tick[scheduler, part]:
            _move_row(learned, row, kept)
            kept += 1
    learned.count = kept
    if snapshots.copies[snapshots.copy[scheduler]].holder == scheduler:
        snapshots.copies[snapshots.copy[scheduler]].holder = NONE


@kernel
def _move_row(changes: _Changes, row: int, to: int) -> None:
    changes.machine[to], changes.tick[to] = changes.machine[row], changes.tick[row]
    changes.serial[to] = changes.serial[row]
    _set(changes.before, to, changes.before[row])
    _set(changes.after, to, changes.after[row])


def _show(snapshots: _Snapshots, scheduler: int) -> int:
    """Make the scheduler's copy of the cell its view, and date the attempt that is beginning."""
    run, copy = snapshots.run, snapshots.copies[snapshots.copy[scheduler]]
    decision, parts = run.schedulers[scheduler].decision, len(snapshots.history)
    if copy.holder != scheduler:
        _unlearn(copy)
        for part in range(parts):
            _seek(snapshots, copy, part, snapshots.tick[scheduler, part])
        for resource in range(copy.cell.total.size):
            copy.cell.used[resource] = snapshots.used[scheduler, resource]
            copy.cell.total[resource] = snapshots.total[scheduler, resource]
        copy.holder = scheduler
    learned = snapshots.learned[scheduler]
    for row in range(copy.learned.count, learned.count):
        machine = int(learned.machine[row])
        _add(copy.learned, machine, 0, copy.cell.free[machine], learned.after[row])
        _write(copy.cell, machine, learned.after[row])
        # Only now, since a plan that was made before the news is no better for it.
        note_shown(run.layer, scheduler, machine, learned.serial[row])
    times, later = snapshots.time[scheduler], 0.0
    for part in range(parts):
        decision.ages[part] = run.now - times[part]
        later += (times[part] - times[0]) / parts
        if parts > 1:
            run.layer.part_serials[scheduler, part] = snapshots.serial[scheduler, part]
    run.attempts.snapshot[decision.plan.attempt] = times[0] + later
    decision.plan.serial = snapshots.serial[scheduler, 0]
    return 0


@kernel
def _unlearn(copy: _Copy) -> None:
    for row in range(copy.learned.count - 1, -1, -1):
        _write(copy.cell, copy.learned.machine[row], copy.learned.before[row])
    copy.learned.count, copy.holder = 0, NONE


@kernel
def _seek(snapshots: _Snapshots, copy: _Copy, part: int, tick: int) -> None:
    history, place = snapshots.history[part], copy.place[part]
    while place < history.count and history.tick[place] <= tick:
        _write(copy.cell, history.machine[place], history.after[place])
        place += 1
    while place > 0 and history.tick[place - 1] > tick:
        place -= 1
        _write(copy.cell, history.machine[place], history.before[place])
    copy.place[part] = place


@kernel
def _trim(snapshots: _Snapshots) -> None:
    """Drop the changes that every view has."""
    snapshots.trim_at = 1024
    for part in range(len(snapshots.history)):
        history, oldest, dropped = snapshots.history[part], snapshots.ticks, 0
        for scheduler in range(snapshots.copy.size):
            if snapshots.copy[scheduler] != NONE:
                oldest = min(oldest, snapshots.tick[scheduler, part])
        while dropped < history.count and history.tick[dropped] <= oldest:
            dropped += 1
        for index in range(len(snapshots.copies)):
            copy = snapshots.copies[index]
            if copy.place[part] < dropped:
                _unlearn(copy)
                _seek(snapshots, copy, part, oldest)
            copy.place[part] -= dropped
        for row in range(dropped, history.count):
            _move_row(history, row, row - dropped)
        history.count -= dropped
        snapshots.trim_at = max(snapshots.trim_at, 2 * history.count, snapshots.latest.shape[0])
