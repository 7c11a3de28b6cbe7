"""What the cell does for containers whose shape a policy may change."""

from typing import Any

import numpy as np

from conflict_sched.compiled.kernels import hook
from conflict_sched.compiled.state import Flags, Floats, State
from conflict_sched.errors import InputError
from conflict_sched.result.record import Tables
from conflict_sched.schedulers.placement.moulding import amdahl, core_units, requested_cores
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.setup import Draft, Setup
from conflict_sched.simulation.state import Run, listen
from conflict_sched.workload.formats.protobuf.messages import TENANCY

# Other containers take a sliver of the tenancy, so that a machine which has one is not unused.
_SLIVER = 1e-9


def extend(draft: Draft) -> Extension | None:
    whole = _placed_by(draft, "matching")
    changes = _placed_by(draft, "moldable").any() or len(draft.workload.cpu_ranges())
    extension = _Moldable() if changes else Extension()
    if whole.any():
        if TENANCY in draft.workload.resources:
            raise InputError(f"matching adds a resource named {TENANCY}. Rename the workload's.")
        needs = np.where(whole, 1.0, _SLIVER)
        extension.resources = {TENANCY: (np.ones(len(draft.machines)), needs)}
    return extension if whole.any() or isinstance(extension, _Moldable) else None


def _placed_by(draft: Draft, placement: str) -> Flags:
    """For each job, whether its scheduler has this placement."""
    uses = [own == placement for own in draft.placements]
    return np.array(uses)[draft.scheduler]


class Speeds(State):
    """How the cores that a job is given change its true run time."""

    run: Run
    moldable: Flags
    requested: Floats
    core: int
    serial: float


def speeds(run: Run, setup: Setup) -> Speeds:
    settings, cpu, ranges = setup.scenario.moldable, setup.shape[:, 0], setup.jobs.cpu_range
    moulded, core = _placed_by(setup, "moldable"), core_units(settings.core, setup.scale[0])
    ranged = ranges[:, 0] < ranges[:, 1] if len(ranges) else False
    return Speeds(
        run=run,
        moldable=moulded | ranged,
        requested=np.where(
            ~moulded & ranged, setup.jobs.shape[:, 0] / core, requested_cores(cpu, settings.core)
        ),
        core=core,
        serial=settings.serial_fraction,
    )


def speedups(speeds: Speeds) -> Floats:
    """How many times as fast as recorded each job's tasks run."""
    progress = speeds.run.progress
    moulded = speeds.moldable & ~np.isnan(progress.started)
    cores = np.where(moulded, progress.shape[:, 0] / speeds.core, speeds.requested)
    return amdahl(speeds.requested, speeds.serial) / amdahl(cores, speeds.serial)


def _stretch(speeds: Speeds, job: int, machine: int) -> float:
    if not speeds.moldable[job]:
        return 1.0
    cores = speeds.run.progress.shape[job, 0] / speeds.core
    return amdahl(cores, speeds.serial) / amdahl(speeds.requested[job], speeds.serial)


class _Moldable(Extension):
    def install(self, run: Run, setup: Setup) -> None:
        self._speeds = speeds(run, setup)
        listen(run, stretch=hook(_stretch, self._speeds))

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        jobs = tables["jobs"]
        tables["jobs"] = jobs.assign(speedup=jobs.get("speedup", 1.0) * speedups(self._speeds))
