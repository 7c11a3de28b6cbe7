"""Whole workloads, and files of them, as values of a sweep's key `workload`."""

from pathlib import Path

import pandas as pd
import pytest

import conflict_sched
from conflict_sched import InputError, Sweep
from conflict_sched.workload import load

EXAMPLES = Path(__file__).parents[2] / "traces" / "examples"
SCENARIO = {"workload.jobs": 7, "schedulers.sizing": "max"}
LOAD, RESPONSE = "workload.load_scale", "mean_response_time"


@pytest.fixture(scope="module")
def two():
    drawn = load(jobs=30, machines=8)
    slower = drawn.replace(jobs=drawn.jobs.assign(duration=2 * drawn.jobs["duration"]))
    return {"drawn": drawn, "slower": slower}


def sweep(vary, scenario=SCENARIO, **options):
    return conflict_sched.sweep(scenario, vary, workers=1, **options)


def test_each_row_is_the_run_of_its_workload(two):
    done = sweep({"workload": two, LOAD: [1, 50]}, seeds=[3])
    for row in done.results.to_dict("records"):
        keys = {LOAD: row[LOAD], "seed": 3}
        alone = conflict_sched.run(SCENARIO, keys, workload=two[row["workload"]])
        assert row[RESPONSE] == alone.summary[RESPONSE]
    assert done.results[RESPONSE].nunique() == 4
    assert two["drawn"].name in repr(done.pivot("workload"))


def test_it_resumes_by_what_the_workloads_hold(two, tmp_path):
    first = sweep({"workload": two}, out=tmp_path)
    pd.testing.assert_frame_equal(Sweep.load(tmp_path).results, first.results)
    again = load(jobs=30, machines=8)
    edited = {"renamed": again, "slower": again.replace(machines=again.machines[:4])}
    second = sweep({"workload": edited}, out=tmp_path)
    assert second.reused == 1
    assert list(second.results[RESPONSE] == first.results[RESPONSE]) == [True, False]


def test_files_of_different_formats_and_arms_that_bring_a_workload(two):
    scenario = SCENARIO | {"cluster": {"machines": 8, "cpu": 64.0, "memory": 256.0}}
    files = [EXAMPLES / "jobs.csv", str(EXAMPLES / "example.swf")]
    jobs = sweep({"workload": files}, scenario).results["jobs"]
    assert list(jobs) == [len(load(file).jobs) for file in files]
    arms = {"own": {}, "given": {"workload": two["drawn"], "workload.sample": 0.5}}
    assert list(sweep({"arm": arms}).results["jobs"]) == [7, 15]


def test_arms_are_compared_on_each_workload(two):
    vary = {"workload": two}
    done = conflict_sched.compare(sizing=["max", "min"], vary=vary, seeds=1, workers=1)
    assert list(done.table["baseline"]) == ["max, drawn", "max, slower"] * 2


@pytest.mark.parametrize(
    ("vary", "options", "message"),
    [
        (lambda two: list(two.values()), {}, "twice. Name the values in a dict"),
        (lambda two: {"a": two["drawn"].jobs}, {}, "cannot be a DataFrame"),
        (lambda two: [two["drawn"], "absent.swf"], {}, "absent.swf does not exist"),
        (lambda two: two, {"workload": load(jobs=1)}, "not both"),
    ],
)
def test_bad_values_are_refused_before_any_run(two, vary, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        sweep({"workload": vary(two)}, out=tmp_path, **options)
    assert not list(tmp_path.iterdir())
