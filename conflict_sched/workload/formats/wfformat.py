"""WfCommons' WfFormat 1.5: one workflow a file. Each of its tasks is a job of one task."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from conflict_sched.errors import InputError
from conflict_sched.workload.model.accounting import account
from conflict_sched.workload.model.jobs import checked_jobs
from conflict_sched.workload.model.workload import Workload
from conflict_sched.workload.parsing.json_files import checked, read_json
from conflict_sched.workload.parsing.tables import SourceTable
from conflict_sched.workload.settings import WorkloadSettings

_RESOURCES = ("cpu", "memory")
_GIB = 2**30


class _Entry(BaseModel):
    """`read_json` gives keys in lower case."""

    model_config = ConfigDict(
        allow_inf_nan=False, str_strip_whitespace=True, coerce_numbers_to_str=True
    )


class _Task(_Entry):
    id: str
    parents: list[str] = []
    children: list[str] = []


class _Run(_Entry):
    id: str
    runtimeinseconds: float | None = Field(None, ge=0)
    corecount: float = Field(1, ge=0)
    memoryinbytes: float = Field(0, ge=0)


class _Specification(_Entry):
    tasks: list[_Task]


class _Execution(_Entry):
    tasks: list[_Run]


class _Workflow(_Entry):
    specification: _Specification
    execution: _Execution


class _Instance(_Entry):
    workflow: _Workflow


def read(path: Path, settings: WorkloadSettings) -> Workload:
    files = sorted([*path.glob("[!.]*.json"), *path.glob("[!.]*.json.gz")]) or [path]
    if files[0].is_dir():
        raise InputError(f"{path} has no .json file.")
    tables, broken, left_out = [], [], Counter[str]()
    for file in files:
        workflow = _read_file(file)
        try:
            tables.append(_jobs(workflow, file, is_alone=not path.is_dir()))
        except InputError as error:
            if len(files) == 1:
                raise
            broken.append(str(error))
            left_out["its workflow is broken"] += len(workflow.specification.tasks)
    if not tables:
        raise InputError(f"Every workflow in {path} is broken. {broken[0]}")
    jobs = pd.concat(tables, ignore_index=True)
    workload = checked_jobs(SourceTable(jobs, str(path)), _RESOURCES, ties_as_listed=True)
    rows = {"tasks": account(len(jobs) + left_out.total(), len(jobs), left_out)}
    notes = {"workflows left out": len(broken), "the first of them": "".join(broken[:1])}
    return replace(workload, name=f"wfformat ({path.name})", report={"rows": rows, "notes": notes})


def _read_file(file: Path) -> _Workflow:
    document = read_json(file)
    if isinstance(workflow := document.get("workflow"), dict) and "specification" not in workflow:
        raise InputError(
            f"{file} has no workflow.specification, so it is older than WfFormat 1.5. "
            "Convert it with WfCommons' migration tool."
        )
    return checked(_Instance, document, file).workflow


def _jobs(workflow: _Workflow, file: Path, is_alone: bool) -> pd.DataFrame:
    """Ids repeat from file to file, so those of a folder begin with their file's name."""
    name = file.name.removesuffix(".gz").removesuffix(".json")
    prefix = "" if is_alone else f"{name}/"
    tasks, runs = workflow.specification.tasks, {run.id: run for run in workflow.execution.tasks}
    parents = {task.id: list(task.parents) for task in tasks}
    for task in tasks:
        if task.id not in runs or runs[task.id].runtimeinseconds is None:
            raise InputError(f"{file}: the task {task.id!r} has no runtimeInSeconds.")
        for child in task.children:
            if child not in parents:
                raise InputError(f"{file}: {task.id!r} has the child {child!r}, which is no task.")
            parents[child].append(task.id)
    rows = [
        (prefix + run.id, run.runtimeinseconds, run.corecount or 1, run.memoryinbytes / _GIB)
        for run in (runs[task.id] for task in tasks)
    ]
    jobs = pd.DataFrame(rows, np.arange(len(rows)) + 1, ["job_id", "duration", *_RESOURCES])
    joined = [";".join(prefix + parent for parent in parents[task.id]) for task in tasks]
    jobs = jobs.assign(submit_time=0.0, tasks=1, parents=joined, workflow=name)
    return checked_jobs(SourceTable(jobs, str(file)), _RESOURCES, ties_as_listed=True).jobs
