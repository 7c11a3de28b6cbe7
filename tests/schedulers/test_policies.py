"""The classic sizing rules and placements, and policies written in Python."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched import InputError, RunError
from conflict_sched.scenario.custom import Custom
from conflict_sched.workload import from_pandas

SMALL = {"workload": {"jobs": 150, "machines": 40}, "schedulers": {"sizing": "cap:20"}}


def run(jobs, machines=None, **schedulers):
    plain = {"submit_time": 0, "tasks": 1, "duration": 100, "cpu": 1, "memory": 1}
    table = pd.DataFrame([plain | {"job_id": index} | job for index, job in enumerate(jobs)])
    machines = pd.DataFrame(machines or {"count": [10], "cpu": 10, "memory": 100})
    usual = {"sizing": "max"} if "scheduler" in table else {"sizing": "max", "count": 1}
    settings = {"schedulers": usual | schedulers}
    return conflict_sched.run(settings, workload=from_pandas(table, machines))


@pytest.mark.parametrize(
    ("sizing", "expected"),
    [
        ("max", [100, 5]),
        ("min", [1, 1]),
        ("fraction:0.07", [7, 1]),
        ("cap:8", [8, 5]),
        ("root:30", [19, 5]),
        ("root:1e-300", [100, 5]),
        ("free:0.07", [7, 5]),
        ("free:0.9", [90, 5]),
        ("free:0.97", [97, 3]),
        ("relative:1.5", [15, 4]),  # the base requests are 10 and 3
        ("global-cap:0.6", [60, 3]),  # the first job leaves nothing over the second's base
    ],
)
def test_sizing_rules(sizing, expected):
    result = run([{"tasks": 100}, {"tasks": 5, "submit_time": 10}], sizing=sizing)
    assert result.jobs["containers"].tolist() == expected


@pytest.mark.parametrize(
    ("sizing", "in_python"),
    [
        ("root:2", lambda job, view: (job.tasks * job.estimate / 2) ** 0.5),
        ("free:0.125", lambda job, view: view.slots.sum() / 8),
    ],
)
def test_a_compiled_rule_equals_its_formula(sizing, in_python):
    runs = (conflict_sched.run(SMALL, {"schedulers.sizing": rule}) for rule in (sizing, in_python))
    pd.testing.assert_frame_equal(*(result.attempts for result in runs))


def by_the_book(choose):
    def place(job, containers, view):
        free, shape = view.free, np.array(list(job.shape.values()))
        largest = view.machines[list(view.resources)].max().to_numpy()
        for _ in range(containers):
            (room,) = np.nonzero((free >= shape).all(axis=1))
            if len(room):
                machine = room[choose((free[room] / largest).sum(axis=1))]
                free[machine] -= shape
                yield machine

    return place


@pytest.mark.parametrize(
    ("placement", "choose"),
    [("first-fit", lambda _: 0), ("best-fit", np.argmin), ("worst-fit", np.argmax)],
)
@pytest.mark.parametrize("refresh", [0, 5])
def test_indexed_placements_equal_a_scan_of_every_machine(placement, choose, refresh):
    random = np.random.default_rng(0)
    jobs = [
        {"submit_time": time, "tasks": random.integers(1, 30), "duration": random.integers(1, 60)}
        | {"cpu": random.choice([1, 2, 4]), "memory": random.choice([1, 4, 16])}
        for time in np.sort(random.uniform(0, 100, 150))
    ]
    # Powers of two keep the scan's sums exact, so that its ties are true ones.
    machines = {"cpu": random.choice([4, 8], 150), "memory": random.choice([16, 32], 150)}
    ours, scanned = (
        run(jobs, machines, count=3, refresh=refresh, placement=policy)
        for policy in (placement, by_the_book(choose))
    )
    assert ours.summary["conflicts"] > 0
    assert (ours.attempts["claims"] < ours.attempts["requested"]).any()
    pd.testing.assert_frame_equal(ours.containers, scanned.containers)


@pytest.mark.parametrize("too_small", [0, 500])
def test_random_placement_is_even_over_the_machines_with_room(too_small):
    machines = {"count": [2, 2, too_small or 1], "cpu": [5000, 50_000, 0.5], "memory": 1e6}
    counts = run([{"tasks": 8000}], machines).containers["machine"].value_counts()
    assert len(counts) == 4
    assert (abs(counts - 2000) < 4 * np.sqrt(8000 * 0.25 * 0.75)).all()


class Cap:
    def __init__(self, most=20):
        self.most = most

    def size(self, job, view):
        return self.most


@pytest.mark.parametrize("policy", [Cap, Cap(19.2), lambda job, view: np.int32(20)])
def test_a_python_policy_equals_its_compiled_twin(policy):
    ours = conflict_sched.run(SMALL, {"schedulers.sizing": policy})
    pd.testing.assert_frame_equal(ours.containers, conflict_sched.run(SMALL).containers)


def test_each_scheduler_has_its_own_copy_of_an_object():
    class Counting:
        calls = 0

        def size(self, job, view):
            self.calls += 1
            return self.calls

    policy = Counting()
    result = run([{"tasks": 9, "scheduler": name} for name in "aaabb"], sizing=policy)
    assert result.jobs["containers"].tolist() == [1, 2, 3, 1, 2]
    assert policy.calls == 0


def test_a_policy_sees_the_snapshot_and_the_board_but_no_true_duration():
    seen = {}

    def look(job, view):
        with pytest.raises(KeyError, match="true durations"):
            job["duration"]
        rivals = {name: rival.tasks for name, rival in view.rivals.items()}
        board = (rivals, view.queues, view.committed)
        seen[job["job_id"]] = (view.now, job.estimate, view.slots.sum(), view.utilisation, *board)
        return job.tasks

    jobs = [
        {"scheduler": "a", "tasks": 30, "estimate": 1},
        {"scheduler": "a", "tasks": 7, "estimate": 1},
        {"scheduler": "a", "estimate": 1},
        {"scheduler": "b", "submit_time": 1.5, "estimate": 42},
    ]
    run(jobs, sizing=look, job_time=1, container_time=0)
    assert seen[3] == (1.5, 42, 70, 0.3, {"a": 7}, {"a": 1, "b": 0}, {"a": 30, "b": 0})


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"sizing": lambda job, view: 1 / 0}, "sizing policy .* job 0 .*ZeroDivisionError"),
        ({"sizing": lambda job, view: None}, "NoneType"),
        ({"sizing": lambda job, view: float("nan")}, "NaN"),
        ({"placement": lambda job, k, view: [0] * k}, "machine 0 has no room"),
        ({"placement": lambda job, k, view: [-1]}, "machine -1"),
        ({"placement": lambda job, k, view: [0.5]}, "float"),
        ({"placement": lambda job, k, view: [0] * (k + 1)}, "12 machines for 11 containers"),
    ],
)
def test_a_faulty_policy_stops_the_run_with_its_job(policy, message):
    with pytest.raises(RunError, match=message):
        run([{"tasks": 11}], **policy)


def test_a_policy_that_never_places_ends_the_run():
    result = run([{}], placement=lambda job, containers, view: [])
    assert result.jobs["status"].tolist() == ["unschedulable"]


def test_a_named_policy_is_found_beside_its_scenario_and_travels_without_its_file(tmp_path):
    (tmp_path / "beside.py").write_text("def three(job, view):\n    return 3\n")
    (tmp_path / "s.toml").write_text('workload.jobs = 50\nschedulers.sizing = "beside:three"')
    assert conflict_sched.run(tmp_path / "s.toml").jobs["containers"].max() == 3
    sent = pickle.dumps(Custom("beside:three", tmp_path))
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer).load()(None, None))"
    assert subprocess.check_output([sys.executable, "-c", program], input=sent).strip() == b"3"
    with pytest.raises(InputError, match="Cannot load beside:four"):
        conflict_sched.run(tmp_path / "s.toml", {"schedulers.sizing": "beside:four"})


def test_a_policys_version_follows_its_code_parameters_and_helpers():
    def version(source):
        names = {"__name__": "a_notebook"}
        exec(source, names)
        return Custom.of(names["policy"], "sizing").version

    source = "LIMIT = 4\ndef help(n): return n // 2\npolicy = lambda job, view: help(LIMIT) + 1"
    edits = [source.replace(*edit) for edit in [("4", "5"), ("// 2", "// 3"), ("+ 1", "- 1")]]
    assert version(source) == version("# a comment\n" + source)
    assert len({version(one) for one in [source, *edits]}) == 4
    assert Custom.of(Cap(1), "sizing").version != Custom.of(Cap(2), "sizing").version


def test_a_policys_version_sees_inside_a_cached_helper():
    def version(limit):
        names = {"__name__": "a_notebook"}
        helper = f"import functools\n@functools.cache\ndef most(): return {limit}\n"
        exec(helper + "policy = lambda job, view: most()", names)
        return Custom.of(names["policy"], "sizing").version

    assert version(1) == version(1) != version(2)


def test_two_scenarios_each_get_their_own_module_of_one_name(tmp_path):
    for most in (2, 3):
        folder = tmp_path / str(most)
        folder.mkdir()
        (folder / "namesake.py").write_text(f"size = lambda job, view: {most}")
        (folder / "s.toml").write_text('workload.jobs = 50\nschedulers.sizing = "namesake:size"')
        assert conflict_sched.run(folder / "s.toml").jobs["containers"].max() == most
