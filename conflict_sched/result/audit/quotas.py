"""Every job that ran was charged, and no owner was granted more than its quota."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.record import Record, ready_times

_SLACK = 1 + 1e-8
_SHARES = {"jobs": "job_share", "cpu_hours": "cpu_share", "memory_hours": "memory_share"}


def check(record: Record) -> Iterator[str]:
    settings = record.scenario.get("quota", {})
    stated = settings.get("enforce") and (settings.get("owners") or settings.get("default"))
    if not (stated or "quotas" in record.tables or "quota_holds" in record.summary):
        return
    limits, jobs = record.tables["quotas"].set_index("owner"), _charged(record)
    yield from _as_stated(limits, settings)
    listed = record.tables["grants"]
    ran = jobs["job_id"].isin(record.tables["containers"]["job_id"]) | jobs["granted"].notna()
    charged = jobs["job_id"].isin(listed["job_id"])
    yield from fault(jobs[ran & ~charged], "job_id", "Ran without a grant")
    yield from fault(jobs[charged & ~ran], "job_id", "Charged though nothing was accepted")
    yield from fault(listed[listed["job_id"].duplicated()], "job_id", "Granted twice")

    # From here on only the order of the grants, their periods and their waivers are taken as given.
    grants = listed[["job_id", "period_start", "waived"]].merge(jobs, on="job_id")
    if len(grants) == len(listed):
        same = np.isclose(
            listed[["cpu_hours", "memory_hours"]], grants[["cpu_hours", "memory_hours"]], 1e-9, 0
        )
        yield from fault(listed[~same.all(axis=1)], "job_id", "Not charged what it declared")
    yield from _periods(grants, settings["period"])
    spent = grants.groupby(["owner", "period_start"], as_index=False)[list(_SHARES)].sum()
    for measure in _SHARES:
        over = spent[measure] > limits[measure].loc[spent["owner"]].to_numpy() * _SLACK
        yield from fault(spent[over], "owner", f"Over its quota of {measure}")
    if limits[list(_SHARES.values())].notna().any(axis=None):
        excused = grants["waived"] & settings["work_conserving"]
        over = _over_share(grants, jobs, limits) & ~excused
        yield from fault(grants[over], "job_id", "Granted while its owner was over its share")


def _charged(record: Record) -> pd.DataFrame:
    """The jobs that a scheduler tried, with their charges and the times at which they waited."""
    jobs, attempts = record.tables["jobs"], record.tables["attempts"]
    # Claims on an offer are granted as they are made. Their attempt ends with the whole answer.
    offers = record.scenario["commit"]["architecture"] == "offers"
    judged, won = ("start_time", "claims") if offers else ("end_time", "accepted")
    ends = attempts.groupby("job_id")[judged]
    granting = attempts[won] > 0
    if offers:
        # Claims that were granted, and then lapsed before the answer, are no longer counted.
        key = ["job_id", "start_time"]
        listed = record.tables["grants"].rename(columns={"time": "start_time"})[key]
        lapsed = pd.MultiIndex.from_frame(attempts[key]).isin(pd.MultiIndex.from_frame(listed))
        granting |= lapsed & granting.groupby(attempts["job_id"]).transform("any")
    granted = attempts[granting].groupby("job_id")[judged].min()
    startup = record.scenario["jobs"].get("startup", 0.0)
    hours = jobs["tasks"] * (startup + jobs.get("estimate", jobs["duration"])) / 3600
    # A part that follows another is blocked, and is first ready when that one is granted.
    ready = attempts.groupby("job_id")["ready_time"].min().reindex(jobs["job_id"]).to_numpy()
    is_part = jobs.get("part_of", pd.Series("", jobs.index)) != ""
    return jobs[["job_id", "owner"]].assign(
        queued=np.where(is_part, ready, ready_times(jobs)),
        jobs=1.0,
        cpu_hours=jobs.get("cpu", 0) * hours,
        memory_hours=jobs.get("memory", 0) * hours,
        seen=ends.min().reindex(jobs["job_id"]).to_numpy(),
        granted=granted.reindex(jobs["job_id"]).to_numpy(),
        last_tried=ends.max().reindex(jobs["job_id"]).to_numpy(),
    )


def _as_stated(limits: pd.DataFrame, settings: Mapping[str, Any]) -> Iterator[str]:
    for owner, own in settings["owners"].items():
        for key in own.keys() & set(limits) if owner in limits.index else ():
            if limits.loc[owner, key] != own[key]:
                yield f"The table of quotas does not have the scenario's {key} for {owner}."


def _periods(grants: pd.DataFrame, period: float) -> Iterator[str]:
    start, time = grants["period_start"], grants["granted"]
    inside = start == 0
    if period:
        slack = 1e-12 * (time + period)
        aligned = (start - (start / period).round() * period).abs() <= slack
        inside = aligned & (start <= time + slack) & (time - start - period < slack)
    yield from fault(grants[~inside | (time.diff() < 0)], "job_id", "Granted out of its time")


def _over_share(grants: pd.DataFrame, jobs: pd.DataFrame, limits: pd.DataFrame) -> np.ndarray:
    """Replay the grants. The order of other events within an instant is read in their favour."""
    owners = limits.index
    shares = limits[list(_SHARES.values())].fillna(1.0).to_numpy() * _SLACK
    known_from = jobs.groupby("owner")["seen"].min().reindex(owners).to_numpy()
    tried = jobs[jobs["seen"].notna()]
    dropped = tried[tried["granted"].isna()]
    changes = pd.DataFrame(
        {
            "time": np.concatenate([np.nextafter(tried["queued"], np.inf), dropped["last_tried"]]),
            "owner": owners.get_indexer(pd.concat([tried["owner"], dropped["owner"]])),
            "step": np.repeat([1, -1], [len(tried), len(dropped)]),
        }
    ).sort_values("time")
    due = np.searchsorted(changes["time"], grants["granted"], side="right")
    whose, step = changes["owner"].to_numpy(), changes["step"].to_numpy()

    waiting, spent = np.zeros(len(owners), np.int64), np.zeros((len(owners), len(_SHARES)))
    over, done, period = np.zeros(len(grants), np.bool_), 0, None
    charges = grants[list(_SHARES)].to_numpy()
    rows = zip(
        owners.get_indexer(grants["owner"]), grants["granted"], grants["period_start"], strict=True
    )
    for row, (owner, time, start) in enumerate(rows):
        np.add.at(waiting, whose[done : due[row]], step[done : due[row]])
        done = max(done, due[row])
        if start != period:
            period, spent[:] = start, 0
        known = known_from <= time
        if (waiting[known] > 0).all():
            binding = (spent[known] > 0).all(axis=0)
            over[row] = (binding & (spent[owner] > shares[owner] * spent.sum(axis=0))).any()
        spent[owner] += charges[row]
        waiting[owner] -= 1
    return over
