"""Counts what kube-scheduler's score assumes of containers that request no CPU or no memory.

Each amount is a further resource that never runs out, so that every kind of view has it.
"""

import numpy as np

from conflict_sched.schedulers.placement.scoring.usage import STAND_INS
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.setup import Draft

_PLENTY = 1e9


def extend(draft: Draft) -> Extension | None:
    jobs = draft.workload.jobs
    if not any(policy.reads_stand_ins for policy in draft.built_ins):
        return None
    extension, plenty = Extension(), np.full(len(draft.machines), _PLENTY)
    extension.resources = {
        one.name: (plenty, np.maximum(jobs[column] - jobs[one.of], 0).fillna(0) / one.unit)
        for one in STAND_INS
        if (column := f"scored_{one.of}") in jobs and one.of in draft.workload.resources
    }
    return extension
