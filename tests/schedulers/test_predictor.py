import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched import InputError, RunError, workload
from tests.in_process import assert_engines_agree

EXAMPLE = Path(__file__).parents[2] / "examples" / "moldable.toml"
HISTORY = EXAMPLE.parent / "moldable" / "history.csv"
SCENARIO = {
    "cluster": {"machines": 4, "cpu": 4, "memory": 4},
    "schedulers": {"count": 2, "sizing": "max"},
}


def table(count=120):
    param = np.random.default_rng(0).uniform(10, 100, count)
    columns = {"submit_time": 4.0 * np.arange(count), "duration": 2 * param, "param": param}
    return pd.DataFrame({"job_id": range(count), "tasks": 1, "cpu": 1, "memory": 1, **columns})


def run(model, jobs=None, **keys):
    jobs = workload.from_pandas(table() if jobs is None else jobs)
    result = conflict_sched.run(SCENARIO, {"predictor.model": model, **keys}, workload=jobs)
    assert result.audit() == []
    return result


class Count:
    """Predicts the number of jobs that it has been taught."""

    def fit(self, features, seconds):
        assert list(features) == ["cpu", "memory", "tasks", "param"]
        self.taught = len(seconds)

    def predict(self, features):
        return np.full(len(features), self.taught)


class Mean:
    def fit(self, features, seconds):
        self.mean = seconds.mean()

    def predict(self, features):
        return np.full(len(features), self.mean)


def test_it_is_taught_no_more_jobs_than_have_finished():
    jobs = table().assign(estimate=1.0, deadline=1e6)
    jobs = run(Count(), jobs, **{"predictor.prior": 0}).jobs
    finished = np.searchsorted(np.sort(jobs["finish_time"]), jobs["submit_time"], side="right")
    assert (jobs["estimate"] <= finished).all()
    assert (jobs["estimate"] > finished / 1.5)[finished >= 10].all()
    assert jobs["estimate"].nunique() > 3


def test_the_durations_of_unfinished_jobs_change_no_estimate():
    before = run(Mean).jobs
    unfinished, early = before["finish_time"] > 350, before["submit_time"] <= 350
    after = run(Mean, table().assign(duration=before["duration"].mask(unfinished, 9999))).jobs
    assert before["estimate"][early].nunique() > 2
    assert after["estimate"][early].equals(before["estimate"][early])


def test_every_job_gets_its_own_estimate_even_after_one_that_cannot_run():
    jobs = table(2100).assign(duration=1.0, cpu=np.where(np.arange(2100) == 1023, 99, 1))
    result = run(lambda features: features["param"], jobs)
    assert result.jobs["estimate"].equals(jobs["param"])


def test_history_comes_first_and_online_can_be_off():
    keys = {"predictor.history": HISTORY}
    assert set(run(Count, **keys, **{"predictor.online": False}).jobs["estimate"]) == {160}
    assert {160, 170, 175} < set(run(Count, **keys).jobs["estimate"])


def test_nash_sizes_by_the_predicted_duration():
    job = table(1).assign(tasks=16, duration=1000.0)
    keys = {"schedulers.sizing": "nash", "schedulers.container_time": 1}
    assert run("none", job, **keys).jobs["containers"][0] == 16
    assert run(lambda features: [0.01], job, **keys).jobs["containers"][0] == 1


def test_actors_see_each_new_estimate_when_the_local_engine_does():
    jobs = workload.from_pandas(table(60).assign(tasks=8, submit_time=50.0 * np.arange(60)))
    keys = {"predictor.model": Mean, "schedulers.sizing": "nash", "schedulers.container_time": 20}
    result = assert_engines_agree(SCENARIO, keys, workload=jobs)
    assert result.summary["predictor_lessons"] > 0 and result.jobs["containers"].nunique() > 1


@pytest.mark.parametrize("module", ["in_the_file", "in_an_override"])
def test_a_model_is_found_by_name_beside_the_scenario(tmp_path, module):
    (tmp_path / f"{module}.py").write_text(
        "class Twice:\n    def predict(self, jobs):\n        return 2 * jobs['param']\n"
    )
    (tmp_path / "run.toml").write_text(
        '[cluster]\nmachines = 9\ncpu = 4\nmemory = 4\n[schedulers]\nsizing = "max"\n'
        '[predictor]\nmodel = "in_the_file:Twice"\n'
    )
    keys = {"predictor.model": f"{module}:Twice"} if module == "in_an_override" else {}
    result = conflict_sched.run(tmp_path / "run.toml", keys, workload=workload.from_pandas(table()))
    assert result.summary["median_estimate_error"] == 1
    assert result.scenario["predictor"]["model"] == f"{module}:Twice"


def test_moldable_follows_the_predictor_and_teaches_it_what_it_saw():
    def best_on_three(features):
        return 10 + (features["cpu"] - 3) ** 2

    result = run(best_on_three, table(1), **{"schedulers.placement": "moldable"})
    assert result.containers["cpu"].tolist() == [3]

    class Checks(Mean):
        def fit(self, features, seconds):
            own = features[160:]
            assert np.allclose(seconds[160:], 2 * own["param"] / own["cpu"])
            assert own.empty or own["cpu"].max() > 1
            super().fit(features, seconds)

    keys = {"schedulers.placement": "moldable", "predictor.history": HISTORY}
    assert run(Checks, **keys).summary["predictor_lessons"] > 0


def test_the_network_learns_param_over_cores():
    pytest.importorskip("sklearn")
    from conflict_sched.schedulers.estimates.neural import NeuralPredictor

    random, network = np.random.default_rng(0), NeuralPredictor(0)
    seen = pd.DataFrame({"cpu": random.integers(1, 5, 400), "param": random.uniform(4, 200, 400)})
    network.fit(seen, (seen["param"] / seen["cpu"]).to_numpy())
    asked = pd.DataFrame({"cpu": [1, 2, 3, 4] * 2, "param": [140] * 4 + [5] * 4})
    assert network.predict(asked) == pytest.approx(asked["param"] / asked["cpu"], rel=0.1)


def test_the_network_gives_the_moldable_worked_case(tmp_path):
    pytest.importorskip("sklearn")
    cpu, param = (grid.ravel() for grid in np.meshgrid(range(1, 5), range(5, 200, 5)))
    past = table(len(cpu)).assign(cpu=cpu, param=param, duration=param / cpu)
    past.to_csv(tmp_path / "past.csv", index=False)
    # Every job truly takes as long, so only the network can tell them apart.
    jobs = table(4).assign(submit_time=0, param=[140, 30, 5, 160], duration=100)
    keys = {"schedulers.placement": "moldable", "schedulers.count": 1, "cluster.machines": 3}
    result = run("network", jobs, **keys, **{"predictor.history": tmp_path / "past.csv"})
    assert result.containers[["cpu", "machine"]].to_numpy().tolist() == [
        [4, 0],
        [3, 2],
        [1, 2],
        [4, 1],
    ]


def test_the_example_with_the_network_repeats_exactly():
    pytest.importorskip("sklearn")
    first, second = (conflict_sched.run(EXAMPLE, {"predictor.model": "network"}) for _ in range(2))
    assert first.audit() == [] and first.jobs.equals(second.jobs)
    assert first.summary["median_estimate_error"] < 1.1


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "conflict_sched.schedulers.estimates.neural", raising=False)
    monkeypatch.setitem(sys.modules, "sklearn.compose", None)
    with pytest.raises(InputError, match=r"pip install 'conflict_sched\[predictor\]'"):
        run("network")


@pytest.mark.parametrize(
    ("model", "keys", "message"),
    [
        ("model.pkl", {}, "never loaded from a file"),
        ("absent:Model", {}, "Cannot load absent:Model"),
        ("network", {"predictor.online": False}, "nothing to learn from"),
        (Mean, {"schedulers.placement": "moldable"}, "Set predictor.history"),
        (Mean, {"predictor.history": "absent.csv"}, "does not exist"),
        (Mean, {"predictor.history": EXAMPLE.parent / "quotas/jobs.csv"}, "needs a column param"),
    ],
)
def test_bad_settings_are_named(model, keys, message):
    with pytest.raises(InputError, match=message):
        run(model, **keys)


def test_the_workload_cannot_be_its_own_history():
    with pytest.raises(InputError, match="would know the answers"):
        conflict_sched.run(EXAMPLE, {"predictor.model": Mean, "workload.path": HISTORY})


class FailsToLearn(Mean):
    def fit(self, features, seconds):
        raise ZeroDivisionError


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda features: [1.0], "one time for each of the 120 rows"),
        (lambda features: -features["param"], "from 0 to"),
        (lambda features: features["param"] * np.nan, "from nan to nan"),
        (lambda features: features["duration"], "failed in predict: KeyError"),
        (FailsToLearn, "failed in fit: ZeroDivisionError"),
    ],
)
def test_a_faulty_model_stops_the_run(model, message):
    with pytest.raises(RunError, match=message):
        run(model)


def backwards(features):
    return 1000 - features["param"]


@pytest.mark.parametrize("order", ["spf", "safmin"])
def test_a_queue_order_goes_by_the_predictions_and_not_the_true_durations(order):
    jobs = table(12).assign(submit_time=0, duration=lambda jobs: jobs["param"], cpu=[1, 1.01] * 6)
    result = run(backwards, jobs, **{"pods.queue": order, "schedulers.count": 1})
    keys = backwards(jobs) * (jobs["cpu"] + jobs["memory"] if order == "safmin" else 1)
    assert result.jobs["start_time"].argsort().tolist() == keys.argsort().tolist()


def test_a_queue_order_follows_what_the_predictor_has_learned():
    class Learns:
        def fit(self, features, seconds):
            self.law = backwards

        def predict(self, features):
            return self.law(features)

    jobs = table(20).assign(submit_time=[0] * 10 + [9000] * 10)
    starts = run(Learns, jobs, **{"pods.queue": "spf", "schedulers.count": 1}).jobs["start_time"]
    assert starts[:10].is_monotonic_increasing  # all have the prior
    assert starts[10:].argsort().tolist() == backwards(jobs)[10:].argsort().tolist()
