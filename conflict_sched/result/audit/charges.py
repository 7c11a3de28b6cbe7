"""Each job's charge follows from the containers table, by the formula in the manual."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.record import Record


def check(record: Record) -> Iterator[str]:
    if record.scenario["commit"].get("price", "none") == "none":
        return
    jobs, containers = record.jobs, record.containers.sort_values("start_time", kind="stable")
    held = containers["end_time"] - containers["start_time"]
    horizon = containers["start_time"] - jobs["submit_time"].min()
    seconds = (held * horizon / (held + horizon)).fillna(0)
    # The tables do not say whether a container that ended as another started was gone by then.
    low, high = (
        jobs["job_id"]
        .map((_rates(record, containers, side) * seconds).groupby(containers["job_id"]).sum())
        .fillna(0)
        for side in ("left", "right")
    )
    agrees = jobs["charge"].between(low * (1 - 1e-5) - 1e-6, high * (1 + 1e-5) + 1e-6)
    yield from fault(jobs[~agrees], "job_id", "Its charge is not what its containers cost")
    mean = jobs["charge"][jobs["measured"] & (jobs["status"] == "finished")].mean()
    stated = record.summary["mean_charge"]
    if not np.isclose(np.nan if stated is None else stated, mean, equal_nan=True):
        yield f"The summary has mean_charge = {stated}, but the tables give {mean}."


def _rates(record: Record, containers: pd.DataFrame, side: Literal["left", "right"]) -> np.ndarray:
    """The containers must be in the order in which they started."""
    start, end = (containers[name].to_numpy() for name in ("start_time", "end_time"))
    rows, rates = np.arange(len(start)), np.zeros(len(start))
    gone_by = np.maximum(np.searchsorted(start, end, side), rows + 1)

    def sum_of_gone(values: np.ndarray) -> np.ndarray:
        return np.bincount(gone_by, values, len(rows) + 1).cumsum()[:-1]

    def potential(share: np.ndarray) -> np.ndarray:
        return 10 * share**8 / (1 - 0.98 * share)

    for name in record.summary["utilisation_by_resource"]:
        share = containers[name].to_numpy() / (record.machines[name].sum() or 1)
        held = share.cumsum() - share - sum_of_gone(share)
        if "booking" in containers:
            held += _reordered(containers, share, side)
        held = np.clip(held, 0, 1 - share)
        rates += potential(held + share) - potential(held)
    return rates


def _reordered(containers: pd.DataFrame, share: np.ndarray, side: str) -> np.ndarray:
    """Bookings that start together do so in no stated order, so each may be the last or first."""
    together, own = (
        pd.Series(share).groupby([containers[name].to_numpy() for name in names])
        for names in (["start_time"], ["start_time", "booking"])
    )
    ahead = together.cumsum() - own.cumsum()
    others = together.transform("sum") - own.transform("sum")
    return (-ahead if side == "left" else others - ahead).to_numpy()
