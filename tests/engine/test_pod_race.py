"""The kubernetes engine's rules, on a scripted cluster. `tests/testbed` has real servers."""

import heapq
import itertools
import math
import os
import random
from functools import partial

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched.engine.actors.cell import CellActor
from conflict_sched.engine.kubernetes.nodes import on_machines
from conflict_sched.engine.kubernetes.race import Event, PodRace
from conflict_sched.engine.live.race import World
from conflict_sched.engine.running import inputs
from conflict_sched.errors import InputError
from conflict_sched.result.record import Tables
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.schedulers.decision import decision_time
from conflict_sched.simulation.assembly import set_up
from tests.in_process import assert_same, crowded, nearby
from tests.simulation import cells
from tests.simulation.drawn import books, draw_scenario

ENGINE = {"run.engine": "kubernetes", "live.speed": 1e6}
CASES = int(os.environ.get("DRAWN_CASES", 150)) // 6


class Scripted(CellActor):
    """`fate(claim)` lists what befalls a pod, as (seconds after its commit, kind of event)."""

    def __init__(self, fate, events):
        self._fate, self._script, self._order, self._now = fate, [], itertools.count(), -math.inf
        self._events, self._released = events, set()

    def install(self):
        world = World(self._ask, self._ask_and_wait, None, None)
        self.race = PodRace(self.simulation, world, self._bind, self._released.add)
        for event in self._events:
            self._at(event.time, lambda now, event=event: self.race.hear(event._replace(time=now)))

    def finished(self):
        while (upcoming := self.race.advance(self._now)) < math.inf or self._script:
            if not self._script or upcoming <= self._script[0][0]:
                self._now = upcoming
                continue
            time, _, receive = heapq.heappop(self._script)
            self._now = max(time, math.nextafter(self._now, math.inf))
            self.race.advance(self._now)
            receive(self._now)
        record = self.simulation.result()
        self.race.report(record)
        return conflict_sched.Result(**vars(record))

    def _at(self, time, receive):
        heapq.heappush(self._script, (time, next(self._order), receive))

    def _ask_and_wait(self, scheduler):
        self.links[scheduler].ask()
        assert self.links[scheduler].collect()

    def _ask(self, scheduler):
        self._ask_and_wait(scheduler)
        one = self.simulation.decision(scheduler)
        seconds = decision_time(one.jobs, one.job, one.wanted)
        self._at(one.now + seconds, partial(self.race.submit, scheduler))

    def _bind(self, claim):
        run = self.simulation.run
        for delay, kind in [(0, "bound"), *self._fate(claim)]:
            self._at(run.now + delay, partial(self._tell, kind, claim))

    def _tell(self, kind, claim, now):
        if claim not in self._released:
            machine = self.simulation.run.claims.machine.item(claim)
            self.race.hear(Event(now, kind, machine, claim, f"pod-{claim}"))


def scripted(settings, workload, fate, events=()):
    scenario, jobs = inputs(load_scenario(settings, ENGINE), workload)
    setup, _ = set_up(*on_machines(scenario, jobs, jobs.machines.assign(pods=110.0)))
    if setup.has_devices:
        pytest.skip("the engine refuses shares of GPUs")
    cell = Scripted(fate, events(setup) if callable(events) else events)
    cell.prepare(setup.scenario, setup.workload, nearby(setup, False))
    result = cell.finished()
    assert result.audit() == []
    assert_same(conflict_sched.replay(result, workload=workload), result)
    return result


def worked(jobs, machines, fate, events=(), **changes):
    return scripted(cells.PLAIN | changes, cells.workload(jobs, machines), fate, events)


def after(seconds):
    return lambda _: [(seconds, "running")]


def taken(time, machine, cpu):
    return Event(time, "background", machine, amounts=(cpu, 0.0, 0.0))


def test_tasks_begin_when_their_pod_runs():
    result = worked([cells.job(0, [2, 3, 0])], [1], after(100))
    (pod,) = result.containers.itertuples()
    assert pod.running_time == pytest.approx(pod.start_time + 100)
    assert pod.end_time >= pod.running_time + 5
    assert result.summary["mean_start_lag"] == pytest.approx(100)


def test_a_pod_that_is_turned_away_is_a_conflict_and_has_done_no_task():
    def fate(claim):
        return [(50, "refused" if claim == 0 else "running")]

    changes = {"schedulers.sizing": "cap:1", "commit.retry_delay": 7.0}
    result = worked([cells.job(0, [2, 3])], [4], fate, **changes)
    first, second = result.attempts.itertuples()
    assert (first.claims, first.accepted, first.refused, second.refused) == (1, 1, 1, 0)
    assert second.start_time == pytest.approx(first.end_time + 50 + 7)
    assert result.jobs["finish_time"].item() == pytest.approx(second.end_time + 50 + 2 + 3)
    assert result.summary["conflicts_by_cause"]["kubelet"] == result.summary["conflicts"] == 1
    assert result.summary["lost_work"] == pytest.approx(0, abs=1e-9)


def test_a_deleted_pod_keeps_its_finished_tasks_and_is_no_conflict():
    def fate(claim):
        return [(10, "running"), *[(13, "lost")] * (claim == 0)]

    result = worked([cells.job(0, [2, 3])], [4], fate, **{"schedulers.sizing": "cap:1"})
    last = result.containers.iloc[-1]
    assert last["end_time"] - last["running_time"] == pytest.approx(3)
    assert (result.summary["lost_work"], result.summary["conflicts"]) == (pytest.approx(1), 0)


def test_a_job_waits_for_the_room_of_a_strangers_pod():
    jobs = [cells.job(0, [500], cpu=1), cells.job(0, [1], cpu=2)]
    result = worked(jobs, [4], after(0), [taken(-1, 0, 2.0), taken(40, 0, 1.0)])
    woken = result.attempts.query("job_id == 1 and accepted > 0")["start_time"].item()
    assert woken == pytest.approx(40)


def test_a_stranger_in_a_claims_room_has_it_once_that_is_given_back():
    def fate(claim):
        return [(10, "refused" if claim == 0 else "running")]

    events = [taken(5, 0, 4.0), taken(30, 0, 0.0)]
    result = worked([cells.job(0, [1], cpu=4)], [4], fate, events)
    assert len(result.containers) == 2
    assert result.containers["start_time"].iloc[1] > 30


def test_a_job_that_strangers_never_leave_room_for_ends():
    result = worked([cells.job(0, [1], cpu=4)], [4], after(0), [taken(-1, 0, 0.5)])
    assert result.jobs["status"].item() == "unschedulable"


def test_with_no_lag_and_no_fault_it_is_the_simulation():
    jobs = crowded(40).replace(machines=pd.DataFrame({"count": [20], "cpu": 4, "memory": 16}))
    # Times that never coincide, since the log puts simultaneous answers in an order of its own.
    jobs = jobs.replace(jobs=jobs.jobs.assign(submit_time=np.arange(40) * math.pi / 2))
    settings = {"schedulers.count": 3, "schedulers.sizing": "cap:4", "schedulers.job_time": 2**0.5}
    settings |= {"schedulers.placement": "first-fit"}
    real = scripted(settings, jobs, after(0.3))
    simulated = conflict_sched.run(settings | {"jobs.startup": 0.3}, workload=jobs)
    assert real.summary["conflicts"] == simulated.summary["conflicts"] > 0
    np.testing.assert_allclose(real.jobs["finish_time"], simulated.jobs["finish_time"], rtol=1e-9)


def test_a_calibrated_scenario_has_the_delays_and_the_mean_background(tmp_path):
    jobs = [cells.job(0, [10] * tasks, cpu=0.5) for tasks in (1, 2, 4)]
    times = {"schedulers.job_time": 1.0, "schedulers.container_time": 0.25, "jobs.startup": 2.0}
    real = worked(jobs, [8], after(3), [taken(-1, 0, 4.0), taken(5, 0, 0.0)], **times)
    file = conflict_sched.calibrate(real, tmp_path / "twin", workload=cells.workload(jobs, [8]))
    twin = conflict_sched.run(file)
    assert twin.scenario["schedulers"]["job_time"] == pytest.approx(1)
    assert twin.scenario["schedulers"]["container_time"] == pytest.approx(0.25)
    assert twin.scenario["jobs"]["startup"] == pytest.approx(2 + 3)
    assert twin.machines["cpu"].item() == pytest.approx(8 - 4 * 5 / real.summary["span"])
    np.testing.assert_allclose(twin.jobs["finish_time"], real.jobs["finish_time"])
    with pytest.raises(InputError, match="other jobs"):
        conflict_sched.calibrate(real, tmp_path / "other", workload=cells.workload(jobs[:1], [8]))
    real.scenario["kubernetes"]["rivals"] = {"s0": "default-scheduler"}
    with pytest.raises(InputError, match="cannot be calibrated"):
        conflict_sched.calibrate(real, tmp_path / "other")
    with pytest.raises(InputError, match="Only a run of the kubernetes engine"):
        conflict_sched.calibrate(twin, tmp_path / "other")


@pytest.mark.parametrize(
    ("table", "change", "fault"),
    [
        ("containers", lambda t: t.assign(pod_name="one"), "Stands for two"),
        ("containers", lambda t: t.assign(running_time=t["end_time"] - 1), "ran less than"),
        ("cluster_events", lambda t: t.assign(machine=t["machine"] + 1), "another node"),
        ("cluster_events", lambda t: t.replace({"bound": "refused"}), "turned away"),
    ],
)
def test_the_audit_finds_a_spoilt_table(table, change, fault):
    real = worked([cells.job(0, [5, 5])], [4], after(1))
    tables = Tables(**dict(real.tables) | {table: change(real.tables[table])})
    assert fault in " ".join(conflict_sched.Result(real.summary, real.scenario, tables).audit())


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log[:-1],
        lambda log: log.assign(container=10**9),
        lambda log: log.assign(machine=7),
        lambda log: log.assign(event="background"),
        lambda log: log.drop(columns="event"),
    ],
)
def test_replay_notices_a_changed_log(change):
    jobs = [cells.job(0, [5, 5])]
    real = worked(jobs, [4], after(1))
    tables = Tables(**dict(real.tables) | {"cluster_events": change(real.tables["cluster_events"])})
    with pytest.raises(InputError, match="does not fit this run"):
        changed = conflict_sched.Result(real.summary, real.scenario, tables)
        conflict_sched.replay(changed, workload=cells.workload(jobs, [4]))


def drawn_fate(draw, _):
    lag, roll = draw.choice([0.01, 0.3, 7]), draw.random()
    if roll < 0.1:
        return [(lag, draw.choice(["refused", "lost"]))]
    return [(lag, "running"), *[(lag + draw.choice([0.1, 2.2]), "lost")] * (roll > 0.9)]


def drawn_events(draw, setup):
    """All that is taken comes back."""
    events, resources = [], len(setup.workload.resources)
    for machine, capacity in enumerate(setup.capacity[:, :resources]):
        begin, length = draw.choice([-1, 0.7, 4.1]), draw.choice([0.2, 9.3, 90.4])
        if (roll := draw.random()) < 0.5:
            share = draw.choice([0.3, 0.5, 1])
            for time, amounts in ((begin, capacity * share // 1), (begin + length, capacity * 0)):
                events.append(Event(time, "background", machine, amounts=tuple(amounts)))
        if 0.4 < roll < 0.7:
            events += [Event(begin + 0.1, "down", machine), Event(begin + 20, "up", machine)]
    return events


@pytest.mark.parametrize("seed", range(CASES))
def test_drawn_scenarios_on_a_faulty_cluster_pass_the_audit_and_replay(seed):
    draw = random.Random(seed)
    architecture = draw.choice(["shared", "shared", "shared", "partitioned", "monolithic"])
    case = draw_scenario(f"cluster {seed}", architecture)
    simulated = ("failures.", "cluster.", "commit.lag", "commit.service_time", "pods.")
    settings = {
        key: value
        for key, value in case.settings.items()
        if not (key.startswith(simulated) or books(value) or value == "fgd")
    }
    for row in (*case.jobs, *case.machines):
        row |= {"gpu": math.ceil(row["gpu"])} if "gpu" in row else {}
    workload = cells.workload(case.jobs, case.machines)
    result = scripted(settings, workload, partial(drawn_fate, draw), partial(drawn_events, draw))
    reasons = result.jobs["status_reason"].dropna()
    assert not reasons.str.contains("lost 1,000").any() or "commit.preempt" in settings
