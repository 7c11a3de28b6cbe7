"""The Hawk and Eagle simulators' format: submit time, task count, mean duration, each duration."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.workload.limits import MAX_LISTED_TASKS, MAX_TASKS_PER_JOB
from conflict_sched.workload.model.accounting import account
from conflict_sched.workload.model.jobs import checked_jobs
from conflict_sched.workload.model.workload import Workload
from conflict_sched.workload.parsing.lines import is_header, numbered_lines, numbers_in
from conflict_sched.workload.parsing.tables import SourceTable
from conflict_sched.workload.parsing.values import Floats
from conflict_sched.workload.settings import WorkloadSettings


def read(path: Path, settings: WorkloadSettings) -> Workload:
    heads: dict[int, tuple[float, ...]] = {}
    durations, tasks = [np.empty(0)], 0
    for row, line in numbered_lines(path):
        if not heads and is_header(line):
            continue
        numbers = numbers_in(line, path, row)
        _check_count(numbers, f"{path}, row {row}")
        heads[row] = (*numbers[:3], numbers[3:].mean())
        durations.append(numbers[3:])
        if (tasks := tasks + len(numbers) - 3) > MAX_LISTED_TASKS:
            raise InputError(f"{path} has more than the limit of {MAX_LISTED_TASKS:,} tasks.")
    if not heads:
        raise InputError(f"{path} has no line of numbers.")
    names = ["submit_time", "tasks", "estimate", "duration"]
    jobs = pd.DataFrame(heads.values(), list(heads), names, float)
    # Those simulators schedule by the stated mean, so one that is off is the job's estimate.
    if np.allclose(jobs["estimate"], jobs["duration"]):
        del jobs["estimate"]
    jobs = jobs.assign(job_id=np.arange(len(jobs)), cpu=1.0, memory=0.0)
    workload = checked_jobs(SourceTable(jobs, str(path)), task_durations=np.concatenate(durations))
    rows = {"jobs": account(len(jobs), len(jobs), {})}
    return replace(workload, name=path.name, report={"rows": rows})


def _check_count(numbers: Floats, where: str) -> None:
    if len(numbers) > 1 and numbers[1] > MAX_TASKS_PER_JOB:
        raise InputError(
            f"{where} has {numbers[1]:,.0f} tasks. The limit is {MAX_TASKS_PER_JOB:,} a job."
        )
    if len(numbers) < 4:
        raise InputError(f"{where} needs a time, a task count, a mean and one duration at least.")
    if numbers[1] != len(numbers) - 3:
        raise InputError(
            f"{where} states {numbers[1]:g} tasks, but lists {len(numbers) - 3} durations."
        )
