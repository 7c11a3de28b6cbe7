"""The cell that a log shows: the nodes that its jobs ran on, each as large as the most it held."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from conflict_sched.workload.formats.slurm.hosts import count_hosts, expand_hosts
from conflict_sched.workload.limits import MAX_MACHINES, MAX_TASKS
from conflict_sched.workload.parsing.values import Floats

#: Slurm allocates whole CPUs, GPUs and MiB.
_STEPS = {"cpu": 1.0, "gpu": 1.0, "memory": 2.0**-10}


def inferred_machines(
    jobs: pd.DataFrame, lists: pd.Series, resources: Sequence[str]
) -> pd.DataFrame | None:
    """None unless every job has a recorded start, and a list that names each of its nodes."""
    if "recorded_start" not in jobs or jobs["recorded_start"].isna().any() or jobs.empty:
        return None
    kind, distinct = pd.factorize(lists.fillna("").str.strip())
    try:
        counts = np.array([count_hosts(text) for text in distinct])[kind]
        if (counts != jobs["tasks"]).any() or counts.sum() > MAX_TASKS:
            return None
        hosts = [expand_hosts(text) for text in distinct]
    except (ValueError, OverflowError):
        return None
    names = sorted({name for listed in hosts for name in listed}, key=_naturally)
    if len(names) > MAX_MACHINES:
        return None
    place = {name: number for number, name in enumerate(names)}
    numbers = [np.array([place[name] for name in listed], np.int32) for listed in hosts]
    node = np.concatenate([numbers[one] for one in kind])
    job = np.arange(len(jobs), dtype=np.int32).repeat(counts)
    machines = pd.DataFrame({"machine": names, **_sizes(jobs, job, node, resources)})
    if "partition" in jobs and jobs["partition"].notna().all():
        codes, partitions = pd.factorize(jobs["partition"])
        used = pd.DataFrame({"node": node, "code": codes[job]}).drop_duplicates()
        named = pd.Series(np.asarray(partitions, str)[used["code"]], used["node"], "str")
        machines["partitions"] = named.sort_values().groupby(level=0).agg("|".join).array
    return machines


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
