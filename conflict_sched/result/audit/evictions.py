"""Every eviction was allowed, and made room for a container that really started."""

from collections.abc import Iterator

import numpy as np

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.record import Record


def check(record: Record) -> Iterator[str]:
    if "evictions" not in record.tables:
        return
    evictions, settings = record.tables["evictions"], record.scenario["commit"]
    jobs, containers = record.jobs.set_index("job_id"), record.containers
    victims, takers = jobs.loc[evictions["job_id"]], jobs.loc[evictions["evicted_by"]]
    if settings["preempt"] == "fair":
        allowed = victims["scheduler"].to_numpy() != takers["scheduler"].to_numpy()
    else:
        low, high = (np.broadcast_to(one.get("priority", 0), len(one)) for one in (victims, takers))
        is_safe = (settings["preempt"] == "borg") & (low >= settings["production_priority"])
        allowed = (low < high) & ~is_safe
    yield from fault(evictions[~allowed], "job_id", "Evicted by a job that had no right to")

    ended = containers[["job_id", "end_time", "machine"]].rename(columns={"end_time": "time"})
    started = containers[["job_id", "start_time", "machine"]].drop_duplicates()
    started.columns = ["evicted_by", "time", "machine"]
    lost = evictions.reset_index().merge(ended)
    too_few = (
        lost["index"].value_counts().reindex(evictions.index).fillna(0) < evictions["containers"]
    )
    yield from fault(evictions[too_few], "job_id", "Kept containers that it is said to have lost")
    in_vain = ~evictions.index.isin(lost.merge(started)["index"])
    yield from fault(evictions[in_vain], "job_id", "Evicted, though nobody took its room")

    sums = evictions.groupby("job_id")[["containers", "lost_work"]].sum()
    sums = sums.reindex(jobs.index, fill_value=0).to_numpy(float)
    stated = jobs[["lost_containers", "lost_work"]].to_numpy(float)
    agree = np.isclose(sums, stated) | ((sums < stated) & ("machine_events" in record.tables))
    wrong = record.jobs[~agree.all(axis=1)]
    yield from fault(wrong, "job_id", "Its losses and the evictions table disagree")
