"""A workload: the jobs to replay, and the machines they came with."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False, kw_only=True)
class Workload:
    """Checked jobs, in order of submission. Times are seconds, and resources in the source's units.

    `jobs` has `job_id` (integers or text), `submit_time`, `tasks`, `duration` (the mean over the
    job's tasks) and one column for each of `resources`, the shape of a container. It may also have:

    - `scheduler` (text): the scheduler that the job belongs to.
    - `job_class` (text): "batch" or "service".
    - `deadline`: on the clock of `submit_time`, and NaN where there is none.
    - `estimate`: the mean task duration that policies are told. Without it they are told the truth.
    - `base_containers`: the request that `global-cap` and `relative` grow.
    - `gang` (bool): the job keeps one container a task, and they all start together.
    - `owner` (text), `gpu_models` (text, with "|" between models), `labels` (text, as
      "key=value;key=value") and `transfer_time`, for the policies that use them.

    `task_durations` holds every task's duration, job after job. Without it a job's tasks are alike.

    `machines` has `machine` (a unique integer or text) and a column for each resource. It may have
    `gpu_model` and `labels`, written as for jobs, and further numbers for policies to rank by.

    `machine_events` has `time`, `machine` and `up` (bool), in order of time.
    """

    jobs: pd.DataFrame
    resources: tuple[str, ...] = ("cpu", "memory")
    task_durations: NDArray[np.float64] | None = None
    machines: pd.DataFrame | None = None
    machine_events: pd.DataFrame | None = None
    #: What tables and figures call it. A generated workload's name starts with "synthetic".
    name: str = "jobs"
    #: Where it came from, what was left out and what was changed, in values that JSON can hold.
    report: dict[str, Any] = field(default_factory=dict)
