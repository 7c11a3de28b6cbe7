"""Whether a run counts GPUs device by device. While all take whole ones, their sum is as exact."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from conflict_sched.cluster.devices import GPU, MAX_DEVICES
from conflict_sched.errors import InputError
from conflict_sched.scenario.custom import Custom
from conflict_sched.scenario.loading import Scenario
from conflict_sched.scenario.policies import places_pods
from conflict_sched.workload.model.gpus import are_inexpressible
from conflict_sched.workload.model.workload import Workload

#: There are no GPUs, or they are a resource like any other. Or they are devices, which are numbered
#: after the run. Or the cell has a column for each.
POOLED, WHOLE, BY_DEVICE = range(3)


def on_devices(
    scenario: Scenario, workload: Workload, machines: pd.DataFrame, names: tuple[str, ...]
) -> tuple[Workload, int]:
    """The workload to run, and how its GPUs are counted."""
    jobs, asked = workload.jobs, workload.jobs[GPU].to_numpy()
    has_shares = bool((asked % 1 > 0).any())
    if has_shares and workload.system == "slurm":
        return workload, POOLED  # they are means over a job's nodes, and not shares of a device
    # Readers refuse these, but earlier releases stored them.
    for row in np.flatnonzero(are_inexpressible(asked))[:1]:
        warnings.warn(
            f"{workload.name}: job {jobs['job_id'].iloc[row]} asks for gpu {asked[row]:.12g}, "
            "which devices cannot express. Each machine's GPUs count as one pool.",
            stacklevel=1,
        )
        return workload, POOLED
    placements = [scenario.schedulers.of(name).placement for name in names]
    if has_shares and places_pods(placements[0]):
        message = "A booking cannot share a GPU, so a pod that asks for a share books a whole one."
        warnings.warn(message, stacklevel=1)
        return replace(workload, jobs=jobs.assign(**{GPU: np.ceil(asked)})), WHOLE
    tables = [scenario.schedulers.of(name) for name in names]
    policies = (policy for one in tables for policy in one.built_ins("placement"))
    is_needed = has_shares or any(policy.reads_devices for policy in policies)
    if machines[GPU].max() <= MAX_DEVICES:  # a user's placement may tell whole ones apart
        own = (one for one in placements if isinstance(one, Custom))
        is_needed |= any("free_gpus" in one.mentions.names for one in own)
    if is_needed and (most := machines[GPU].max()) > MAX_DEVICES:
        raise InputError(
            f"A machine has {most:g} GPUs. Where jobs share them, or under fgd, the limit is "
            f"{MAX_DEVICES}. To count them as one pool, give the resource another name."
        )
    return workload, BY_DEVICE if is_needed else WHOLE
