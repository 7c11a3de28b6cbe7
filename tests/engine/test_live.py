"""The live engine with threads in place of Ray. `test_engines_on_ray` has the real thing."""

import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import conflict_sched
from conflict_sched.engine.live import cell as live_cell
from conflict_sched.engine.replay import replay
from conflict_sched.engine.result import Result
from conflict_sched.errors import InputError
from conflict_sched.result.record import Tables
from tests.engine.test_actors import FAMILIES, RULES, dying
from tests.in_process import SMALL, Reference, assert_same, crowded, run_in_process
from tests.schedulers.test_own_preemption import by_priority
from tests.simulation import cells

LIVE = SMALL | {"run.engine": "live", "live.speed": 1000.0}
UNREPLAYED = ("wall_seconds", "scheduler_restarts", "scheduler_resets")


@pytest.fixture(scope="module")
def raced():
    return run_in_process(None, LIVE, workload=crowded())


def test_schedulers_collide_and_all_work_is_done(raced):
    assert raced.summary["conflicts"] > 0
    assert raced.summary["unfinished_jobs"] == 0
    assert raced.audit() == []


def test_a_decision_takes_at_least_its_time(raced):
    attempts = raced.attempts
    over = attempts.eval("decided_time - start_time - 0.5 - 0.125 * requested")
    assert over.min() > 0
    assert raced.summary["mean_decision_overrun"] == pytest.approx(over.mean())


def test_the_log_has_every_attempt_in_order_of_arrival(raced):
    log = raced.tables["commits"]
    assert (np.diff(log["time"]) > 0).all()
    assert log.sort_values("attempt")["time"].tolist() == raced.attempts["decided_time"].tolist()


def test_a_saved_run_replays(raced, tmp_path):
    raced.save(tmp_path / "run")
    assert Result.load(tmp_path / "run").audit() == []
    assert_same(replay(tmp_path / "run", workload=crowded()), raced, UNREPLAYED)


@settings(max_examples=15)
@given(st.fixed_dictionaries(RULES))
def test_any_rules_pass_the_audit_and_replay(rules):
    workload = crowded(25, rules["seed"])
    result = run_in_process(None, LIVE | rules | {"live.speed": 5000.0}, workload=workload)
    assert result.audit() == []
    assert_same(replay(result, workload=workload), result, UNREPLAYED)


@pytest.mark.parametrize("example", FAMILIES)
def test_policy_families_pass_the_audit_and_replay(example, tmp_path):
    # Pods have deadlines of seconds, and the other examples decisions of as long.
    speed = 50.0 if example.stem.startswith("pods") else 1000.0
    result = run_in_process(example, {"run.engine": "live", "live.speed": speed})
    # On a slow machine every deadline may pass, so no count of finished jobs is certain.
    assert len(result.tables["commits"]) > 0
    result.save(tmp_path / "run")
    assert result.audit() == []
    assert_same(replay(tmp_path / "run"), result, UNREPLAYED)


def test_the_jobs_of_a_scheduler_that_restarts_go_on():
    result = run_in_process(None, LIVE, workload=crowded(), remote=dying(9))
    assert (result.summary["scheduler_restarts"], result.summary["unfinished_jobs"]) == (1, 0)
    assert result.audit() == []
    assert_same(replay(result, workload=crowded()), result, UNREPLAYED)


def one_job(duration, tasks=1):
    job = {"job_id": 0, "submit_time": 0, "tasks": tasks, "duration": duration, "cpu": 1}
    return conflict_sched.workload.from_pandas(pd.DataFrame([job | {"memory": 1}]))


def test_idle_time_is_skipped_unless_asked_for():
    year = run_in_process(None, LIVE, workload=one_job(3e7))
    assert year.jobs["finish_time"].item() == year.jobs["start_time"].item() + 3e7
    waited = run_in_process(None, LIVE | {"live.skip_idle": False}, workload=one_job(400.0))
    assert waited.summary["wall_seconds"] >= 0.4


def test_an_empty_workload_ends(tmp_path):
    nothing = crowded().take(np.zeros(0, int))
    result = run_in_process(None, LIVE | {"live.containers": "simulated"}, workload=nothing)
    result.save(tmp_path / "run")
    assert replay(tmp_path / "run", workload=nothing).summary["jobs"] == 0


def with_log(result, change):
    tables = dict(result.tables) | {"commits": change(result.tables["commits"].copy())}
    return Result(result.summary, result.scenario, Tables(**tables))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda log: log[:-1], "ends before the run does"),
        (lambda log: pd.concat([log[:1], log]), "not under way"),
        (lambda log: log.assign(machines=log["machines"] + 20), "no possible plan"),
        (lambda log: log.assign(time=log["time"] + 1e-9), "another placed_time"),
        (lambda log: log.assign(time=np.nan), "a time is missing"),
        (lambda log: log.drop(columns="machines"), "no machines column"),
    ],
)
def test_a_changed_log_is_noticed(raced, change, reason):
    changed = with_log(raced, change)
    with pytest.raises(InputError, match=reason):
        replay(changed, workload=crowded())
    assert changed.audit() != []


def test_replay_refuses_another_workload_and_another_engine(raced):
    with pytest.raises(InputError, match="give the same one"):
        replay(raced, workload=crowded(seed=1))
    with pytest.raises(InputError, match="Only a run of the live or"):
        replay(conflict_sched.run(None, SMALL, workload=crowded()))


def timers(wall_seconds, cancelled=None):
    cancelled = [] if cancelled is None else cancelled

    class Timers:
        def __init__(self, settings):
            pass

        def launch(self, task):
            returned = Reference()
            timer = threading.Timer(wall_seconds(task), returned.set_result, ["here"])
            timer.daemon = True
            timer.start()
            return returned

        def cancel(self, returned):
            cancelled.append(returned)

        def node_of(self, task, returned):
            return returned.result()

    return Timers


@pytest.mark.parametrize("tasks", ["split", "pull"])
@pytest.mark.parametrize("release", ["job", "container"])
def test_a_real_container_is_held_until_its_tasks_return(monkeypatch, tasks, release):
    # Some return early, and some late.
    late = timers(lambda task: task.duration / 1000 * (0.2, 1, 3)[task.number % 3])
    monkeypatch.setattr(live_cell, "Launcher", late)
    rules = {"jobs.tasks": tasks, "jobs.release": release, "jobs.patience": 2}
    rules |= {"schedulers.sizing": "cap:5", "live.containers": "sleep", "cluster.machines": 8}
    workload = crowded(30)
    result = run_in_process(None, LIVE | rules, workload=workload)
    ran, jobs = result.tables["container_tasks"], result.jobs.set_index("job_id")

    work = ran.groupby("job_id")["duration"].sum()
    assert work.tolist() == pytest.approx((jobs["tasks"] * jobs["duration"]).tolist())
    ends = [t.groupby(["job_id", "machine"])["end_time"].max() for t in (ran, result.containers)]
    assert (ends[0] <= ends[1]).all()
    assert (ran.groupby("job_id")["end_time"].max() <= jobs["finish_time"]).all()
    assert result.summary["mean_container_overrun"] > 0
    assert result.audit() == []
    assert_same(replay(result, workload=workload), result, UNREPLAYED)


def test_a_slow_container_does_not_hold_up_its_siblings_release(monkeypatch):
    monkeypatch.setattr(live_cell, "Launcher", timers(lambda task: 0.5 * (task.number == 0)))
    rules = {"live.containers": "sleep", "jobs.release": "container"}
    result = run_in_process(None, LIVE | rules, workload=one_job(10.0, tasks=2))
    ran, held = result.tables["container_tasks"], result.containers
    due = np.maximum(ran["end_time"], ran["start_time"] + 10)
    assert held["end_time"].tolist() == due.tolist()
    assert result.jobs["finish_time"].item() == due.max() > 500


def ranked():
    draw = np.random.default_rng(0)
    jobs = crowded(20, most_tasks=5).jobs.assign(priority=draw.integers(3, size=20))
    return conflict_sched.workload.from_pandas(jobs, priority="priority")


FAILING = {"failures.rate": 1000.0, "failures.downtime": 10.0}
EVICTING = {"commit.preempt": "kubernetes"}


@pytest.mark.parametrize(
    "rules",
    [
        FAILING,
        FAILING | {"jobs.tasks": "pull"},
        FAILING | {"jobs.release": "container", "jobs.patience": 1},
        EVICTING,
        EVICTING | FAILING | {"jobs.elastic": True},
        {"commit.preempt": by_priority, "jobs.tasks": "pull"},
        {"jobs.elastic": True},
        {"commit.architecture": "apollo", "jobs.patience": 1},
        FAILING | {"commit.architecture": "apollo"},
        EVICTING | FAILING | {"commit.architecture": "monolithic"},
        {"commit.architecture": "sparrow", "probes.delay": 0.0},
        FAILING | {"commit.architecture": "hawk", "probes.delay": 0.0},
        {"commit.architecture": "eagle", "probes.delay": 0.0},
    ],
    ids=lambda rules: "-".join(getattr(one, "__name__", str(one)) for one in rules.values()),
)
@pytest.mark.filterwarnings("ignore:.* has no effect")
def test_real_containers_do_all_the_work_under_any_rules(monkeypatch, tmp_path, rules):
    cancelled, workload = [], ranked()
    late = timers(lambda task: task.duration / 200 * (0.2, 1, 2)[task.number % 3], cancelled)
    monkeypatch.setattr(live_cell, "Launcher", late)
    real = {"live.containers": "sleep", "live.speed": 200.0, "cluster.machines": 4}
    result = run_in_process(None, LIVE | real | rules, workload=workload)
    ran, jobs = result.tables["container_tasks"], result.jobs.set_index("job_id")

    assert (jobs["status"] == "finished").all()
    assert ran["lost"].sum() == len(cancelled) <= result.summary.get("lost_containers", 0)
    whole = jobs.get("lost_containers", 0 * jobs["tasks"]) == 0
    work, needed = ran.groupby("job_id")["duration"].sum(), jobs["tasks"] * jobs["duration"]
    assert work[whole].tolist() == pytest.approx(needed[whole].tolist())
    assert (work >= needed - 1e-6).all()
    spans = ran.reset_index().merge(result.containers, on=["job_id", "machine"])
    inside = spans.query("start_time_y <= start_time_x and end_time_x <= end_time_y")
    assert set(inside["index"]) == set(ran.index)
    assert result.audit() == []
    result.save(tmp_path / "run")
    assert_same(replay(tmp_path / "run", workload=workload), result, UNREPLAYED)


@pytest.mark.parametrize("gang", [False, True])
@pytest.mark.parametrize("planned", [10, 900], ids=["overdue", "on time"])
def test_a_task_is_cancelled_with_its_machine_and_runs_again(monkeypatch, planned, gang):
    # The first tasks would outlast the test, and no event but the failure is left meanwhile.
    cancelled = []
    stuck = timers(lambda task: 3600 * (task.number <= gang), cancelled)
    monkeypatch.setattr(live_cell, "Launcher", stuck)
    jobs = [cells.job(0, [planned] * 2, gang=gang)]
    workload = cells.workload(jobs, [1, 1, 1], [(600, 0, False)])
    real = {"run.engine": "live", "live.speed": 200.0, "live.containers": "sleep"}
    result = run_in_process(None, cells.PLAIN | real | {"failures.trace": True}, workload=workload)
    ran = result.tables["container_tasks"]

    assert ran["lost"].tolist() == ([True, True, False, False] if gang else [True, False, False])
    assert ran["end_time"][ran["lost"]].tolist() == [600] * len(cancelled)
    assert result.summary["lost_work"] == pytest.approx((600 - ran["start_time"][0]) * (1 + gang))
    assert result.jobs["finish_time"].item() > 600 + planned
    assert result.audit() == []
    assert_same(replay(result, workload=workload), result, UNREPLAYED)


def test_replay_needs_none_of_the_policies_that_decided():
    own = {"schedulers.each.s1.sizing": lambda job, view: 2, "commit.preempt": lambda *_: []}
    result = run_in_process(None, LIVE | own | {"cluster.machines": 4}, workload=ranked())
    again = replay(result, workload=ranked())
    assert_same(again, result, UNREPLAYED)
    assert again.scenario == result.scenario


def test_the_monolithic_scheduler_places_on_the_live_cell():
    rules = FAILING | {"commit.architecture": "monolithic", "schedulers.job_time": 5.0}
    result = run_in_process(None, LIVE | rules, workload=ranked())
    assert result.summary["machine_failures"] > 0
    assert (result.summary["conflicts"], result.summary["unfinished_jobs"]) == (0, 0)
    assert result.attempts["snapshot_time"].equals(result.attempts["decided_time"])
    assert result.audit() == []
    assert_same(replay(result, workload=ranked()), result, UNREPLAYED)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"live.speed": 0}, "live.speed"),
        ({"live.containers": "docker"}, "simulated, sleep, or your own"),
        ({"live.containers": "nowhere:work"}, "Cannot load nowhere:work"),
        ({"live.containers": "sleep", "schedulers.placement": "pods-ahp"}, "pods placement"),
        ({"commit.architecture": "offers"}, "does not support the live engine"),
    ],
)
def test_bad_settings_are_refused_before_ray_starts(monkeypatch, overrides, message):
    monkeypatch.delattr("conflict_sched.engine.actors.driver.connect")
    with pytest.raises(InputError, match=message):
        conflict_sched.run(None, LIVE | overrides, workload=crowded())
