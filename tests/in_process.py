"""The Ray engines without Ray: the same cell, schedulers and messages, joined by plain calls."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pandas as pd

import conflict_sched
from conflict_sched import progress
from conflict_sched.engine.actors.cell import SteppedCell, unpack_record
from conflict_sched.engine.actors.driver import for_schedulers
from conflict_sched.engine.actors.scheduler import SchedulerActor
from conflict_sched.engine.live.cell import LiveCell
from conflict_sched.engine.running import prepare
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.simulation.assembly import set_up
from conflict_sched.workload.loading import apply_settings, load_workload


class Reference(Future):
    def future(self):
        return self


class Nearby:
    """Stands in for a `Remote`. On the wall clock its scheduler has a thread, so that they race."""

    def __init__(self, name, index, packed, threaded):
        self.name, self._index, self._packed = name, index, packed
        self._thread = ThreadPoolExecutor(1) if threaded else None
        self.restart()
        self.actor.prepare(packed)

    def restart(self):
        self.actor = SchedulerActor(self._index)

    def decide(self, number, request):
        return self._call(self.actor.decide, number, request)

    def recover(self, number, requests):
        return self._call(self.actor.recover, self._packed, number, requests)

    def wait(self, awaited):
        return awaited.result()

    def _call(self, method, *arguments):
        reference = Reference()

        def answer():
            try:
                reference.set_result(method(*arguments))
            except Exception as error:
                reference.set_exception(error)

        self._thread.submit(answer) if self._thread else answer()
        return reference


def nearby(setup, threaded, remote=Nearby):
    packed, shown = for_schedulers(setup), progress.enabled
    try:
        return [remote(name, index, packed, threaded) for index, name in enumerate(setup.names)]
    finally:
        progress.enabled = shown


def finished_cell(scenario=None, overrides=None, *, workload=None, remote=Nearby):
    checked = prepare(load_scenario(scenario, overrides))
    if workload is None:
        workload = load_workload(checked.workload, startup=checked.jobs.startup)
    else:
        workload = apply_settings(workload, checked.workload, startup=checked.jobs.startup)
    setup, live = set_up(checked, workload)[0], checked.run.engine == "live"
    cell = LiveCell() if live else SteppedCell()
    cell.prepare(checked, workload, nearby(setup, live, remote))
    while cell.take_turn() is not None:
        pass
    return cell


def run_in_process(scenario=None, overrides=None, **options):
    """As `conflict_sched.run` on the actors engine, or on the live one if the scenario names it."""
    record = unpack_record(finished_cell(scenario, overrides, **options).finish())
    return conflict_sched.Result(**vars(record))


def assert_same(result, expected, apart_from=()):
    assert {k: v for k, v in result.summary.items() if k not in apart_from} == {
        k: v for k, v in expected.summary.items() if k not in apart_from
    }
    assert set(result.tables) == set(expected.tables)
    for name, table in expected.tables.items():
        pd.testing.assert_frame_equal(result.tables[name], table, check_exact=True, obj=name)


def assert_engines_agree(scenario=None, overrides=None, *, workload=None):
    """Returns the result."""
    expected = conflict_sched.run(scenario, overrides, workload=workload)
    assert_same(run_in_process(scenario, overrides, workload=workload), expected)
    return expected


def crowded(jobs=120, seed=0, most_tasks=12, seconds=20.0):
    """Jobs that arrive within a minute, and need more at once than the `SMALL` cell has."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "job_id": np.arange(jobs),
            # In whole seconds, so that many events coincide.
            "submit_time": np.sort(random.integers(60, size=jobs)).astype(float),
            "tasks": random.integers(1, most_tasks + 1, jobs),
            "duration": np.ceil(random.exponential(seconds, jobs)),
            "cpu": random.choice([0.5, 1.0, 2.0], jobs),
            "memory": random.choice([1.0, 4.0], jobs),
        }
    )
    return conflict_sched.workload.from_pandas(table)


SMALL = {
    "cluster.machines": 20,
    "cluster.cpu": 4.0,
    "cluster.memory": 16.0,
    "schedulers.count": 4,
    "schedulers.sizing": "max",
    "schedulers.job_time": 0.5,
    "schedulers.container_time": 0.125,
}
