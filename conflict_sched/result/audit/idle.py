"""No job is left waiting while it could start and every scheduler is idle.

Nominated room wakes no other job until the woken one has been decided, so only quiet instants are
judged: those at which no decision is under way. A sample of them keeps the cost within bounds.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.result.audit.expiry import is_line_in_doubt
from conflict_sched.result.audit.faults import fault
from conflict_sched.result.audit.history import History, Moment, Request
from conflict_sched.result.audit.shadow import CLOSE, Forecast, Shadow
from conflict_sched.result.record import Record
from conflict_sched.result.settings import has_raced, starts_at_commit
from conflict_sched.result.waits import BLOCKING, NOBODY, first_waiting, waits
from conflict_sched.scenario.tables.schedulers import game_time

#: Pairs of a wait and an instant. They are shared out evenly among the longest waits.
_LOOKS = 2000
#: A job that pauses for no longer than this may be polling, and not asleep.
_LONGEST_BACKOFF = 60.0


def check(record: Record) -> Iterator[str]:
    # On the wall clock, schedulers take real time to hear of a job.
    if not starts_at_commit(record) or has_raced(record):
        return
    table = waits(record)
    is_asleep = table["ready_time"] > (table["paused"] + _LONGEST_BACKOFF) * CLOSE
    begins = table["since"].where(is_asleep, np.maximum(table["since"], table["ready_time"]))
    looks = _looks(table.assign(begins=begins), _quiet_instants(record, table))
    in_doubt = is_line_in_doubt(record, looks["scheduler"], looks["time"])
    looks = looks[~(looks["queue"].isin(BLOCKING) & in_doubt)].reset_index(drop=True)
    if looks.empty:
        return
    history = History(record)
    forecast = cache(lambda: Forecast(history))
    # A rival's commit can change what is spare without the scheduler looking again.
    is_alone = len(record.summary["schedulers"]) == 1
    looks = looks.assign(head=_heads(table, looks))
    # Under `backfill` a job waits for the next pass, whatever is free.
    is_first = ~looks["queue"].isin((*BLOCKING, "backfill")) | (looks["head"] == looks["job"])
    may_pass = (looks["queue"] == "easy") & (looks["head"] != NOBODY) & is_alone
    looks = looks.assign(is_first=is_first)[is_first | may_pass]
    left, kept_back = [], []
    moments = history.moments(looks["time"].to_numpy())
    for one, moment in zip(looks.itertuples(), moments, strict=True):
        if (request := history.request(one.job, moment.time)) is None:
            continue
        running = moment.running
        if one.is_first:
            running = running[~history.may_evict(one.job, history.job[running])]
        if not request.fits(free := history.free(running, moment.up)):
            continue
        if one.is_first:
            left.append(one.Index)
        elif shadow := forecast().shadow(one.head, moment):
            longest = _longest_start(record, history.tasks[one.job]) + forecast().longest[one.job]
            if _could_pass(request, longest, free, shadow, moment):
                kept_back.append(one.Index)
    yield from fault(looks.loc[left], "job_id", "Was left waiting while it could start")
    what = "Was kept behind the head of easy, though it could not delay it"
    yield from fault(looks.loc[kept_back], "job_id", what)


def _quiet_instants(record: Record, attempts: pd.DataFrame) -> np.ndarray:
    starts, ends = np.sort(attempts["start_time"]), np.sort(attempts["end_time"])
    events = [ends, attempts["ready_time"], record.containers["end_time"]]
    if "machine_events" in record.tables:
        events.append(record.tables["machine_events"]["time"])
    times = np.unique(np.concatenate(events))
    return times[starts.searchsorted(times, "right") == ends.searchsorted(times, "right")]


def _looks(table: pd.DataFrame, quiet: np.ndarray) -> pd.DataFrame:
    """Rows of the table with a `time`, in order of it. Each wait has its last quiet instant."""
    first, stop = quiet.searchsorted(table["begins"]), quiet.searchsorted(table["start_time"])
    table = table.assign(stop=stop, instants=stop - first)[stop > first]
    table = table.loc[(table["start_time"] - table["begins"]).nlargest(_LOOKS).index]
    counts = np.minimum(table["instants"], _LOOKS // max(len(table), 1))
    looks = table.assign(counts=counts).loc[table.index.repeat(counts)]
    back = looks.groupby(level=0).cumcount() * looks["instants"] // looks["counts"]
    looks = looks.assign(time=quiet[looks["stop"] - 1 - back])
    return looks.sort_values("time", ignore_index=True)


def _heads(table: pd.DataFrame, looks: pd.DataFrame) -> np.ndarray:
    """The head of the scheduler's queue at each look, or NOBODY if it has none or is in doubt."""
    heads = np.full(len(looks), NOBODY)
    lines = table.groupby("scheduler")
    for name, own in looks[looks["queue"].isin(BLOCKING)].groupby("scheduler"):
        line, times = lines.get_group(name), own["time"].to_numpy()
        first = first_waiting(line["perhaps_since"], line["start_time"], line["rank"], times)
        is_certain = line["since"].to_numpy()[first] <= times
        heads[own.index] = np.where(is_certain, line["job"].to_numpy()[first], NOBODY)
    return heads


def _longest_start(record: Record, containers: int) -> float:
    """No scheduler takes longer to decide on so many containers and have them committed."""
    shared = record.scenario["schedulers"]
    tables = [shared, *(shared | own for own in shared["each"].values())]
    deciding = max(_job_time(own) + own["container_time"] * containers for own in tables)
    commit = record.scenario["commit"]
    return deciding + commit.get("lag", 0.0) + commit["service_time"]


def _job_time(settings: dict[str, Any]) -> float:
    plain, each = settings["job_time"], settings["container_time"]
    return float(game_time(plain, each) if settings.get("placement_game") else plain)


def _could_pass(
    request: Request, longest: float, free: np.ndarray, shadow: Shadow, moment: Moment
) -> bool:
    """Room is spare for certain if it is left even where the head takes all that it can."""
    if (moment.time + longest) * CLOSE < shadow.time:
        return True
    return request.fits(np.minimum(free, shadow.room - shadow.request.most_taken(shadow.room)))
