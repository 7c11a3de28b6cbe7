"""No job is called unschedulable whose smallest request fits the machines that it may use."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.audit.labels import in_time, usable
from conflict_sched.result.audit.neighbours import Neighbours
from conflict_sched.result.record import STILL_PENDING, Record
from conflict_sched.result.settings import by_scheduler, has_earlier_rules

# A fit that is closer than this, and not exact, is left to the cell's own rounding.
_MARGIN = 1e-12
_ONE_EACH = ("one_per_machine", "exclusive")


def check(record: Record) -> Iterator[str]:
    jobs, machines = record.tables["jobs"], record.tables["machines"]
    jobs = jobs[jobs["status"] == "unschedulable"]
    if "status_reason" in jobs:  # the tables have no limits of partitions, nor a rule for parts
        jobs = jobs[
            ~jobs["status_reason"].str.contains(
                f"partition allows|other parts|^follows job|^{STILL_PENDING}", na=False
            )
        ]
    partitioned = record.scenario["commit"]["architecture"] == "partitioned"
    if jobs.empty or (partitioned and "partition_of" not in machines):
        return
    if "machine_events" in record.tables and not record.scenario["failures"]["rate"]:
        last = record.tables["machine_events"].groupby("machine")["up"].last()
        machines = machines[~machines["machine"].isin(last.index[~last])]
        if not last.all():
            # A request is cut down to fit the whole cell, and not again for the machines that last.
            jobs = jobs.drop(columns="cpu_min", errors="ignore")
    if "cluster_events" in record.tables:
        machines = _always_left(machines, record.tables["cluster_events"])
    if has_earlier_rules(record):  # no request was cut down to fit
        jobs = jobs.drop(columns="cpu_min", errors="ignore")
    # Containers that must start together may be kept apart by their own rules.
    is_limited = pd.Series(Neighbours(record).limited(), record.jobs.index)
    jobs = jobs[~(is_limited[jobs.index] & (jobs["tasks"] > 1))]
    resources = [name for name in record.summary["utilisation_by_resource"] if name in jobs]
    told = ["scheduler", "tasks", "duration", "estimate", "gang", "labels", "own_pods", *resources]
    told += ["gpu_models", "gpu_required", "cpu_min", "partition", *_ONE_EACH]
    told += ["tolerations", "node_affinity", "spread"]
    kinds = jobs.drop_duplicates([name for name in told if name in jobs])
    wrong = [_fits(record, job, machines, resources) for _, job in kinds.iterrows()]
    yield from fault(kinds[wrong], "job_id", "Called unschedulable, though it fits")


def _always_left(machines: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    """The room of a real cluster that neither others' pods nor the loss of a node ever took."""
    machines = machines[~machines["machine"].isin(events["machine"][events["event"] == "down"])]
    amounts = machines.select_dtypes("float").columns.intersection(events.columns)
    most = events.groupby("machine")[amounts].max().reindex(machines["machine"]).fillna(0)
    return machines.assign(**{name: machines[name] - most[name].to_numpy() for name in amounts})


def _fits(record: Record, job: pd.Series, machines: pd.DataFrame, resources: list[str]) -> bool:
    placement = by_scheduler(record, "placement")[job["scheduler"]]
    books = placement.startswith("pods-")
    # A user's placement may decline what it likes, and the tables do not list unplaced pods.
    is_own = ":" in placement and not placement.startswith(("kubernetes:", "nomad:"))
    if is_own or job.get("own_pods", False):
        return False
    allowed = usable(record, job, machines) & in_time(record, job, machines, job["tasks"])
    if placement.endswith("location") and "labels" in machines:
        allowed &= machines["labels"].str.contains("node.geolocate.io", na=False).to_numpy(bool)
    one_each = placement == "matching" or any(job.get(name, False) for name in _ONE_EACH)
    slots = np.full(len(machines), 1 if one_each else job["tasks"])
    for name in resources:
        least = _least_cpu(record, job, placement) if name == "cpu" else job[name]
        if least > 0:
            has = machines[name].to_numpy()
            if name == "gpu" and least < 1 and "devices" in record.containers:
                slots = np.minimum(slots, has // 1 * _times(1 / least) + _times(has % 1 / least))
            slots = np.minimum(slots, _times(has / least))
    return slots[allowed].sum() >= (job["tasks"] if books or job.get("gang", False) else 1)


def _times(ratio: np.ndarray | float) -> np.ndarray:
    return np.floor(np.where(ratio % 1 == 0, ratio, ratio - _MARGIN))


def _least_cpu(record: Record, job: pd.Series, placement: str) -> float:
    if placement == "moldable":
        return record.scenario["moldable"]["core"]
    if placement.startswith("pods-"):
        return job["cpu"]
    return np.fmin(job["cpu"], job.get("cpu_min", np.nan))
