import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import conflict_sched
from conflict_sched import workload
from conflict_sched.engine.result import Result
from conflict_sched.errors import InputError
from conflict_sched.scenario.policies import PLACEMENT
from tests.in_process import assert_engines_agree, assert_same

EXAMPLES = Path(__file__).parents[2] / "examples"
INSTANT = {
    "schedulers.count": 1,
    "schedulers.sizing": "max",
    "schedulers.placement": "pods-best-fit",
    "schedulers.job_time": 0,
    "schedulers.container_time": 0,
}


def task(submission, duration, *pods, links=(), **more):
    """Each pod is a range of vcpu, and each link is (source, destination, least, most)."""
    containers = [
        {"pod": pod, "vcpu_min": cpu[0], "vcpu_max": cpu[-1], "ram_min": 1, "ram_max": 1}
        for pod, cpu in enumerate(pods)
    ]
    keys = ("source", "destination", "bandwidth_min", "bandwidth_max")
    more |= {"containers": containers, "links": [dict(zip(keys, x, strict=True)) for x in links]}
    return {"submission": submission, "duration": duration, **more}


@pytest.fixture
def run(tmp_path):
    """Runs tasks on hosts under one switch. With `race`, each has a scheduler that takes 1 s."""

    def go(tasks, overrides=None, cpus=(4,), race=False):
        document = {
            "tasks": [{"id": number, **one} for number, one in enumerate(tasks)],
            "topology": {"type": "dcell", "size": max(len(cpus), 2), "level": 0},
            "hosts": [
                {"id": n, "vcpu": c, "ram": 10, "bandwidth": 9000} for n, c in enumerate(cpus)
            ],
        }
        (tmp_path / "all.json").write_text(json.dumps(document))
        loaded, keys = workload.load(tmp_path / "all.json", format="gpuacs"), dict(INSTANT)
        if race:
            loaded.jobs["scheduler"] = [f"s{number}" for number in range(len(tasks))]
            keys["schedulers.job_time"] = 1
        result = conflict_sched.run(None, keys | (overrides or {}), workload=loaded)
        assert result.audit() == []
        return result

    return go


def outcomes(result):
    jobs = result.jobs
    return (
        jobs["start_time"]
        .astype(object)
        .where(jobs["status"] == "finished", jobs["status"])
        .tolist()
    )


@pytest.mark.parametrize(
    ("admission", "deadline", "outcome"),
    [
        ("online", 10, 5),
        ("online", 0, "rejected"),
        ("online", 7, 5),
        ("online", 6, "rejected"),
        ("offline", 0, 5),
        ("offline", 7, 5),
        ("offline", 6, "rejected"),
    ],
)
def test_a_two_tick_task_meets_a_host_that_is_full_until_five(run, admission, deadline, outcome):
    tasks = [task(0, 5, [4]), task(1, 2, [1], deadline=deadline)]
    assert outcomes(run(tasks, {"pods.admission": admission})) == [0, outcome]


@pytest.mark.parametrize("admission", ["online", "offline"])
def test_an_early_end_frees_room_but_cannot_be_foreseen(run, admission):
    tasks = [task(0, 10, [4], early=7), task(1, 2, [4], deadline=20), task(3, 2, [4])]
    assert outcomes(run(tasks, {"pods.admission": admission})) == [0, 10, 3]


def test_offline_judges_a_deadline_by_the_true_duration(run):
    tasks = [task(0, 5, [4]), task(1, 4, [1], deadline=7, early=2)]
    assert outcomes(run(tasks, {"pods.admission": "offline"})) == [0, 5]


@pytest.mark.parametrize("admission", ["online", "offline"])
@pytest.mark.parametrize("pods", [[[5]], [[3], [3]]])
def test_a_job_that_fails_on_an_empty_cell_is_given_up(run, admission, pods):
    result = run([task(0, 5, *pods)], {"pods.admission": admission})
    assert outcomes(result) == ["unschedulable"]
    assert result.summary["mean_utility"] is None


def test_a_booking_is_kept_for_its_job(run):
    tasks = [task(0, 5, [3]), task(1, 5, [4], deadline=99)]
    tasks += [task(2, 4, [1], deadline=99), task(2, 3, [1], deadline=99)]
    assert outcomes(run(tasks)) == [0, 5, 10, 2]


@pytest.mark.parametrize(("rule", "cpu"), [("max-or-min", 2), ("step", 7)])
def test_a_range_of_2_to_12_with_seven_and_a_half_free(run, rule, cpu):
    result = run([task(0, 1, [2, 12])], {"pods.grant": rule}, cpus=[7.5])
    assert result.containers["cpu"].tolist() == [cpu]


def test_a_pod_is_charged_for_its_grant_as_it_starts(run):
    # The last job is booked at 1 s, when the cell is full, and starts at 5 s beside the second.
    tasks = [task(0, 5, [6]), task(0, 99, [2]), task(1, 20, [1], [4], deadline=99)]
    result = run(tasks, {"commit.price": "congestion"}, cpus=[8])

    def potential(share):
        return 10 * share**8 / (1 - 0.98 * share)

    rise = potential(7 / 8) - potential(2 / 8) + potential(0.3) - potential(0.1)
    assert result.jobs["charge"].tolist() == pytest.approx([0, 0, rise * 20 * 5 / 25])


def test_links_are_booked_from_the_planned_start_and_released_at_the_end(run):
    links = [(2, 1, 100, 600), (1, 2, 100, 600)]
    tasks = [task(0, 5, [4], [4], links=links), task(1, 5, [4], [4], links=links, deadline=99)]
    tasks += [task(20, 5, [4], [4], links=[*links, (2, 1, 801, 900)])]
    # This one fits only if its first link does without its maximum.
    tasks += [task(30, 5, [4], [4], links=[*links, (2, 1, 400, 500)])]
    result = run(tasks, cpus=[4, 4])
    assert outcomes(result) == [0, 5, "unschedulable", 30]
    granted = result.tables["links"][["source", "bandwidth"]].to_numpy().tolist()
    assert granted == [[0, 600], [1, 100]] * 2 + [[0, 100], [1, 100], [1, 400]]


def test_the_metrics_of_a_run_worked_by_hand(run):
    tasks = [task(0, 4, [4], [2, 6], links=[(1, 2, 500, 2000)]), task(2, 8, [1])]
    result = run(tasks, {"pods.clustering": "none"}, cpus=[4] * 4)
    assert result.containers["machine"].tolist() == [0, 1, 1]
    expected = {
        "host_fragmentation": (2 * 4 + 1 * 6) / (4 * 10),
        "edge_fragmentation": 2 * 4 / (4 * 10),
        "cpu_footprint": (6 * 4 + 1 * 8) / (16 * 10),
        "utilisation": (6 * 4 + 1 * 8) / (16 * 10),
        "memory_footprint": (2 * 4 + 1 * 8) / (40 * 10),
        "edge_footprint": 2 * 500 * 4 / (4000 * 10),
        "mean_utility": ((6 + 2 + 2000) / (10 + 2 + 2000) + 1) / 2,
        "mean_resource_utility": ((0.6 + 1 + 1) / 3 + 1) / 2,
        "mean_link_utility": 0.25,
        "mean_delay": 0,
    }
    assert {name: result.summary[name] for name in expected} == pytest.approx(expected)


def causes(result):
    return result.conflicts[["scheduler", "winner", "cause"]].to_numpy().tolist()


def test_two_schedulers_book_the_same_future(run):
    tasks = [task(0, 10, [4]), task(2, 5, [4], deadline=99), task(2, 5, [4], deadline=99)]
    result = run(tasks, race=True)
    assert outcomes(result) == [1, 11, 16]
    assert causes(result) == [["s2", "s1", "no_fit"]]


def test_two_schedulers_conflict_over_bandwidth_alone(run):
    # The second pod cannot share the first one's host, but both jobs' pods fit.
    tasks = [task(0, 10, [2], [5], links=[(1, 2, 300, 700)])] * 2
    result = run(tasks, cpus=[4, 10], race=True)
    assert causes(result) == [["s1", "s0", "bandwidth"]]
    assert result.summary["conflicts_by_cause"]["rolled_back"] == 1
    assert outcomes(result) == [1, 3]
    assert result.tables["links"]["bandwidth"].tolist() == [700, 300]


def test_sequence_numbers_reject_a_booking_that_would_have_fitted(run):
    tasks = [task(0, 10, [1])] * 2
    assert causes(run(tasks, race=True)) == []
    result = run(tasks, {"commit.detect": "sequence"}, race=True)
    assert causes(result) == [["s1", "s0", "sequence"]]


def test_a_plan_that_queues_for_the_commit_layer_starts_later_or_is_too_late(run):
    tasks = [task(0, 5, [1], deadline=11)] * 3
    assert outcomes(run(tasks, {"commit.service_time": 2}, race=True)) == [3, 5, "rejected"]


@pytest.mark.parametrize(
    ("queue", "order"),
    {
        "fcfs": [0, 1, 2, 3],
        "spf": [3, 1, 2, 0],
        "sqfmin": [2, 0, 1, 3],
        "sqfmax": [0, 2, 3, 1],
        "safmin": [3, 2, 1, 0],
        "safmax": [3, 2, 0, 1],
        "sdafmin": [0, 3, 2, 1],
    }.items(),
)
def test_queue_orders(run, queue, order):
    sizes = [(9, [6, 6]), (5, [7, 20]), (6, [5, 8]), (2, [8, 9])]
    tasks = [task(0, duration, cpu, deadline=99) for duration, cpu in sizes]
    assert np.argsort(outcomes(run(tasks, {"pods.queue": queue}, cpus=[9]))).tolist() == order


def ordinary(**columns):
    jobs = {"job_id": [0, 1, 2], "submit_time": 0, "tasks": 2, "duration": [3, 1, 2]}
    return workload.from_pandas(pd.DataFrame(jobs | {"cpu": 2, "memory": 1} | columns))


def test_queue_orders_serve_ordinary_placements():
    keys = INSTANT | {"schedulers.placement": "first-fit", "schedulers.job_time": 1}
    result = conflict_sched.run(None, keys | {"pods.queue": "spf"}, workload=ordinary())
    assert outcomes(result) == [3, 1, 2]


def test_ordinary_jobs_are_booked_whole_whatever_the_sizing():
    keys = INSTANT | {"cluster.machines": 1, "schedulers.sizing": "min"}
    result = conflict_sched.run(None, keys, workload=ordinary(deadline=[9, 9, 5]))
    assert outcomes(result) == [0, 3, "rejected"]
    assert result.jobs["containers"][0] == 2 and result.audit() == []


def test_pods_keep_to_required_labels():
    jobs = ordinary(labels=["disk=ssd", "", "disk=tape"], submit_time=[0, 10, 20]).jobs
    machines = pd.DataFrame({"cpu": 4, "memory": 4, "labels": ["disk=hdd", "disk=ssd"]})
    with pytest.warns(UserWarning, match="No machine has the label disk=tape"):
        result = conflict_sched.run(None, INSTANT, workload=workload.from_pandas(jobs, machines))
    assert result.containers["machine"].tolist() == [1, 1, 0, 0]
    assert outcomes(result) == [0, 10, "unschedulable"]


@pytest.mark.parametrize(
    ("overrides", "advice"),
    [
        ({"pods.size": 2}, "room for 2 hosts, but there are 16.*Raise the size to 4.*pods.size"),
        ({"cluster.machines": 17}, 'size to 6.*"topology" in pods'),
        ({"pods.topology": "torus"}, "Choose from: fat-tree, bcube, dcell"),
        ({"schedulers.placement": "random"}, "Set schedulers.placement to one of these"),
        (
            {"commit.architecture": "offers"},
            "offers architecture does not support a pods placement",
        ),
    ],
)
def test_what_cannot_run_says_what_to_change(overrides, advice):
    with pytest.raises(InputError, match=advice):
        conflict_sched.run(EXAMPLES / "pods.toml", overrides)


def test_schedulers_that_book_cannot_share_a_cell_with_those_that_do_not():
    keys = INSTANT | {"schedulers.count": 2, "schedulers.each.s1.placement": "random"}
    with pytest.raises(InputError, match="a scheduler on another placement"):
        conflict_sched.run(None, keys, workload=ordinary())


@pytest.mark.parametrize("name", ["pods", "pods-offline"])
def test_the_examples_conflict_and_pass_audit(name, tmp_path):
    result = conflict_sched.run(EXAMPLES / f"{name}.toml", out=tmp_path / "out")
    assert result.summary["conflicts"] > 0 and result.summary["finished_jobs"] > 30
    assert Result.load(tmp_path / "out").audit() == []


def test_actors_agree_with_the_local_engine_when_schedulers_draw_at_random():
    keys = {"ranking.top": 3, "commit.detect": "sequence", "commit.service_time": 0.01}
    assert assert_engines_agree(EXAMPLES / "pods.toml", keys).summary["conflicts"] > 0


def test_pods_on_ray(local_ray):
    keys = {"schedulers.count": 2}
    expected = conflict_sched.run(EXAMPLES / "pods.toml", keys)
    assert_same(
        conflict_sched.run(EXAMPLES / "pods.toml", keys | {"run.engine": "actors"}), expected
    )


@settings(max_examples=20)
@given(
    st.fixed_dictionaries(
        {
            "seed": st.integers(0, 99),
            "schedulers.count": st.sampled_from([1, 3, 8]),
            "schedulers.placement": st.sampled_from([one.name for one in PLACEMENT if one.books]),
            "commit.architecture": st.sampled_from(["shared", "partitioned", "monolithic"]),
            "commit.detect": st.sampled_from(["fit", "sequence"]),
            "schedulers.refresh": st.sampled_from([0.0, 0.0, 20.0]),
            "failures.rate": st.sampled_from([0.0, 0.0, 30.0]),
            "cluster.background": st.sampled_from([0.0, 0.3]),
            "workload.sample": st.just(0.5),
            "workload.load_scale": st.sampled_from([1.0, 4.0]),
            "ranking.top": st.sampled_from([1, 3]),
            "pods.admission": st.sampled_from(["online", "offline"]),
            "pods.grant": st.sampled_from(["max-or-min", "step"]),
            "pods.clustering": st.sampled_from(["mcl", "none"]),
            "pods.topology": st.sampled_from(["fat-tree", "bcube", "dcell"]),
            "pods.size": st.just(4),
            "pods.edge_bandwidth": st.sampled_from([333.3, 1000.0]),
        }
    )
)
def test_every_combination_passes_audit_and_a_lone_scheduler_never_conflicts(keys):
    if keys["commit.architecture"] == "monolithic":
        keys = keys | {"schedulers.refresh": 0.0}
    result = conflict_sched.run(EXAMPLES / "pods.toml", keys)
    assert result.audit() == []
    assert min(result.summary["conflicts_by_cause"].values()) >= 0
    if len(result.summary["schedulers"]) == 1:
        assert set(result.conflicts["cause"]) <= {"machine_down"}


@pytest.mark.parametrize(
    ("table", "spoil", "fault"),
    [
        ("edges", lambda t: t.assign(bandwidth=699.0), "Over its bandwidth"),
        ("routes", lambda t: t[1:], "path does not join"),
        ("routes", lambda t: t[:0], "path does not join"),
        ("routes", lambda t: t.assign(edge=t["edge"] + 1), "path does not join"),
        ("routes", lambda t: t.assign(bandwidth=1.0), "does not hold what its link"),
        ("routes", lambda t: t.assign(end_time=1.0), "does not hold what its link"),
        ("links", lambda t: t[1:], "Ran without all its links"),
        ("links", lambda t: t.assign(bandwidth_min=601.0), "link's bandwidth is outside"),
        ("containers", lambda t: t.assign(cpu=3.0), "pod's cpu is outside"),
        ("jobs", lambda t: t.assign(deadline=4.0), "missed its deadline"),
    ],
)
def test_the_audit_finds_a_spoilt_table(run, table, spoil, fault):
    result = run([task(0, 5, [4], [4], links=[(1, 2, 100, 600)] * 2)], cpus=[4, 4, 4])
    result.tables[table] = spoil(result.tables[table])
    assert fault in " ".join(result.audit())
