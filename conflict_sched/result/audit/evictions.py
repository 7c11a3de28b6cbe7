"""Every eviction was allowed, and made room for a container that really started."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.audit.history import History, Holdings
from conflict_sched.result.record import Record
from conflict_sched.result.settings import has_earlier_rules, preemption

_SLACK = 1e-9


def check(record: Record) -> Iterator[str]:
    if "evictions" not in record.tables:
        return
    evictions, history = record.tables["evictions"], History(record)
    jobs, containers = record.jobs.set_index("job_id"), record.containers
    victims, takers = (history.rows_of(evictions[name]) for name in ("job_id", "evicted_by"))
    if preemption(record) == "fair":
        party, count = _parties(record)
        allowed = party[victims] != party[takers]
        if not has_earlier_rules(record):
            yield from _unequal(history, evictions, party, count)
    elif ":" in preemption(record):  # a user's policy, which may evict any other job
        allowed = victims != takers
    else:
        allowed = history.may_evict(takers, victims)
    allowed &= (victims >= 0) & (takers >= 0)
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


def _parties(record: Record) -> tuple[np.ndarray, int]:
    """Whose share each job counts in, and how many share the cell."""
    jobs = record.jobs
    by_owner = "owner" in jobs and not has_earlier_rules(record)
    if by_owner and (owners := jobs["owner"].nunique(dropna=False)) > 1:
        return pd.factorize(jobs["owner"], use_na_sentinel=False)[0], owners
    return pd.factorize(jobs["scheduler"])[0], len(record.summary["schedulers"])


def _unequal(
    history: History, evictions: pd.DataFrame, party: np.ndarray, count: int
) -> Iterator[str]:
    """The order of other starts and ends within an instant is read in the eviction's favour."""
    evictions = evictions[~evictions["time"].isin(history.switch_times)]
    evictions = evictions.sort_values("time", kind="stable", ignore_index=True)
    time = evictions["time"].to_numpy(float)
    victims, takers = (history.rows_of(evictions[name]) for name in ("job_id", "evicted_by"))
    moments = history.moments(time, np.zeros(len(time), int))
    totals = np.array([history.capacity[moment.up].sum(axis=0) for moment in moments], float)
    totals = totals.reshape(len(time), history.capacity.shape[1])

    def shares(amounts: np.ndarray) -> np.ndarray:
        return count * (amounts / np.where(totals > 0, totals, np.inf)).max(axis=1)

    of_party = Holdings(history, party[history.job], history.shape)
    least = pd.DataFrame(history.shape).groupby(history.job).min().reindex(victims, fill_value=0)
    lost = least.mul(evictions["containers"].to_numpy(), axis=0).reset_index(drop=True)
    lost = lost.groupby([time, takers, party[victims]]).transform("sum").to_numpy()
    is_below = shares(of_party.between(party[victims], time, time) - lost) < 1 - _SLACK
    yield from fault(evictions[is_below], "job_id", "Its eviction left less than an equal share")

    # What ran both before and after the instant, and what the taker started at it.
    lasting = history.shape * (history.start < history.end)[:, None]
    before, after = np.nextafter(time, -np.inf), np.nextafter(time, np.inf)
    held = Holdings(history, party[history.job], lasting).between(party[takers], after, before)
    of_job = Holdings(history, history.job, lasting * (history.attempt >= 0)[:, None])
    held += of_job.after(takers, time) - of_job.between(takers, after, before)
    is_above = shares(held) > 1 + _SLACK
    yield from fault(evictions[is_above], "evicted_by", "Evicted to take more than an equal share")
