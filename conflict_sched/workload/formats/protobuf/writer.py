"""Workloads and the placements of a run, written as Disneyland's messages."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.protobuf import messages
from conflict_sched.workload.formats.protobuf.messages import TENANCY
from conflict_sched.workload.model.workload import Workload

_RESOURCES = {"CPU": "cpu", "RAMmb": "memory", "GPU": "gpu"}


def write_protobuf(workload: Workload, folder: str | Path, *, overwrite: bool = False) -> None:
    """Write jobs.pb, and workers.pb if the workload has machines.

    Messages hold no submission time, and durations are rounded up to whole seconds.

    Examples:
        >>> from conflict_sched import workload
        >>> import pandas as pd
        >>> job = dict(job_id=[1], submit_time=0, tasks=1, duration=60, cpu=2, memory=8)
        >>> workload.write_protobuf(workload.from_pandas(pd.DataFrame(job)), "messages")
    """
    jobs, machines = workload.jobs, workload.machines
    if (jobs["tasks"] > 1).any():
        job = jobs["job_id"][jobs["tasks"] > 1].iloc[0]
        raise InputError(f"Job {job} has several tasks, but a message describes one. Split it.")
    if workload.graph is not None:
        raise InputError("Messages hold no parents or workflows. Drop those columns.")
    if further := set(workload.resources) - set(_RESOURCES.values()):
        raise InputError(
            f"Messages hold cpu, memory and gpu, but not {', '.join(sorted(further))}."
        )
    # A column that was left out of the resources is not a request.
    jobs = jobs.drop(columns=[*{*_RESOURCES.values()} - {*workload.resources}], errors="ignore")
    volumes = list(_volumes(jobs, "job_id", "duration"))
    if "owner" in jobs:
        quotas = _quotas(workload.extras.get("quotas", pd.DataFrame()))
        for volume, owner in zip(volumes, jobs["owner"], strict=True):
            if owner or owner in quotas:
                volume["Owner"] = {"Name": owner, "Quota": quotas.get(owner)}
    files = {messages.JOBS_FILE: volumes}
    if machines is not None:
        files[messages.WORKERS_FILE] = list(_volumes(machines, "machine", "time_limit"))
    elif (stale := Path(folder, messages.WORKERS_FILE)).exists():
        raise InputError(f"{stale} would be read with these jobs, which have no machines. Move it.")
    kind = messages.message_class("ResourceVolume")
    contents = {Path(folder, n): messages.encode(kind(**v) for v in vs) for n, vs in files.items()}
    messages.write_files(contents, overwrite)


def write_decisions(result: Any, path: str | Path, *, overwrite: bool = False) -> None:
    """Write one Decision for each container of a run's result, in order of their start.

    Examples:
        >>> result = conflict_sched.run("matching")
        >>> conflict_sched.workload.write_decisions(result, "decisions.pb")  # doctest: +SKIP
    """
    containers = result.containers.sort_values("start_time", kind="stable")
    cores = containers["cpu"]
    if TENANCY in containers:
        whole = containers["machine"].map(result.machines.set_index("machine")["cpu"])
        cores = cores.mask(containers[TENANCY] == 1, whole.astype(float))
    fields = {
        "JobIdx": _whole(containers["job_id"], 64),
        "WorkerIdx": _whole(containers["machine"], 64),
        "CoresNum": _whole(cores, 32),
    }
    kind = messages.message_class("Decision")
    content = messages.encode(kind(**decision) for decision in _rows(fields))
    messages.write_files({Path(path): content}, overwrite)


def _volumes(table: pd.DataFrame, name: str, seconds: str) -> Iterator[dict[str, Any]]:
    fields = {"Id": _whole(table[name], 64)}
    fields |= {field: _whole(table[key], 32) for field, key in _RESOURCES.items() if key in table}
    if seconds in table:
        fields["TimePeriod"] = _whole(np.ceil(table[seconds]), 64)
    if "param" in table:
        fields["Param"] = _whole(table["param"], 64)
    return _rows(fields)


def _rows(fields: dict[str, list[int]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True))


def _whole(column: pd.Series, bits: int) -> list[int]:
    numbers = []
    for value in column.tolist():
        whole = value.isdecimal() if isinstance(value, str) else value == int(value)
        if not (whole and 0 <= int(value) < 2**bits):
            raise InputError(
                f"A message cannot hold the {column.name} {value!r}. "
                f"Make it a whole number from 0, of at most {bits} bits."
            )
        numbers.append(int(value))
    return numbers


def _quotas(table: pd.DataFrame) -> dict[str, dict[str, float]]:
    fields = {"ProjectRatio": "job_share", **messages.QUOTA_FIELDS}
    return {
        row["owner"]: {field: row[key] for field, key in fields.items() if pd.notna(row[key])}
        for row in table.to_dict("records")
    }
