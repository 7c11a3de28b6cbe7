"""`workload.where`, by each way of giving it."""

import tomllib

import numpy as np
import pytest
import tomli_w
from typer.testing import CliRunner

import conflict_sched
from conflict_sched import InputError
from conflict_sched.cli.trace import app
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.workload import load

JOBS = """job_id,submit_time,tasks,duration,cpu,memory,partition,gang,status
1,0,1,10,1,1,main,false,ok
2,100,2,10,0.5,1,gpu,true,ok
3,110,1,10,1,1,7,false,lost
4,200,2,10,2,1,gpu,false,
"""
CELL = {"cluster.machines": 2, "cluster.cpu": 4, "cluster.memory": 4, "schedulers.sizing": "max"}


@pytest.fixture
def path(write):
    return write(JOBS)


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ({"partition": "gpu"}, [2, 4]),
        ({"Partition": ["main", 7]}, [1, 3]),
        ({"partition": "gpu", "gang": False}, [4]),
        ({"gang": "TRUE"}, [2]),
        ({"cpu": [0.5, "2"]}, [2, 4]),
        ({"job_id": np.array([3, 1])}, [1, 3]),
        ({"status": {"lost", ""}}, [3, 4]),
        ({}, [1, 2, 3, 4]),
    ],
)
def test_text_numbers_and_flags(path, where, kept):
    assert load(path, where=where).jobs["job_id"].tolist() == kept


def test_it_comes_before_the_window_and_is_reported(path):
    workload = load(path, where={"partition": "gpu"}, end=50)
    assert workload.jobs["job_id"].tolist() == [2]
    first, _ = workload.report["changes"]
    assert first["change"] == "jobs with partition gpu"
    assert (first["before"]["jobs"], first["after"]["jobs"]) == (4, 2)


def test_tasks_stay_with_their_jobs(write):
    workload = load(write("0 1 5 5\n1 2 2 1 3\n", "log.tr"), where={"tasks": 2})
    assert workload.task_durations.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"queue": "gpu"}, "no column 'queue'. Its columns are: job_id, .*partition"),
        ({"partition": "GPU"}, "none has partition GPU. Their values are: gpu, main, 7"),
        ({"cpu": 2, "partition": "main"}, "among those with cpu 2 .* values are: gpu[.]"),
        ({"cpu": "many"}, "values are: 1, 0.5, 2"),
        ({"cpu": []}, "workload.where: cpu needs text, a number"),
        ({"cpu": {"above": 1}}, "cpu needs text, a number"),
        ("gpu", "must be a table"),
    ],
)
def test_a_fault_lists_what_there_is(path, where, message):
    with pytest.raises(InputError, match=message):
        load(path, where=where)


def test_one_value_that_no_job_has_draws_a_warning(path):
    with pytest.warns(UserWarning, match="no job has partition mian"):
        assert len(load(path, where={"partition": ["gpu", "mian"]}).jobs) == 2


def test_it_survives_a_saved_scenario(path):
    where = {"partition": ["gpu", 7], "gang": False, "cpu": 0.5}
    scenario = load_scenario({"workload": {"format": "jobs", "path": path, "where": where}})
    again = load_scenario(tomllib.loads(tomli_w.dumps(scenario.resolved())))
    assert {again.workload} == {scenario.workload}
    assert again.fingerprint() == scenario.fingerprint()
    other = load_scenario(scenario, {"workload.where.gang": True})
    assert other.fingerprint() != scenario.fingerprint()


def test_it_applies_to_a_workload_that_is_passed_in(path):
    result = conflict_sched.run(CELL | {"workload.where.partition": "gpu"}, workload=load(path))
    assert result.jobs["job_id"].tolist() == [2, 4]


@pytest.mark.parametrize("through_scenario", [False, True])
def test_trace_import_takes_it(path, write, tmp_path, through_scenario):
    scenario = write('[workload]\nformat = "jobs"\npath = "jobs.csv"\n', "s.toml")
    source, out = scenario if through_scenario else path, tmp_path / "kept.parquet"
    keys = ["--set", 'workload.where.partition=["gpu", 7]', "--set", "workload.where.gang=false"]
    done = CliRunner().invoke(app, ["import", str(source), "--out", str(out), *keys])
    assert "jobs with gang false and partition gpu or 7: 4 jobs" in done.output
    assert load(out).jobs["job_id"].tolist() == [3, 4]
