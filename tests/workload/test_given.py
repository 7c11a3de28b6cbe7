"""Workloads that are loaded in Python and then passed to a scenario."""

import pandas as pd
import pytest

from conflict_sched import InputError
from conflict_sched.scenario import load_scenario
from conflict_sched.workload import from_pandas, load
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
