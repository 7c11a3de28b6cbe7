"""The slow-down on the wrong GPU model, and transfer times. Both hold under every placement."""

from typing import TYPE_CHECKING, Any

import numpy as np

from conflict_sched.compiled.kernels import hook, inline
from conflict_sched.compiled.state import State
from conflict_sched.engine.attempts import PROCEED
from conflict_sched.engine.extension import Extension
from conflict_sched.engine.state import Rules, Run
from conflict_sched.schedulers.ranking.affinity import Affinity, affinity, matches, transfer_time
from conflict_sched.schedulers.ranking.usage import ABSENT, resource

if TYPE_CHECKING:
    from conflict_sched.engine.setup import Draft, Setup
    from conflict_sched.result import Tables


class _Charges(State):
    run: Run
    affinity: Affinity
    gpu: int


def extend(draft: "Draft") -> Extension | None:
    jobs, machines = draft.workload.jobs, draft.machines
    if {"gpu_models", "transfer_time", "labels"}.isdisjoint(
        jobs
    ) and "transfer_time" not in machines:
        return None
    found = affinity(jobs, machines, draft.scenario.ranking)
    costly = not found.matches.all() or found.delays.any() or found.own_delay.any()
    return _GpuModels(found) if costly or "gpu_models" in jobs else None


class _GpuModels(Extension):
    def __init__(self, found: Affinity) -> None:
        self._affinity = found

    def install(self, run: Run, setup: "Setup", index: int) -> Rules:
        charges = _Charges(run=run, affinity=self._affinity, gpu=resource(setup.resources, "gpu"))
        return Rules(verdict=hook(_forgo_gpus, charges), pace=hook(_pace, charges))

    def report(self, run: Run, setup: "Setup", tables: "Tables", summary: dict[str, Any]) -> None:
        if "gpu_models" in setup.workload.jobs:
            blocks, machine = run.work.blocks.columns(), run.work.containers.columns()["machine"]
            job, found = blocks["job"].repeat(blocks["size"]), self._affinity
            wrong = ~found.matches[found.models[job], machine]
            measured = tables["jobs"]["measured"].to_numpy()[job]
            summary["mismatched_containers"] = int(np.count_nonzero(wrong & measured))


def _forgo_gpus(charges: _Charges, scheduler: int) -> int:
    """A lone container leaves GPUs that it cannot use. Several share one shape, and keep theirs."""
    decision = charges.run.desks[scheduler].scheduler.decision
    alone = decision.fresh and decision.containers == 1 and decision.plan.count == 1
    machine = int(decision.plan.machines[0])
    if alone and charges.gpu != ABSENT and not matches(charges.affinity, decision.job, machine):
        decision.plan.shape[charges.gpu] = 0
    return PROCEED


def _pace(charges: _Charges, machine: int) -> int:
    run, job = charges.run, charges.run.job
    if not matches(charges.affinity, job, machine) or _has_forgone_gpus(charges, job):
        run.stretch *= charges.affinity.slowdown
    run.delay += transfer_time(charges.affinity, job, machine)
    return 0


@inline
def _has_forgone_gpus(charges: _Charges, job: int) -> bool:
    """After a failure such a job may restart on the right model, but its shape is fixed by then."""
    run, gpu = charges.run, charges.gpu
    return gpu != ABSENT and run.progress.shape[job, gpu] == 0 and run.jobs.shape[job, gpu] > 0
