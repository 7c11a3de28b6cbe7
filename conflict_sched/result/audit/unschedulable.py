"""No job is called unschedulable that would fit the machines that it may use."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.audit.labels import allows, has_model
from conflict_sched.result.record import Record

# A fit that is closer than this, and not exact, is left to the cell's own rounding.
_MARGIN = 1e-12


def check(record: Record) -> Iterator[str]:
    jobs, machines = record.tables["jobs"], record.tables["machines"]
    jobs = jobs[jobs["status"] == "unschedulable"]
    partitioned = record.scenario["commit"]["architecture"] == "partitioned"
    if jobs.empty or (partitioned and "partition_of" not in machines):
        return
    if "machine_events" in record.tables and not record.scenario["failures"]["rate"]:
        last = record.tables["machine_events"].groupby("machine")["up"].last()
        machines = machines[~machines["machine"].isin(last.index[~last])]
    resources = [name for name in record.summary["utilisation_by_resource"] if name in jobs]
    told = ["scheduler", "tasks", "duration", "estimate", "gang", "labels", "own_pods", *resources]
    told += ["gpu_models", "gpu_required"]
    kinds = jobs.drop_duplicates([name for name in told if name in jobs])
    wrong = [_fits(record, job, machines, resources) for _, job in kinds.iterrows()]
    yield from fault(kinds[wrong], "job_id", "Called unschedulable, though it fits")


def _fits(record: Record, job: pd.Series, machines: pd.DataFrame, resources: list[str]) -> bool:
    schedulers = record.scenario["schedulers"]
    own = schedulers["each"].get(job["scheduler"], {})
    placement = own.get("placement", schedulers["placement"])
    books = placement.startswith("pods-")
    # A user's placement may decline what it likes, and the tables do not list unplaced pods.
    if ":" in placement or job.get("own_pods", False):
        return False
    usable = allows(record, job, machines)
    usable &= has_model(job, machines)
    if "partition_of" in machines:
        usable &= (machines["partition_of"] == job["scheduler"]).to_numpy()
    if placement.endswith("location") and "labels" in machines:
        usable &= machines["labels"].str.contains("node.geolocate.io", na=False).to_numpy(bool)
    slots = np.full(len(machines), 1 if placement == "matching" else job["tasks"])
    if placement == "matching" and "time_limit" in machines:
        longest = job.get("estimate", job["duration"]) * job["tasks"]
        usable &= ~machines["time_limit"].between(0, longest, "neither").to_numpy()
    for name in resources:
        if job[name] > 0:
            ratio = machines[name].to_numpy() / job[name]
            slots = np.minimum(slots, np.floor(np.where(ratio % 1 == 0, ratio, ratio - _MARGIN)))
    return slots[usable].sum() >= (job["tasks"] if books or job.get("gang", False) else 1)
