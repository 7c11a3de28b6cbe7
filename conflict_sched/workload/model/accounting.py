"""The account of an input's rows: each one is used, or left out for a stated reason."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def account(read: int, used: int, left_out: Mapping[str, int]) -> dict[str, Any]:
    """One table's entry under "rows" in a workload's report."""
    reasons = {reason: int(rows) for reason, rows in left_out.items() if rows}
    return {"read": int(read), "used": int(used), "left_out": reasons}


def sift(rows: int, faults: Mapping[str, ArrayLike]) -> tuple[NDArray[np.bool_], dict[str, Any]]:
    """The rows that have none of the faults, and their account. A row counts under its first."""
    kept = np.ones(rows, bool)
    left_out = {}
    for reason, fault in faults.items():
        hit = kept & np.asarray(fault, bool)
        left_out[reason] = int(hit.sum())
        kept &= ~hit
    return kept, account(rows, int(kept.sum()), left_out)
