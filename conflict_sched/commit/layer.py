"""The commit layer: checks each transaction against the live cell, and records what it rejects."""

import numpy as np

from conflict_sched.cluster.cell import Cell, adjust, fits
from conflict_sched.cluster.fit import DOWN
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Flags, Floats, Int8s, Int32s, IntGrid, Ints, State
from conflict_sched.compiled.table import Table, append

#: Why a claim is rejected. "rolled_back" claims were good, but shared a transaction with a bad one.
CAUSES = ("no_fit", "sequence", "machine_down", "rolled_back", "bandwidth")
NO_FIT, SEQUENCE, MACHINE_DOWN, ROLLED_BACK, BANDWIDTH = range(5)
NOBODY = -1
_SERIAL, _LAST, _BEFORE = range(3)


class Transaction(State):
    """Claims for containers of one shape, one for each of the first `count` machines."""

    scheduler: int
    shape: Ints
    machines: Int32s
    count: int
    whole: bool  # a gang, which takes all or nothing whatever the layer's rule
    serial: int  # `CommitLayer.serial` when the snapshot was taken
    attempt: int  # goes into the record of conflicts
    #: Whatever else a policy tells its extension in the cell, in the first `extra_count` entries.
    extra: Floats
    extra_count: int


class Conflicts(Table):
    """A row for each claim at fault. The claims rolled back with them have none."""

    attempt: Int32s
    machine: Int32s
    winner: Int32s  # the rival that claimed on the machine last
    cause: Int8s
    fitted: Flags


class CommitLayer(State):
    cell: Cell
    by_sequence: bool
    all_or_nothing: bool
    serial: int  # transactions so far
    #: For each machine: its last claim's serial and scheduler, and the other scheduler before that.
    claims: IntGrid
    conflicts: Conflicts


def commit_layer(
    cell: Cell, by_sequence: bool = False, all_or_nothing: bool = False
) -> CommitLayer:
    return CommitLayer(
        cell=cell,
        by_sequence=by_sequence,
        all_or_nothing=all_or_nothing,
        claims=np.tile([0, NOBODY, NOBODY], (len(cell.free), 1)),
        conflicts=Conflicts(),
    )


@kernel
def commit(layer: CommitLayer, transaction: Transaction) -> int:
    """Apply the good claims. Returns their number, and moves them to the plan's front."""
    cell, shape, machines = layer.cell, transaction.shape, transaction.machines
    layer.serial += 1
    accepted = 0
    for claim in range(transaction.count):
        machine = int(machines[claim])
        # Each claim is applied before the next is checked, or two that fit singly could both pass.
        fitted = fits(cell, machine, shape, 1)
        overtaken = layer.by_sequence and overtaken_since(layer, transaction, machine)
        if fitted and not overtaken:
            adjust(cell, machine, shape, 1)
            machines[accepted] = machine
            accepted += 1
        else:
            reject(layer, transaction, machine, overtaken, fitted)
    if accepted < transaction.count and (layer.all_or_nothing or transaction.whole):
        for claim in range(accepted):
            adjust(cell, machines[claim], shape, -1)
        return 0
    for claim in range(accepted):
        sign(layer, machines[claim], transaction.scheduler)
    return accepted


@inline
def overtaken_since(layer: CommitLayer, transaction: Transaction, machine: int) -> bool:
    # A scheduler's view includes its own commits, however old the rest of it is.
    return (
        layer.claims[machine, _SERIAL] > transaction.serial
        and layer.claims[machine, _LAST] != transaction.scheduler
    )


@inline
def sign(layer: CommitLayer, machine: int, scheduler: int) -> None:
    claims = layer.claims
    last = claims[machine, _LAST]
    claims[machine, _BEFORE] = last if last != scheduler else claims[machine, _BEFORE]
    claims[machine, _SERIAL], claims[machine, _LAST] = layer.serial, scheduler


@kernel
def reject(
    layer: CommitLayer, transaction: Transaction, machine: int, overtaken: bool, fitted: bool
) -> None:
    winner, cause = layer.claims[machine, _LAST], SEQUENCE if overtaken else NO_FIT
    if winner == transaction.scheduler:
        winner = layer.claims[machine, _BEFORE]
    if layer.cell.free[machine, 0] == DOWN:
        winner, cause = NOBODY, MACHINE_DOWN
    record_conflict(layer.conflicts, transaction.attempt, machine, winner, cause, fitted)


@kernel
def record_conflict(
    conflicts: Conflicts, attempt: int, machine: int, winner: int, cause: int, fitted: bool
) -> None:
    row = append(conflicts, 1)
    conflicts.attempt[row], conflicts.machine[row] = attempt, machine
    conflicts.winner[row], conflicts.cause[row], conflicts.fitted[row] = winner, cause, fitted
