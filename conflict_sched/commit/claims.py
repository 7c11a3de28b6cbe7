"""The one record of claims. A claim is a row from when it is accepted, and a container is a claim
that has started. Until then it is only proposed, in its scheduler's `Transaction`.
"""

from conflict_sched.compiled.state import Floats, Int8s, Int32s, IntGrid, Ints
from conflict_sched.compiled.table import Table

#: A pending claim is on its way to a machine, waits in a machine's queue, or has room reserved on
#: an offer or in a calendar. It then starts running, or else lapses.
IN_FLIGHT, ON_MACHINE, RESERVED, RUNNING, RELEASED, EVICTED, LAPSED = range(7)


class Claims(Table):
    """Only `simulation.core` writes to it. A claim has its job's or block's shape, or a grant."""

    machine: Int32s
    devices: Ints  # a mask, which is left unwritten if the cell has no devices
    state: Int8s
    end: Floats  # of its work so far; once it has stopped, when that was

    #: Claims that start as they are accepted share a row of `Blocks`, and unless `detailed` their
    #: other columns are left unwritten, which costs no memory.
    detailed: bool
    job: Int32s
    start: Floats  # while it is pending, when it was accepted
    #: How many of the containers that its job needs a pending claim stands for. That is one, but
    #: none if it is overdue, and all for a probe that keeps its place.
    covers: Int32s
    task: Int32s  # the last that it was given, if containers can be lost
    next_marked: Int32s  # see `simulation.core.eviction`


class Grants(Table):
    """A row for each claim where room is booked, since a job's pods differ."""

    shape: IntGrid
