"""The record of containers that were evicted, or lost with their machines."""

from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.result.record import Tables
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.state import Run


def report_losses(run: Run, preempts: bool, tables: Tables, summary: dict[str, Any]) -> None:
    losses, jobs = run.losses.columns(), tables["jobs"]
    lost_work = np.bincount(losses["job"], losses["lost_work"], len(jobs)).astype(float)
    tables["jobs"] = jobs.assign(lost_containers=run.progress.lost, lost_work=lost_work)
    measured, ids = jobs["measured"].to_numpy(), jobs["job_id"].array
    if preempts:
        log = {name: column[losses["by"] != NONE] for name, column in losses.items()}
        tables["evictions"] = pd.DataFrame(
            {"time": log["time"], "job_id": ids.take(log["job"]), "evicted_by": ids.take(log["by"])}
            | {name: log[name] for name in ("containers", "lost_work")}
        )
        summary["evicted_containers"] = int(log["containers"][measured[log["job"]]].sum())
    summary["lost_containers"] = int(run.progress.lost[measured].sum())
    summary["lost_work"] = float(lost_work[measured].sum())
