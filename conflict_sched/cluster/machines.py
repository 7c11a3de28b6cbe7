"""The machines of a run, and what the background leaves of them."""

import warnings

import numpy as np
import pandas as pd

from conflict_sched.compiled.state import Floats
from conflict_sched.errors import InputError
from conflict_sched.scenario.tables.cluster import ClusterSettings
from conflict_sched.seeds import generator
from conflict_sched.workload.model import Workload

_DEFAULT_MACHINES, _DEFAULT_CPU, _DEFAULT_MEMORY = 200, 4.0, 16.0


def choose_machines(
    settings: ClusterSettings, own: pd.DataFrame | None, workload: Workload, seed: int
) -> pd.DataFrame:
    """The table of machines. `own` holds those that a file or the workload gives."""
    if own is None or settings.alike:
        machines = _alike(settings)
        if own is not None and None in (settings.cpu, settings.memory):
            cpu, memory = machines[["cpu", "memory"]].iloc[0]
            warnings.warn(
                f"The workload's machines are replaced by {len(machines):,} with cpu {cpu:g} and "
                f"memory {memory:g}. Set both cluster.cpu and cluster.memory, in the jobs' units.",
                stacklevel=1,
            )
    else:
        machines = _resized(own, settings.machines or len(own), seed)
    if machines.empty:
        raise InputError("The workload's table of machines is empty. Set cluster.machines and cpu.")
    machines = _resized(machines, max(round(settings.share * len(machines)), 1), seed)

    for name in workload.resources:
        if name not in machines and workload.jobs[name].any():
            raise InputError(
                f"Jobs ask for {name!r}, which the machines do not have. Set "
                f"cluster.resources.{name}, or add the column to a machines file. If it is not a "
                "resource, list those that are in workload.resources."
            )
    return machines.assign(**{name: 0.0 for name in workload.resources if name not in machines})


def left_by_background(background: float, machines: int, seed: int) -> Floats:
    """The share of each machine that the run may use."""
    spread = min(background, 1 - background)
    return 1 - background - generator(seed, "background").uniform(-spread, spread, machines)


def _alike(settings: ClusterSettings) -> pd.DataFrame:
    return pd.DataFrame(
        {
            # The engine's own type, so that the containers table needs no copy of the column.
            "machine": np.arange(settings.machines or _DEFAULT_MACHINES, dtype=np.int32),
            "cpu": _DEFAULT_CPU if settings.cpu is None else settings.cpu,
            "memory": _DEFAULT_MEMORY if settings.memory is None else settings.memory,
            **settings.resources,
        }
    )


def _resized(machines: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Drawn so that, for one seed, a smaller cell is part of a larger one."""
    if count == len(machines) or machines.empty:
        return machines.reset_index(drop=True)
    order = generator(seed, "machines").permutation(len(machines))
    drawn = machines.iloc[np.sort(np.resize(order, count))].reset_index(drop=True)
    return drawn if count < len(machines) else drawn.assign(machine=np.arange(count))
