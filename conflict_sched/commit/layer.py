"""The commit layer: the only way to take capacity. It records the claims that it rejects."""

import numpy as np

from conflict_sched.cluster.cell import Cell, adjust, adjust_devices, device_columns, fits, part_of
from conflict_sched.cluster.devices import NO_DEVICES, PREFERRED, suffice
from conflict_sched.cluster.fit import DOWN, fits_in
from conflict_sched.cluster.neighbours import PLAIN, admits, count_in, kind_of, still_admits
from conflict_sched.cluster.room import tightest_in
from conflict_sched.commit.transaction import (
    NO_MACHINE,
    NOT_HELD,
    Receipt,
    Transaction,
    devices_for,
)
from conflict_sched.compiled.kernels import Hook, call, inline, kernel
from conflict_sched.compiled.state import Flags, Int8s, Int32Grid, Int32s, IntGrid, Ints, State
from conflict_sched.compiled.table import Table, append

#: Why a claim is rejected. "rolled_back" claims were good, but shared a transaction with a bad one.
#: A "victim" claim was to evict a container that a rival had already evicted.
#: A claim with the cause "neighbours" would now break a rule of anti-affinity or of spread.
#: A "kubelet" claim passed the commit layer, and then a real node turned its pod away.
CAUSES = (
    *("no_fit", "sequence", "machine_down", "rolled_back"),
    *("bandwidth", "victim", "neighbours", "kubelet"),
)
NO_FIT, SEQUENCE, MACHINE_DOWN, ROLLED_BACK, BANDWIDTH, VICTIM, NEIGHBOURS, KUBELET = range(8)
NOBODY = -1
_LAST, _BEFORE = range(2)


class Conflicts(Table):
    """A row for each claim at fault. The claims rolled back with them have none."""

    attempt: Int32s
    machine: Int32s
    winner: Int32s  # the rival that claimed on the machine last
    cause: Int8s
    fitted: Flags


class Check(State):
    """A rule that a transaction must pass before it gets room. Both hooks take its number."""

    _optional = True
    test: Hook  # may `hold` the job
    apply: Hook  # once the receipt says what a transaction that passed has got


class CommitLayer(State):
    cell: Cell
    by_sequence: bool
    all_or_nothing: bool
    #: Each scheduler has one open at a time. Under `commit.lag`, a last is the one that lands.
    transactions: list[Transaction]
    receipt: Receipt
    checks: list[Check]  # in the order of `simulation.assembly`
    preemption: Check  # lends the victims' room, so it comes after all that could hold the job
    room: Hook  # (number) judges the claims, and fills in the receipt. See `simulation.rooms`
    books: bool  # whether room is kept in calendars, and not in the cell

    serial: int  # transactions so far
    #: The snapshot time of the transaction in hand. Pending claims are judged by the present alone.
    planned_at: float
    #: For each machine: its last claim's scheduler, and the other scheduler before that. Every
    #: claim writes here, so the rows are narrow enough to stay in the processor's cache.
    claimants: Int32Grid
    claimed_at: Ints  # the serial of each machine's last claim. It is empty unless `by_sequence`
    #: For each scheduler and machine, the serial when a receipt last showed the one the other.
    #: It is empty unless `by_sequence`.
    shown: IntGrid
    #: Where views are refreshed in parts: for each scheduler and part, `Transaction.serial`.
    part_serials: IntGrid
    conflicts: Conflicts


def commit_layer(cell: Cell, schedulers: int, by_sequence: bool, whole: bool) -> CommitLayer:
    return CommitLayer(
        cell=cell,
        by_sequence=by_sequence,
        all_or_nothing=whole,
        receipt=Receipt(),
        planned_at=np.inf,
        claimants=np.full((len(cell.free), 2), NOBODY),
        claimed_at=np.zeros(len(cell.free) * by_sequence),
        shown=np.zeros((schedulers * by_sequence, len(cell.free)), np.int64),
        conflicts=Conflicts(),
    )


@kernel
def commit(layer: CommitLayer, number: int, planned_at: float, now: float) -> None:
    """Put one of the transactions to each check and then to the room, and write the receipt."""
    transaction, receipt, checks = layer.transactions[number], layer.receipt, layer.checks
    transaction.time, receipt.hold = now, NOT_HELD
    receipt.claims, receipt.accepted, receipt.started = transaction.count, 0, 0
    for check in range(len(checks)):
        call(checks[check].test, number)
        if receipt.hold != NOT_HELD:
            return
    call(layer.preemption.test, number)
    layer.planned_at = planned_at
    call(layer.room, number)
    layer.planned_at = np.inf
    call(layer.preemption.apply, number)
    for check in range(len(checks)):
        call(checks[check].apply, number)


@inline
def hold(receipt: Receipt, by: int, kind: int, until: float) -> None:
    receipt.claims, receipt.held_by, receipt.hold, receipt.until = 0, by, kind, until


@kernel
def take_room(layer: CommitLayer, transaction: Transaction) -> int:
    """Apply the good claims. Returns their number, and moves them to the front."""
    cell, shape, machines = layer.cell, transaction.shape, transaction.machines
    layer.serial += 1
    kind = kind_of(cell.neighbours, transaction.job)
    if kind == PLAIN and transaction.others.shape[1] + cell.device + layer.by_sequence == 0:
        accepted = _take_plainly(layer, transaction)
    else:
        accepted = _take_by_all_rules(layer, transaction, kind)
    if accepted < transaction.count and (layer.all_or_nothing or transaction.whole):
        for claim in range(accepted):
            give_back(layer, machines[claim] + 0, shape)
            give_back_devices(layer, machines[claim] + 0, shape, devices_for(transaction, claim))
        return 0
    for claim in range(accepted):
        sign(layer, machines[claim], transaction.scheduler)
    return accepted


@inline
def _take_plainly(layer: CommitLayer, transaction: Transaction) -> int:
    """Most runs ask only that a claim's resources fit, and spend much of their time here."""
    cell, shape, machines, accepted = layer.cell, transaction.shape, transaction.machines, 0
    for claim in range(transaction.count):
        machine = int(machines[claim])
        # Each claim is applied before the next is checked, or two that fit singly could both pass.
        if fits_in(cell.free, machine, shape, 1):
            adjust(cell, machine, shape, 1)
            machines[claim], machines[accepted] = machines[accepted], machine
            accepted += 1
        else:
            reject(layer, transaction, machine, False, False)
    return accepted


@kernel
def _take_by_all_rules(layer: CommitLayer, transaction: Transaction, kind: int) -> int:
    cell, machines, accepted = layer.cell, transaction.machines, 0
    for claim in range(transaction.count):
        is_admitted = _choose_candidate(layer, transaction, claim, kind)
        machine = int(machines[claim])
        overtaken = layer.by_sequence and overtaken_since(layer, transaction, machine)
        if not overtaken and is_admitted and take_one(cell, transaction, claim, accepted):
            accepted += 1
            if kind != PLAIN:
                count_in(cell.neighbours, kind, machine, 1)
        else:
            reject(layer, transaction, machine, overtaken, _claim_fits(cell, transaction, claim))
    if kind != PLAIN:  # they count for good as they start
        for claim in range(accepted):
            count_in(cell.neighbours, kind, machines[claim] + 0, -1)
    return accepted


@kernel
def _choose_candidate(layer: CommitLayer, transaction: Transaction, claim: int, kind: int) -> bool:
    """Give the claim the first of its machines that is still good, or else leave it its first.

    Returns whether its neighbours admit it there.
    """
    machines, others = transaction.machines, transaction.others
    fitted = _claim_fits(layer.cell, transaction, claim)
    is_admitted = kind == PLAIN or still_admits(
        layer.cell.neighbours, kind, machines[claim] + 0, transaction.scheduler, layer.planned_at
    )
    if fitted and is_admitted and _is_open(layer, transaction, machines[claim] + 0, PLAIN):
        return True
    for rank in range(others.shape[1]):
        other = others[claim, rank] + 0
        fitted = other != NO_MACHINE and fits(layer.cell, other, transaction.shape, 1)
        if fitted and _is_open(layer, transaction, other, kind):
            machines[claim], others[claim, rank] = other, machines[claim]
            if layer.cell.device > 0:
                transaction.devices[claim] = NO_DEVICES
            return True
    return is_admitted


@kernel
def _is_open(layer: CommitLayer, transaction: Transaction, machine: int, kind: int) -> bool:
    if layer.by_sequence and overtaken_since(layer, transaction, machine):
        return False
    return kind == PLAIN or admits(layer.cell.neighbours, kind, machine)


@kernel
def _claim_fits(cell: Cell, transaction: Transaction, claim: int) -> bool:
    if not fits(cell, transaction.machines[claim] + 0, transaction.shape, 1):
        return False
    devices = transaction.devices[claim] if cell.device > 0 else NO_DEVICES
    return devices == NO_DEVICES or devices >= PREFERRED or _has_devices(cell, transaction, claim)


@kernel
def _has_devices(cell: Cell, transaction: Transaction, claim: int) -> bool:
    free = cell.free[transaction.machines[claim], device_columns(cell)]
    return suffice(free, transaction.shape[cell.gpu], cell.device, transaction.devices[claim])


@kernel
def take_one(cell: Cell, transaction: Transaction, claim: int, place: int) -> bool:
    """Take a claim's room if it fits, and then have it change places with an earlier claim."""
    if not _claim_fits(cell, transaction, claim):
        return False
    machines, shape, machine = transaction.machines, transaction.shape, transaction.machines[claim]
    if cell.device > 0:
        devices = transaction.devices[claim] & ~PREFERRED
        if not _has_devices(cell, transaction, claim):
            devices = tightest_in(cell, cell.free, machine, shape)
        adjust_devices(cell, machine + 0, shape, devices, 1)
        transaction.devices[claim], transaction.devices[place] = transaction.devices[place], devices
    adjust(cell, machine, shape, 1)
    machines[claim], machines[place] = machines[place], machine
    return True


@inline
def give_back(layer: CommitLayer, machine: int, shape: Ints) -> None:
    """Release a claim's resources. Booked room stays in its calendar until the job holds none."""
    adjust(layer.cell, machine, shape, 0 if layer.books else -1)


@inline
def give_back_devices(layer: CommitLayer, machine: int, shape: Ints, devices: int) -> None:
    """It follows `give_back`, but is apart so that the usual release has no test for devices."""
    if layer.cell.device > 0:
        adjust_devices(layer.cell, machine, shape, devices, -1)


@inline
def lend(layer: CommitLayer, machine: int, shape: Ints, devices: int, containers: int) -> None:
    """Count a victim's room as free while claims are judged. A negative number ends the loan."""
    adjust(layer.cell, machine, shape, -containers)
    if layer.cell.device > 0:
        adjust_devices(layer.cell, machine + 0, shape, devices, -containers)


@kernel
def set_aside(layer: CommitLayer, machine: int, amounts: Ints) -> None:
    """Work outside the run takes so much more of a machine, or gives back what is negative."""
    cell = layer.cell
    adjust(cell, machine, amounts, 1)
    for resource in range(amounts.size):  # it shrinks the cell, and is no part of the run's use
        cell.used[resource] -= amounts[resource]
        cell.total[resource] -= amounts[resource]


@inline
def note_shown(layer: CommitLayer, scheduler: int, machine: int, serial: int) -> None:
    """The scheduler knows the machine as of a transaction, so earlier claims are no surprise."""
    if layer.by_sequence:
        layer.shown[scheduler, machine] = serial


@inline
def known_serial(layer: CommitLayer, transaction: Transaction, machine: int) -> int:
    """The last transaction as of which the plan's scheduler knew a machine."""
    if transaction.known.size > 0:
        return transaction.known[machine]
    scheduler, seen, parts = transaction.scheduler, transaction.serial, layer.part_serials.shape[1]
    if parts > 0 and transaction.is_stale:
        seen = layer.part_serials[scheduler, part_of(machine, layer.claimants.shape[0], parts)]
    return max(seen, layer.shown[scheduler, machine])


@inline
def overtaken_since(layer: CommitLayer, transaction: Transaction, machine: int) -> bool:
    # A scheduler's view includes its own commits, however old the rest of it is.
    is_rivals = layer.claimants[machine, _LAST] != transaction.scheduler
    return is_rivals and layer.claimed_at[machine] > known_serial(layer, transaction, machine)


@inline
def sign(layer: CommitLayer, machine: int, scheduler: int) -> None:
    claims = layer.claimants
    last = claims[machine, _LAST]
    claims[machine, _BEFORE] = last if last != scheduler else claims[machine, _BEFORE]
    claims[machine, _LAST] = scheduler
    if layer.by_sequence:
        layer.claimed_at[machine] = layer.serial


@kernel
def reject(
    layer: CommitLayer, transaction: Transaction, machine: int, overtaken: bool, fitted: bool
) -> None:
    winner, cause = layer.claimants[machine, _LAST], SEQUENCE if overtaken else NO_FIT
    if winner == transaction.scheduler:
        winner = layer.claimants[machine, _BEFORE]
    if layer.cell.free[machine, 0] == DOWN:
        winner, cause = NOBODY, MACHINE_DOWN
    elif fitted and not overtaken:  # the rival's container may be on any machine of a domain
        winner, cause = NOBODY, NEIGHBOURS
    record_conflict(layer.conflicts, transaction.attempt, machine, winner, cause, fitted)


@kernel
def record_conflict(
    conflicts: Conflicts, attempt: int, machine: int, winner: int, cause: int, fitted: bool
) -> None:
    row = append(conflicts, 1)
    conflicts.attempt[row], conflicts.machine[row] = attempt, machine
    conflicts.winner[row], conflicts.cause[row], conflicts.fitted[row] = winner, cause, fitted
