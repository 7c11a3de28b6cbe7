"""Sparrow, Hawk and Eagle, against their authors' simulators and against closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import conflict_sched
from conflict_sched.errors import InputError
from conflict_sched.workload import from_pandas, load
from tests.simulation.cells import PROBING, job, rows, simulate, workload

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
    summary = run("sparrow", workload([job(0, [5] * 3)], [1] * 6), ratio=2.0).summary
    # Six probes, each with a request and a reply. Three replies are empty.
    assert [summary[name] for name in ("probes", "empty_replies", "messages")] == [6, 3, 18]


def test_long_jobs_keep_off_reserved_machines_unless_no_other_suits():
    jobs = [job(0, [100] * 4), job(0, [100], cpu=2)]
    result = run("hawk", workload(jobs, [2, 1, 1]), cutoff=10.0, reserved=1)
    assert result.containers.groupby("job_id")["machine"].agg(set).tolist() == [{1, 2}, {0}]


@pytest.mark.parametrize("architecture", ["hawk", "eagle"])
def test_long_tasks_go_where_there_is_least_long_work_for_each_slot(architecture):
    result = run(architecture, workload([job(0, [100] * 4)], [1, 3]), cutoff=10.0, reserved=0)
    assert sorted(result.containers["machine"]) == [0, 1, 1, 1]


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


def rule(estimates, machines=(1,) * 10, changes=None, **probes):
    """The long jobs and the reserved machines of a run of one-task jobs."""
    jobs = [job(time, [estimate]) for time, estimate in enumerate(estimates)]
    keys = FREE | {"commit.architecture": "hawk", "probes": probes} | (changes or {})
    summary = simulate(jobs, machines, keys).summary
    return summary["long_job_cutoff"], summary["reserved_machines"]


@pytest.mark.parametrize(
    ("estimates", "long_jobs"),
    [
        (list(range(1, 21)), 2),
        ([1] * 16 + [1000] * 4, 4),
        ([1] + [1000] * 19, 19),
        ([1] * 19 + [1000], 1),
        ([1] * 12 + [1000] * 7 + [1001], 8),
        ([1] * 12 + [2] * 7 + [1000], 1),
        ([1] + [100] * 18 + [1000], 1),
        ([1, 1000], 1),
        ([5] * 20, 0),
        ([5], 0),
    ],
)
def test_the_default_cutoff_keeps_tied_jobs_with_those_that_they_resemble(estimates, long_jobs):
    cutoff, reserved = rule(estimates)
    assert sum(estimate > cutoff for estimate in estimates) == long_jobs
    assert (reserved > 0) == (long_jobs > 0)


@pytest.mark.parametrize(
    ("estimates", "machines", "reserved"),
    [
        ([10] * 3 + [70], [1] * 10, 3),
        ([43] * 4 + [78], [1] * 10, 6),  # 69% of the work is short
        ([1, 1000], [1] * 10, 1),
        ([1, 1000], [1] * 3, 0),
        ([10] * 6 + [60], [4, 4, 1, 1, 1, 1, 1, 1, 1, 1], 2),
        ([50] * 30 + [51], [1] * 10, 9),
        ([1, 1000], [1], 0),
        ([1, 2], [1] * 10, 0),
        ([60, 70], [1] * 10, 0),
    ],
)
def test_long_jobs_keep_their_share_of_the_cell(estimates, machines, reserved):
    assert rule(estimates, machines, cutoff=50.0) == (50, reserved)


@pytest.mark.parametrize("scale", [0.001, 1000.0])
def test_the_default_cutoff_goes_by_the_scaled_estimates(scale):
    cutoff, reserved = rule([10] * 8 + [40] * 2, changes={"schedulers.estimate_scale": scale})
    assert (cutoff, reserved) == (pytest.approx(10 * scale), 5)


class Thousandfold:
    def fit(self, jobs, durations):
        pass

    def predict(self, jobs):
        return 1000.0 * jobs["param"].to_numpy()


@pytest.mark.parametrize("architecture", ["hawk", "eagle"])
def test_the_default_cutoff_follows_a_predictor(architecture):
    jobs = [job(time, [own], param=own) for time, own in enumerate([2, 2, 2, 2, 8] * 20)]
    keys = FREE | {"commit.architecture": architecture, "predictor.model": Thousandfold}
    result = simulate(jobs, [1] * 10, keys)
    assert result.summary["long_job_cutoff"] == 2000
    assert result.summary["reserved_machines"] == 5
    machines = result.containers.set_index("job_id")["machine"]
    is_long = machines.index % 5 == 4
    assert machines[is_long & (machines.index > 30)].min() >= 4 > machines[~is_long].min()


def test_a_thief_takes_each_run_of_short_probes_from_behind_long_ones():
    # Machine 0 is down while the queue of machine 1 forms: long, short, long, long, short.
    jobs = [job(time, [own]) for time, own in enumerate([100, 100, 1, 100, 100, 1])]
    keys = FREE | {
        "commit.architecture": "hawk",
        "probes": {"cutoff": 10.0, "reserved": 1, "ratio": 1.0, "minimum": 1, "delay": 0.0},
    }
    jobs.append(job(20, [1], cpu=2))  # which only machine 0 suits, and whose end makes it steal
    result = simulate(jobs, [2, 1], keys, [(0, 0, False), (10, 0, True)])
    found = rows(result.containers, "job_id", "machine", "start_time")
    assert found == [
        (0, 1, 0), (1, 1, 100), (2, 0, 21), (3, 1, 200), (4, 1, 300), (5, 0, 22), (6, 0, 20)
    ]  # fmt: skip


def failing(architecture, jobs, machines, events, **probes):
    keys = FREE | {"commit.architecture": architecture, "probes": {"delay": 0.0} | probes}
    result = simulate(jobs, machines, keys, events)
    return result, rows(result.containers, "start_time", "end_time", "machine")


def test_a_probe_that_is_still_queued_takes_a_lost_task():
    # Only machine 1 suits the first job, so the second job's other probe waits there.
    jobs = [job(0, [20], cpu=2), job(1, [10])]
    result, found = failing("sparrow", jobs, [1, 2], [(5, 0, False)], ratio=2.0)
    assert found == [(0, 20, 1), (1, 5, 0), (20, 30, 1)]
    assert result.summary["probes"] == 4


def test_a_sticky_probe_takes_a_lost_task_as_well_as_its_own():
    probes = {"replacement": False, "minimum": 2, "ratio": 0.0}
    result, found = failing("eagle", [job(0, [10] * 3)], [1, 1], [(5, 0, False)], **probes)
    assert found == [(0, 5, 0), (0, 10, 1), (10, 20, 1), (20, 30, 1)]
    assert result.summary["probes"] == 2


WAYS = [
    *(("sparrow", {"binding": binding}) for binding in ("late", *BINDINGS.values())),
    *((name, {"cutoff": cutoff}) for name in PROBING[1:] for cutoff in (1.0, 100.0)),
]


@pytest.mark.parametrize(("architecture", "probes"), WAYS)
def test_a_task_lost_with_no_probe_left_is_sent_again(architecture, probes):
    events = [(0, 1, False), (4, 1, True), (5, 0, False)]
    _, found = failing(architecture, [job(1, [10])], [1, 1], events, **probes)
    assert found == [(1, 5, 0), (5, 15, 1)]


@pytest.mark.parametrize(("architecture", "probes"), WAYS)
def test_probes_lost_in_a_queue_are_sent_again(architecture, probes):
    events = [(0, 1, False), (4, 1, True), (5, 0, False)]
    result, found = failing(architecture, [job(1, [10]), job(2, [10])], [1, 1], events, **probes)
    assert found == [(1, 5, 0), (5, 15, 1), (15, 25, 1)]
    assert result.summary["finished_jobs"] == 2


@pytest.mark.parametrize(("architecture", "probes"), WAYS)
@pytest.mark.parametrize("returns", [True, False])
@pytest.mark.parametrize("time", [0.5, 1, 1.5, 2, 2.5, 3, 3.5, 12])
def test_no_job_waits_for_ever_at_whatever_step_its_machine_fails(
    architecture, probes, returns, time
):
    events = [(time, 0, False), (50, 0, returns)]
    result, _ = failing(architecture, [job(0, [10] * 2)] * 2, [1], events, **probes, delay=1.0)
    assert result.jobs["status"].tolist() == ["finished" if returns else "unschedulable"] * 2
