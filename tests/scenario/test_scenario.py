import tomllib

import numpy as np
import pandas as pd
import pytest
import tomli_w

from conflict_sched import InputError, run
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.workload import from_pandas


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"schedulers.sizng": "max"}, "'schedulers.sizng'. Did you mean 'sizing'"),
        ({"sizing": "max"}, "Did you mean 'schedulers.sizing'"),
        ({"Cluster.machines": 3}, "Did you mean 'cluster'"),
        ({"schedulers.each.s0.jobtime": 1}, "Did you mean 'job_time'"),
        ({"schedulers.sizing": "nsah"}, "Did you mean 'nash'"),
        ({"schedulers.sizing": "cap"}, "cap:K, where K is a whole number"),
        ({"schedulers.sizing": "cap:1.5"}, "whole number"),
        ({"schedulers.sizing": "fraction:nan"}, "above 0 and at most 1"),
        ({"schedulers.sizing": "max:3"}, "takes no parameter"),
        ({"schedulers.sizing": 3}, "not a sizing policy"),
        ({"schedulers.job_time": -1}, "schedulers.job_time should be greater than or equal to 0"),
        ({"schedulers.job_time": float("inf")}, "schedulers.job_time should be a finite number"),
        ({"schedulers.count": True}, "schedulers.count should be a valid integer"),
        ({"schedulers.count": 10**9}, "less than or equal to 10000"),
        ({"schedulers.each.s1.refresh": 1e-9}, "schedulers.each.s1: refresh should be 0"),
        ({"commit.detect": "both"}, "'fit' or 'sequence', not 'both'"),
        ({"cluster": 5}, "cluster should be a table"),
        ({"seed": 1, "seed.x": 1}, "seed is a value, not a table"),
        ({"format_version": 2}, "format_version should be 1"),
    ],
)
def test_a_bad_key_or_value_is_named(overrides, message):
    with pytest.raises(InputError, match=message):
        load_scenario(None, overrides)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"seed = \n", "line 1"), (b"# \xe9\n", "UTF-8"), (b"sed = 1", "Did you mean 'seed'")],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.toml.*{message}"):
        load_scenario(tmp_path / "bad.toml")


def test_a_file_saved_on_windows_reads_as_a_clean_one(tmp_path):
    (tmp_path / "s.toml").write_bytes(b'\xef\xbb\xbf[schedulers]\r\nsizing = " Cap: 8.0"\r\n')
    assert load_scenario(tmp_path / "s.toml").schedulers.sizing == "cap:8"


def test_paths_count_from_the_file_but_in_overrides_from_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/s.toml").write_text('[workload]\nformat = "jobs"\npath = "jobs.csv"')
    monkeypatch.chdir(tmp_path)
    scenario = load_scenario("in/s.toml", {"cluster.machines_file": "machines.csv"})
    assert scenario.workload.path == tmp_path / "in/jobs.csv"
    assert scenario.cluster.machines_file == tmp_path / "machines.csv"


def test_overrides_merge_into_tables_and_leave_the_source_alone():
    source = {"schedulers": {"count": 3, "job_time": 2.0}}
    scenario = load_scenario(source, {"schedulers.count": np.int64(5), "schedulers.job_time": None})
    assert (scenario.schedulers.count, scenario.schedulers.job_time) == (5, 0.1)
    assert source == {"schedulers": {"count": 3, "job_time": 2.0}}


def test_a_scheduler_inherits_what_it_does_not_set_even_after_saving():
    scenario = load_scenario({"schedulers": {"sizing": "min", "each": {"s0": {"job_time": 9}}}})
    saved = load_scenario(tomllib.loads(tomli_w.dumps(scenario.resolved())))
    own = saved.schedulers.of("s0")
    assert (own.sizing, own.job_time, saved.schedulers.of("s1").job_time) == ("min", 9, 0.1)
    assert saved.fingerprint() == scenario.fingerprint()


def test_the_fingerprint_follows_what_changes_the_result(tmp_path):
    def fingerprint(**overrides):
        return load_scenario({"cluster.machines_file": tmp_path / "m.csv"}, overrides).fingerprint()

    (tmp_path / "m.csv").write_text("cpu,memory\n1,1\n")
    first = fingerprint()
    assert first == fingerprint(run={"engine": "actors", "address": "127.0.0.1:1"})
    assert first != fingerprint(seed=1)
    assert first != fingerprint(run={"engine": "live"})
    (tmp_path / "m.csv").write_text("cpu,memory\n2,1\n")
    assert first != fingerprint()


def test_a_name_inside_a_table_keeps_its_dots():
    scenario = load_scenario({"quota": {"owners": {"a.b": {"weight": 1}}}})
    assert list(load_scenario(scenario.resolved()).quota.owners) == ["a.b"]


ONE_JOB = {"job_id": [0], "submit_time": 0, "tasks": 1, "duration": 1, "cpu": 1, "memory": 1}


def test_a_run_of_an_object_saves_no_scenario_that_would_run_other_jobs():
    result = run(workload=from_pandas(pd.DataFrame(ONE_JOB)))
    with pytest.raises(InputError, match="path"):
        run(result.scenario)


def test_a_key_that_does_other_than_it_seems_draws_a_warning():
    machines = pd.DataFrame({"cpu": [1], "memory": 1})
    workload = from_pandas(pd.DataFrame(ONE_JOB | {"scheduler": "a"}), machines)
    with pytest.warns(UserWarning, match="count is ignored"):
        run(overrides={"schedulers.count": 3}, workload=workload)


def test_a_gpu_model_that_no_machine_has_draws_a_warning():
    machines = pd.DataFrame({"cpu": [1], "memory": 1, "gpu": 1, "gpu_model": "V100M32"})
    jobs = pd.DataFrame(ONE_JOB | {"gpu": 1, "gpu_models": "V100"})
    with pytest.warns(UserWarning, match="such as 'V100'"):
        run(workload=from_pandas(jobs, machines))
