"""What the cell does for containers whose shape a policy may change."""

from typing import Any

import numpy as np

from conflict_sched.compiled.state import Floats
from conflict_sched.errors import InputError
from conflict_sched.result.record import Tables
from conflict_sched.schedulers.placement.moulding import amdahl, core_units, requested_cores
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.setup import Draft, Setup
from conflict_sched.workload.formats.protobuf.messages import TENANCY

# Other containers take a sliver of the tenancy, so that a machine which has one is not unused.
_SLIVER = 1e-9


def extend(draft: Draft) -> Extension | None:
    whole = draft.placed_by("matching") | np.asarray(draft.workload.jobs.get("exclusive", False))
    changes = draft.placed_by("moldable").any() or len(draft.workload.cpu_ranges())
    extension = _Moldable() if changes else Extension()
    if whole.any():
        if TENANCY in draft.workload.resources:
            raise InputError(
                f"Whole machines need a resource named {TENANCY}. Rename the workload's."
            )
        needs = np.where(whole, 1.0, _SLIVER)
        extension.resources = {TENANCY: (np.ones(len(draft.machines)), needs)}
    return extension if whole.any() or isinstance(extension, _Moldable) else None


def speedups(run: Run) -> Floats:
    """How many times as fast as recorded each job's tasks run."""
    pace, progress = run.pace, run.progress
    if pace.moldable.size == 0:
        return np.ones(len(progress.started))
    moulded = pace.moldable & ~np.isnan(progress.started)
    cores = np.where(moulded, progress.shape[:, 0] / pace.core, pace.requested)
    return amdahl(pace.requested, pace.serial) / amdahl(cores, pace.serial)


class _Moldable(Extension):
    def install(self, run: Run, setup: Setup) -> None:
        settings, ranges, pace = setup.scenario.moldable, setup.jobs.cpu_range, run.pace
        moulded, core = setup.placed_by("moldable"), core_units(settings.core, setup.scale[0])
        ranged = ranges[:, 0] < ranges[:, 1] if len(ranges) else False
        pace.varies, pace.moldable = True, moulded | ranged
        pace.core, pace.serial = core, settings.serial_fraction
        whole_cores = requested_cores(setup.shape[:, 0], settings.core)
        pace.requested = np.where(~moulded & ranged, setup.jobs.shape[:, 0] / core, whole_cores)

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        jobs = tables["jobs"]
        tables["jobs"] = jobs.assign(speedup=jobs.get("speedup", 1.0) * speedups(run))
