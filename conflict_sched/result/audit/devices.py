"""Each container has the devices that its GPUs call for, and no device is over its capacity."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from conflict_sched.result.audit.capacity import over_capacity
from conflict_sched.result.audit.faults import fault
from conflict_sched.result.record import Record

# A request that is smaller than this may be less than one of the cell's units.
_NOTHING = 1e-9


def held_devices(containers: pd.DataFrame) -> pd.Series:
    """The number of each device that is held, indexed by its container's position."""
    names = containers["devices"].fillna("").reset_index(drop=True)
    return names[names != ""].astype(object).str.split("|").explode().astype(np.int64)


def check(record: Record) -> Iterator[str]:
    containers = record.containers.reset_index(drop=True)
    if "devices" not in containers:
        if "gpu_fragmentation" in record.summary:
            yield "The containers table does not say which devices were held."
        return
    held = held_devices(containers)
    counts = held.groupby(level=0).nunique().reindex(containers.index, fill_value=0)
    asked = containers["gpu"]
    is_right = (counts == asked.where(asked >= 1, np.ceil(asked))) | (counts + asked < _NOTHING)
    yield from fault(containers[~is_right], "job_id", "Held the wrong number of devices")

    # Each device is checked as if it were a machine.
    pieces = containers.loc[held.index].assign(number=held)
    pieces = pieces[pieces["start_time"] < pieces["end_time"]]
    gpus = record.machines.drop_duplicates("machine").set_index("machine")["gpu"]
    size = (
        (pieces["machine"].map(gpus).astype(float) - pieces["number"])
        .clip(0, 1)
        .where(pieces["number"] >= 0)
    )
    pieces = pieces.assign(
        machine=pieces["machine"].astype("str") + " device " + pieces["number"].astype("str"),
        gpu=pieces["gpu"].clip(upper=1),
    )
    devices = pieces[["machine"]].assign(gpu=size.fillna(0).to_numpy()).drop_duplicates("machine")
    yield from over_capacity(pieces, devices, ["gpu"])
