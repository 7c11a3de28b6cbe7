"""A live run's log holds each attempt once, and every container was claimed by a transaction."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.record import Record
from conflict_sched.result.settings import has_raced


def check(record: Record) -> Iterator[str]:
    if not has_raced(record):
        return
    log, attempts = record.tables["commits"], record.tables["attempts"]
    if not np.array_equal(np.sort(log["attempt"]), np.arange(len(attempts))):
        yield "The commit log does not hold each attempt exactly once."
        return
    yield from fault(log[log["time"].diff() <= 0], "job_id", "Logged out of order")
    own = attempts.take(log["attempt"]).set_axis(log.index)
    differs = (log["time"] != own["decided_time"]) | (log["job_id"] != own["job_id"])
    yield from fault(log[differs], "job_id", "The commit log and the attempts disagree")
    if {"queued_claims", "probes"} & set(record.summary):
        return  # the cell adds the claims that queue
    if "evicted_containers" in record.summary and "victims" not in log:
        return  # up to release 0.2.0, it added those that evict too
    # A booking's claims start when it says, and not as they are committed.
    plain = ~log["job_id"].isin(log["job_id"][log["extra"].map(len) > 0])
    yield from _unclaimed(record, log[plain].assign(start_time=own["end_time"]))


def _unclaimed(record: Record, log: pd.DataFrame) -> Iterator[str]:
    key = ["job_id", "start_time", "place"]
    named = (log.assign(place=log[name]) for name in ("machines", "others") if name in log)
    claims = pd.concat(named).explode("place").dropna(subset="place")
    claimed = claims.astype({"place": int}).value_counts(key).rename("claimed")
    held = record.tables["containers"]
    held = held[held["job_id"].isin(log["job_id"])]
    places = pd.Index(record.tables["machines"]["machine"]).get_indexer(held["machine"])
    started = held.assign(place=places).value_counts(key).rename("started").reset_index()
    counts = started.join(claimed, on=key)
    unclaimed = counts[~(counts["started"] <= counts["claimed"])]
    yield from fault(unclaimed, "job_id", "Holds a container that no logged transaction claimed")
