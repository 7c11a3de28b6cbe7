"""Machines that go down and come back."""

import math
from typing import Any

import pandas as pd

from conflict_sched.cluster.fit import DOWN
from conflict_sched.compiled.kernels import entry, hook, inline, kernel
from conflict_sched.compiled.random import Random, below, stream, uniform
from conflict_sched.compiled.state import Flags, Floats, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.errors import InputError
from conflict_sched.result.record import Tables
from conflict_sched.simulation.core.events import MACHINE, handle, schedule
from conflict_sched.simulation.core.eviction import switch_machine
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.record.tables import started_rows
from conflict_sched.simulation.setup import Draft, Setup

# An event's value is a machine that comes back, or this for the next in the list or at random.
_NEXT = -1


class _Changes(Table):
    time: Floats
    machine: Ints
    up: Flags


class _Failures(State):
    run: Run
    changes: _Changes  # as they have happened

    # Either the trace's events:
    time: Floats
    machine: Ints
    up: Flags
    due_back: Flags  # whether a later event brings the machine up
    done: int
    # or random ones:
    random: Random
    interval: float  # between failures anywhere, counting those that hit a machine that is down
    downtime: float


def extend(draft: Draft) -> Extension | None:
    return _MachineFailures() if draft.scenario.failures.enabled else None


class _MachineFailures(Extension):
    def install(self, run: Run, setup: Setup) -> None:
        settings = setup.scenario.failures
        self._state = _Failures(
            run=run,
            changes=_Changes(),
            random=stream(setup.scenario.seed, "failures"),
            interval=86_400 / (settings.rate * len(setup.machines)) if settings.rate else 0.0,
            downtime=settings.downtime,
            **(_from_trace(setup) if settings.trace else {}),
        )
        handle(run, MACHINE, hook(_change, self._state))
        entry(_schedule_next)(self._state)

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        changes = self._state.changes.columns()
        machines = setup.machines["machine"].array.take(changes["machine"])
        tables["machine_events"] = pd.DataFrame(changes | {"machine": machines})
        # Machines go on failing until the last event, which may be a retry that nothing needs.
        begin = tables["jobs"]["submit_time"].min() + setup.scenario.workload.warmup
        ends = (run.claims.end[started_rows(run)], run.attempts.columns()["end"])
        end = max(times.max(initial=-math.inf) for times in ends)
        within = (begin <= changes["time"]) & (changes["time"] <= end)
        summary["machine_failures"] = int((within & ~changes["up"]).sum())


def _from_trace(setup: Setup) -> dict[str, Any]:
    events, cluster = setup.workload.machine_events, setup.scenario.cluster
    if events is None:
        raise InputError("failures.trace: the workload has no machine events. Set failures.rate.")
    own = setup.workload.machines
    if cluster.alike or cluster.machines_file or own is None or (cluster.machines or 0) > len(own):
        raise InputError("failures.trace needs the workload's own machines, or a share of them.")
    events = events.assign(
        machine=pd.Index(setup.machines["machine"]).get_indexer(events["machine"])
    )
    events = events[events["machine"] >= 0]
    due_back = events["up"].iloc[::-1].groupby(events["machine"]).cummax().iloc[::-1]
    return {name: events[name] for name in ("time", "machine", "up")} | {"due_back": due_back}


@kernel
def _schedule_next(failures: _Failures) -> None:
    run = failures.run
    if failures.interval > 0:
        _schedule(run, run.now + _exponential(failures.random, failures.interval), _NEXT)
    elif failures.done < failures.time.size:
        _schedule(run, failures.time[failures.done], _NEXT)


@inline
def _schedule(run: Run, time: float, value: int) -> None:
    run.machine_events += 1
    schedule(run, time, MACHINE, 0, 0, value)


@inline
def _exponential(random: Random, mean: float) -> float:
    return -mean * math.log1p(-uniform(random))


def _change(failures: _Failures, value: int) -> int:
    run, cell = failures.run, failures.run.cell
    run.machine_events -= 1
    machine, up, due_back, downtime = value, True, True, 0.0
    if value == _NEXT:
        if failures.interval > 0:
            machine, up = below(failures.random, cell.free.shape[0]), False
            downtime = _exponential(failures.random, failures.downtime)
        else:
            row = failures.done
            machine, up, due_back = failures.machine[row], failures.up[row], failures.due_back[row]
            failures.done += 1
        _schedule_next(failures)
    if up != (cell.free[machine, 0] == DOWN):
        return 0
    if not up and failures.interval > 0:
        _schedule(run, run.now + downtime, machine)
    run.returns += -1 if up else due_back
    switch_machine(run, machine, up, not (up or due_back))
    row, changes = append(failures.changes, 1), failures.changes
    changes.time[row], changes.machine[row], changes.up[row] = run.now, machine, up
    return 0
