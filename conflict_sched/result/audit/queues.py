"""Nothing passes the head under `fcfs`, and nothing that passes it under `easy` can delay it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from conflict_sched.result.audit.expiry import is_line_in_doubt
from conflict_sched.result.audit.faults import fault
from conflict_sched.result.audit.history import History, winning_attempts
from conflict_sched.result.audit.shadow import CLOSE, Forecast
from conflict_sched.result.record import Record
from conflict_sched.result.settings import by_scheduler, has_strangers, starts_at_commit
from conflict_sched.result.waits import BLOCKING, NOBODY, heads, waits


def check(record: Record) -> Iterator[str]:
    # Elsewhere a job leaves the queue with the promise of room, and may start later.
    if not (starts_at_commit(record) and {*by_scheduler(record, "queue").values()} & {*BLOCKING}):
        return
    passes = _passes(waits(record))
    overtook = passes[(passes["queue"] == "fcfs") & (passes["emptied"] <= passes["ready_time"])]
    what = "Started before an older job, or one of higher priority, under fcfs"
    yield from fault(overtook, "job_id", what)
    passes = passes[(passes["queue"] == "easy") & passes.index.isin(winning_attempts(record).index)]
    if "evictions" in record.tables:
        takers = record.tables["evictions"][["evicted_by", "time"]]
        evicted = passes.merge(takers.set_axis(["job_id", "end_time"], axis=1))
        yield from fault(evicted, "job_id", "Evicted a job from behind the head of easy")
    passes = passes[~is_line_in_doubt(record, passes["scheduler"], passes["start_time"])]
    if len(passes) and not has_strangers(record):
        history = History(record)
        delaying = passes.loc[list(_delaying(history, _in_a_known_cell(history, passes)))]
        yield from fault(delaying, "job_id", "Kept room that was reserved for the head of easy")


def _passes(table: pd.DataFrame) -> pd.DataFrame:
    """The attempts that got containers from behind a `head`, which waited `head_until`."""
    won = table["accepted"] > 0
    until = table["start_time"].where(won).groupby(table["job"]).bfill().fillna(np.inf)
    passed = np.full(len(table), NOBODY)
    for _, line in table[table["queue"].isin(BLOCKING)].groupby("scheduler"):
        head = heads(line, certain_only=line["queue"].iloc[0] == "fcfs")
        passed[line.index] = np.where(head == NOBODY, NOBODY, line.index[head])
    table = table.assign(head=table["job"].to_numpy()[passed], head_until=until.to_numpy()[passed])
    return table[won & (passed != NOBODY)]


def _in_a_known_cell(history: History, passes: pd.DataFrame) -> pd.DataFrame:
    """Leave out the attempts for which the tables do not fix the cell that the scheduler saw."""
    record, attempts = history.record, history.record.attempts
    # A decision that takes no time may evict, or start a job again, at the instant of another.
    doubtful = history.start[history.attempt < 0]
    if "evictions" in record.tables:
        instant = attempts["start_time"][attempts["start_time"] == attempts["end_time"]]
        doubtful = np.append(doubtful, np.intersect1d(record.tables["evictions"]["time"], instant))
    # The monolithic scheduler places when its decision ends, and the cell may have changed by then.
    changes = np.sort(np.concatenate([history.end, history.switch_times, attempts["ready_time"]]))
    asked, placed = passes["start_time"], passes["snapshot_time"]
    has_changed = changes.searchsorted(placed, "right") > changes.searchsorted(asked, "right")
    return passes[~asked.isin(doubtful) & ~has_changed]


def _delaying(history: History, passes: pd.DataFrame) -> Iterator[int]:
    """The attempts whose containers, still held at the shadow time, left the head too little.

    That is no fault of a job that was expected to end by then, and overran its estimate.
    """
    forecast = Forecast(history)
    started, first = (history.started_before(passes[name]) for name in ("start_time", "end_time"))
    latest: dict[str, tuple[int, float]] = {}
    moments = history.moments(passes["start_time"].to_numpy(), started)
    for one, row, moment in zip(passes.itertuples(), first, moments, strict=True):
        own = np.arange(row, min(row + one.accepted, len(history.end)))
        # Most jobs end, and most heads start, by the shadow time that was last worked out.
        head, time = latest.get(one.scheduler, (NOBODY, 0.0))
        if head == one.head and min(history.end[own].max(initial=0), one.head_until) <= time:
            continue
        shadow = forecast.shadow(one.head, moment)
        if shadow is None or shadow.time <= one.snapshot_time > one.start_time:
            continue
        latest[one.scheduler] = one.head, shadow.time
        limit = shadow.time * CLOSE
        is_excused = not one.start_time + forecast.longest[one.job] > limit
        if (is_excused and not forecast.is_bounded[one.job]) or history.may_evict(
            one.head, one.job
        ):
            continue
        # A commit can take longer than the scheduler expects.
        late = own[history.end[own] > limit + one.end_time - one.start_time]
        if not shadow.request.fits(shadow.room - history.amounts(late)):
            yield one.Index
