"""The `protobuf` format: a folder of Disneyland's ResourceVolume messages, for jobs and workers."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.protobuf.messages import (
    JOBS_FILE,
    QUOTA_FIELDS,
    WORKERS_FILE,
    read_messages,
)
from conflict_sched.workload.model.accounting import account
from conflict_sched.workload.model.jobs import checked_jobs
from conflict_sched.workload.model.machines import checked_machines
from conflict_sched.workload.model.workload import Workload
from conflict_sched.workload.parsing.tables import SourceTable
from conflict_sched.workload.settings import WorkloadSettings


def read(path: Path, settings: WorkloadSettings) -> Workload:
    if not path.is_dir():
        raise InputError(f"{path} must be the folder that holds {JOBS_FILE} and {WORKERS_FILE}.")
    jobs, quotas = _volumes(path / JOBS_FILE)
    resources = ["cpu", "memory", "gpu"] if jobs["gpu"].any() else ["cpu", "memory"]
    workload = _workload(jobs, resources, path / JOBS_FILE)
    rows, machines = {"jobs": account(len(jobs), len(jobs), {})}, None
    if (path / WORKERS_FILE).exists():
        workers, _ = _volumes(path / WORKERS_FILE)
        workers = workers.rename(columns={"id": "machine", "seconds": "time_limit"})
        further = [name for name in ("gpu", "time_limit") if workers[name].any()]
        columns = list(dict.fromkeys(["machine", *resources, *further]))
        machines = checked_machines(SourceTable(workers[columns], str(path / WORKERS_FILE)))
        rows["machines"] = account(len(workers), len(workers), {})
    return replace(
        workload,
        machines=machines,
        extras={"quotas": _quota_table(quotas, path / JOBS_FILE)} if quotas else {},
        name=path.name,
        report={"rows": rows, **workload.report},
    )


def read_decisions(path: str | Path) -> pd.DataFrame:
    """A file of Decision messages, as a table of `job_id`, `machine` and `cores`.

    Examples:
        >>> table = conflict_sched.workload.read_decisions("decisions.pb")  # doctest: +SKIP
    """
    rows = [(d.JobIdx, d.WorkerIdx, d.CoresNum) for d in read_messages(Path(path), "Decision")]
    return pd.DataFrame(rows, columns=["job_id", "machine", "cores"])


def _volumes(path: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    rows: list[tuple[Any, ...]] = []
    quotas: dict[str, Any] = {}
    for one in read_messages(path, "ResourceVolume"):
        owner = one.Owner.Name.strip()
        rows.append((str(one.Id), one.CPU, one.RAMmb, one.GPU, one.TimePeriod, one.Param, owner))
        quota = one.Owner.Quota
        if one.Owner.HasField("Quota") and quotas.setdefault(owner, quota) != quota:
            raise InputError(
                f"{path}, message {len(rows)} gives {owner!r} another Quota than an earlier one "
                "does. An owner has one."
            )
    numbers = ["cpu", "memory", "gpu", "seconds", "param"]
    frame = pd.DataFrame(rows, range(1, len(rows) + 1), ["id", *numbers, "owner"])
    return frame.astype(dict.fromkeys(numbers, float) | {"id": "str", "owner": "str"}), quotas


def _workload(volumes: pd.DataFrame, resources: list[str], path: Path) -> Workload:
    # A moldable job gives only its Param, which is its time on one core.
    moldable = (volumes["seconds"] == 0) & (volumes["param"] > 0)
    cpu = volumes["cpu"].mask(moldable, volumes["cpu"].clip(lower=1))
    jobs = volumes.assign(
        job_id=volumes["id"],
        submit_time=0.0,
        tasks=1,
        cpu=cpu,
        duration=volumes["seconds"].mask(moldable, volumes["param"] / cpu),
    )
    further = [name for name in ("owner", "param") if volumes[name].astype(bool).any()]
    columns = ["job_id", "submit_time", "tasks", "duration", *resources, *further]
    workload = checked_jobs(SourceTable(jobs[columns], str(path)), resources)
    # Other formats order simultaneous jobs by id. Here the file's order is the queue's.
    ids = pd.Index(workload.jobs["job_id"].astype("str"))
    return workload.take(ids.get_indexer(jobs["job_id"]))


def _quota_table(quotas: dict[str, Any], path: Path) -> pd.DataFrame:
    rows = []
    for owner, quotum in quotas.items():
        chosen = quotum.WhichOneof("Q")
        row = {"owner": owner, "barred": chosen is None}
        for field in ("ProjectRatio", chosen) if chosen else ("ProjectRatio",):
            # The shortest decimal of a 32-bit float is what was meant: 0.7, not 0.699999988.
            value = float(str(np.float32(getattr(quotum, field))))
            if not value >= 0:
                raise InputError(f"{path}: {owner!r} has {field} {value}. It must be 0 or more.")
            row[QUOTA_FIELDS.get(field, "job_share")] = value
        rows.append(row)
    return pd.DataFrame(rows, columns=["owner", "job_share", *QUOTA_FIELDS.values(), "barred"])
