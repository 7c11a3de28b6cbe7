"""The slow-down on the wrong GPU model, and transfer times. The cell charges them, not a policy."""

import warnings
from typing import Any

import numpy as np

from conflict_sched.cluster.affinity import Affinity, affinity, matches, transfer_time
from conflict_sched.compiled.kernels import hook, inline
from conflict_sched.compiled.state import State
from conflict_sched.result.record import Tables
from conflict_sched.scenario.combinations import PODS_WITH_SLOWDOWNS
from conflict_sched.schedulers.placement.scoring.usage import ABSENT, resource
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.setup import Draft, Setup
from conflict_sched.simulation.state import Run, listen

_JOB_COLUMNS = {"gpu_models", "transfer_time", "labels"}


class _Charges(State):
    run: Run
    affinity: Affinity
    gpu: int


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
        charges = _Charges(run=run, affinity=self._affinity, gpu=resource(setup.resources, "gpu"))
        listen(run, committing=hook(_forgo_gpus, charges))
        listen(run, stretch=hook(_stretch, charges), delay=hook(_delay, charges))

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        if "gpu_models" in setup.workload.jobs:
            blocks, machine = run.work.blocks.columns(), run.work.containers.columns()["machine"]
            job, found = blocks["job"].repeat(blocks["size"]), self._affinity
            wrong = ~found.matches[found.models[job], machine]
            measured = tables["jobs"]["measured"].to_numpy()[job]
            summary["mismatched_containers"] = int(np.count_nonzero(wrong & measured))


def _forgo_gpus(charges: _Charges, scheduler: int) -> int:
    """A lone container leaves GPUs that it cannot use. Several share one shape, and keep theirs."""
    decision = charges.run.schedulers[scheduler].decision
    alone = decision.fresh and decision.containers == 1 and decision.plan.count == 1
    machine = int(decision.plan.machines[0])
    if alone and charges.gpu != ABSENT and not matches(charges.affinity, decision.job, machine):
        decision.plan.shape[charges.gpu] = 0
    return 0


def _stretch(charges: _Charges, job: int, machine: int) -> float:
    suits = matches(charges.affinity, job, machine) and not _has_forgone_gpus(charges, job)
    return 1.0 if suits else charges.affinity.slowdown


def _delay(charges: _Charges, job: int, machine: int) -> float:
    return transfer_time(charges.affinity, job, machine)


@inline
def _has_forgone_gpus(charges: _Charges, job: int) -> bool:
    """After a failure such a job may restart on the right model, but its shape is fixed by then."""
    run, gpu = charges.run, charges.gpu
    return gpu != ABSENT and run.progress.shape[job, gpu] == 0 and run.jobs.shape[job, gpu] > 0
