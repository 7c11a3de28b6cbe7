"""Fragmentation, after Weng and others (2023): the free GPUs that a typical job could not use.

A shape is a job's CPU, GPUs and GPU models. A machine's fragment is the mean over the typical
shapes, by their containers, of the free GPUs that a shape could not use. That is all of them if it
wants no GPU or cannot run there, and otherwise the devices with too little left.
"""

import numpy as np
import pandas as pd

from conflict_sched.cluster.affinity import model_matches
from conflict_sched.cluster.devices import GPU, pieces
from conflict_sched.cluster.rows import distinct, numbers
from conflict_sched.cluster.units import to_units
from conflict_sched.compiled.heap import Heap, pop, push
from conflict_sched.compiled.kernels import kernel
from conflict_sched.compiled.state import FlagGrid, Floats, Ints, State

#: The commonest shapes are typical, until they cover this share of the containers.
COVERED = 0.95
#: Where hardly two jobs are alike, each score would otherwise go through them all.
MAX_TYPICAL = 256


class Shapes(State):
    """What some jobs ask for, leaving out memory. The largest shape is first."""

    device: int  # the units of one GPU
    suits: FlagGrid  # (lists of models, machines)
    # For each shape:
    cpu: Ints
    gpu: Ints
    models: Ints
    # For each job:
    shape: Ints
    tasks: Ints


class Typical(State):
    shapes: Shapes
    counted: int  # the first so many jobs
    containers: Floats  # of each shape, among those
    order: Heap  # scratch
    count: int
    total: float  # their containers
    # For each of the `count` typical shapes:
    weight: Floats  # its containers
    cpu: Ints
    devices: Ints
    piece: Ints  # of each device
    models: Ints


def list_shapes(
    jobs: pd.DataFrame, machines: pd.DataFrame, resources: tuple[str, ...], scale: Floats
) -> Shapes:
    """The first resource stands for CPU, unless that is the GPUs themselves."""
    device, asked = int(scale[resources.index(GPU)]), jobs[GPU].to_numpy()
    cpu = to_units(numbers(jobs, resources[0]) * (resources[0] != GPU), scale[0])
    texts, text = distinct(jobs, "gpu_models")
    suits, _ = model_matches(pd.DataFrame({"gpu_models": texts}), machines, required=False)
    gpu, rank = to_units(asked, float(device)), np.argsort(np.argsort(texts))
    shape = pd.DataFrame(-np.column_stack([cpu, gpu, rank[text]])).groupby([0, 1, 2]).ngroup()
    first = np.unique(shape, return_index=True)[1]
    return Shapes(
        device=device,
        suits=suits,
        cpu=cpu[first],
        gpu=gpu[first],
        models=text[first],
        shape=shape,
        tasks=jobs["tasks"],
    )


def none_typical(shapes: Shapes) -> Typical:
    columns = {name: np.zeros(MAX_TYPICAL) for name in ("weight", "cpu", "devices", "piece")}
    return Typical(
        shapes=shapes,
        containers=np.zeros(len(shapes.cpu)),
        order=Heap(room=len(shapes.cpu) + 1),
        models=np.zeros(MAX_TYPICAL),
        **columns,
    )


@kernel
def learn_typical(typical: Typical, jobs: int) -> None:
    """From the first so many jobs, which are no fewer than the last time."""
    shapes, containers, order = typical.shapes, typical.containers, typical.order
    for job in range(typical.counted, jobs):
        containers[shapes.shape[job]] += shapes.tasks[job]
    typical.counted, typical.count, typical.total, order.count, everything = jobs, 0, 0.0, 0, 0.0
    for shape in range(containers.size):
        if containers[shape] > 0:
            push(order, -containers[shape], shape, shape)
            everything += containers[shape]
    while typical.total < COVERED * everything and typical.count < MAX_TYPICAL:
        shape, row = pop(order), typical.count
        typical.weight[row], typical.cpu[row] = containers[shape], shapes.cpu[shape]
        typical.devices[row], typical.piece[row] = pieces(shapes.gpu[shape], shapes.device)
        typical.models[row] = shapes.models[shape]
        typical.count, typical.total = row + 1, typical.total + containers[shape]


@kernel
def fragment(typical: Typical, machine: int, cpu: int, free: Ints) -> float:
    """Of a machine with so much CPU and each device free, in units and times `Typical.total`.

    Whole weights keep the sum exact, so that machines which are equal have equal scores.
    """
    idle, total = 0, 0.0
    for left in free:
        idle += max(left, 0)
    for row in range(typical.count if idle > 0 else 0):
        piece, enough, usable = typical.piece[row], 0, 0
        if piece > 0 and typical.cpu[row] <= cpu:
            for left in free:
                enough += left >= piece
                usable += left * (left >= piece)
        runs = enough >= typical.devices[row] and typical.shapes.suits[typical.models[row], machine]
        total += typical.weight[row] * (idle - usable * runs)
    return total
