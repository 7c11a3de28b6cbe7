"""All that a scheduler may ask of the cell, and what it is told in reply."""

from typing import Any

from conflict_sched.cluster.devices import NO_DEVICES, PREFERRED
from conflict_sched.compiled.kernels import inline
from conflict_sched.compiled.state import Int32Grid, Int32s, Ints, PythonOnly, State
from conflict_sched.compiled.table import Table

NO_MACHINE = -1


class Victims(Table):
    claim: Int32s


class Transaction(State):
    """A scheduler's commands for one job: take, evict or wait.

    It proposes a claim on each of the first `count` machines, and names the containers to evict
    for them. Or it claims nothing, and asks to `wait`.
    """

    scheduler: int
    job: int
    shape: Ints
    machines: Int32s
    count: int
    #: For each claim, a mask of the devices that it must have, or that are only PREFERRED. With
    #: none it gets the tightest. It is empty if the cell has no devices.
    devices: Ints
    #: Under `commit.candidates`, for each claim: where it goes if it has lost its machine, in
    #: order. A list that is short ends in NO_MACHINE.
    others: Int32Grid
    victims: Victims  # in the order of eviction. Each of a gang's containers is listed
    searched: bool  # for victims, which uses up `Decision.first_candidate`
    wait: float  # seconds, or 0
    whole: bool  # a gang, which takes all or nothing whatever the layer's rule
    serial: int  # `CommitLayer.serial` when the snapshot was taken
    is_stale: bool  # that was at a refresh, and not as the decision began
    #: Of one that has been in flight: for its machines, `layer.known_serial` when it was sent.
    known: Ints
    attempt: int  # goes into the record of conflicts
    time: float  # of its commit
    #: Under a placement that books, an `Embedding` or a `NoRoom` of `bookings.plans`: when the
    #: claims are to start, and a shape for each in place of `shape`.
    booking: PythonOnly[Any]


@inline
def devices_for(transaction: Transaction, claim: int) -> int:
    """Those that a claim names or prefers."""
    return transaction.devices[claim] & ~PREFERRED if transaction.devices.size > 0 else NO_DEVICES


#: A check may hold a job back, in place of the usual retry. It is then tried again at `until`; or
#: by then at the latest, after its backoff or after the next arrival; or never, as it cannot fit;
#: or when the check queues it again, once room has been freed.
NOT_HELD, UNTIL, BACK_OFF, AFTER_ARRIVAL, CANNOT_FIT, UNTIL_FREED = range(6)
#: What can hold a job: two checks, and its own scheduler.
QUOTA, ADMISSION, SCHEDULER = range(3)


class Receipt(State):
    """What became of the last transaction. The causes of rejections are in `layer.Conflicts`."""

    claims: int  # none if the job was held, since no rival took the room
    accepted: int  # these are now at the front of the transaction's machines and devices
    started: int  # the first of them, which have their room. The others are pending
    hold: int
    held_by: int
    until: float  # infinite if the job is rejected for good
