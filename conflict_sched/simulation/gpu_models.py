"""The slow-down on the wrong GPU model, and transfer times. The cell charges them, not a policy."""

import warnings
from typing import Any

import numpy as np

from conflict_sched.cluster.affinity import Affinity, affinity
from conflict_sched.result.record import Tables
from conflict_sched.scenario.combinations import PODS_WITH_SLOWDOWNS
from conflict_sched.schedulers.placement.scoring.usage import ABSENT, resource
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.record.tables import started_rows
from conflict_sched.simulation.setup import Draft, Setup

_JOB_COLUMNS = {"gpu_models", "transfer_time", "labels"}


def extend(draft: Draft) -> Extension | None:
    jobs, machines, scenario = draft.workload.jobs, draft.machines, draft.scenario
    if not (_JOB_COLUMNS.intersection(jobs) or "transfer_time" in machines):
        return None
    found = affinity(jobs, machines, scenario.ranking)
    stranded = found.matches.sum(axis=1)[found.models] == 0
    if found.slowdown > 1 and stranded.any():
        warnings.warn(
            f"No machine has a GPU model that {stranded.sum():,} of the jobs ask for, such as "
            f"{jobs['gpu_models'][stranded].iloc[0]!r}. They run {found.slowdown:g} times as long.",
            stacklevel=1,
        )
    delayed = found.delays.any() or found.own_delay.any()
    if not draft.books:
        return _GpuModels(found) if delayed or "gpu_models" in jobs else None
    if delayed or (found.slowdown > 1 and not found.matches.all()):
        raise PODS_WITH_SLOWDOWNS.error()
    return None


class _GpuModels(Extension):
    def __init__(self, found: Affinity) -> None:
        self._affinity = found

    def install(self, run: Run, setup: Setup) -> None:
        pace = run.pace
        pace.varies, pace.has_affinity, pace.affinity = True, True, self._affinity
        pace.gpu = resource(setup.resources, "gpu")
        # A claim that queues may be duplicated on a machine that does have the job's model.
        pace.spares_gpus = pace.gpu != ABSENT and not setup.scenario.commit.traits.queues_claims

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        if "gpu_models" in setup.workload.jobs:
            blocks, machine = run.blocks.columns(), run.claims.machine[started_rows(run)]
            job, found = blocks["job"].repeat(blocks["size"]), self._affinity
            wrong = ~found.matches[found.models[job], machine]
            measured = tables["jobs"]["measured"].to_numpy()[job]
            summary["mismatched_containers"] = int(np.count_nonzero(wrong & measured))
