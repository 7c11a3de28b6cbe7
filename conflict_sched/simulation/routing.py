"""Which scheduler each job belongs to, and which machines it may use."""

import warnings

import numpy as np
import pandas as pd

from conflict_sched.cluster.fit import MAX_SLOTS
from conflict_sched.cluster.labels.constraints import allowed_machines, has_constraints
from conflict_sched.cluster.labels.pod_rules import pod_rules
from conflict_sched.cluster.neighbours import PLAIN, Neighbours, new_neighbours
from conflict_sched.cluster.partitions import job_partitions, warn_of_absent_partitions
from conflict_sched.cluster.rows import check_size, narrowed
from conflict_sched.compiled.state import FlagGrid, Floats, Ints
from conflict_sched.errors import InputError, suggestion
from conflict_sched.scenario.loading import Scenario
from conflict_sched.scenario.tables.schedulers import MAX_SCHEDULERS, SchedulersSettings
from conflict_sched.seeds import generator
from conflict_sched.workload.model.workload import Workload


def route(scenario: Scenario, workload: Workload) -> tuple[tuple[str, ...], Ints]:
    """The schedulers' names, and each job's scheduler."""
    settings, jobs = scenario.schedulers, workload.jobs
    if "scheduler" in jobs and len(jobs):
        names, chosen = _named(jobs["scheduler"])
        if settings.count not in (len(names), SchedulersSettings().count):
            message = f"schedulers.count is ignored: the jobs name their {len(names)} schedulers."
            warnings.warn(message, stacklevel=1)
    else:
        names = tuple(f"s{index}" for index in range(settings.count))
        chosen = _spread(settings, names, workload, scenario.seed)
    for name in settings.each:
        if name not in names:
            hint = suggestion(name, names[:200])
            raise InputError(f"schedulers.each.{name}: there is no such scheduler. {hint}")
    return names, chosen


def _named(column: pd.Series) -> tuple[tuple[str, ...], Ints]:
    codes, found = pd.factorize(column)
    if len(found) > MAX_SCHEDULERS:
        raise InputError(
            f"The jobs name {len(found):,} schedulers; the most is {MAX_SCHEDULERS:,}."
        )
    found_names = [str(name) for name in found]
    names = sorted(found_names, key=lambda name: (len(name), name))  # s2 before s10
    place = {name: index for index, name in enumerate(names)}
    return tuple(names), np.array([place[name] for name in found_names])[codes]


def _spread(
    settings: SchedulersSettings, names: tuple[str, ...], workload: Workload, seed: int
) -> Ints:
    jobs, graph = workload.jobs, workload.graph
    draws = generator(seed, "schedulers").random(len(jobs))
    if graph is not None:  # a workflow's stages go to one scheduler
        draws = draws[graph.first_job][graph.workflow]
    serves = np.array([settings.of(name).job_class for name in names])
    if (serves == "any").all():
        return (draws * len(names)).astype(np.int64)
    if "job_class" not in jobs:
        raise InputError("A scheduler has a job_class, but the workload has no job_class column.")
    chosen = np.zeros(len(jobs), np.int64)
    for job_class in jobs["job_class"].unique():
        (own,) = np.nonzero(serves == (job_class if job_class in serves else "any"))
        if len(own) == 0:
            raise InputError(f"No scheduler takes {job_class} jobs. Leave one on job_class any.")
        mine = (jobs["job_class"] == job_class).to_numpy()
        chosen[mine] = own[(draws[mine] * len(own)).astype(np.int64)]
    return chosen


def constrain(
    scenario: Scenario,
    jobs: pd.DataFrame,
    machines: pd.DataFrame,
    names: tuple[str, ...],
    scheduler: Ints,
) -> tuple[FlagGrid, Ints]:
    """Rows of the machines allowed, of which the first allows all, and each job's row."""
    allowed, row = np.ones((1, len(machines)), np.bool_), np.zeros(len(jobs), np.int64)
    if has_constraints(jobs, machines):
        allowed, row = allowed_machines(jobs, machines, scenario) or (allowed, row)
    if "partitions" in machines:
        members, own = job_partitions(jobs, machines)
        warn_of_absent_partitions(jobs, members, own)
        allowed, row = narrowed(allowed, row, members, own)
    if not scenario.commit.traits.partitions:
        return allowed, row
    owner = partition_owners(scenario, names, len(machines))
    pairs, pair = np.unique(row * len(names) + scheduler, return_inverse=True)
    own = allowed[pairs // len(names)] & (owner == (pairs % len(names))[:, None])
    return np.concatenate([allowed[:1], own]), pair + 1


def within_limits(
    allowed: FlagGrid, row: Ints, limits: Floats, seconds: Floats
) -> tuple[FlagGrid, Ints]:
    """Bar each job from the machines whose time limit, if they have one, is below its `seconds`."""
    limits = np.where(limits > 0, limits, np.inf)
    levels = np.unique(np.append(limits, np.inf))
    used, own = np.unique(levels.searchsorted(seconds), return_inverse=True)
    return narrowed(allowed, row, limits >= levels[used, None], own)


def spread_out(allowed: FlagGrid, row: Ints, jobs: pd.DataFrame) -> tuple[FlagGrid, Ints, Ints]:
    """Give the jobs that have `one_per_machine` rows of their own. Also returns `Cell.most`."""
    most = np.full(len(allowed), MAX_SLOTS)
    if "one_per_machine" not in jobs:
        return allowed, row, most
    spreads = (jobs["one_per_machine"] & (jobs["tasks"] > 1)).to_numpy()
    rows = np.unique(row[spreads])
    row = np.where(spreads, len(allowed) + rows.searchsorted(row), row)
    return np.concatenate([allowed, allowed[rows]]), row, np.append(most, np.ones_like(rows))


def with_rules(
    allowed: FlagGrid, row: Ints, most: Ints, jobs: pd.DataFrame, machines: pd.DataFrame
) -> tuple[FlagGrid, Ints, Ints, Neighbours]:
    """Give the jobs that have rules about their neighbours a row for each kind."""
    if (rules := pod_rules(jobs, machines)) is None:
        return allowed, row, most, Neighbours()
    counts = (rules.domains.max(axis=1, initial=0) + 1)[rules.tallies].sum()
    check_size("pod rules", -(-int(counts) // len(machines)), len(machines), 4)
    neighbours, kinds = new_neighbours(*rules), len(rules.rules)
    is_ruled = np.diff(neighbours.first_rule)[rules.kind] > 0
    pairs, pair = np.unique((row * kinds + rules.kind)[is_ruled], return_inverse=True)
    check_size("pod rules", len(allowed) + len(pairs), len(machines))
    neighbours.ruled = np.concatenate([np.full(len(allowed), PLAIN), pairs % kinds])
    row, rows = row.copy(), np.concatenate([np.arange(len(allowed)), pairs // kinds])
    row[is_ruled] = len(allowed) + pair
    return allowed[rows], row, most[rows], neighbours


def partition_owners(scenario: Scenario, names: tuple[str, ...], machines: int) -> Ints:
    weights = np.array([scenario.schedulers.of(name).partition for name in names])
    ends = np.round(np.cumsum(weights) / weights.sum() * machines).astype(np.int64)
    sizes = np.diff(ends, prepend=0)
    if not sizes.all():
        raise InputError(
            f"Partitioning {machines:,} machines leaves {names[sizes.argmin()]} with none. "
            "Use fewer schedulers or more machines."
        )
    owners = np.repeat(np.arange(len(names)), sizes)
    return generator(scenario.seed, "partitions").permutation(owners)
