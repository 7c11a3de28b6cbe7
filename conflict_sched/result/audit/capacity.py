"""No machine is over capacity at any instant, or in use while it is down."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.record import Record

# Of the largest machine. The cell counts in trillionths, and sums of doubles round.
_TOLERANCE = 1e-8


def check(record: Record) -> Iterator[str]:
    containers, machines = record.tables["containers"], record.tables["machines"]
    yield from fault(machines[machines["machine"].duplicated()], "machine", "Listed twice")
    known = containers["machine"].isin(machines["machine"])
    yield from fault(containers[~known], "machine", "Holds containers but is not in the cell")
    ordered = containers["start_time"] <= containers["end_time"]
    yield from fault(containers[~ordered], "job_id", "A container ends before it starts")
    containers = containers[known & (containers["start_time"] < containers["end_time"])]
    resources = record.summary["utilisation_by_resource"]
    yield from over_capacity(containers, machines.drop_duplicates("machine"), resources)
    if "machine_events" in record.tables:
        yield from _while_down(containers, record.tables["machine_events"])


def over_capacity(
    containers: pd.DataFrame, machines: pd.DataFrame, resources: Iterable[str]
) -> Iterator[str]:
    machine = np.tile(pd.Index(machines["machine"]).get_indexer(containers["machine"]), 2)
    # Ends come first and the sort is stable, so room freed at an instant can be reused at it.
    time = np.concatenate([containers["end_time"], containers["start_time"]])
    order = np.lexsort((time, machine))
    machine = machine[order]
    for name in resources:
        amount, capacity = containers[name].to_numpy(), machines[name].to_numpy()
        yield from fault(containers[~(amount >= 0)], "job_id", f"Negative or missing {name}")
        used = pd.Series(np.concatenate([-amount, amount])[order]).groupby(machine).cumsum()
        over = ~(used.to_numpy() <= capacity[machine] + _TOLERANCE * capacity.max(initial=0))
        yield from fault(machines.iloc[np.unique(machine[over])], "machine", f"Over its {name}")


def _while_down(containers: pd.DataFrame, events: pd.DataFrame) -> Iterator[str]:
    events = events.astype({"time": float})
    events = events.assign(back=events.groupby("machine")["time"].shift(-1).fillna(np.inf))
    outages = events[~events["up"]].astype({"machine": containers["machine"].dtype})
    # Outages of a machine do not overlap, so only the last before a container's end can touch it.
    last = pd.merge_asof(
        containers.sort_values("end_time"),
        outages.sort_values("time"),
        left_on="end_time",
        right_on="time",
        by="machine",
        allow_exact_matches=False,
    )
    yield from fault(last[last["back"] > last["start_time"]], "machine", "In use while down")
