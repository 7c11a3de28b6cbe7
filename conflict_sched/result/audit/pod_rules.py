"""Anti-affinity, topology spread and parallelism held whenever a container started.

Starts and ends at one instant are taken in whichever order favours the run.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.audit.history import History, Holdings
from conflict_sched.result.audit.neighbours import Neighbours, Rule
from conflict_sched.result.record import Record


class _Stays(NamedTuple):
    """Containers, each with the domain that it ran in."""

    job: np.ndarray
    domain: np.ndarray
    start: np.ndarray
    end: np.ndarray
    attempt: np.ndarray


def check(record: Record) -> Iterator[str]:
    jobs = record.jobs
    if not {"anti_affinity", "spread", "parallelism"} & set(jobs):
        return
    history, neighbours = History(record), Neighbours(record)
    near = [job for rule in neighbours.anti_affinities() for job in _too_near(history, rule)]
    yield from fault(jobs.iloc[near], "job_id", "Ran beside a job that its anti-affinity forbids")
    skewed = [job for rule in neighbours.spreads() for job in _skewed(history, rule)]
    yield from fault(jobs.iloc[skewed], "job_id", "Started beyond the skew that its spread allows")
    if "parallelism" in jobs:
        job = history.job
        held = Holdings(history, job, np.ones(len(job), np.int64)).after(job, history.start)
        too_many = job[held > history.column("parallelism", np.inf)[job]]
        yield from fault(jobs.iloc[too_many], "job_id", "Had more containers than its parallelism")


def _stays(history: History, jobs: np.ndarray, rule: Rule) -> _Stays:
    is_among = np.zeros(len(history.tasks), bool)
    is_among[jobs] = True
    rows = np.flatnonzero(is_among[history.job])
    rows = rows[rule.domain[history.machine[rows]] >= 0]
    domain = rule.domain[history.machine[rows]]
    return _Stays(
        history.job[rows], domain, history.start[rows], history.end[rows], history.attempt[rows]
    )


def _overlapping(
    stays: _Stays, domain: np.ndarray, since: np.ndarray, until: np.ndarray
) -> np.ndarray:
    """How many of the stays in each domain began before `until` and ended after `since`."""
    lasted = stays.end > stays.start
    # NumPy orders complex numbers by their real part, and then by their imaginary part.
    starts, ends = (np.sort((stays.domain + 1j * t)[lasted]) for t in (stays.start, stays.end))
    return starts.searchsorted(domain + 1j * until) - ends.searchsorted(
        domain + 1j * since, "right"
    )


def _too_near(history: History, rule: Rule) -> np.ndarray:
    """It binds both ways, so it does not matter which of two containers came first."""
    own, others = _stays(history, rule.carriers, rule), _stays(history, rule.selected, rule)
    itself = np.isin(own.job, rule.selected) & (own.end > own.start)
    return own.job[_overlapping(others, own.domain, own.start, own.end) > itself]


def _skewed(history: History, rule: Rule) -> Iterator[int]:
    own, others = _stays(history, rule.carriers, rule), _stays(history, rule.selected, rule)
    counts = _overlapping(others, own.domain, own.start, own.start)
    # Of those that start in a domain together, the last meets all the others that stay.
    is_counted, lasted = np.isin(own.job, rule.selected), own.end > own.start
    batch = np.unique(own.domain + 1j * own.start, return_inverse=True)[1]
    together = np.bincount(batch, is_counted & lasted).astype(int)[batch]
    counts += np.where(is_counted & lasted, together, is_counted)
    domains = rule.domain.max() + 1
    by_end = others.end.argsort()
    ends, ended_in = others.end[by_end], others.domain[by_end]
    most, started, ended = np.zeros(domains, int), 0, 0
    for place in np.flatnonzero(counts > rule.max_skew).tolist():
        now = own.start[place]
        begun, over = int(others.start.searchsorted(now, "right")), int(ends.searchsorted(now))
        np.add.at(most, others.domain[started:begun], 1)
        np.subtract.at(most, ended_in[ended:over], 1)
        started, ended = begun, over
        least = most.min() if domains >= rule.min_domains else 0
        if counts[place] - least > rule.max_skew and not _is_excused(
            history, others, own.attempt[place], now
        ):
            yield own.job[place]


def _is_excused(history: History, others: _Stays, attempt: int, now: float) -> bool:
    """Since the snapshot, some of the spread's containers ended, and no rival's started."""
    attempts = history.record.attempts
    since = attempts["snapshot_time"].iloc[attempt] if attempt >= 0 else np.inf
    if not ((since <= others.end) & (others.end <= now)).any():
        return False
    started = others.attempt[(since < others.start) & (others.start < now)]
    return (attempts["scheduler"].iloc[started] == attempts["scheduler"].iloc[attempt]).all()
