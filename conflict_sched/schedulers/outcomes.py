"""What has become of a scheduler's jobs since its policies last heard."""

from conflict_sched.compiled.state import Floats, Ints
from conflict_sched.compiled.table import Table

KINDS = ("commit", "finish", "evicted", "failed")
COMMIT, FINISH, EVICTED, FAILED = range(4)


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
