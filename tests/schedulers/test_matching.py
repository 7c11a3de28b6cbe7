"""The `matching` and `moldable` placements in whole runs, from messages in to decisions out."""

from pathlib import Path

import pandas as pd
import pytest

import conflict_sched
from conflict_sched import InputError, workload
from conflict_sched.workload.formats.protobuf import messages
from tests.in_process import run_in_process

EXAMPLES = Path(__file__).parents[2] / "examples"
JOB = {"submit_time": 0, "tasks": 1, "duration": 100, "cpu": 1, "memory": 1}
ONE = {"schedulers": {"count": 1, "sizing": "max", "job_time": 0, "container_time": 0}}


def run(placement, jobs, machines, **keys):
    table = pd.DataFrame([{"job_id": index, **JOB, **job} for index, job in enumerate(jobs)])
    cell = pd.DataFrame([{"memory": 8, **machine} for machine in machines])
    keys = {"schedulers.placement": placement, **keys}
    result = conflict_sched.run(ONE, keys, workload=workload.from_pandas(table, cell))
    assert result.audit() == []
    return result


def rows(result, *columns):
    return result.containers.sort_values("job_id", kind="stable")[list(columns)].to_numpy().tolist()


@pytest.fixture
def decide(tmp_path):
    pytest.importorskip("google.protobuf")

    def decisions(placement, jobs, workers):
        kind = messages.message_class("ResourceVolume")
        for name, volumes in (("jobs.pb", jobs), ("workers.pb", workers)):
            (tmp_path / name).write_bytes(messages.encode(kind(**volume) for volume in volumes))
        keys = {"workload.format": "protobuf", "workload.path": tmp_path, "quota.period": 0}
        result = conflict_sched.run(ONE, keys | {"schedulers.placement": placement})
        assert result.audit() == []
        workload.write_decisions(result, tmp_path / "decisions.pb", overwrite=True)
        return workload.read_decisions(tmp_path / "decisions.pb").to_numpy().tolist()

    return decisions


def test_general_matching(decide):
    wide, tall = {"Id": 21, "CPU": 2, "RAMmb": 1}, {"Id": 12, "CPU": 1, "RAMmb": 2}
    assert decide("matching", [wide, tall], [tall, wide]) == [[21, 21, 2], [12, 12, 1]]


def test_a_decision_has_the_workers_cores_and_an_unmatched_worker_has_none(decide):
    jobs = [{"Id": 5, "CPU": 9}, {"Id": 0, "CPU": 1, "GPU": 100}]
    workers = [{"Id": 1, "CPU": 8}, {"Id": 2, "CPU": 4, "GPU": 100}]
    assert decide("matching", jobs, workers) == [[0, 2, 4]]


def test_a_workers_time_counts_where_it_is_not_zero(decide):
    jobs = [{"Id": n, "CPU": 1, "TimePeriod": seconds} for n, seconds in ((1, 61), (2, 60))]
    workers = [{"Id": 7, "CPU": 1, "TimePeriod": 60}, {"Id": 8, "CPU": 1}]
    assert decide("matching", jobs, workers) == [[1, 8, 1], [2, 7, 1]]
    assert decide("matching", jobs, workers[:1]) == [[2, 7, 1]]


def test_the_quotas_in_messages_are_enforced(decide):
    def job(number, name, memory, seconds, **quotum):
        owner = {"Name": name, "Quota": {"ProjectRatio": 0.5, **quotum}}
        return {"Id": number, "RAMmb": memory, "TimePeriod": seconds, "Owner": owner}

    a, b = ("A", 2048, 1000), ("B", 3096, 900)
    jobs = [job(n, *one, RamHoursAbs=1500) for n, one in enumerate([a, b, a, b], 1)]
    jobs.append(job(5, "Q unset", 0, 0))
    workers = [{"Id": 10 + n, "RAMmb": size} for n, size in enumerate([2048, 3096, 3096, 3096])]
    assert decide("matching", jobs, workers) == [[1, 10, 0], [2, 11, 0], [3, 12, 0]]


def params(*values):
    return [{"Id": number, "Param": value} for number, value in enumerate(values)]


def workers(*cores):
    return [{"Id": number, "CPU": cpu} for number, cpu in enumerate(cores)]


def test_moldable_worked_cases(decide):
    four = decide("moldable", params(140, 30, 5, 160), workers(4, 4, 4))
    assert four == [[0, 0, 4], [1, 2, 3], [2, 2, 1], [3, 1, 4]]
    assert decide("moldable", params(140, 30), workers(4)) == [[0, 0, 3], [1, 0, 1]]
    assert decide("moldable", params(50, 50), workers(4)) == [[0, 0, 2], [1, 0, 2]]
    assert decide("moldable", params(30, 140), workers(2, 4)) == [[0, 0, 2], [1, 1, 4]]
    assert decide("moldable", params(140, 30, 5), workers(2))[:2] == [[0, 0, 1], [1, 0, 1]]


def test_a_matched_machine_is_held_whole_whatever_its_size():
    result = run("matching", [{"tasks": 2}, {}], [{"cpu": 8}, {"cpu": 3}])
    assert rows(result, "machine") == [[0], [1], [0]]
    assert result.jobs["start_time"][1] >= 100


def test_matching_neither_joins_nor_is_joined_by_other_placements():
    jobs = [{"scheduler": name, "submit_time": time} for time, name in enumerate("abaab")]
    keys = {"schedulers.each.b.placement": "matching"}
    result = run("worst-fit", jobs, [{"cpu": 4}, {"cpu": 4}], **keys)
    assert rows(result, "machine")[:4] == [[0], [1], [0], [0]]
    assert result.jobs["start_time"][4] >= 101


def test_two_schedulers_that_match_one_machine_conflict():
    jobs = [{"scheduler": "a"}, {"scheduler": "b"}]
    result = run("matching", jobs, [{"cpu": 4}] * 2, **{"schedulers.job_time": 1})
    assert (result.summary["conflicts"], rows(result, "machine")) == (1, [[0], [1]])


@pytest.mark.parametrize(
    ("job", "keys", "cpu", "seconds"),
    [
        ({}, {}, 4, 25),
        ({"cpu": 2}, {}, 4, 50),
        ({"cpu": 0}, {}, 4, 25),
        ({}, {"moldable.serial_fraction": 0.2}, 4, 40),
        ({}, {"moldable.max_cores": 2}, 2, 50),
        ({"cpu": 0.1}, {"moldable.core": 0.1}, 4, 2.5),
        ({"cpu": 4}, {"moldable.max_cores": 1}, 1, 400),
    ],
)
def test_cores_change_the_run_time(job, keys, cpu, seconds):
    result = run("moldable", [job], [{"cpu": 4}], **keys)
    assert rows(result, "cpu", "end_time") == [[cpu, pytest.approx(seconds)]]


def test_a_moldable_job_leaves_room_for_all_its_containers():
    result = run("moldable", [{"tasks": 4}], [{"cpu": 7}] * 2)
    assert rows(result, "cpu", "start_time") == [[3, 0]] * 4


def test_moldable_respects_memory():
    result = run("moldable", [{"memory": 5}] * 2, [{"cpu": 16, "memory": 4}, {"cpu": 4}])
    assert rows(result, "machine", "cpu") == [[1, 4], [1, 4]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"moldable.core": 8}, "Set moldable.core"), ({"schedulers.batch": 999}, "at most 256")],
)
def test_bad_settings_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        run("moldable", [{}], [{"cpu": 4}], **keys)


@pytest.mark.parametrize("name", ["matching", "moldable"])
def test_the_examples_pass_the_audit(name):
    result = conflict_sched.run(EXAMPLES / f"{name}.toml")
    assert (result.audit(), result.summary["unfinished_jobs"]) == ([], 0)


@pytest.mark.parametrize("name", ["matching", "moldable"])
def test_the_examples_pass_the_audit_on_the_wall_clock(name):
    result = run_in_process(EXAMPLES / f"{name}.toml", {"run.engine": "live", "live.speed": 1000.0})
    assert (result.audit(), result.summary["unfinished_jobs"]) == ([], 0)
