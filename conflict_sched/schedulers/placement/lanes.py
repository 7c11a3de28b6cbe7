"""Lanes: the even samples of the cell by which schedulers that play the placement game keep apart.

The board lends a few to each decision. They say where its scheduler is expected to claim, going by
its job alone. They bind nobody, and tell nothing of what it chooses.
"""

import math

import numpy as np

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import FloatGrid, Floats, Int32s

#: The names of the published arrays.
LANES, CROWD = "lanes", "crowd"
#: Columns of LANES, which has a row for each lane: the scheduler and the attempt that last had it;
#: when that is expected to commit; when every view will show it; and the claims and transactions
#: that the scheduler is expected to have there until then.
HOLDER, ATTEMPT, DUE, SHOWN, CLAIMS, TRANSACTIONS = range(6)
#: CROWD has the claims and the transactions that a decision does not see, on recent average.
UNSEEN_CLAIMS, UNSEEN_TRANSACTIONS = range(2)
#: The share of rivals' claims that is taken to leave their lanes, until losses say otherwise.
STRAYING = 0.1
_PER_SCHEDULER, _MOST = 2, 128
_GOLDEN = (math.sqrt(5) - 1) / 2


def empty_lanes(schedulers: int, machines: int) -> tuple[FloatGrid, Floats]:
    lanes = np.zeros((min(_PER_SCHEDULER * schedulers, _MOST, machines), TRANSACTIONS + 1))
    lanes[:, [HOLDER, ATTEMPT]], lanes[:, [DUE, SHOWN]] = -1, -math.inf
    return lanes, np.zeros(2)


def lanes_of_machines(machines: int, lanes: int) -> Int32s:
    """Steps of the golden ratio fall in with no pattern of the table, such as racks in turn."""
    lane = np.empty(machines, np.int32)
    lane[np.argsort(np.arange(machines) * _GOLDEN % 1)] = np.arange(machines) * lanes // machines
    return lane


@inline
def is_own(lanes: FloatGrid, lane: int, scheduler: int, now: float) -> bool:
    return lanes[lane, HOLDER] == scheduler and lanes[lane, SHOWN] > now


@inline
def is_rivals(lanes: FloatGrid, lane: int, scheduler: int, now: float) -> bool:
    return lanes[lane, HOLDER] != scheduler and lanes[lane, SHOWN] > now


@kernel
def own_share(lanes: FloatGrid, scheduler: int, now: float) -> float:
    share = 0.0
    for lane in range(lanes.shape[0]):
        share += is_own(lanes, lane, scheduler, now) / lanes.shape[0]
    return share


@kernel
def unseen(lanes: FloatGrid, scheduler: int, now: float) -> tuple[float, float]:
    """The claims and the transactions that rivals are expected to have in their lanes."""
    claims = transactions = 0.0
    for lane in range(lanes.shape[0]):
        if is_rivals(lanes, lane, scheduler, now):
            claims += lanes[lane, CLAIMS]
            transactions += lanes[lane, TRANSACTIONS]
    return claims, transactions
