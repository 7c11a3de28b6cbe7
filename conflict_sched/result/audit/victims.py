"""No eviction was needless, and no other machine plainly had better victims.

Where the order of events within an instant is unknown, it is read in the scheduler's favour.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.audit.history import History, Holdings, winning_attempts
from conflict_sched.result.audit.labels import in_time
from conflict_sched.result.record import Record
from conflict_sched.result.settings import (
    by_scheduler,
    has_strangers,
    preemption,
    preempts_by_priority,
)

#: In a larger cell, only some of the machines are candidates.
_ALL_ARE_CANDIDATES = 100
#: How many plans are gone through victim by victim, spread evenly over the run.
_LOOKS = 2000
_PLAN = ["time", "taker"]


@dataclass(frozen=True)
class _Plan:
    """All that one attempt evicted and started."""

    made: float
    committed: float
    taker: int
    started: np.ndarray
    lost: np.ndarray
    #: For each lost container, its row of the evictions table.
    rows: np.ndarray


def check(record: Record) -> Iterator[str]:
    evictions = record.tables.get("evictions")
    if evictions is None or evictions.empty or has_strangers(record):
        return
    evictions, history = evictions.reset_index(drop=True), History(record)
    holdings, lost = Holdings(history, history.machine, history.takes), _lost(history, evictions)
    if lost.empty:
        return
    unneeded = evictions.loc[_unneeded(history, holdings, lost)]
    yield from fault(unneeded, "job_id", "Evicted, though its room was not needed")
    plans, flights = list(_plans(history, lost)), _Flights(history)
    # A claim in flight hides room from its scheduler, and leaves no trace there if it loses.
    known = (plan for plan in plans if not flights.during(plan).any())
    unspared = evictions.loc[[row for plan in known for row in _unspared(history, holdings, plan)]]
    yield from fault(unspared, "job_id", "Evicted, though the other victims left enough room")
    if preempts_by_priority(record) and len(history.capacity) <= _ALL_ARE_CANDIDATES:
        what = "Evicted, though another machine had fewer or lower victims"
        yield from fault(evictions.loc[list(_ill_chosen(history, flights, plans))], "job_id", what)


def _lost(history: History, evictions: pd.DataFrame) -> pd.DataFrame:
    """A row for each container of a victim that ended at the instant of its eviction.

    `is_exact` says that the eviction took all of those, and `is_taken` that the taker started a
    container on the machine then.
    """
    job, taker = (history.rows_of(evictions[name]) for name in ("job_id", "evicted_by"))
    listed = evictions[["time", "containers"]].assign(job=job, taker=taker, row=evictions.index)
    ended = pd.DataFrame({"job": history.job, "time": history.end, "machine": history.machine})
    lost = listed.merge(ended.reset_index(names="container"))
    started = pd.MultiIndex.from_arrays([history.start, history.job, history.machine])
    return lost.assign(
        is_exact=lost.groupby("row")["row"].transform("size") == lost["containers"],
        is_taken=pd.MultiIndex.from_frame(lost[[*_PLAN, "machine"]]).isin(started),
    )


def _unneeded(history: History, holdings: Holdings, lost: pd.DataFrame) -> np.ndarray:
    """Victims are evicted in turn, and only while a machine that the taker claims is short.

    So on each machine the last could not have stayed, though it may make earlier ones needless.
    A gang needs only one such machine.
    """
    machine, time = lost["machine"].to_numpy(), lost["time"].to_numpy()
    room = history.empty[machine] - holdings.between(machine, time, time)
    is_single = lost["is_exact"].to_numpy() & ~history.gang[lost["job"]]
    shape = history.takes[lost["container"]] * is_single[:, None]
    place = lost.groupby([*_PLAN, "machine"]).ngroup().to_numpy()
    left = room + pd.DataFrame(shape).groupby(place).transform("sum").to_numpy()
    could_not_stay = pd.Series((left < shape).any(axis=1) & is_single)
    has_last = could_not_stay.groupby(place).transform("any") & lost["is_taken"]
    was_short = (lost["is_taken"] & (room < 0).any(axis=1)).groupby(lost["row"]).transform("any")
    return lost["row"][~has_last.where(is_single, was_short)].unique()


def _plans(history: History, lost: pd.DataFrame) -> Iterator[_Plan]:
    """The plans that the tables show in full: made on a fresh view, and accepted as they were."""
    won = winning_attempts(history.record)
    is_fresh = won["scheduler"].map(by_scheduler(history.record, "refresh")) == 0
    # The requests of a job that holds containers may lapse while its scheduler decides.
    has_not_lapsed = (won["claims"] == won["requested"]) | ~won["job_id"].duplicated()
    won = won[is_fresh & has_not_lapsed & (won["claims"] == won["accepted"])]
    won = won[["start_time", "accepted"]].assign(
        time=won["end_time"],
        taker=history.rows_of(won["job_id"]),
        first=history.started_before(won["end_time"]),
    )
    lost = lost[lost.groupby(_PLAN)["is_exact"].transform("all")]
    won = won.merge(lost[lost["is_taken"]][_PLAN].drop_duplicates()).sort_values("start_time")
    won = won[:: len(won) // _LOOKS + 1]
    lost = lost.merge(won[_PLAN])
    containers, rows = lost["container"].to_numpy(), lost["row"].to_numpy()
    places = lost.groupby(_PLAN).indices
    for one in won.itertuples():
        own, started = places[one.time, one.taker], np.arange(one.first, one.first + one.accepted)
        yield _Plan(one.start_time, one.time, one.taker, started, containers[own], rows[own])


def _open_to(history: History, job: int) -> np.ndarray:
    """The machines that the job may use, whatever its size."""
    record, usable = history.record, history.machines_of(job)
    if "time_limit" not in record.machines:  # taking a job's row is slow
        return usable
    return usable & in_time(record, record.jobs.iloc[job], record.machines, history.tasks[job])


def _unspared(history: History, holdings: Holdings, plan: _Plan) -> Iterator[int]:
    """The victims that the plan could do without, where the rule is that it has none."""
    jobs = history.job[plan.lost]
    has_gang = (history.gang[jobs] & (history.tasks[jobs] > 1)).any()
    puts_back = len(plan.started) == 1 and preemption(history.record) != "borg"
    if not (has_gang or puts_back):
        return
    machines = np.unique(history.machine[plan.lost])

    def amounts(containers: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(machines), history.takes.shape[1]), np.int64)
        places = machines.searchsorted(history.machine[containers])
        np.add.at(sums, places, history.takes[containers])
        return sums

    placed = plan.started[np.isin(history.machine[plan.started], machines)]
    # Whatever ran at any time during the decision is counted, so the plan saw at least this room.
    room = history.empty[machines] - holdings.between(machines, plan.made, plan.committed)
    room += amounts(placed) + amounts(plan.lost)
    usable = _open_to(history, plan.taker)[machines]
    if history.minds_neighbours[plan.taker]:  # they may have ruled out any other machine
        usable = usable & np.isin(machines, history.machine[placed])
    # A gang stays whole or not at all. Of another job's containers on one machine, any may stay.
    victim = np.column_stack(
        [plan.rows, np.where(history.gang[jobs], -1, history.machine[plan.lost])]
    )
    for first in np.unique(victim, axis=0, return_index=True)[1]:
        is_gang = history.gang[jobs[first]]
        stays = plan.rows == plan.rows[first] if is_gang else np.arange(len(jobs)) == first
        # The taker's containers move only to the machines of the victims that remain.
        remain = usable & np.isin(machines, history.machine[plan.lost[~stays]])
        request = history.asking(
            history.planned(plan.started[0]),
            len(placed),
            remain,
            history.one_per_machine[plan.taker],
        )
        if request.fits(room - amounts(plan.lost[stays])):
            yield plan.rows[first]


class _Flights:
    """Under a lag, a scheduler reckons with its own claims that have yet to land."""

    def __init__(self, history: History) -> None:
        self._history, attempts = history, history.record.attempts
        self._scheduler = pd.factorize(attempts["scheduler"])[0]
        self._decided = attempts["decided_time"].where(attempts["claims"] > 0).to_numpy(float)
        self._landed = attempts["end_time"].to_numpy(float)
        commit = history.record.scenario["commit"]
        self._has_lag = commit.get("lag", 0) > 0
        #: Whether an attempt's containers show all the machines that it claimed.
        self._is_shown = (attempts["claims"] == attempts["accepted"]).to_numpy() & (
            commit.get("candidates", 1) == 1
        )

    def during(self, plan: _Plan) -> np.ndarray:
        """For each attempt, whether it may have had such claims when the plan was made."""
        if not self._has_lag:
            return np.zeros(len(self._landed), bool)
        own = self._history.attempt[plan.started[0]]
        flying = (self._decided <= plan.made) & (plan.made <= self._landed)
        flying &= self._scheduler == self._scheduler[own]
        flying[own] = False
        return flying

    def untouched(self, plan: _Plan) -> np.ndarray:
        """For each machine, whether it surely had no such claim when the plan was made."""
        history = self._history
        untouched = np.ones(len(history.capacity), bool)
        if not self._has_lag:
            return untouched
        flying = self.during(plan)
        untouched[history.machine[flying[history.attempt]]] = False
        return untouched & self._is_shown[flying].all()


def _ill_chosen(history: History, flights: _Flights, plans: list[_Plan]) -> Iterator[int]:
    """For one container, the best machine has the lowest top victim, and then the fewest."""
    plans = [one for one in plans if len(one.started) == 1 and one.made not in history.switch_times]
    # Its neighbours may have ruled out a better machine.
    plans = [one for one in plans if not history.minds_neighbours[one.taker]]
    times = np.array([plan.made for plan in plans])
    # Containers that end at the instant of the decision may still have been running.
    started = history.start.searchsorted(times, "right")
    moments = history.moments(np.nextafter(times, -np.inf), started)
    is_summed = preemption(history.record) == "kubernetes"
    each = history.priority + 2.0**31 if is_summed else np.ones(len(history.priority))
    whole = each * np.where(history.gang, history.tasks, 1)
    for plan, moment in zip(plans, moments, strict=True):
        victims, running = history.job[plan.lost], moment.running[moment.running != plan.started[0]]
        top, priority = history.priority[victims].max(), history.priority[history.job[running]]
        shape, usable = history.planned(plan.started[0]), _open_to(history, plan.taker)
        request = history.asking(shape, 1, usable & flights.untouched(plan), False)
        has_free, has_lower, has_equal = (
            request.slots(history.free(staying, moment.up)) > 0
            for staying in (running, running[priority >= top], running[priority > top])
        )
        # No choice of victims on a machine counts for more than all that could be chosen there.
        low = running[priority <= top]
        most = np.bincount(history.machine[low], whole[history.job[low]], len(has_free))
        if (~has_free & (has_lower | (has_equal & (most < each[victims].sum())))).any():
            yield from plan.rows
