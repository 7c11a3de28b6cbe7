"""Containers have the shape that their job asked for, and no job waits for more than could fit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.audit.history import History, Holdings
from conflict_sched.result.audit.labels import has_model
from conflict_sched.result.record import Record
from conflict_sched.result.settings import books, by_scheduler, pulls, starts_at_commit

#: Of the largest machine. A shape that a policy has changed is rounded to the cell's units.
_TOLERANCE = 1e-9
#: How many of the largest jobs are counted out on every machine.
_LOOKS = 2000


def check(record: Record) -> Iterator[str]:
    # Each pod has a range of its own, which the check of bandwidth covers.
    if not books(record):
        yield from _too_small(record)
    # A job that pulls its tasks does not wait for the containers that it cannot get.
    if (
        starts_at_commit(record)
        and record.scenario["jobs"]["retry"] != "omega"
        and not pulls(record)
    ):
        yield from _waiting_in_vain(record)


def _too_small(record: Record) -> Iterator[str]:
    jobs, containers, machines = record.jobs, record.containers, record.machines
    job = pd.Index(jobs["job_id"]).get_indexer(containers["job_id"])
    is_moulded = jobs["scheduler"].map(by_scheduler(record, "placement")) == "moldable"
    for name in record.summary["utilisation_by_resource"]:
        if name not in jobs:
            continue
        least = jobs[name]
        if name == "cpu":
            least = np.fmin(least, jobs.get("cpu_min", np.nan)).where(~is_moulded, 0)
        slack = _TOLERANCE * machines[name].max()
        small = containers[(containers[name] < least.to_numpy()[job] - slack) & (job >= 0)]
        if name == "gpu" and "gpu_models" in jobs:
            small = small[~_may_leave_gpus(record, small)]
        yield from fault(small, "job_id", f"Held less {name} than it asked for")


def _may_leave_gpus(record: Record, containers: pd.DataFrame) -> np.ndarray:
    """A container leaves the GPUs of a model that its job does not name."""
    models = containers["job_id"].map(record.jobs.set_index("job_id")["gpu_models"])
    may = np.zeros(len(containers), bool)
    for text, rows in containers.groupby(models).indices.items():
        suited = record.machines["machine"][has_model(text, record.machines)]
        may[rows] = ~containers["machine"].iloc[rows].isin(suited)
    return may


def _waiting_in_vain(record: Record) -> Iterator[str]:
    attempts = record.attempts
    if attempts.empty or record.containers.empty:
        return
    first = attempts["job_id"].map(record.containers.groupby("job_id")["start_time"].min())
    # Of a job's attempts that end at one instant, only the last has the containers of them all.
    is_last = ~attempts.duplicated(["job_id", "end_time"], keep="last")
    short = attempts[
        (attempts["wait_reason"] == "room") & (first <= attempts["end_time"]) & is_last
    ]
    if short.empty:
        return
    history, wrong = History(record), []
    job, time = history.rows_of(short["job_id"]), short["end_time"].to_numpy(float)
    holdings = Holdings(history, history.job, np.ones(len(history.job), np.int64))
    held = pd.Series(holdings.after(job, time)).groupby(job).max()
    least = pd.DataFrame(history.shape).groupby(history.job).min()
    for row, count in held[held > 0].nlargest(_LOOKS).items():
        request = history.asking(
            least.loc[row].to_numpy(), count + 1, history.machines_of(row), False
        )
        if not request.fits(history.empty):
            wrong.append(row)
    what = "Waited for more containers than its machines hold when they are empty"
    yield from fault(record.jobs.iloc[wrong], "job_id", what)
