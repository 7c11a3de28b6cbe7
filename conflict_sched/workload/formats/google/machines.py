"""From Google's machine events to the machines of a window, and their comings and goings."""

from dataclasses import replace

import pandas as pd

from conflict_sched.workload.formats.google.tasks import MICROSECONDS
from conflict_sched.workload.model.accounting import sift
from conflict_sched.workload.model.workload import Workload

ADD, REMOVE, UPDATE = range(3)


def with_machines(workload: Workload, events: pd.DataFrame, start: int, end: int) -> Workload:
    """Add the machines that are up at `start`, from a table of time, machine, kind, cpu, memory."""
    events = events.sort_values("time", kind="stable")
    before, update = events["time"] <= start, events["kind"] == UPDATE
    state = events[before & ~update].groupby("machine")["kind"].last()
    # A machine may be added with no capacity, which a later update then gives.
    sized = events[(events["cpu"] > 0) & (events["memory"] > 0)]
    sizes = pd.concat([sized[sized["time"] > start][::-1], sized[sized["time"] <= start]])
    capacity = sizes.groupby("machine")[["cpu", "memory"]].last()
    machines = capacity[capacity.index.isin(state.index[state == ADD])].reset_index()

    kept, rows = sift(
        len(events),
        {
            "after the last task event": events["time"] > max(start, end),
            "machine with no capacity": ~events["machine"].isin(capacity.index),
            "machine not up when the jobs begin": ~events["machine"].isin(machines["machine"]),
            "change of capacity": update & ~before,
        },
    )
    changes = events[kept & ~before]
    machine_events = pd.DataFrame(
        {
            "time": changes["time"] / MICROSECONDS,
            "machine": changes["machine"],
            "up": changes["kind"] == ADD,
        }
    ).reset_index(drop=True)
    report = {**workload.report, "rows": {**workload.report["rows"], "machine_events": rows}}
    if machines.empty:
        return replace(workload, report=report)
    return replace(
        workload, machines=machines, machine_events=machine_events, extras={}, report=report
    )
