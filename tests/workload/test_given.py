"""Workloads that are loaded in Python and then passed to a scenario."""

import pandas as pd
import pytest

from conflict_sched import InputError
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.workload import describe, from_pandas, load, plot, save
from conflict_sched.workload.loading import GIVEN, apply_settings, load_workload


def test_a_change_that_is_made_twice_draws_a_warning(examples):
    workload = load(examples / "example.tr", load_scale=2)
    with pytest.warns(UserWarning, match="gets it again: load scaled by 2"):
        apply_settings(workload, load_scenario({"workload.load_scale": 2}).workload)


def test_a_warm_up_is_not_dropped_in_silence(examples):
    with pytest.warns(UserWarning, match="does not keep its warmup"):
        load(examples / "example.tr", warmup=1)


@pytest.mark.parametrize("source", [{"jobs": 9}, {"format": "google-2011", "parts": "0"}])
def test_the_scenario_of_a_given_workload_names_no_other(source):
    given = load_scenario(load_scenario({"workload": source | {"sample": 0.5}}), GIVEN)
    again = load_scenario(given.resolved())
    assert again.workload.sample == 0.5
    with pytest.raises(InputError, match="came from Python"):
        load_workload(again.workload)


def test_a_recorded_outcome_is_not_taken_for_a_resource(examples):
    jobs = pd.read_csv(examples / "jobs.csv").assign(end_time=99.0)
    with pytest.raises(InputError, match="end_time cannot be one"):
        from_pandas(jobs)
    assert from_pandas(jobs, resources=["cpu", "memory"]).resources == ("cpu", "memory")


@pytest.mark.parametrize(("name", "value"), [("gpu", "2x"), ("gpu_models", ["T4", "V100"])])
def test_a_request_for_gpus_is_never_misread(examples, name, value):
    jobs = pd.read_csv(examples / "jobs.csv")[:1]
    with pytest.raises(InputError, match=f"row 0: {name} is"):
        from_pandas(jobs.assign(**{name: [value]}))


@pytest.mark.parametrize("function", [describe, plot])
def test_a_plain_table_is_pointed_to_from_pandas(examples, function):
    with pytest.raises(InputError, match="from_pandas"):
        function(pd.read_csv(examples / "jobs.csv"))


def test_extras_that_parquet_converts_can_be_read_back(examples, tmp_path):
    extras = {"own": pd.DataFrame({"sizes": [[1], [2, 3]]})}
    save(from_pandas(pd.read_csv(examples / "jobs.csv"), extras=extras), tmp_path / "own.parquet")
    assert load(tmp_path / "own.parquet").extras["own"]["sizes"][1].tolist() == [2, 3]
