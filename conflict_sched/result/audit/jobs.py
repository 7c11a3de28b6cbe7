"""Each job is accounted for once, and none is faster than its work allows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.record import STATUSES, Record, ready_times


def check(record: Record) -> Iterator[str]:
    jobs, containers = record.tables["jobs"], record.tables["containers"]
    yield from fault(jobs[jobs["job_id"].duplicated()], "job_id", "Listed twice")
    yield from fault(jobs[~jobs["status"].isin(STATUSES)], "job_id", "Has no final status")
    orphans = containers[~containers["job_id"].isin(jobs["job_id"])]
    yield from fault(orphans, "job_id", "Has containers but is not among the jobs")
    finished = jobs["status"] == "finished"
    wrong = finished != jobs["finish_time"].notna()
    yield from fault(jobs[wrong], "job_id", "Its status and finish time disagree")

    seconds = containers["end_time"] - containers["start_time"]
    held = (
        containers.assign(seconds=seconds)
        .groupby("job_id")
        .agg(
            rows=("seconds", "size"),
            seconds=("seconds", "sum"),
            longest_held=("seconds", "max"),
            first=("start_time", "min"),
            latest=("start_time", "max"),
            last=("end_time", "max"),
        )
    )
    jobs = jobs.join(held, on="job_id")
    yield from fault(jobs[jobs["first"] < jobs["submit_time"]], "job_id", "Ran before submission")
    stated = jobs[["start_time", "placed_time", "response_time"]].to_numpy(float)
    found = jobs[["first", "latest"]].assign(response=jobs["finish_time"] - ready_times(jobs))
    agree = np.isclose(stated, found.to_numpy(float), 1e-12, 0, equal_nan=True).all(axis=1)
    yield from fault(jobs[~agree], "job_id", "Its own and its containers' times disagree")
    # After a loss a gang starts again whole, even those containers that it had given back.
    replaced = jobs.get("lost_containers", 0) * np.where(jobs.get("gang", False), jobs["tasks"], 1)
    spare = jobs["rows"] - replaced > jobs["containers"]
    if "resizes" in jobs:
        spare = jobs["job_id"].map(_most_at_once(containers)) > jobs["containers"]
    too_many = spare | (jobs["containers"] > jobs["tasks"])
    yield from fault(jobs[too_many], "job_id", "More containers than its size or its tasks")
    yield from _work(jobs[finished])


def _most_at_once(containers: pd.DataFrame) -> pd.Series:
    ends, starts = (
        pd.DataFrame({"job_id": containers["job_id"], "time": containers[name], "step": step})
        for name, step in (("end_time", -1), ("start_time", 1))
    )
    steps = pd.concat([ends, starts], ignore_index=True).sort_values("time", kind="stable")
    return steps.groupby("job_id")["step"].cumsum().groupby(steps["job_id"]).max()


def _work(jobs: pd.DataFrame) -> Iterator[str]:
    slack = 1e-9 + 1e-12 * jobs["finish_time"].abs()
    apart = ~((jobs["last"] - jobs["finish_time"]).abs() <= slack)
    yield from fault(jobs[apart], "job_id", "Did not finish with its last container")
    # A moldable job's tasks run faster on more cores, by a factor that the table states.
    speed = jobs.get("speedup", 1.0) * (1 + 1e-9)
    too_fast = ~((jobs["longest_held"] + slack) * speed >= jobs["longest_task"])
    yield from fault(jobs[too_fast], "job_id", "Faster than its longest task")
    work = jobs["tasks"] * jobs["duration"]
    too_little = ~((jobs["seconds"] + slack * jobs["rows"]) * speed >= work)
    yield from fault(jobs[too_little], "job_id", "Held its containers for less than its work")
