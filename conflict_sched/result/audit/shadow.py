"""When the head of an `easy` queue could start, by the estimates and the manual's formula."""

from dataclasses import dataclass

import numpy as np

from conflict_sched.result.audit.history import History, Holdings, Moment, Request
from conflict_sched.result.settings import by_scheduler, preemption

#: Times that are this close, as a ratio, may differ only by rounding.
CLOSE = 1 + 1e-9


@dataclass(frozen=True)
class Shadow:
    time: float
    request: Request
    #: What would be free at that time, with whatever the head may evict.
    room: np.ndarray


class Forecast:
    def __init__(self, history: History) -> None:
        self._history, record, job = history, history.record, history.job
        jobs = record.jobs
        scale = jobs["scheduler"].map(by_scheduler(record, "estimate_scale", 1.0))
        estimate = (jobs.get("estimate", jobs["duration"]) * scale).to_numpy(float)
        estimate = np.where(_is_stretched(history), np.nan, estimate)
        #: Each job's expected run time on the fewest containers that it can start with.
        startup = record.scenario["jobs"].get("startup", 0.0)
        self.longest = startup + estimate * np.where(history.gang, 1, history.tasks)
        truth = np.where(history.gang, jobs["longest_task"], jobs["duration"])
        #: Whether a job is sure to keep to that. A lost container's work is done twice.
        self.is_bounded = (estimate >= truth) & (history.column("lost_containers", 0) == 0)

        held = Holdings(history, job, np.ones(len(job), np.int64)).after(job, history.start)
        # Each job's counts are lifted above those of the jobs before it, for one running maximum.
        order, lift = job.argsort(kind="stable"), job * (len(job) + 1)
        most = np.empty_like(held)
        most[order] = np.maximum.accumulate((held + lift)[order]) - lift[order]
        waves = np.where(history.gang[job], 1, np.ceil(history.tasks[job] / np.maximum(most, 1)))
        # The tables do not say how many a job held at once, if some took no time.
        waves[np.isin(job, job[history.start == history.end]) & ~history.gang[job]] = np.nan
        self._due = history.start + startup + estimate[job] * waves
        self._by_job = (lift + np.arange(len(job)))[order]

    def shadow(self, head: int, moment: Moment) -> Shadow | None:
        """None if the head could never start, or if the tables leave the time in doubt."""
        history, request = self._history, self._history.request(head, moment.time)
        if request is None or preemption(history.record) == "fair":
            return None
        now, up = moment.time, moment.up
        running = moment.running[~history.may_evict(head, history.job[moment.running])]
        ends = np.maximum(self._ends(history.job[running], moment.started), now)
        if np.isnan(ends).any() or not request.fits(history.free(running[:0], up)):
            return None
        times = np.unique(np.append(ends, now))
        low, high = 0, len(times) - 1
        while low < high:
            middle = (low + high) // 2
            if request.fits(history.free(running[ends > times[middle]], up)):
                high = middle
            else:
                low = middle + 1
        return Shadow(times[low], request, history.free(running[ends > times[low] * CLOSE], up))

    def _ends(self, jobs: np.ndarray, started: int) -> np.ndarray:
        """A job's latest container sets the end of them all, even if it has been released."""
        lift = jobs * (len(self._due) + 1)
        return self._due[self._by_job[self._by_job.searchsorted(lift + started) - 1] - lift]


def _is_stretched(history: History) -> np.ndarray:
    """The jobs whose run time depends on their machines or their cores."""
    jobs, machines = history.record.jobs, history.record.machines
    stretched = (history.column("speedup", 1.0) != 1) | (history.column("transfer_time", 0.0) > 0)
    stretched |= history.is_ranged
    if "gpu_models" in jobs:
        prefers = (jobs["gpu_models"].fillna("") != "").to_numpy()
        stretched |= prefers & ~history.column("gpu_required", False)
    if "labels" in jobs:
        stretched |= jobs["labels"].str.contains("dataset=", na=False).to_numpy(bool)
    return stretched | ("transfer_time" in machines and bool(machines["transfer_time"].any()))
