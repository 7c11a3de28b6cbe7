"""Fixes each container's price as it starts, and adds up each job's charge."""

from typing import Any

import numpy as np

from conflict_sched.commit.price import overlap, rise
from conflict_sched.compiled.kernels import entry, hook, kernel
from conflict_sched.compiled.state import Floats, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.errors import InputError
from conflict_sched.result.record import Tables
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.setup import Draft, Setup
from conflict_sched.simulation.state import NONE, Run, listen


class _Rates(Table):
    """A row for each row of `Work.containers`."""

    rate: Floats


class _Meter(State):
    run: Run
    rates: _Rates
    held: Ints  # of each resource. Unlike the cell's, it rises one container at a time


def extend(draft: Draft) -> Extension | None:
    if draft.scenario.commit.price == "none":
        return None
    if "charge" in draft.workload.jobs:
        raise InputError("commit.price adds a column named charge. Rename the workload's.")
    return _Prices()


class _Prices(Extension):
    def install(self, run: Run, setup: Setup) -> None:
        self._meter = meter = _Meter(run=run, rates=_Rates(), held=np.zeros(len(setup.scale)))
        run.board.capacity[:], run.board.opened = np.maximum(run.bare.total, 1), run.now
        started, released = hook(_started, meter), hook(_released, meter)
        listen(run, started=started, released=released, closed=hook(_add_up, meter))

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        entry(_add_up_all)(self._meter)
        tables["jobs"] = tables["jobs"].assign(charge=run.charge)


def _started(meter: _Meter, job: int, machine: int) -> int:
    capacity, shape, rate = meter.run.board.capacity, meter.run.progress.shape[job], 0.0
    for resource in range(shape.size):
        rate += rise(
            meter.held[resource] / capacity[resource], shape[resource] / capacity[resource]
        )
        meter.held[resource] += shape[resource]
    row = append(meter.rates, 1)
    meter.rates.rate[row] = rate
    return 0


def _released(meter: _Meter, job: int, machine: int) -> int:
    for resource in range(meter.held.size):
        meter.held[resource] -= meter.run.progress.shape[job, resource]
    return 0


@kernel
def _add_up(meter: _Meter, job: int) -> int:
    run, blocks = meter.run, meter.run.work.blocks
    block, run.charge[job] = run.work.first_block[job], 0.0
    while block != NONE:
        start = blocks.start[block]
        for row in range(blocks.first[block], blocks.first[block] + blocks.size[block]):
            seconds = overlap(run.work.containers.end[row] - start, start - run.board.opened)
            run.charge[job] += meter.rates.rate[row] * seconds
        block = blocks.following[block]
    return 0


def _add_up_all(meter: _Meter) -> None:
    """Again, since a job that was given up may have lost containers after its end."""
    for job in range(meter.run.charge.size):
        _add_up(meter, job)
