"""What a machine costs a job: a slow-down without its GPU model, and the time to bring its data.

The cell charges both. Some placements also read them, to avoid them.
"""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from conflict_sched.cluster.rows import check_size, distinct, numbers, parse_labels
from conflict_sched.compiled.kernels import inline
from conflict_sched.compiled.state import FlagGrid, FloatGrid, Floats, Ints, State
from conflict_sched.errors import InputError
from conflict_sched.scenario.tables.ranking import RankingSettings
from conflict_sched.workload.model.labels import DATASET


class Affinity(State):
    matches: FlagGrid  # (lists of GPU models, machines)
    models: Ints  # each job's row of `matches`
    slowdown: float
    delays: FloatGrid  # (datasets, machines)
    dataset: Ints  # each job's row of `delays`
    own_delay: Floats  # of each job, wherever it runs


@inline
def matches(affinity: Affinity, job: int, machine: int) -> bool:
    """Whether the job names no GPU model, or one that the machine has."""
    return affinity.matches[affinity.models[job], machine]


@inline
def stretch(affinity: Affinity, job: int, machine: int) -> float:
    return 1.0 if matches(affinity, job, machine) else affinity.slowdown


@inline
def transfer_time(affinity: Affinity, job: int, machine: int) -> float:
    return affinity.own_delay[job] + affinity.delays[affinity.dataset[job], machine]


def affinity(jobs: pd.DataFrame, machines: pd.DataFrame, settings: RankingSettings) -> Affinity:
    matches, models = model_matches(jobs, machines, required=False)
    datasets, dataset = _label(jobs, DATASET)
    return Affinity(
        matches=matches,
        models=models,
        slowdown=settings.mismatch_slowdown,
        delays=_delays(datasets, machines, settings),
        dataset=dataset,
        own_delay=numbers(jobs, "transfer_time"),
    )


def model_matches(
    jobs: pd.DataFrame, machines: pd.DataFrame, required: bool
) -> tuple[FlagGrid, Ints]:
    """The machines that suit each list of GPU models, and each job's list.

    The lists are either those that jobs require or those that they only prefer. To a job with the
    other kind, every machine is as good.
    """
    if "gpu_models" in jobs:
        binding = jobs.get("gpu_required", pd.Series(False, jobs.index))
        jobs = jobs[["gpu_models"]].where(binding == required, axis=0)
    lists, models = distinct(jobs, "gpu_models")
    check_size("lists of GPU models", len(lists), len(machines))
    fitted, kind = distinct(machines, "gpu_model")
    table = [[not text or bool(_names(text) & _names(own)) for own in fitted] for text in lists]
    return np.array(table, bool).reshape(len(lists), len(fitted))[:, kind], models


def _names(text: str) -> set[str]:
    return {name.strip().casefold() for name in re.split("[|,;]", text)} - {""}


def _label(table: pd.DataFrame, key: str) -> tuple[list[str], Ints]:
    """The distinct values of one label, and each row's place among them."""
    texts, text = distinct(table, "labels")
    values = pd.DataFrame({key: [parse_labels(labels).get(key, "") for labels in texts]})
    found, value = distinct(values, key)
    return found, value[text]


def _delays(datasets: list[str], machines: pd.DataFrame, settings: RankingSettings) -> FloatGrid:
    """For each dataset, the seconds that it takes to reach each machine."""
    check_size("datasets", len(datasets), len(machines), 8)
    delays = np.tile(numbers(machines, "transfer_time"), (len(datasets), 1))
    if not any(datasets):
        return delays
    # Imported here because SciPy's graphs take longer to load than most runs take.
    from conflict_sched.cluster.network.distances import Distances

    distances, holders = Distances(machines, settings.links), _holders(machines)
    for row, name in enumerate(datasets):
        if name and not holders[name.casefold()]:
            raise InputError(
                f"Jobs read the dataset {name!r}, which no machine holds. "
                f"Give a machine the label {DATASET}={name}."
            )
        if name:
            delays[row] = distances.from_nearest(holders[name.casefold()], name)
    return delays


def _holders(machines: pd.DataFrame) -> dict[str, list[int]]:
    texts, text = _label(machines, DATASET)
    names, holders = [_names(text) for text in texts], defaultdict(list)
    for machine, place in enumerate(text):
        for name in names[place]:
            holders[name].append(machine)
    return holders
