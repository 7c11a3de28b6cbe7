"""Defaults that depend on other keys or on the workload, by every way of starting a run."""

import warnings
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import conflict_sched
from conflict_sched import InputError, Result
from conflict_sched.cli import app
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.workload import from_pandas

EXAMPLES = Path(__file__).parents[2] / "traces" / "examples"
CELL = {"cluster.machines": 1, "cluster.cpu": 4, "cluster.memory": 16, "schedulers.sizing": "max"}
QUEUE, COUNT = "schedulers.queue", "schedulers.count"
#: The head needs the whole machine from 1 s on. Each later job would fit beside the first.
BLOCKED = pd.DataFrame(
    [("first", 0, 3, 100), ("head", 1, 4, 10), *((f"n{n}", 2 + 9 * n, 1, 200) for n in range(10))],
    columns=["job_id", "submit_time", "tasks", "duration"],
).assign(cpu=1, memory=1, gang=True)


@pytest.fixture
def blocked(tmp_path):
    BLOCKED.to_csv(tmp_path / "jobs.csv", index=False)
    return CELL | {"workload.format": "jobs", "workload.path": tmp_path / "jobs.csv"}


def passed_the_head(result):
    starts = result.jobs.set_index("job_id")["start_time"]
    return int((starts < starts["head"]).sum()) - 1


@pytest.mark.parametrize("queue", ["fcfs", "easy"])
def test_nothing_passes_the_head_of_a_blocking_queue(blocked, queue):
    result = conflict_sched.run(blocked, {QUEUE: queue})
    assert passed_the_head(result) == 0
    assert result.scenario["schedulers"]["count"] == 1
    assert conflict_sched.run(result.scenario).containers.equals(result.containers)


@pytest.mark.parametrize("keys", [{COUNT: 8}, {"schedulers.each.s3.job_time": 0.2}])
def test_the_user_may_still_have_rivals(blocked, keys):
    result = conflict_sched.run(blocked, {QUEUE: "fcfs"} | keys)
    assert len(result.summary["schedulers"]) == result.scenario["schedulers"]["count"] == 8
    assert passed_the_head(result) > 0


def test_the_workload_may_name_rivals():
    workload = from_pandas(BLOCKED.assign(scheduler=["a", "b", "c"] * 4))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*count is ignored")
        result = conflict_sched.run(CELL, {QUEUE: "fcfs"}, workload=workload)
        again = conflict_sched.run(result.scenario, workload=workload)
    assert list(result.summary["schedulers"]) == ["a", "b", "c"]
    assert result.scenario["schedulers"]["count"] == 3
    assert again.containers.equals(result.containers)


def test_the_count_follows_an_override_of_the_queue_unless_it_was_set():
    def count(source, queue):
        return load_scenario(load_scenario(source), {QUEUE: queue}).schedulers.count

    assert (count({}, "easy"), count({QUEUE: "easy"}, "shortest")) == (1, 8)
    assert (count({COUNT: 8}, "easy"), count({QUEUE: "easy", COUNT: 1}, "ready")) == (8, 1)
    assert count(load_scenario().resolved(), "easy") == 8


def test_the_fingerprint_has_the_count_that_is_run():
    unset, one, eight = (load_scenario({QUEUE: "fcfs", COUNT: n}) for n in (None, 1, 8))
    assert unset.fingerprint() == one.fingerprint() != eight.fingerprint()


@pytest.mark.parametrize("experiment", [conflict_sched.sweep, conflict_sched.compare])
@pytest.mark.parametrize("base", ["ready", "easy"])
@pytest.mark.parametrize(
    ("queues", "counts", "stored"),
    [(["ready", "fcfs"], [8, 1], None), (["fcfs", "easy"], [1, 1], 1)],
)
def test_each_arm_has_its_own_count_and_the_stored_scenario_repeats_it(
    blocked, experiment, base, queues, counts, stored
):
    options = {"vary": {QUEUE: queues}, "seeds": 1, "workers": 1, "metrics": {"n": count_of}}
    done = experiment(blocked | {QUEUE: base}, **options)
    assert done.results["n"].tolist() == counts
    assert done.scenario["schedulers"].get("count") == stored
    assert experiment(done.scenario, **options).results["n"].tolist() == counts


def count_of(result):
    return len(result.summary["schedulers"])


def test_a_league_has_one_scheduler_for_policies_and_rules(blocked):
    options = {"seeds": 1, "workers": 1, "metrics": {"n": count_of}, "overrides": {QUEUE: "fcfs"}}
    table = conflict_sched.league("max", {"blocked": blocked}, **options).table
    assert table[["n", "rule_n"]].to_numpy().tolist() == [[1, 1]]


def test_a_games_own_tables_add_no_schedulers(blocked):
    scenario = blocked | {QUEUE: "fcfs"}
    game = conflict_sched.empirical_game(
        scenario, ["min", "max"], seeds=1, fresh_seeds=5, workers=1
    )
    alone = conflict_sched.run(scenario, {COUNT: 1}).summary["mean_response_time"]
    assert set(game.runs["scheduler"]) == {"s0"}
    assert game.optimum.mean_response_time.mean == pytest.approx(alone)


def test_an_environments_own_tables_add_no_schedulers(blocked):
    pytest.importorskip("pettingzoo")
    env = conflict_sched.environment(blocked, {QUEUE: "fcfs"})
    env.reset(seed=0)
    for agent in env.agent_iter():
        env.step(None if env.terminations[agent] else 1)
    assert count_of(env.result()) == 1
    assert passed_the_head(env.result()) == 0


def test_the_command_line_has_one_scheduler(blocked, tmp_path):
    keys = [f"--set={key}={value}" for key, value in (blocked | {QUEUE: "fcfs"}).items()]
    done = CliRunner().invoke(app, ["run", *keys, "--out", str(tmp_path / "run")])
    assert done.exit_code == 0, done.output
    assert passed_the_head(Result.load(tmp_path / "run")) == 0
    assert "count = 1\n" in (tmp_path / "run" / "scenario.toml").read_text()


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        (QUEUE, "priority", QUEUE),
        ("schedulers.each.s1.queue", "priority", QUEUE),
        ("commit.preempt", "borg", "commit.preempt"),
        ("commit.preempt", "kubernetes", "commit.preempt"),
    ],
)
def test_a_setting_that_needs_priorities_is_refused_without_them(blocked, key, value, named):
    message = rf'{named} = "{value}" needs priorities, but jobs\.csv has none.*workload\.priority'
    with pytest.raises(InputError, match=message):
        conflict_sched.run(blocked, {key: value})
    with pytest.raises(InputError, match=message):
        conflict_sched.sweep(blocked, {key: [value]}, workers=1)


BORG = CELL | {COUNT: 1, "commit.preempt": "borg"}
TIERS = pd.DataFrame(
    {"job_id": ["batch", "prod"], "submit_time": [0, 1], "duration": [1000, 10]}
).assign(tasks=1, cpu=4, memory=1, priority=[25, 200])


def test_a_plain_table_must_be_given_its_production_priority():
    with pytest.raises(InputError, match=r"commit\.production_priority.* from 25 to 200"):
        conflict_sched.run(BORG, workload=from_pandas(TIERS))


@pytest.mark.parametrize(
    ("given", "stored", "evicted"), [(None, 200, 1), (26, 26, 1), (25, 25, 0), (0, 0, 0)]
)
def test_borg_evicts_below_the_boundary(given, stored, evicted):
    workload = from_pandas(TIERS.assign(job_class=["batch", "service"]))
    result = conflict_sched.run(BORG, {"commit.production_priority": given}, workload=workload)
    assert result.scenario["commit"]["production_priority"] == stored
    assert result.summary["evicted_containers"] == evicted
    assert result.audit() == []


def test_each_google_trace_has_its_own_boundary():
    traces = {"google-2011": 9, "google-2019": 120}
    arms = {name: {"workload.format": name, "workload.path": EXAMPLES / name} for name in traces}
    borg = {"commit.preempt": "borg", "schedulers.sizing": "max"}
    metrics = {"boundary": lambda result: result.scenario["commit"]["production_priority"]}
    both = conflict_sched.sweep(borg, {"arm": arms}, workers=1, metrics=metrics)
    assert both.results["boundary"].tolist() == [9, 120]
    assert "production_priority" not in both.scenario["commit"]
    one = conflict_sched.sweep(borg | arms["google-2019"], workers=1)
    assert one.scenario["commit"]["production_priority"] == 120


def test_kubernetes_needs_no_boundary():
    result = conflict_sched.run(BORG, {"commit.preempt": "kubernetes"}, workload=from_pandas(TIERS))
    assert result.summary["evicted_containers"] == 1
    assert result.audit() == []
    assert "production_priority" not in result.scenario["commit"]


ARCHITECTURE = "commit.architecture"
#: The second job finds one slot, and the other stays taken for long.
TWO_SLOTS = from_pandas(
    pd.DataFrame(
        {"job_id": [0, 1], "submit_time": [0, 2], "tasks": [1, 2], "duration": [50, 10]}
    ).assign(cpu=1, memory=1),
    pd.DataFrame({"machine": [0], "cpu": 2, "memory": 2}),
)


@pytest.mark.parametrize("architecture", ["apollo", "offers"])
def test_a_rival_pulls_its_tasks_unless_told_not_to(architecture):
    def run(**jobs):
        keys = {ARCHITECTURE: architecture, "schedulers.sizing": "max", "jobs": jobs}
        return conflict_sched.run(keys, workload=TWO_SLOTS)

    own, split = run(), run(tasks="split", release="job")
    assert own.containers.equals(run(tasks="pull", release="container").containers)
    assert (own.scenario["jobs"]["tasks"], own.scenario["jobs"]["release"]) == ("pull", "container")
    assert own.jobs["response_time"][1] == pytest.approx(20, abs=1.5)
    assert split.jobs["response_time"][1] > 30
    assert conflict_sched.run(split.scenario, workload=TWO_SLOTS).jobs.equals(split.jobs)


@pytest.mark.parametrize(
    ("architecture", "probes", "least"),
    [
        ("sparrow", {}, 20),
        ("hawk", {}, 20),
        ("sparrow", {"ratio": 2.0}, 2),  # as every stored scenario has it
        ("sparrow", {"binding": "random"}, 2),
        ("sparrow", {"minimum": 5}, 5),
        ("eagle", {"ratio": 2.0}, 20),
    ],
)
def test_the_fewest_probes(architecture, probes, least):
    keys = CELL | {"cluster.machines": 30, "schedulers.sizing": None, ARCHITECTURE: architecture}
    result = conflict_sched.run(keys, {"probes": probes}, workload=TWO_SLOTS.take([0]))
    assert result.scenario["probes"]["minimum"] == least
    assert result.summary["probes"] == (1 if "binding" in probes else least)


def test_a_stored_comparison_of_architectures_repeats_with_the_defaults_of_each():
    def taken(result):
        probes, jobs = result.scenario["probes"], result.scenario["jobs"]
        return probes.get("minimum", 0) + (jobs["tasks"] == "pull")

    options = {"seeds": 1, "workers": 1, "metrics": {"n": taken}, "workload": TWO_SLOTS}
    options["architecture"] = ["shared", "apollo", "sparrow"]
    done = conflict_sched.compare(**options)
    again = conflict_sched.compare(done.scenario, **options)
    assert done.results["n"].tolist() == again.results["n"].tolist() == [0, 1, 20]
