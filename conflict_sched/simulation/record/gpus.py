"""What a run leaves behind of GPUs: each container's devices, and the fragments over time."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.cluster.devices import (
    GPU,
    MAX_DEVICES,
    add_to_devices,
    tightest,
    with_devices,
)
from conflict_sched.cluster.fragments import (
    Typical,
    fragment,
    learn_typical,
    list_shapes,
    none_typical,
)
from conflict_sched.cluster.units import amounts
from conflict_sched.compiled.kernels import entry
from conflict_sched.compiled.state import Floats, IntGrid, Ints, State
from conflict_sched.result.record import Tables
from conflict_sched.schedulers.placement.scoring.typical import typical_jobs
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.record.tables import started_rows
from conflict_sched.simulation.setup import Setup


class _Replay(State):
    """The containers start and end again, on the machines that have GPUs."""

    typical: Typical
    room: IntGrid  # each machine's CPU, and then its devices
    fragments: Floats  # of each machine
    chooses: bool  # the devices, since the run had no need to
    # For each container:
    machine: Ints
    cpu: Ints
    gpu: Ints
    devices: Ints
    # For each start and end, in order:
    container: Ints
    sign: Ints  # of the change in room
    fragment: Floats  # of the cell, after it. The first is from before any


def report_gpus(run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> Tables:
    """Returns the tables with those additions, which are built only when they are read."""
    gpu = setup.resources.index(GPU)
    capacity, device = setup.capacity[:, gpu], int(setup.scale[gpu])
    if not (0 < capacity.max() <= MAX_DEVICES and len(setup.shape)):
        return tables
    job, machine, start, end, shape = _containers(run, setup, tables)
    (rows,) = np.nonzero(capacity[machine] > 0)
    # At one instant ends come first, but a container that takes no time ends just after its start.
    is_instant = start[rows] == end[rows]
    container, sign = np.tile(rows, 2), np.repeat([-1, 1], len(rows))
    time = np.concatenate([start[rows], end[rows]])
    order = np.lexsort((container, np.concatenate([np.ones_like(is_instant), is_instant]), time))
    room = with_devices(setup.units(setup.capacity)[:, [0, gpu]], 1, device)
    jobs = typical_jobs(setup.scenario)
    jobs = setup.workload.jobs if jobs is None else jobs
    replay = _Replay(
        typical=none_typical(list_shapes(jobs, setup.machines, setup.resources, setup.scale)),
        room=np.delete(room, 1, axis=1),
        fragments=np.zeros(len(room)),
        chooses=not setup.has_devices,
        machine=machine,
        cpu=shape[:, 0],
        gpu=shape[:, gpu],
        devices=run.claims.devices[started_rows(run)] if setup.has_devices else np.zeros(len(job)),
        container=container[order],
        sign=sign[order],
        fragment=np.zeros(len(order) + 1),
    )
    entry(_replay)(replay)
    time, begin = time[order], float(run.jobs.submit[0]) + setup.scenario.workload.warmup
    edges = np.clip(np.concatenate([[begin], time, [np.inf]]), begin, begin + summary["span"])
    whole = capacity.sum() * summary["span"]
    summary["gpu_fragmentation"] = (
        float(np.diff(edges) @ replay.fragment / whole) if whole else None
    )
    series = {
        "time": time,
        "starts": replay.sign < 0,
        "allocated": (-replay.sign * replay.gpu[replay.container]).cumsum() / device,
        "fragment": replay.fragment[1:],
    }
    added = {
        "containers": partial(_with_devices, tables, replay.devices),
        "gpus": partial(_series, setup.workload.jobs["job_id"], job[replay.container], series),
    }
    return Tables(**{name: partial(tables.__getitem__, name) for name in tables} | added)


def _containers(run: Run, setup: Setup, tables: Tables) -> tuple[Any, ...]:
    """In the order of their table."""
    if setup.books:
        table = tables["containers"]
        job = pd.Index(setup.workload.jobs["job_id"]).get_indexer(table["job_id"])
        machine = pd.Index(setup.machines["machine"]).get_indexer(table["machine"])
        shape = setup.units(amounts(table, setup.resources))
        return job, machine, table["start_time"].to_numpy(), table["end_time"].to_numpy(), shape
    blocks, rows = run.blocks.columns(), started_rows(run)
    job, start, shape = (blocks[n].repeat(blocks["size"], 0) for n in ("job", "start", "shape"))
    return job, run.claims.machine[rows], start, run.claims.end[rows], shape


def _replay(replay: _Replay) -> None:
    typical, room, fragments, total = replay.typical, replay.room, replay.fragments, 0.0
    learn_typical(typical, typical.shapes.shape.size)
    device = typical.shapes.device
    for machine in range(fragments.size):
        fragments[machine] = fragment(typical, machine, room[machine, 0], room[machine, 1:])
        total += fragments[machine]
    replay.fragment[0] = total / typical.total / device
    for event in range(replay.sign.size):
        one, sign = replay.container[event], replay.sign[event]
        machine = replay.machine[one]
        free = room[machine, 1:]
        if replay.chooses and sign < 0:
            replay.devices[one] = tightest(free, replay.gpu[one], device)
        add_to_devices(free, replay.gpu[one], device, replay.devices[one], sign)
        room[machine, 0] += sign * replay.cpu[one]
        before, fragments[machine] = (
            fragments[machine],
            fragment(typical, machine, room[machine, 0], free),
        )
        total += fragments[machine] - before
        replay.fragment[event + 1] = max(total, 0.0) / typical.total / device


def _with_devices(tables: Tables, devices: Ints) -> pd.DataFrame:
    places, masks = pd.factorize(devices)
    names = ["|".join(str(n) for n in range(MAX_DEVICES) if mask >> n & 1) for mask in masks]
    return tables["containers"].assign(devices=pd.array(names, dtype="str").take(places))


def _series(ids: pd.Series, job: Ints, columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame({"job_id": ids.array.take(job)} | columns)
