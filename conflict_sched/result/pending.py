"""Which filters kept a job from each machine when it first found no room, from the tables alone."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pandas as pd

from conflict_sched.cluster.labels.filters import COLUMNS, Filters
from conflict_sched.result.audit.history import History
from conflict_sched.result.audit.labels import texts
from conflict_sched.result.audit.neighbours import Neighbours, Rule
from conflict_sched.result.record import Record, ready_times

_BEFORE_RESOURCES = ("down", "cordon", "taints", "node_affinity", "other_constraints")
_AFTER_RESOURCES = ("spread", "anti_affinity", "feasible")


def pending(record: Record, job_ids: pd.Series | None = None) -> pd.DataFrame:
    """A machine counts under the first filter that refuses it, or under each resource it lacks."""
    lacking = [f"insufficient_{name}" for name in record.summary["utilisation_by_resource"]]
    names = [*_BEFORE_RESOURCES, *lacking, *_AFTER_RESOURCES]
    refused = _first_refused(record, job_ids)
    counts = list(_Cell(record).counts(refused)) if len(refused) else []
    table = pd.DataFrame(counts, pd.Index(refused["job_id"]), names, dtype=np.int64)
    table.insert(0, "time", refused["time"].to_numpy(float))
    return table


def refusal_text(row: pd.Series) -> str:
    """One row of that table as a sentence."""
    counts = row.drop(["time", "feasible"])
    listed = ", ".join(f"{name} {count:,.0f}" for name, count in counts[counts > 0].items())
    return (
        f"At {row['time']:,.1f} s it found no room. Machines refused: {listed or 'none'}. "
        f"Feasible for one container: {row['feasible']:,.0f}."
    )


def _first_refused(record: Record, job_ids: pd.Series | None) -> pd.DataFrame:
    """The `job_id`, `time` and `attempt`. A job that was never tried is judged once ready."""
    jobs = record.jobs if job_ids is None else record.jobs[record.jobs["job_id"].isin(job_ids)]
    first = record.attempts.reset_index(drop=True).drop_duplicates("job_id")
    untried = jobs[(jobs["status"] == "unschedulable") & ~jobs["job_id"].isin(first["job_id"])]
    untried = untried[ready_times(untried).notna()]
    has_no_room = first["job_id"].isin(jobs["job_id"][jobs["status"] == "unschedulable"])
    if "wait_reason" in first:
        has_no_room |= first["wait_reason"] == "room"
    first = first[has_no_room & (first["claims"] == 0) & first["job_id"].isin(jobs["job_id"])]
    parts = (
        first[["job_id"]].assign(time=first["snapshot_time"], attempt=first.index),
        untried[["job_id"]].assign(time=ready_times(untried), attempt=-1),
    )
    return pd.concat(parts).sort_values(["time", "attempt"], ignore_index=True)


class _Cell:
    def __init__(self, record: Record) -> None:
        self._history = history = History(record)
        self._cells = list(zip(*(texts(record.jobs, name) for name in COLUMNS), strict=True))
        self._filters = filters = Filters(record.machines)
        self._refusals = lru_cache(1024)(
            lambda cells: filters.refusals(dict(zip(COLUMNS, cells, strict=True)))
        )
        self._scheduler = pd.factorize(record.jobs["scheduler"])[0]
        # A scheduler counts its own claims from when it decides on them.
        decided = np.append(record.attempts["decided_time"], np.inf)[history.attempt]
        self._decided = np.minimum(decided, history.start)
        neighbours = Neighbours(record)
        self._spreads, self._apart = list(neighbours.spreads()), list(neighbours.anti_affinities())
        self._apart += [r._replace(carriers=r.selected, selected=r.carriers) for r in self._apart]

    def counts(self, refused: pd.DataFrame) -> Iterator[list[int]]:
        history = self._history
        jobs = history.rows_of(refused["job_id"])
        spreads, apart = _by_job(self._spreads, jobs), _by_job(self._apart, jobs)
        moments = history.moments(refused["time"].to_numpy(float), np.zeros(len(jobs), int))
        owner = self._scheduler[history.job]
        for job, attempt, moment in zip(jobs.tolist(), refused["attempt"], moments, strict=True):
            now = moment.time
            since = np.where(owner == self._scheduler[job], self._decided, history.start)
            is_known = (since < now) | ((since == now) & (history.attempt < attempt))
            running = np.flatnonzero(is_known & (history.end > now))
            left, counts = np.ones(len(moment.up), bool), []
            static = self._refusals(self._cells[job]).values()
            for refuses in (~moment.up, *static, ~self._allowed(job)):
                counts.append((left & refuses).sum())
                left &= ~refuses
            lacks = history.lacks(job, history.free(running, moment.up))
            counts += lacks[left].sum(axis=0).tolist()
            left &= ~lacks.any(axis=1)
            for own in (spreads[job], apart[job]):
                before = left.sum()
                for rule in own:
                    left &= self._passes(rule, job, running)
                counts.append(before - left.sum())
            yield [*counts, left.sum()]

    def _allowed(self, job: int) -> np.ndarray:
        """By partitions, locations and GPU models. A spread's missing label is the spread's."""
        history = self._history
        return history.machines_of(job) | ~self._filters.keyed(self._cells[job][-1])

    def _passes(self, rule: Rule, job: int, running: np.ndarray) -> np.ndarray:
        history = self._history
        selected = running[np.isin(history.job[running], rule.selected)]
        domains, within = rule.domain.max() + 1, rule.domain[history.machine[selected]]
        # The last count is that of the machines in no domain.
        counts = np.bincount(within[within >= 0], minlength=domains + 1)
        if not rule.max_skew:
            return counts[rule.domain] == 0
        least = counts[:-1].min() if domains >= rule.min_domains else 0
        skew = counts[rule.domain] + (job in rule.selected) - least
        return (rule.domain >= 0) & (skew <= rule.max_skew)


def _by_job(rules: list[Rule], jobs: np.ndarray) -> dict[int, list[Rule]]:
    own = defaultdict(list)
    for rule in rules:
        for job in np.intersect1d(rule.carriers, jobs).tolist():
            own[job].append(rule)
    return own
