"""What the [workload] table does to jobs once they are read: windows, samples, load, deadlines."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.settings import MAX_SECONDS
from conflict_sched.workload.model.jobs import INSTANTS, check_size
from conflict_sched.workload.model.priorities import with_priority
from conflict_sched.workload.model.workload import Workload, noting
from conflict_sched.workload.selection import condition, select
from conflict_sched.workload.settings import WorkloadSettings

# Each use of the seed has its own stream, so that turning one on leaves the others as they were.
_SAMPLE_STREAM, _ESTIMATE_STREAM = 1, 2


def reshape(workload: Workload, settings: WorkloadSettings, startup: float) -> Workload:
    """Apply the settings in a fixed order, and report the load before and after each change."""
    workload = with_priority(workload, settings.priority)
    if workload.jobs.empty:
        return workload
    if settings.where:
        change = f"jobs with {condition(settings.where)}"
        workload = _noted(change, workload, select(workload, settings.where))
    if settings.start or settings.end is not None:
        end = "the end" if settings.end is None else f"{settings.end:,.10g} s"
        change = f"window from {settings.start:,.10g} s to {end}"
        workload = _noted(change, workload, _window(workload, settings.start, settings.end))
    if settings.sample < 1:
        change = f"sample of {settings.sample:g}"
        workload = _noted(change, workload, _sample(workload, settings.sample, settings.seed))
    check_size(workload)
    if settings.load_scale != 1:
        change = f"load scaled by {settings.load_scale:g}"
        workload = _noted(change, workload, _scale_load(workload, settings.load_scale))
    if settings.deadline_factor is not None:
        workload = _give_deadlines(workload, settings.deadline_factor, startup)
    if settings.estimate_error > 1:
        workload = _blur_estimates(workload, settings.estimate_error, settings.seed)
    if settings.warmup and settings.warmup > (span := _span(workload)):
        raise InputError(
            f"workload.warmup leaves no job to measure: the last arrives after {span:,.0f} s."
        )
    return workload


def _span(workload: Workload) -> float:
    return float(np.ptp(workload.arrivals()))


def _noted(change: str, before: Workload, after: Workload) -> Workload:
    earlier = before.report.get("changes", [])
    if any(one["change"] == change for one in earlier):
        warnings.warn(
            f"{before.name} has had this change already, and now gets it again: {change}. "
            "A scenario's [workload] keys also apply to a workload that is passed in or imported.",
            stacklevel=1,
        )
    return noting(change, before, after)


def _window(workload: Workload, start: float, end: float | None) -> Workload:
    times = workload.arrivals()
    since = times - times[0]
    rows = np.flatnonzero((since >= start) & (since < (np.inf if end is None else end)))
    if not len(rows):
        raise InputError(
            "No job arrives between workload.start and workload.end. They count seconds from the "
            f"first submission, and the last one comes after {since.max():,.0f} s."
        )
    events = workload.machine_events
    if events is not None:
        # Of the earlier events only their outcome matters: which machines are down.
        opening = times[rows[0]]
        earlier = events["time"] < opening
        still_down = ~events["machine"].where(earlier).duplicated(keep="last") & ~events["up"]
        events = events[~earlier | still_down].reset_index(drop=True)
        events = events.assign(time=events["time"].clip(lower=opening))
    return replace(workload.take(rows), machine_events=events)


def _sample(workload: Workload, share: float, seed: int) -> Workload:
    """A smaller share with the same seed keeps a subset of the same jobs."""
    random = np.random.default_rng([seed, _SAMPLE_STREAM])
    if (graph := workload.graph) is not None:
        is_kept = random.permutation(graph.workflows) < max(1, round(share * graph.workflows))
        return workload.take(np.flatnonzero(is_kept[graph.workflow]))
    order = random.permutation(len(workload.jobs))
    turn = np.argsort(order)
    if "part_of" in workload.jobs:  # parts go with the first of them
        whole = workload.jobs["part_of"].to_numpy()
        turn = np.where(whole == "", turn, pd.Series(turn).groupby(whole).transform("first"))
    return workload.take(np.flatnonzero(turn < max(turn.min() + 1, round(share * len(turn)))))


def _scale_load(workload: Workload, factor: float) -> Workload:
    jobs, events = workload.jobs, workload.machine_events
    origin = jobs["submit_time"].iloc[0]
    # Workflows arrive faster, and each keeps the times between its own submissions.
    arrivals = workload.arrivals()
    submitted = origin + (arrivals - origin) / factor + (jobs["submit_time"] - arrivals)
    if submitted.max() > MAX_SECONDS:
        raise InputError(f"workload.load_scale spreads the jobs over more than {MAX_SECONDS:g} s.")
    for name in INSTANTS:
        if name in jobs:  # a job keeps the time that it was allowed, and that it waited
            jobs = jobs.assign(**{name: submitted + (jobs[name] - jobs["submit_time"])})
    if events is not None:
        events = events.assign(time=origin + (events["time"] - origin).clip(lower=0) / factor)
    scaled = replace(workload, jobs=jobs.assign(submit_time=submitted), machine_events=events)
    if submitted.is_monotonic_increasing:
        return scaled
    return scaled.take(np.argsort(submitted.to_numpy(), kind="stable"))


def _give_deadlines(workload: Workload, factor: float, startup: float) -> Workload:
    jobs = workload.jobs
    ready, allowed = jobs["submit_time"], factor * (startup + workload.longest_tasks())
    if workload.graph is not None:  # a stage's time counts from what its parents were allowed
        ready = pd.Series(workload.graph.earliest_starts(allowed, ready), jobs.index)
    deadlines = ready + allowed
    if "deadline" in jobs:
        deadlines = jobs["deadline"].fillna(deadlines)
    return replace(workload, jobs=jobs.assign(deadline=deadlines))


def _blur_estimates(workload: Workload, factor: float, seed: int) -> Workload:
    jobs = workload.jobs
    errors = np.random.default_rng([seed, _ESTIMATE_STREAM]).choice([factor, 1 / factor], len(jobs))
    return replace(workload, jobs=jobs.assign(estimate=jobs["duration"] * errors))
