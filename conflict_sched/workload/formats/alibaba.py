"""Alibaba's GPU trace of 2023: a list of pods, and beside it a list of nodes.

Each pod is a job of one task. CPU is in cores, memory in GiB, and a GPU may be shared.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.workload.model.accounting import account, sift
from conflict_sched.workload.model.jobs import checked_jobs
from conflict_sched.workload.model.machines import checked_machines
from conflict_sched.workload.model.workload import Workload
from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.tables import SourceTable, read_table
from conflict_sched.workload.settings import WorkloadSettings

_REQUESTS = ("cpu_milli", "memory_mib", "num_gpu", "gpu_milli")
_TIMES = ("creation_time", "deletion_time", "scheduled_time")
_CAPACITIES = ("cpu_milli", "memory_mib", "gpu")
#: By quality of service. Best effort has 0, like any that is not listed.
_PRIORITIES = {"BURSTABLE": 1, "GUARANTEED": 2, "LS": 3}
_MILLI, _MIB_PER_GIB = 1000, 1024


def read(path: Path, settings: WorkloadSettings) -> Workload:
    pods = _find(path, "pod", "default") if path.is_dir() else path
    if pods is None:
        raise InputError(f"{path} has no openb_pod_list_*.csv. Name the list of pods itself.")
    workload = _read_pods(pods, required=settings.gpu_spec != "preferred")
    if (nodes := _find(pods.parent, "node", "all_node")) is None:
        return workload
    machines, rows = _read_nodes(nodes)
    workload.report["rows"]["nodes"] = rows
    workload.report["notes"]["nodes from"] = nodes.name
    return replace(workload, machines=machines)


def _find(folder: Path, kind: str, usual: str) -> Path | None:
    files = sorted(folder.glob(f"*{kind}_list*.csv*"))
    files = [file for file in files if f"_list_{usual}.csv" in file.name][:1] or files
    if len(files) > 1:
        names = ", ".join(file.name for file in files)
        raise InputError(f"{folder} has several lists of {kind}s, and needs one: {names}.")
    return files[0] if files else None


def _amounts(table: SourceTable, names: tuple[str, ...]) -> pd.DataFrame:
    amounts = pd.DataFrame(values.numbers(table, names), table.frame.index)
    for name in names:
        if name not in ("deletion_time", "scheduled_time"):
            table.refuse(amounts[name].isna(), name, "It must be a number.")
        values.check_amounts(table, name, amounts[name].to_numpy())
    return amounts


def _read_pods(path: Path, required: bool) -> Workload:
    words = ("name", "gpu_spec", "qos", "pod_phase")
    table = read_table(path, ("name", *_REQUESTS, *_TIMES), numbers=(*_REQUESTS, *_TIMES))
    pods = _amounts(table, (*_REQUESTS, *_TIMES))
    end = pods[list(_TIMES)].max(axis=None)
    deleted = pods["deletion_time"].fillna(end)
    table.refuse(deleted < pods["scheduled_time"], "deletion_time", "It is before scheduled_time.")
    shared = pods["num_gpu"] == 1
    table.refuse(shared & (pods["gpu_milli"] > _MILLI), "gpu_milli", "One GPU has 1000.")
    table.refuse(pods["num_gpu"] % 1 > 0, "num_gpu", "It must be a whole number.")
    text = {name: values.text(table.frame.get(name, deleted * np.nan)) for name in words}
    jobs = pd.DataFrame(
        {
            "job_id": values.identifiers(table, "name"),
            "submit_time": pods["creation_time"],
            "tasks": 1,
            "duration": deleted - pods["scheduled_time"],
            "cpu": pods["cpu_milli"] / _MILLI,
            "memory": pods["memory_mib"] / _MIB_PER_GIB,
            "gpu": pods["num_gpu"].mask(shared, pods["gpu_milli"] / _MILLI),
            "job_class": np.where(text["qos"].str.upper() == "LS", "service", "batch"),
            "gpu_models": values.models(text["gpu_spec"]),
            "recorded_start": pods["scheduled_time"].clip(lower=pods["creation_time"]),
        }
    )
    jobs["labels"] = ""
    if "qos" in table.frame:
        jobs["priority"] = text["qos"].str.upper().map(_PRIORITIES).fillna(0).astype(int)
    jobs["gpu_required"] = jobs["gpu_models"].ne("") & required
    kept, rows = sift(len(jobs), {"pod never scheduled": pods["scheduled_time"].isna()})
    workload = checked_jobs(SourceTable(jobs[kept], str(path)), ("cpu", "memory", "gpu"))
    notes = {"tasks cut at the end of the files": int((deleted[kept] == end).sum())}
    name = f"alibaba-gpu-2023 ({path.name})"
    return replace(workload, name=name, report={"rows": {"pods": rows}, "notes": notes})


def _read_nodes(path: Path) -> tuple[pd.DataFrame, dict]:
    table = read_table(path, ("sn", *_CAPACITIES, "model"), numbers=_CAPACITIES)
    nodes = _amounts(table, _CAPACITIES)
    machines = pd.DataFrame(
        {
            "machine": values.identifiers(table, "sn"),
            "cpu": nodes["cpu_milli"] / _MILLI,
            "memory": nodes["memory_mib"] / _MIB_PER_GIB,
            "gpu": nodes["gpu"],
            "gpu_model": table.frame["model"],
        }
    )
    return checked_machines(SourceTable(machines, str(path))), account(len(nodes), len(nodes), {})
