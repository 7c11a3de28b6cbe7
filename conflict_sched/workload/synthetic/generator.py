"""Synthetic workloads, drawn by seed from a profile."""

from dataclasses import replace
from itertools import cycle, islice
from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from conflict_sched.errors import InputError
from conflict_sched.workload.limits import MAX_JOBS, MAX_TASKS
from conflict_sched.workload.model.jobs import checked_jobs
from conflict_sched.workload.model.workload import PRIORITY, Workload
from conflict_sched.workload.parsing.tables import SourceTable
from conflict_sched.workload.parsing.values import Floats
from conflict_sched.workload.settings import WorkloadSettings
from conflict_sched.workload.synthetic.profile import (
    EMBEDDED,
    LEVELS,
    Profile,
    SizeClass,
    read_profile,
)

DEFAULT_JOBS = 5_000
_JOBS_PER_CHUNK = 20_000
_MAX_SWAP_ROUNDS = 300
_PAIRS_PER_ROUND = 10_000
_WORK_TOLERANCE = 0.02


def generate(settings: WorkloadSettings) -> Workload:
    profile = read_profile(settings.profile or EMBEDDED)
    count, seconds = _extent(profile, settings)
    random = np.random.default_rng(settings.seed)
    sizes = _apportion(count, [group.jobs for group in profile.classes])
    drawn = [_draw_class(g, size, random) for g, size in zip(profile.classes, sizes, strict=True)]
    jobs = pd.concat(drawn).iloc[random.permutation(count)].reset_index(drop=True)
    if settings.tasks is not None:
        jobs["tasks"] = _resize(jobs["tasks"].to_numpy(), settings.tasks)
    if jobs["tasks"].sum() > MAX_TASKS:
        raise InputError(f"{count:,} synthetic jobs pass the limit of {MAX_TASKS:,} tasks.")
    durations = _draw_tasks(jobs, profile.longest_task, random)
    jobs = jobs.assign(
        job_id=np.arange(count),
        submit_time=_draw_arrivals(profile, count, seconds, random),
        job_class=np.where(jobs["service"], "service", "batch"),
    ).drop(columns=["stretch", "service", *([] if jobs["gang"].any() else ["gang"])])
    # A profile of an earlier release may have fitted the priorities as a resource.
    jobs = jobs.drop(columns=PRIORITY, errors="ignore")
    resources = [name for name in profile.resources if name != PRIORITY]
    return replace(
        checked_jobs(SourceTable(jobs, "The synthetic workload"), resources, durations),
        machines=_machines(profile, settings.machines),
        name=f"synthetic, fitted to {profile.source}",
    )


def _extent(profile: Profile, settings: WorkloadSettings) -> tuple[int, float]:
    """How many jobs arrive, and over how many seconds."""
    count, hours = settings.jobs, settings.hours
    if count is None:
        count = DEFAULT_JOBS if hours is None else round(hours * profile.jobs_per_hour)
    if count > MAX_JOBS:
        raise InputError(f"workload.hours asks for {count:,} jobs. The limit is {MAX_JOBS:,}.")
    jobs = [group.jobs for group in profile.classes]
    means = [np.trapezoid(group.quantiles["tasks"], LEVELS) for group in profile.classes]
    if settings.tasks is None and count * np.average(means, weights=jobs) > MAX_TASKS:
        raise InputError(f"{count:,} synthetic jobs pass the limit of {MAX_TASKS:,} tasks.")
    return count, 3600 * (hours or count / profile.jobs_per_hour)


def _apportion(total: int, weights: ArrayLike) -> NDArray[np.int64]:
    """Whole numbers in proportion to the weights, with exactly this sum."""
    running = np.cumsum(weights, dtype=np.float64)
    return np.diff(np.rint(total * running / running[-1]).astype(np.int64), prepend=0)


def _draw_class(group: SizeClass, count: int, random: Generator) -> pd.DataFrame:
    """A Latin hypercube sample of each trait, paired through a Gaussian copula."""
    correlation = 2 * np.sin(np.pi / 6 * np.array(group.correlation))  # from ranks to normals
    np.fill_diagonal(correlation, 1.0)
    # The symmetric root is unique, so that the draw does not depend on the linear algebra library.
    weights, axes = np.linalg.eigh(correlation)
    root = axes * np.sqrt(weights.clip(0)) @ axes.T
    order = (random.standard_normal((count, len(root))) @ root).argsort(0)
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, np.arange(count)[:, None], axis=0)
    levels = (ranks + random.random(ranks.shape)) / max(count, 1)
    traits = {}
    for level, (name, quantiles) in zip(levels.T, group.quantiles.items(), strict=True):
        if name in ("tasks", "duration", "stretch"):
            traits[name] = np.expm1(np.interp(level, LEVELS, np.log1p(quantiles)))
        else:  # a request between two real ones, such as 1.5 GPUs, may make no sense
            traits[name] = np.take(
                quantiles, np.searchsorted((LEVELS[1:] + LEVELS[:-1]) / 2, level)
            )
    traits["tasks"] = np.rint(traits["tasks"]).clip(1).astype(np.int64)
    if count > 1 and group.task_seconds:
        _match_work(traits, group, random)
    return pd.DataFrame(traits)


def _match_work(traits: dict[str, np.ndarray], group: SizeClass, random: Generator) -> None:
    """Swap traits between jobs until the class asks for the work that the profile records.

    A few long, wide jobs make most of the load, which would otherwise swing from seed to seed.
    Swaps leave the distribution of each trait as it was drawn.
    """
    count = len(traits["tasks"])
    resources = [name for name, mean in group.work.items() if mean]
    targets = count * np.array([group.task_seconds, *(group.work[name] for name in resources)])

    used = ("tasks", "duration", *resources)

    def work(values: dict[str, np.ndarray]) -> Floats:
        """A row for each target, with each job's share of it."""
        seconds = values["tasks"] * values["duration"]
        amounts = np.array([seconds, *(seconds * values[name] for name in resources)])
        return (amounts.T / targets).T

    error = np.ascontiguousarray(work(traits).T).sum(0) - 1
    for name in islice(cycle(["duration", *resources]), _MAX_SWAP_ROUNDS):
        if np.abs(error).max() < _WORK_TOLERANCE:
            return
        pairs = random.choice(count, (2, min(count // 2, _PAIRS_PER_ROUND)), replace=False)
        one, other = ({n: traits[n].take(rows) for n in used} for rows in pairs)
        change = work(one | {name: other[name]}) - work(one)
        change += work(other | {name: one[name]}) - work(other)
        helps = np.flatnonzero(((error[:, None] + change) ** 2).sum(0) < (error**2).sum())
        if len(helps):
            errors = error + np.cumsum(change.T[helps], axis=0)
            best = (errors**2).sum(1).argmin()
            error, pairs = errors[best], pairs[:, helps[: best + 1]]
            for moved in (name, "stretch") if name == "duration" else (name,):
                traits[moved][pairs] = traits[moved][pairs[::-1]]


def _resize(tasks: NDArray[np.int64], total: int) -> NDArray[np.int64]:
    """Grow or shrink the jobs in proportion. A job of one task stays so, unless all are."""
    if total < len(tasks) or (total and not len(tasks)):
        raise InputError(f"workload.tasks cannot be {total:,} with {len(tasks):,} jobs.")
    if not len(tasks):
        return tasks
    return 1 + _apportion(total - len(tasks), tasks - 1 if tasks.max() > 1 else tasks)


def _draw_arrivals(profile: Profile, count: int, seconds: float, random: Generator) -> Floats:
    gaps = np.interp(random.random(count), LEVELS, profile.gaps)
    times = np.cumsum(gaps) - gaps[:1].sum()
    return times * (seconds / times[-1]) if times.any() else times


def _draw_tasks(jobs: pd.DataFrame, longest: float, random: Generator) -> Floats | None:
    """Log-normal tasks about each job's mean, as wide as gives its longest task its stretch."""
    if not (jobs["stretch"] > 1 + 1e-9).any():
        return None
    tasks, means = jobs["tasks"].to_numpy(), jobs["duration"].to_numpy()
    sizes, size_of = np.unique(tasks, return_inverse=True)
    # Blom's estimate of the largest of n normal draws.
    top = np.array([NormalDist().inv_cdf((n - 0.375) / (n + 0.25)) for n in sizes])[size_of]
    stretch = np.minimum(jobs["stretch"].to_numpy(), longest / means.clip(1e-9)).clip(1)
    sigma = top - np.sqrt((top**2 - 2 * np.log(stretch)).clip(0))

    durations, done = np.empty(tasks.sum()), 0
    for low in range(0, len(tasks), _JOBS_PER_CHUNK):
        some = slice(low, low + _JOBS_PER_CHUNK)
        counts = tasks[some]
        drawn = np.exp(random.standard_normal(counts.sum()) * np.repeat(sigma[some], counts))
        totals = np.add.reduceat(drawn, np.cumsum(counts) - counts)
        durations[done : done + len(drawn)] = drawn * np.repeat(
            means[some] * counts / totals, counts
        )
        done += len(drawn)
    return durations


def _machines(profile: Profile, count: int | None) -> pd.DataFrame | None:
    kinds = profile.machine_kinds
    if not kinds:
        if count is not None:
            raise InputError("The profile has no machines. Use cluster.machines instead.")
        return None
    counts = _apportion(count or profile.machines, [kind.count for kind in kinds])
    # Mixed as in a real cell, or first-fit would meet one kind at a time.
    kind_of = np.random.default_rng(0).permutation(np.repeat(np.arange(len(kinds)), counts))
    machines = pd.DataFrame([kind.capacity for kind in kinds]).iloc[kind_of]
    return machines.reset_index(drop=True).reset_index(names="machine")
