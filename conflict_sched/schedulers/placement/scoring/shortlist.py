"""The machines that a scoring placement has to choose from."""

import numpy as np

from conflict_sched.cluster.cell import Cell
from conflict_sched.compiled.state import Floats, Int32s, State
from conflict_sched.schedulers.context import Context

#: In `Context.common`: the hook that fills the shortlist for the placement that was built last.
SCORER = "scorer"


class Shortlist(State):
    """The first `count` machines have room. The highest score wins, and then the earliest place."""

    machines: Int32s
    scores: Floats
    count: int


def shortlist_for(context: Context) -> Shortlist:
    """Scratch space. Nothing in it outlasts a decision, so schedulers can share it."""
    return context.shared(_empty_shortlist)


def _empty_shortlist(cell: Cell) -> Shortlist:
    return Shortlist(machines=np.zeros(len(cell.free)), scores=np.zeros(len(cell.free)))
