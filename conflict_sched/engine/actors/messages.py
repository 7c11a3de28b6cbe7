"""What passes between the cell and a scheduler: one request and one answer for each decision.

Both ends hold a `Decision` of the same form, and a message makes one like the other. Messages are
bytes because Ray passes those on untouched, and takes far longer over arrays.
"""

import pickle
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from conflict_sched.cluster.cell import Cell, behind, changed, touch
from conflict_sched.commit.bookings.plans import Embedding, NoRoom
from conflict_sched.compiled.kernels import entry
from conflict_sched.compiled.state import Flags, Int32s, IntGrid, State, fields_of
from conflict_sched.compiled.table import Table, append
from conflict_sched.engine.actors.running import read_changes, write_changes
from conflict_sched.schedulers.decision import Decision


class _Changes(State):
    """The first `count` of `machines` have changed, and now have `free`."""

    cell: Cell
    seen: int
    count: int
    machines: Int32s
    free: IntGrid
    listed: Flags  # all False between calls


class Questions:
    """Writes or reads a decision's question, with what has changed since the one before."""

    def __init__(self, decision: Decision, published: Mapping[str, Any]) -> None:
        cell, board, plan = decision.cell, decision.board, decision.plan
        self._numbers = [
            (state, name)
            for state in (decision, plan, board)
            for name, value in fields_of(state).items()
            if isinstance(value, int | float)
        ]
        arrays = [value for value in fields_of(board).values() if isinstance(value, np.ndarray)]
        arrays += [plan.shape, decision.waiting, decision.ages, cell.used, cell.total]
        self._whole = [_bytes(array) for array in arrays if array.size]
        self._changes = _Changes(
            cell=cell,
            machines=np.empty(len(cell.free), np.int32),
            free=np.empty_like(cell.free),
            listed=np.zeros(len(cell.free), np.bool_),
        )
        # As unsigned integers, so that a NaN equals itself.
        self._published = [a.reshape(-1).view(f"u{min(a.itemsize, 8)}") for a in published.values()]
        self._sent: list[Any] | None = None
        self._outcomes, self._assumed = decision.outcomes, decision.assumed
        self._running, self._running_seen = decision.running, 0
        self._list, self._apply = entry(_list_changes), entry(_apply_changes)

    def forget(self) -> None:
        """Have the next request hold everything, for a reader that has seen none before it."""
        self._changes.seen, self._sent, self._running_seen = -1, None, 0

    def write(self) -> bytes:
        changes = self._changes
        count = self._list(changes)
        parts = (
            [getattr(state, name) for state, name in self._numbers],
            b"".join(self._whole),
            changes.machines[:count].tobytes(),
            changes.free[:count].tobytes(),
            self._published_changes(),
            _write_rows(self._outcomes),
            _write_rows(self._assumed),
            write_changes(self._running, self._running_seen),
        )
        self._outcomes.count, self._running_seen = 0, self._running.changes.count
        return pickle.dumps(parts)

    def read(self, request: bytes) -> None:
        numbers, whole, machines, free, published, outcomes, assumed, running = pickle.loads(
            request
        )
        if running:
            read_changes(self._running, *running)
        _read_rows(self._outcomes, outcomes)
        _read_rows(self._assumed, assumed)
        for (state, name), number in zip(self._numbers, numbers, strict=True):
            setattr(state, name, number)
        start = 0
        for array in self._whole:
            array[:] = whole[start : start + len(array)]
            start += len(array)
        changes = self._changes
        changes.count = _fill(changes.machines, machines)
        _fill(changes.free, free)
        self._apply(changes)
        for array, (places, values) in zip(self._published, published, strict=True):
            where = slice(None) if places is None else np.frombuffer(places, np.int64)
            array[where] = np.frombuffer(values, array.dtype)

    def _published_changes(self) -> list[tuple[bytes | None, bytes]]:
        if self._sent is None:
            self._sent = [array.copy() for array in self._published]
            return [(None, array.tobytes()) for array in self._published]
        changes: list[tuple[bytes | None, bytes]] = []
        for array, sent in zip(self._published, self._sent, strict=True):
            places = (array != sent).nonzero()[0]
            sent[places] = values = array[places]
            changes.append((places.tobytes(), values.tobytes()))
        return changes


def _write_rows(table: Table) -> tuple[int, list[bytes]]:
    return table.count, [one.tobytes() for one in table.columns().values()] if table.count else []


def _read_rows(table: Table, rows: tuple[int, list[bytes]]) -> None:
    (count, columns), table.count = rows, 0
    if count:
        append(table, count)
        for column, data in zip(table.columns().values(), columns, strict=True):
            _fill(column, data)


class Answer(NamedTuple):
    """A transaction, with the size chosen. `attempt` identifies it."""

    attempt: int
    containers: int
    requested: int
    whole: bool
    shape: bytes
    machines: bytes
    notes: bytes
    victims: bytes
    others: bytes
    devices: bytes
    searched: bool
    wait: float
    booking: Embedding | NoRoom | None = None


#: The type of the items in each of an answer's arrays.
PLAN_ARRAYS = {
    "shape": np.int64,
    "machines": np.int32,
    "notes": np.float64,
    "victims": np.int32,
    "others": np.int32,
    "devices": np.int64,
}


def write_answer(decision: Decision) -> Answer:
    plan = decision.plan
    return Answer(
        plan.attempt,
        decision.containers,
        decision.wanted,
        plan.whole,
        plan.shape.tobytes(),
        plan.machines[: plan.count].tobytes(),
        decision.notes.tobytes(),
        plan.victims.claim[: plan.victims.count].tobytes(),
        plan.others[: plan.count].tobytes(),
        plan.devices[: plan.count].tobytes(),
        plan.searched,
        plan.wait,
        plan.booking,
    )


def read_answer(decision: Decision, answer: Answer) -> None:
    plan = decision.plan
    decision.containers, decision.wanted = answer.containers, answer.requested
    _fill(decision.notes, answer.notes)
    _fill(plan.shape, answer.shape)
    plan.count, plan.whole = _fill(plan.machines, answer.machines), answer.whole
    plan.victims.count = 0
    append(plan.victims, len(answer.victims) // plan.victims.claim.itemsize)
    _fill(plan.victims.claim, answer.victims)
    _fill(plan.others, answer.others)
    _fill(plan.devices, answer.devices)
    plan.searched, plan.wait, plan.booking = answer.searched, answer.wait, answer.booking


def _bytes(array: Any) -> memoryview:
    return array.data.cast("B")


def _fill(array: Any, data: bytes) -> int:
    """Overwrite the start of an array. Returns the number of items."""
    if data:
        _bytes(array)[: len(data)] = data
    return len(data) // array.itemsize


def _list_changes(changes: _Changes) -> int:
    cell, machines, listed = changes.cell, changes.machines, changes.listed
    everything, count = behind(cell, changes.seen), 0
    for step in range(machines.size if everything else cell.changes - changes.seen):
        machine = step if everything else changed(cell, changes.seen + step)
        if not listed[machine]:
            listed[machine], machines[count] = True, machine
            count += 1
    for row in range(count):
        listed[machines[row]] = False
        for resource in range(cell.free.shape[1]):
            changes.free[row, resource] = cell.free[machines[row], resource]
    changes.seen = cell.changes
    return count


def _apply_changes(changes: _Changes) -> None:
    cell = changes.cell
    for row in range(changes.count):
        for resource in range(cell.free.shape[1]):
            cell.free[changes.machines[row], resource] = changes.free[row, resource]
        touch(cell, changes.machines[row])
