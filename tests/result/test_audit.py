"""The audit finds each way in which a good result is spoiled."""

import math

import pandas as pd
import pytest
from typer.testing import CliRunner

from conflict_sched.cli import app
from conflict_sched.engine.result import Result
from conflict_sched.result.record import Tables
from tests.simulation.cells import job, simulate


@pytest.fixture(scope="module")
def good():
    """Containers 0 and 1 fill machine 0 from 1 to 11. Container 2 is on machine 1 from 3 to 8."""
    jobs = [job(0, [10, 4]), job(0, [5], cpu=2, scheduler="b"), job(1, cpu=9)]
    return simulate(jobs, [2, 2, 2], events=[(2, 2, False), (9, 2, True)])


def spoiled(result, summary=(), **tables):
    return Result(
        result.summary | dict(summary), result.scenario, Tables(**{**result.tables} | tables)
    )


def changed(table, row, **values):
    table = table.copy()
    for column, value in values.items():
        table.loc[row, column] = value
    return table


@pytest.mark.parametrize(
    ("name", "row", "values", "fault"),
    [
        ("containers", 2, {"machine": 0}, "Over its cpu: machine 0"),
        ("containers", 0, {"cpu": 1.000001}, "Over its cpu: machine 0"),
        ("containers", 2, {"memory": 2}, "Over its memory: machine 1"),
        ("containers", 0, {"cpu": -1}, "Negative or missing cpu"),
        ("containers", 0, {"cpu": math.nan}, "Negative or missing cpu"),
        ("containers", 2, {"machine": 7}, "not in the cell: machine 7"),
        ("containers", 2, {"machine": 2}, "In use while down: machine 2"),
        ("containers", 2, {"start_time": 9}, "ends before it starts: job_id 1"),
        ("containers", 2, {"start_time": -1}, "Ran before submission: job_id 1"),
        ("containers", 2, {"start_time": 4}, "Faster than its longest task: job_id 1"),
        ("containers", 1, {"end_time": 2}, "for less than its work: job_id 0"),
        ("containers", 2, {"job_id": 9}, "not among the jobs: job_id 9"),
        ("machines", 0, {"cpu": 1}, "Over its cpu: machine 0"),
        ("machines", 1, {"machine": 0}, "Listed twice: machine 0"),
        ("jobs", 1, {"job_id": 0}, "Listed twice: job_id 0"),
        ("jobs", 2, {"status": "open"}, "no final status: job_id 2"),
        ("jobs", 2, {"status": "finished"}, "status and finish time disagree: job_id 2"),
        ("jobs", 0, {"finish_time": 10}, "Did not finish with its last container: job_id 0"),
        ("jobs", 0, {"containers": 1}, "More containers than its size or its tasks: job_id 0"),
        ("jobs", 0, {"response_time": 1}, "times disagree: job_id 0"),
        ("jobs", 0, {"start_time": 0}, "times disagree: job_id 0"),
        ("jobs", 0, {"placed_time": 2}, "times disagree: job_id 0"),
        ("jobs", 0, {"measured": False}, "warm-up: job_id 0"),
        ("attempts", 1, {"accepted": 1}, "summary has conflicts = 1"),
    ],
)
def test_a_doctored_table_is_caught(good, name, row, values, fault):
    faults = spoiled(good, **{name: changed(good.tables[name], row, **values)}).audit()
    assert any(fault in one for one in faults), faults


@pytest.mark.parametrize(
    "field",
    [
        *("jobs", "tasks", "finished_jobs", "unfinished_jobs", "unschedulable_jobs"),
        *("mean_response_time", "p50_response_time", "p90_response_time", "p99_response_time"),
        *("mean_wait", "missed_deadlines", "attempts", "conflicts", "conflict_fraction"),
        *("span", "utilisation"),
    ],
)
def test_a_doctored_figure_is_caught(good, field):
    (fault,) = spoiled(good, {field: good.summary[field] * 0.999 - 0.001}).audit()
    assert f"The summary has {field} =" in fault


def test_a_job_that_is_dropped_from_the_table_is_caught(good):
    assert any("jobs = 3" in one for one in spoiled(good, jobs=good.jobs[:2]).audit())


def test_room_that_is_freed_at_an_instant_can_be_used_at_it():
    result = simulate([job(0, [1]), job(0, [1])], [1], {"commit.architecture": "monolithic"})
    early = changed(result.containers, 1, start_time=2 - 1e-9)
    assert "Over its cpu: machine 0." in spoiled(result, containers=early).audit()


@pytest.mark.parametrize("name", ["jobs", "containers", "machines", "attempts", "machine_events"])
def test_no_missing_or_mistyped_column_crashes_the_audit(good, name):
    table = good.tables[name]
    found = []
    for column in table:
        for broken in (table.drop(columns=column), table.assign(**{column: "text"})):
            found += spoiled(good, **{name: broken}).audit()
    assert any("missing or malformed" in one for one in found)


@pytest.mark.parametrize("name", ["containers", "machines"])
def test_a_resource_cannot_be_hidden_by_dropping_its_column(good, name):
    assert spoiled(good, **{name: good.tables[name].drop(columns="cpu")}).audit()


def test_the_command_passes_a_good_folder_and_fails_a_doctored_one(good, tmp_path):
    good.save(tmp_path / "run")
    assert CliRunner().invoke(app, ["audit", str(tmp_path / "run")]).exit_code == 0
    file = tmp_path / "run" / "containers.parquet"
    changed(pd.read_parquet(file), 2, machine=0).to_parquet(file)
    outcome = CliRunner().invoke(app, ["audit", str(tmp_path / "run")])
    assert outcome.exit_code == 1
    assert "Over its cpu: machine 0." in outcome.output
