"""Fixes each container's price as it starts, and charges its job as it stops."""

from typing import Any

import numpy as np

from conflict_sched.commit.price import overlap, rise
from conflict_sched.compiled.kernels import hook
from conflict_sched.compiled.state import Floats, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.errors import InputError
from conflict_sched.result.record import Tables
from conflict_sched.simulation.core.notices import STARTED, STOPPED, observe
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.setup import Draft, Setup


class _Rates(Table):
    """A row for each claim."""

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
        meter = _Meter(run=run, rates=_Rates(), held=np.zeros(len(setup.scale)))
        run.board.capacity[:], run.board.opened = np.maximum(run.bare.total, 1), run.now
        observe(run, (STARTED, STOPPED), hook(_hear, meter))

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        tables["jobs"] = tables["jobs"].assign(charge=run.charge)


def _hear(meter: _Meter, kind: int, claim: int) -> int:
    run, rates, job = meter.run, meter.rates, meter.run.claims.job[claim]
    capacity = run.board.capacity
    shape = run.grants.shape[claim] if run.layer.books else run.progress.shape[job]
    if kind == STARTED:
        append(rates, run.claims.count - rates.count)
        rates.rate[claim] = 0.0
        for resource in range(shape.size):
            whole = capacity[resource]
            rates.rate[claim] += rise(meter.held[resource] / whole, shape[resource] / whole)
            meter.held[resource] += shape[resource]
    else:
        start = run.claims.start[claim]
        run.charge[job] += rates.rate[claim] * overlap(run.now - start, start - run.board.opened)
        for resource in range(shape.size):
            meter.held[resource] -= shape[resource]
    return 0
