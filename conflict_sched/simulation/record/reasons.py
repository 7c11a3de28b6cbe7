"""Why a job did not finish, in words."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.cluster.cell import Cell, slots_in_room
from conflict_sched.cluster.fit import EVERY, fits_in, slots_in
from conflict_sched.cluster.labels.filters import COLUMNS, Filters
from conflict_sched.cluster.partitions import over_limits
from conflict_sched.cluster.rows import has_text
from conflict_sched.cluster.units import to_units
from conflict_sched.compiled.state import IntGrid, Ints
from conflict_sched.result.record import STILL_PENDING
from conflict_sched.scenario.defaults import site_of
from conflict_sched.simulation.core import jobs as endings
from conflict_sched.simulation.core.eviction import LOSSES_PER_CONTAINER
from conflict_sched.simulation.core.expiry import BY_ANTI_AFFINITY, BY_SPREAD, IS_DOWN
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.core.waiting import (
    HOPELESS_ATTEMPTS,
    STALLED_ATTEMPTS,
    STALLED_SECONDS,
)
from conflict_sched.simulation.setup import Setup

_REFUSED = "machines refused by "
_REASONS = {
    endings.NO_ROOM: f"found no room in {HOPELESS_ATTEMPTS} attempts on an idle cell: its "
    "placement declines the machines that it fits, or they are down for good",
    endings.MACHINES_GONE: "the machines that it needs are down for good",
    endings.OTHER_PARTS: "it cannot start together with the other parts of its job",
    endings.OVER_QUOTA: "its owner's quota can never allow it",
    endings.NOT_ADMITTED: "pods.admission found no start for it in time",
    endings.OUT_OF_ATTEMPTS: 'ran out of attempts under jobs.retry = "omega"',
    endings.LOSSES: f"lost {LOSSES_PER_CONTAINER:,} containers for each that it asked for",
    endings.DROPPED: "found no room, under jobs.drop",
    endings.EXPIRED: STILL_PENDING,
    endings.OUTAGES: f"too many machines were down in {STALLED_ATTEMPTS:,} attempts, or for "
    f"{STALLED_SECONDS:,.0f} s",
}


def reasons(run: Run, setup: Setup, pods: Callable[[int], IntGrid] | None = None) -> Any:
    """A column that is empty for a finished job. `pods` gives the least shapes of a job's pods."""
    jobs, follows = run.jobs, run.progress.follows
    (followers,) = np.nonzero(follows != NONE)
    ending = run.progress.ending.copy()
    ending[followers] = endings.DONE  # they have their ancestor's ending, but not its reason
    texts, codes = [_REASONS.get(one) for one in range(max(_REASONS) + 1)], ending.astype(int)
    known: dict[Any, int] = {}
    too_large = ending == endings.TOO_LARGE
    if too_large.any():
        is_barred = too_large & over_limits(setup.workload.jobs, site_of(setup.scenario))
        codes[is_barred], too_large = len(texts), too_large & ~is_barred
        texts.append("asks for more time or nodes than its partition allows")
    given, refused = setup.workload.jobs, _refusals(setup, np.flatnonzero(too_large))
    for name in ("anti_affinity", "spread"):
        if has_text(given, name):
            codes[(ending == endings.NO_ROOM) & (given[name] != "").to_numpy()] = len(texts)
            texts.append(f"its {name} leaves its containers no room, even on an idle cell")
    for job, by_filters in zip(np.flatnonzero(too_large).tolist(), refused, strict=True):
        # `jobs.shape` stops at twice the largest machine, which would misquote the request.
        shapes = pods(job) if pods else to_units(setup.shape[job : job + 1], setup.scale, 2.0**62)
        if not pods and jobs.smallest[job, 0] != jobs.shape[job, 0]:
            shapes[0, 0] = jobs.smallest[job, 0]
        together, constraint = jobs.tasks[job] if jobs.gang[job] else 1, jobs.constraint[job]
        if (key := (shapes.tobytes(), together, constraint, by_filters)) not in known:
            machines = run.bare.capacity[setup.allowed[constraint]]
            known[key] = len(texts)
            shapes, most = np.unique(shapes, axis=0), setup.most[constraint]
            text = _too_large(setup, run.bare, machines, shapes, together, most)
            if by_filters:
                text = f"{text if len(machines) else 'it may use no machine'}; {by_filters}"
            texts.append(text)
        codes[job] = known[key]
    if (expired := np.flatnonzero(ending == endings.EXPIRED)).size:
        own, worded = pd.factorize(np.array(_still_pending(run, setup, expired), object))
        codes[expired] = len(texts) + own
        texts += list(worded)
    causes, cause = np.unique(follows[followers], return_inverse=True)
    named = zip(given["job_id"].take(causes).tolist(), codes[causes].tolist(), strict=True)
    codes[followers] = len(texts) + cause
    texts += [f"follows job {name}, which did not finish: {texts[code]}" for name, code in named]
    return pd.array(texts, dtype="str").take(codes)


def _still_pending(run: Run, setup: Setup, jobs: Ints) -> list[str]:
    names = {place: f"insufficient_{name}" for place, name in enumerate(setup.resources)}
    names = {IS_DOWN: "down", **names, BY_SPREAD: "spread", BY_ANTI_AFFINITY: "anti_affinity"}

    @cache
    def worded(fixed: str, *counts: int) -> str:
        found = [f"{name} {counts[place]:,}" for place, name in names.items() if counts[place]]
        listed = ", ".join(filter(None, [fixed.removeprefix(_REFUSED), *found]))
        return f"{STILL_PENDING}; {_REFUSED}{listed}" if listed else STILL_PENDING

    counts = run.waiting.refusals[jobs].tolist()
    return [worded(fixed, *own) for fixed, own in zip(_refusals(setup, jobs), counts, strict=True)]


def _refusals(setup: Setup, jobs: Ints) -> list[str]:
    """For each of these jobs, how many machines Kubernetes' filters refuse it, in words."""
    given, machines = setup.workload.jobs, setup.machines
    has_rules = "taints" in machines or any(
        n in given for n in ("node_affinity", "spread", "expires")
    )
    if not len(jobs) or not (has_rules or "pod_labels" in given):
        return [""] * len(jobs)
    filters = Filters(machines)

    @cache
    def worded(*cells: str) -> str:
        job = dict(zip(COLUMNS, cells, strict=True))
        refused = filters.refusals(job)
        refused["spread"] = ~filters.keyed(job["spread"]) & ~np.any([*refused.values()], axis=0)
        counts = [f"{name} {flags.sum():,}" for name, flags in refused.items() if flags.any()]
        return _REFUSED + ", ".join(counts) if counts else ""

    cells = given.iloc[jobs].reindex(columns=COLUMNS, fill_value="").fillna("")
    return [worded(*row) for row in cells.itertuples(index=False)]


def _too_large(
    setup: Setup, cell: Cell, machines: IntGrid, shapes: IntGrid, together: int, each: int
) -> str:
    if not len(machines):
        where = " in its scheduler's partition" * setup.scenario.commit.traits.partitions
        what = "labels, location, GPU model, partition or time limit"
        return f"no machine{where} has the {what} that it requires"
    machine = "machine" if len(machines) == len(setup.machines) else "machine that it may use"
    after = " after the background" * bool(setup.scenario.cluster.background)
    for shape in shapes:
        asked = [
            f"{n} {units / s:g}"
            for n, units, s in zip(setup.resources, shape, setup.scale, strict=False)
        ]
        most = machines.max(axis=0)[: len(shape)]
        for resource in np.flatnonzero(shape > most)[:1]:
            has = most[resource] / setup.scale[resource]
            return f"needs {asked[resource]}, and the largest {machine} has {has:g}{after}"
        if not fits_in(machines, EVERY, shape, 1).any():
            return f"needs {' and '.join(asked)}, and no one {machine} has all of that{after}"
    least = shapes.min(axis=0)
    if cell.device > 0:
        kinds, counts = np.unique(machines, axis=0, return_counts=True)
        slots = counts @ [
            min(slots_in_room(cell, kinds, k, least), each) for k in range(len(kinds))
        ]
    else:
        slots = np.minimum(slots_in(machines, EVERY, least), each).sum()
    if slots < together and each == 1:
        return (
            f"needs {together:,} machines at once, and {slots:,} would hold its containers{after}"
        )
    if slots < together:
        return f"needs {together:,} containers at once, and its machines hold {slots:,}{after}"
    if not setup.books:
        return _REASONS[endings.OTHER_PARTS]
    return "its placement found no way to fit its pods and links, even on an empty cell"
