"""Synthetic workloads, drawn by seed from a profile."""

from copy import deepcopy
from dataclasses import replace
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from conflict_sched.errors import InputError
from conflict_sched.workload.limits import MAX_JOBS, MAX_TASKS
from conflict_sched.workload.model.jobs import checked_jobs
from conflict_sched.workload.model.stages import written_parents
from conflict_sched.workload.model.workload import PRIORITY, Workload
from conflict_sched.workload.parsing.tables import SourceTable
from conflict_sched.workload.parsing.values import Floats
from conflict_sched.workload.settings import WorkloadSettings
from conflict_sched.workload.store.recent import Recent, bytes_of
from conflict_sched.workload.synthetic.profile import (
    EMBEDDED,
    LEVELS,
    OF_WORKFLOWS,
    Profile,
    SizeClass,
    read_profile,
)
from conflict_sched.workload.synthetic.workflows import DrawnShapes, mean_stages

DEFAULT_JOBS = 5_000
_JOBS_PER_CHUNK = 1000  # so that their tasks stay in the cache of the processor
_KEPT = Recent(bytes_of, budget=128 * 2**20)
_MAX_SWAP_ROUNDS = 300
_PAIRS_PER_ROUND = 10_000
_WORK_TOLERANCE = 0.02

Traits = dict[str, np.ndarray]


def generate(settings: WorkloadSettings) -> Workload:
    """A script runs the same few seeds under many policies, so the last small draws are kept."""
    if settings.profile:
        profile = read_profile(settings.profile)
        source: object = profile.model_dump_json()  # its file may have been edited
    else:
        source = EMBEDDED if settings.workflows is None else OF_WORKFLOWS
        profile = _packaged(source)
    names = ("jobs", "workflows", "tasks", "hours", "machines", "seed")
    key = (source, *(getattr(settings, name) for name in names))
    workload = _KEPT.get(key, lambda: _draw(profile, settings))
    return deepcopy(workload) if key in _KEPT else workload


@cache
def _packaged(file: Path) -> Profile:
    return read_profile(file)


def _draw(profile: Profile, settings: WorkloadSettings) -> Workload:
    count, seconds = _extent(profile, settings)
    random = np.random.default_rng(settings.seed)
    shapes = None
    if profile.workflows:
        workflows = settings.workflows or round(count / mean_stages(profile.workflows))
        counts = _apportion(workflows, [one.workflows for one in profile.workflows])
        shapes = DrawnShapes(profile.workflows, counts, random)
        count = len(shapes.workflow)
    sizes = _apportion(count, [group.jobs for group in profile.classes])
    drawn = [_draw_class(g, size, random) for g, size in zip(profile.classes, sizes, strict=True)]
    order = random.permutation(count)
    jobs = {name: np.concatenate([one[name] for one in drawn])[order] for name in drawn[0]}
    if shapes is not None:
        order = shapes.deal(jobs["tasks"], jobs["duration"])
        jobs = {name: column[order] for name, column in jobs.items()}
    if settings.tasks is not None:
        jobs["tasks"] = _resize(jobs["tasks"], settings.tasks)
    if jobs["tasks"].sum() > MAX_TASKS:
        raise InputError(f"{count:,} synthetic jobs pass the limit of {MAX_TASKS:,} tasks.")
    durations = _draw_tasks(jobs, profile.longest_task, random)
    jobs["job_id"] = np.arange(count)
    if shapes is None:
        jobs["submit_time"] = _draw_arrivals(profile, count, seconds, random)
    else:
        jobs["submit_time"] = _draw_arrivals(profile, workflows, seconds, random)[shapes.workflow]
        jobs |= _stage_columns(shapes)
    classes = pd.array(["batch", "service"], "str").take((jobs["service"] != 0).astype(int))
    # A profile of an earlier release may have fitted the priorities as a resource.
    dropped = ("stretch", "service", PRIORITY, *([] if jobs["gang"].any() else ["gang"]))
    columns = {name: column for name, column in jobs.items() if name not in dropped}
    frame = pd.DataFrame(columns | {"job_class": classes}, copy=False)
    resources = [name for name in profile.resources if name != PRIORITY]
    return replace(
        checked_jobs(SourceTable(frame, "The synthetic workload"), resources, durations),
        machines=_machines(profile, settings.machines),
        name=f"synthetic, fitted to {profile.source}",
    )


def _stage_columns(shapes: DrawnShapes) -> Traits:
    from conflict_sched.workload.model.graph import Graph  # which imports Numba

    count = len(shapes.workflow)
    graph = Graph.of(count, shapes.parent, shapes.child)
    parents = written_parents(pd.Series(np.arange(count)), graph)
    return {"parents": parents, "workflow": shapes.workflow}


def _extent(profile: Profile, settings: WorkloadSettings) -> tuple[int, float]:
    """How many jobs arrive, and over how many seconds."""
    count, hours = settings.jobs, settings.hours
    if profile.workflows and count is not None:
        raise InputError("Workflows are drawn whole. Set workload.workflows, not workload.jobs.")
    if settings.workflows is not None:
        if not profile.workflows:
            raise InputError(f"workload.workflows: {settings.profile} was fitted to no workflows.")
        count = round(settings.workflows * mean_stages(profile.workflows))
    if count is None:
        count = DEFAULT_JOBS if hours is None else round(hours * profile.jobs_per_hour)
    if count > MAX_JOBS:
        key = "hours" if settings.workflows is None else "workflows"
        raise InputError(f"workload.{key} asks for {count:,} jobs. The limit is {MAX_JOBS:,}.")
    jobs = [group.jobs for group in profile.classes]
    means = [np.trapezoid(group.quantiles["tasks"], LEVELS) for group in profile.classes]
    if settings.tasks is None and count * np.average(means, weights=jobs) > MAX_TASKS:
        raise InputError(f"{count:,} synthetic jobs pass the limit of {MAX_TASKS:,} tasks.")
    return count, 3600 * (hours or count / profile.jobs_per_hour)


def _apportion(total: int, weights: ArrayLike) -> NDArray[np.int64]:
    """Whole numbers in proportion to the weights, with exactly this sum."""
    running = np.cumsum(weights, dtype=np.float64)
    return np.diff(np.rint(total * running / running[-1]).astype(np.int64), prepend=0)


def _draw_class(group: SizeClass, count: int, random: Generator) -> Traits:
    """A Latin hypercube sample of each trait, paired through a Gaussian copula."""
    correlation = 2 * np.sin(np.pi / 6 * np.array(group.correlation))  # from ranks to normals
    np.fill_diagonal(correlation, 1.0)
    # The symmetric root is unique, so that the draw does not depend on the linear algebra library.
    weights, axes = np.linalg.eigh(correlation)
    root = axes * np.sqrt(weights.clip(0)) @ axes.T
    # Not `@`, whose threads would go on spinning after so small a product.
    normals = np.einsum("ij,jk->ki", random.standard_normal((count, len(root))), root, order="C")
    within, ranks, traits = random.random((count, len(root))).T, np.empty(count), {}
    for row, (name, quantiles) in enumerate(group.quantiles.items()):
        ranks[normals[row].argsort()] = np.arange(count)
        level = (ranks + within[row]) / max(count, 1)
        if name in ("tasks", "duration", "stretch"):
            traits[name] = np.expm1(np.interp(level, LEVELS, np.log1p(quantiles)))
        else:  # a request between two real ones, such as 1.5 GPUs, may make no sense
            traits[name] = np.take(
                quantiles, np.searchsorted((LEVELS[1:] + LEVELS[:-1]) / 2, level)
            )
    traits["tasks"] = np.rint(traits["tasks"]).clip(1).astype(np.int64)
    if count > 1 and group.task_seconds:
        _match_work(traits, group, random)
    return traits


def _match_work(traits: Traits, group: SizeClass, random: Generator) -> None:
    """Swap traits between jobs until the class asks for the work that the profile records.

    A few long, wide jobs make most of the load, which would otherwise swing from seed to seed.
    Swaps leave the distribution of each trait as it was drawn.
    """
    count = len(traits["tasks"])
    resources = [name for name, mean in group.work.items() if mean]
    targets = count * np.array([group.task_seconds, *(group.work[name] for name in resources)])

    # One table, since every seed has a draw of its own and most of that is these small steps.
    table = np.array([traits["tasks"], traits["duration"], np.ones(count)], np.float64)
    table = np.vstack([table, *(traits[name] for name in resources)])
    rows = {"duration": 1} | {name: 3 + place for place, name in enumerate(resources)}
    traits.update({name: table[row] for name, row in rows.items()})

    def work(jobs: Floats) -> Floats:
        """A row for each target, with each job's share of it."""
        return jobs[0] * jobs[1] * jobs[2:] / targets[:, None]

    error = np.ascontiguousarray(work(table).T).sum(0) - 1
    is_close, half = np.abs(error).max() < _WORK_TOLERANCE, min(count // 2, _PAIRS_PER_ROUND)
    least = (error**2).sum()
    tried = set()  # since the last swap. A class of a few jobs draws the same pairs over and over
    for name, row in islice(cycle(rows.items()), _MAX_SWAP_ROUNDS):
        if is_close:
            return
        paired = random.choice(count, 2 * half, replace=False)
        if (draw := (name, paired.tobytes())) in tried:
            continue
        tried.add(draw)
        jobs, pairs = table.take(paired, axis=1), paired.reshape(2, half)
        before = work(jobs)
        jobs[row] = table[row].take(pairs[::-1]).ravel()
        each = work(jobs) - before
        change = each[:, :half] + each[:, half:]
        (helps,) = (((error[:, None] + change) ** 2).sum(0) < least).nonzero()
        if len(helps):
            tried.clear()
            errors = error + np.cumsum(change.T[helps], axis=0)
            best = (errors**2).sum(1).argmin()
            error, pairs = errors[best], pairs[:, helps[: best + 1]]
            is_close, least = np.abs(error).max() < _WORK_TOLERANCE, (error**2).sum()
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


def _draw_tasks(jobs: Traits, longest: float, random: Generator) -> Floats | None:
    """Log-normal tasks about each job's mean, as wide as gives its longest task its stretch."""
    if not (jobs["stretch"] > 1 + 1e-9).any():
        return None
    tasks, means = jobs["tasks"], jobs["duration"]
    sizes, size_of = np.unique(tasks, return_inverse=True)
    # Blom's estimate of the largest of n normal draws.
    top = np.array([NormalDist().inv_cdf((n - 0.375) / (n + 0.25)) for n in sizes])[size_of]
    stretch = np.minimum(jobs["stretch"], longest / means.clip(1e-9)).clip(1)
    sigma = top - np.sqrt((top**2 - 2 * np.log(stretch)).clip(0))

    durations, done = np.empty(tasks.sum()), 0
    for low in range(0, len(tasks), _JOBS_PER_CHUNK):
        some = slice(low, low + _JOBS_PER_CHUNK)
        counts = tasks[some]
        drawn = random.standard_normal(out=durations[done : done + counts.sum()])
        np.exp(drawn * np.repeat(sigma[some], counts), out=drawn)
        totals = np.add.reduceat(drawn, np.cumsum(counts) - counts)
        drawn *= np.repeat(means[some] * counts / totals, counts)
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
    sizes = {
        name: np.take([k.capacity[name] for k in kinds], kind_of) for name in profile.resources
    }
    return pd.DataFrame({"machine": np.arange(len(kind_of)), **sizes})
