"""The machines of a run, and the integer units in which the cell counts their resources."""

import warnings

import numpy as np
import pandas as pd

from conflict_sched.compiled.state import FloatGrid, Floats, IntGrid
from conflict_sched.errors import InputError
from conflict_sched.scenario.tables.cluster import ClusterSettings
from conflict_sched.seeds import generator
from conflict_sched.workload.model import Workload

_DEFAULT_MACHINES, _DEFAULT_CPU, _DEFAULT_MEMORY = 200, 4.0, 16.0
# The largest machine has at most this many units, so that a million of them add up within 63 bits.
_UNITS = 1e12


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


def amounts(table: pd.DataFrame, resources: tuple[str, ...]) -> FloatGrid:
    """A column for each resource, and at least two, which `cell.fits` counts on."""
    grid = np.zeros((len(table), max(len(resources), 2)))
    for column, name in enumerate(resources):
        grid[:, column] = table[name]
    return grid


def unit_scale(capacity: FloatGrid) -> Floats:
    """Units in one of the workload's own. A power of ten, so that ten 0.1s fill exactly 1."""
    largest = capacity.max(axis=0)
    exponent = np.floor(np.log10(_UNITS) - np.log10(np.where(largest > 0, largest, 1.0)))
    return 10.0 ** np.minimum(exponent, 300)


def to_units(values: FloatGrid, scale: Floats) -> IntGrid:
    """Rounded down, so that three thirds fit a whole. What no machine could hold stays too big."""
    return (np.minimum(values, 2 * _UNITS / scale) * scale + 1e-3).astype(np.int64)
