"""Sparrow, Hawk and Eagle, against their authors' simulators and against closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import conflict_sched
from conflict_sched.errors import InputError
from conflict_sched.workload import from_pandas, load
from tests.simulation.cells import job, workload

FREE = {"schedulers.job_time": 0.0, "schedulers.container_time": 0.0}
BINDINGS = {"batch-sampling": "batch", "per-task-sampling": "per-task", "random": "random"}
EXACT = ["sparrow-one-worker", "eagle-one-worker", "hawk-long-only"]
RANDOM = [
    *(f"{name}-load{load}" for name in ("sparrow", "hawk", "eagle") for load in (50, 75, 90)),
    *(f"slots4-{name}-load{load}" for name in ("batch", "late") for load in (50, 80, 90)),
    *("slots4-per-task-load80", "slots4-random-load80"),
]


def run(architecture, given, seed=0, **probes):
    keys = FREE | {"commit.architecture": architecture, "probes": probes, "seed": seed}
    return conflict_sched.run(keys, workload=given)


def case_runs(folder, seeds):
    case = json.loads((folder / "case.json").read_text())
    name = "sparrow" if case["scheduler"] in BINDINGS else case["scheduler"]
    probes = {
        "ratio": 1 if case["probe_ratio"] is None else case["probe_ratio"],
        "minimum": case.get("min_probes"),
        "delay": case["network_delay"],
        "replacement": case["sampling"] == "with replacement",
        "binding": BINDINGS.get(case["scheduler"], "late"),
    }
    if name != "sparrow":
        probes |= {"cutoff": case["cutoff"], "reserved": case["short_only_workers"]}
    cell = {"machines": case["workers"], "cpu": case["slots_per_worker"], "memory": 1}
    keys = FREE | {"commit.architecture": name, "probes": probes, "cluster": cell}
    given = load(folder / "workload.tr", format="tr")
    return [conflict_sched.run(keys | {"seed": seed}, workload=given) for seed in range(seeds)]


@pytest.mark.parametrize("name", EXACT)
def test_every_response_time_is_that_of_the_authors_simulator(shared, name):
    folder = shared(f"cases/probes/{name}")
    (result,) = case_runs(folder, 1)
    assert result.audit() == []
    expected = pd.read_csv(folder / "expected.csv")["response"]
    np.testing.assert_allclose(result.jobs["response_time"], expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", RANDOM)
def test_means_and_percentiles_are_those_of_the_authors_simulator(shared, name):
    folder = shared(f"cases/probes/{name}")
    runs = [result.jobs for result in case_runs(folder, 10)]
    is_long = runs[0].get("estimate", runs[0]["duration"]) > 100
    for group, figures in json.loads((folder / "expected.json").read_text()).items():
        chosen = {"short": ~is_long, "long": is_long, "all": is_long | True}[group]
        times = np.array([jobs["response_time"][chosen] for jobs in runs])
        assert times.shape[1] == figures["jobs"]
        for figure, rank, share in (("mean", None, 0.01), ("p50", 50, 0.03), ("p90", 90, 0.03)):
            found = np.percentile(times, rank, axis=1).mean() if rank else times.mean()
            mean, sd = figures[figure]["mean"], figures[figure]["sd"]
            assert abs(found - mean) <= 2 * sd + share * mean, (group, figure)


def poisson(jobs, tasks, machines, load):
    draw = np.random.default_rng(0)
    durations = draw.exponential(1, (jobs, tasks))
    table = {
        "job_id": range(jobs),
        "submit_time": draw.exponential(tasks / (load * machines), jobs).cumsum(),
        "tasks": tasks,
        "duration": durations.mean(axis=1),
    }
    return from_pandas(
        pd.DataFrame(table).assign(cpu=1, memory=0),
        pd.DataFrame({"cpu": [1] * machines, "memory": 1}),
        task_durations=durations.ravel(),
    )


@pytest.mark.parametrize(("load", "expected"), [(0.5, 1.2657), (0.7, 1.6145)])
def test_the_power_of_two_choices(load, expected):
    result = run("sparrow", poisson(120_000, 1, 500, load), binding="per-task", delay=0.0)
    assert result.jobs["response_time"][20_000:].mean() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("binding", "expected"),
    [("random", 0.7**10), ("per-task", (1 - 0.3**2) ** 10), ("batch", binom.sf(9, 20, 0.7))],
)
def test_the_chance_that_no_task_of_a_job_waits(binding, expected):
    jobs = run("sparrow", poisson(60_000, 10, 10_000, 0.3), binding=binding, delay=0.0).jobs[5000:]
    assert (jobs["placed_time"] == jobs["submit_time"]).mean() == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize(
    ("architecture", "probes"),
    [
        *(("sparrow", {"binding": binding}) for binding in ("late", *BINDINGS.values())),
        *((name, {"cutoff": 0.5, "reserved": n}) for name in ("hawk", "eagle") for n in (0, 1)),
    ],
)
def test_more_tasks_than_machines_all_run_for_their_own_time(architecture, probes):
    given = workload([job(0, [0.9] * 7), job(0.1, [0.25] * 5)], [1, 1])
    result = run(architecture, given, delay=0.0, **probes)
    assert result.audit() == [] and result.summary["finished_jobs"] == 2
    held = result.containers["end_time"] - result.containers["start_time"]
    assert held.sum() == pytest.approx(7 * 0.9 + 5 * 0.25)


def test_messages_are_counted():
    summary = run("sparrow", workload([job(0, [5] * 3)], [1] * 6)).summary
    # Six probes, each with a request and a reply. Three replies are empty.
    assert [summary[name] for name in ("probes", "empty_replies", "messages")] == [6, 3, 18]


def test_long_jobs_keep_off_reserved_machines_unless_no_other_suits():
    jobs = [job(0, [100] * 4), job(0, [100], cpu=2)]
    result = run("hawk", workload(jobs, [2, 1, 1]), cutoff=10.0, reserved=1)
    assert result.containers.groupby("job_id")["machine"].agg(set).tolist() == [{1, 2}, {0}]


@pytest.mark.parametrize(
    ("architecture", "probes", "message"),
    [
        ("hawk", {"reserved": 2}, "probes.reserved is 2, which leaves none"),
        ("sparrow", {"ratio": 0.5}, "probes.ratio below 1"),
        ("eagle", {"binding": "batch"}, "probes.binding"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_by_name(architecture, probes, message):
    with pytest.raises(InputError, match=message):
        run(architecture, workload([job()], [1, 1]), **probes)
