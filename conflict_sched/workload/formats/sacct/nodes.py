"""The cell that a log shows: the nodes that its jobs ran on, each as large as the most it held."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.workload.formats.slurm.hosts import count_hosts, expand_hosts
from conflict_sched.workload.limits import MAX_MACHINES, MAX_TASKS
from conflict_sched.workload.parsing.values import Floats

#: Slurm allocates whole CPUs, GPUs and MiB.
_STEPS = {"cpu": 1.0, "gpu": 1.0, "memory": 2.0**-10}


def inferred_machines(
    jobs: pd.DataFrame, lists: pd.Series, resources: Sequence[str], notes: dict[str, Any]
) -> pd.DataFrame | None:
    """From the jobs whose lists name each of their nodes. Where None, a note says why."""
    if lists.isna().all():
        return None
    kind, distinct = pd.factorize(lists.fillna("").str.strip())
    is_listed = np.array([_count(text) for text in distinct])[kind] == jobs["tasks"].to_numpy()
    notes["jobs whose NodeList does not name each of their nodes"] = int((~is_listed).sum())
    try:
        if "recorded_start" not in jobs:
            raise ValueError("It needs Start, and Submit or Eligible.")
        if is_listed.mean() <= 0.5:
            raise ValueError("Most jobs must have a whole list.")
        jobs = jobs[is_listed]
        names, node = _nodes(lists[is_listed].str.strip(), int(jobs["tasks"].sum()))
    except ValueError as cause:
        notes["no cell is taken from NodeList"] = str(cause)
        return None
    job = np.arange(len(jobs), dtype=np.int32).repeat(jobs["tasks"].to_numpy(np.int64))
    machines = pd.DataFrame({"machine": names, **_sizes(jobs, job, node, resources)})
    if "partition" in jobs and jobs["partition"].notna().any():
        machines["partitions"] = _partitions(jobs["partition"], job, node)
    return machines


def _count(text: str) -> int:
    """0 for a list that is cut short or otherwise faulty."""
    try:
        return 0 if text == "(null)" else min(count_hosts(text), MAX_MACHINES + 1)
    except (ValueError, OverflowError):
        return 0


def _nodes(lists: pd.Series, total: int) -> tuple[list[str], np.ndarray]:
    """The nodes' names in order, and the places among them of one job's nodes after another's."""
    if total > MAX_TASKS:
        raise ValueError(f"The limit is {MAX_TASKS:,} nodes in all the lists.")
    kind, distinct = pd.factorize(lists)
    seen: dict[str, int] = {}
    numbers = []
    for text in distinct:
        own = [seen.setdefault(name, len(seen)) for name in expand_hosts(text)]
        numbers.append(np.array(own, np.int32))
        if len(seen) > MAX_MACHINES:
            raise ValueError(f"The limit is {MAX_MACHINES:,} nodes.")
    names = sorted(seen, key=_naturally)
    place = np.argsort([seen[name] for name in names]).astype(np.int32)
    return names, place[np.concatenate([numbers[one] for one in kind])]


def _partitions(of_jobs: pd.Series, job: np.ndarray, node: np.ndarray) -> list[str]:
    """A job that names several ran in only one, so it counts only on a node that is in none."""
    codes, texts = pd.factorize(of_jobs)
    named = [{name.strip() for name in str(text).split(",")} - {""} for text in texts]
    used = pd.DataFrame({"node": node, "code": codes[job]}).drop_duplicates()
    pairs = used[used["code"] >= 0].to_numpy().tolist()
    members: list[set[str]] = [set() for _ in range(node.max() + 1)]
    for one, code in sorted(pairs, key=lambda pair: (len(named[pair[1]]), texts[pair[1]])):
        if members[one].isdisjoint(named[code]):
            members[one] |= named[code]
    return ["|".join(sorted(names)) for names in members]


def _naturally(name: str) -> list[tuple[int, str]]:
    """So that n2 comes before n10."""
    return [(len(part) * part.isdigit(), part) for part in re.split(r"(\d+)", name)]


def _sizes(
    jobs: pd.DataFrame, job: np.ndarray, node: np.ndarray, resources: Sequence[str]
) -> dict[str, Floats]:
    start = jobs["recorded_start"].to_numpy()
    times = np.concatenate([(start + jobs["duration"].to_numpy())[job], start[job]])
    # The sort is stable, so what ends at an instant leaves before anything starts there.
    order = np.lexsort((times, np.tile(node, 2)))
    firsts = np.searchsorted(np.tile(node, 2)[order], np.arange(node.max() + 1))
    sizes = {}
    for name in resources:
        steps = jobs[name].to_numpy()[job] / _STEPS[name]
        # In whole thousandths, since a sum of doubles would drift from one node to the next.
        share = np.floor(steps * 1000).astype(np.int64)
        most = np.maximum.reduceat(np.concatenate([-share, share])[order].cumsum(), firsts) / 1000
        np.maximum.at(most, node, steps)  # a job that took no time had its room too
        sizes[name] = np.ceil(most) * _STEPS[name]
    return sizes
