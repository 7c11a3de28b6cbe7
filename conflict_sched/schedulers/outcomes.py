"""What has become of a scheduler's jobs since its policies last heard."""

from conflict_sched.compiled.state import Floats, Ints
from conflict_sched.compiled.table import Table

KINDS = ("commit", "finish", "evicted", "failed")
COMMIT, FINISH, EVICTED, FAILED = range(4)
#: Rows of these kinds come just before a COMMIT that lost claims: one for each claim that was not
#: accepted, and a further one for each at fault. In place of the three counts they have the claim's
#: machine, its cause and the winner.
NOT_ACCEPTED, AT_FAULT = range(4, 6)


class Outcomes(Table):
    """The cell adds rows, and whoever reads them sets `count` back to 0."""

    kind: Ints
    job: Ints
    time: Floats
    accepted: Ints
    conflicts: Ints
    lost: Ints
    charge: Floats
    status: Ints
