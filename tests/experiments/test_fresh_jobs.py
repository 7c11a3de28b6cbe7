"""Each seed draws its own synthetic jobs, by every way of starting a run, unless they are fixed."""

import json
from pathlib import Path

import pytest

import conflict_sched
from conflict_sched.experiments.batch.runner import Runner
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.workload import load
from conflict_sched.workload.store.recent import Recent

PROFILE = Path(conflict_sched.__file__).parent / "examples/short-tasks/profile.json"
CELL = {
    "cluster": {"machines": 20, "cpu": 8.0, "memory": 32.0},
    "schedulers": {"count": 2, "sizing": "max"},
}
TABLE = {"profile": PROFILE, "jobs": 20}
SMALL = CELL | {"workload": TABLE}


def work(source):
    return float((source.jobs["tasks"] * source.jobs["duration"]).sum())


def drawn(*seeds):
    return [work(load(**TABLE, seed=seed)) for seed in seeds]


@pytest.mark.parametrize("table", [{"jobs": 20}, {"workflows": 4}, TABLE])
def test_a_run_has_the_jobs_of_its_seed_unless_they_are_fixed(table):
    def run(**keys):
        return conflict_sched.run(CELL | {"workload": table}, keys)

    own = run(seed=1)
    assert work(own) == work(load(**table, seed=1)) != work(load(**table))
    assert work(run(seed=5, workload={"seed": 1})) == work(own)
    assert own.scenario["workload"]["seed"] == 1
    assert conflict_sched.run(own.scenario).containers.equals(own.containers)


def test_a_derived_scenario_draws_again_and_a_trace_keeps_its_sample():
    third = load_scenario(SMALL, {"seed": 3})
    assert load_scenario(third, {"seed": 4}).workload.seed == 4
    assert (
        load_scenario(
            third, {"workload": {"format": "swf", "jobs": None, "profile": None}}
        ).workload.seed
        == 0
    )


@pytest.mark.parametrize("experiment", [conflict_sched.sweep, conflict_sched.compare])
def test_arms_share_each_seeds_jobs_and_the_stored_scenario_repeats_them(experiment):
    def works(scenario):
        vary = {"schedulers.sizing": ["min", "max"]}
        done = experiment(scenario, vary=vary, seeds=[1, 2], workers=1, metrics={"work": work})
        return done.results["work"].tolist(), done.scenario

    found, stored = works(SMALL)
    assert found == works(stored)[0] == drawn(1, 2, 1, 2)
    assert works(SMALL | {"workload.seed": 7})[0] == drawn(7) * 4


def test_a_sweep_that_an_earlier_release_started_keeps_its_jobs(tmp_path):
    def works(folder):
        done = conflict_sched.sweep(SMALL, seeds=2, out=folder, workers=1, metrics={"work": work})
        return done.results["work"].tolist()

    assert works(tmp_path / "new") == works(tmp_path / "new") == drawn(0, 1)
    (tmp_path / "sweep.json").write_text(json.dumps({"format_version": 1}))
    for _ in range(2):
        with pytest.warns(UserWarning, match="started by an earlier release"):
            assert works(tmp_path) == drawn(0, 0)


def test_a_game_draws_for_each_seed():
    options = {"seeds": 1, "fresh_seeds": 5, "extra_runs": 0, "workers": 1}
    alone = SMALL | {"schedulers.count": 1}
    game = conflict_sched.empirical_game(alone, ["min", "max"], **options)
    assert "seed" not in game.scenario["workload"]
    last = game.runs.iloc[-1]
    keys = {
        "seed": last["seed"],
        "workload.seed": last["seed"],
        "schedulers.sizing": last["sizing"],
    }
    again = conflict_sched.run(alone, keys).summary["mean_response_time"]
    assert last["seed"] > 0
    assert last["mean_response_time"] == pytest.approx(again)


@pytest.mark.parametrize(("fixed", "seeds"), [(None, (2, 0)), (7, (7, 7))])
def test_an_episode_draws_from_its_seed(fixed, seeds):
    pytest.importorskip("pettingzoo")
    env, found = conflict_sched.environment(SMALL, {"workload.seed": fixed}), []
    for seed in (2, 0):
        env.reset(seed=seed)
        for _ in env.agent_iter():
            env.step(None if env.last()[2] else 4)
        found.append(work(env.result()))
    assert found == drawn(*seeds)


@pytest.mark.parametrize(("fixed", "seeds"), [(None, range(8)), (7, [7])])
def test_a_generator_is_called_once_for_each_seed_over_many_batches(fixed, seeds):
    asked = []

    def generate(seed):
        asked.append(seed)
        return load(**TABLE, seed=seed)

    runner = Runner(CELL, {"workload.seed": fixed}, generate, workers=1)
    for sizing in ("min", "max"):
        runner.run([{"schedulers.sizing": sizing, "seed": seed} for seed in range(8)])
    assert asked == list(seeds)


def test_an_edited_profile_is_drawn_again(tmp_path):
    profile, file = json.loads(PROFILE.read_text()), tmp_path / "profile.json"
    spans = []
    for rate in (100, 50):
        file.write_text(json.dumps(profile | {"jobs_per_hour": rate}))
        spans.append(load(profile=file, jobs=10).jobs["submit_time"].max())
    assert spans == pytest.approx([360, 720])


@pytest.mark.parametrize(("fewest", "kept"), [(0, "ac"), (3, "abc")])
def test_the_least_recently_used_goes_first(fewest, kept):
    recent = Recent(len, budget=5, fewest=fewest)
    for key in "abac":
        assert recent.get(key, lambda key=key: 2 * key) == 2 * key
    assert "".join(key for key in "abc" if key in recent) == kept
