"""Which column holds the priorities, and where the production tier begins."""

import json
from dataclasses import replace

import pandas as pd
import pytest

import conflict_sched
from conflict_sched import InputError
from conflict_sched.workload import from_pandas, load, save
from conflict_sched.workload.model.production import production_priority
from conflict_sched.workload.synthetic.generator import EMBEDDED

HEADER = "job_id,submit_time,tasks,duration,cpu,memory"
RANKED = f"{HEADER},Priority,Rank,Team,Cost\nb,5,1,10,1,1,3,-2,red,0.5\na,0,2,10,1,1,7,,blue,\n"
PLAIN = ["cpu", "memory"]
CELL = {"cluster.machines": 1, "cluster.cpu": 1, "cluster.memory": 4, "schedulers.count": 1}


def table(*cells, column="priority", separator=","):
    rows = [f"{HEADER},{column}".replace(",", separator)]
    rows += [f"j{n},{n},1,10,1,1,".replace(",", separator) + cell for n, cell in enumerate(cells)]
    return "\n".join(rows) + "\n"


def frame(**columns):
    jobs = {"job_id": range(3), "submit_time": range(3), "tasks": 1, "duration": 10}
    return pd.DataFrame(jobs | {"cpu": 1, "memory": 1} | columns)


@pytest.mark.parametrize("keys", [{}, {"resources": PLAIN}, {"priority": "Priority"}])
def test_a_column_named_priority_is_the_priority(write, keys):
    workload = load(write(table("1", "", "-5", "2.0", column="Priority")), **keys)
    assert workload.resources == ("cpu", "memory")
    assert workload.priority.tolist() == [1, 0, -5, 2]
    assert "columns ignored" not in workload.report["notes"]


def test_a_priority_queue_needs_no_other_key(write):
    keys = {"workload.format": "jobs", "workload.path": write(table("0", "1", "5"))}
    result = conflict_sched.run(keys | CELL, {"schedulers.queue": "priority"})
    assert result.jobs.sort_values("start_time")["job_id"].tolist() == ["j0", "j2", "j1"]


@pytest.mark.parametrize("kind", ["float64", "uint8", "Int32", "str", "object", "category"])
def test_whole_numbers_of_any_type_are_priorities(kind):
    column = pd.Series([3, 1, 2]).astype(kind)
    assert from_pandas(frame(priority=column)).priority.tolist() == [3, 1, 2]

    edited = replace(from_pandas(frame()), jobs=from_pandas(frame()).jobs.assign(priority=column))
    result = conflict_sched.run(CELL, {"schedulers.queue": "priority"}, workload=edited)
    assert result.jobs.sort_values("start_time")["job_id"].tolist() == [0, 2, 1]


@pytest.mark.parametrize("keys", [{}, {"resources": PLAIN}])
@pytest.mark.parametrize("cell", ["1.5", "high", "inf", "1e300"])
def test_a_value_that_is_no_priority_is_refused_by_its_row(write, keys, cell):
    with pytest.raises(InputError, match="row 3: priority is"):
        load(write(table("5", cell, "2")), **keys)


def test_a_fraction_is_refused_however_it_comes(write, tmp_path):
    with pytest.raises(InputError, match=r"row 3: priority is '1,5'.*whole"):
        load(write(table("5", "1,5", separator=";")))
    with pytest.raises(InputError, match=r"priority is '1\.5'"):
        from_pandas(frame(priority=[1, 1.5, 2]))
    edited = from_pandas(frame())
    edited.jobs["priority"] = [1, 1.5, 2]
    with pytest.raises(InputError, match=r"priority is '1\.5'"):
        conflict_sched.run(CELL, workload=edited)
    with pytest.raises(InputError, match=r"priority is '1\.5'"):
        save(edited, tmp_path / "edited.parquet")


def test_priority_cannot_be_listed_as_a_resource(write):
    with pytest.raises(InputError, match=r"workload\.resources: priority is no resource"):
        load(write(table("1")), resources=[*PLAIN, "priority"])


def test_a_near_miss_is_not_taken_for_a_resource(write):
    with pytest.raises(InputError, match="Did you mean 'priority'"):
        load(write(table("1", column="priorty")))
    assert load(write(table("1", column="priorty")), priority="priorty").priority.tolist() == [1]
    assert load(write(table("low", column="priorty"))).jobs["priorty"].tolist() == ["low"]


def test_another_column_as_the_priority_survives_an_import(write, tmp_path):
    workload = load(write(RANKED), priority="rank", resources=PLAIN)
    assert workload.priority.tolist() == [0, -2]
    assert workload.jobs["given_priority"].tolist() == [7, 3]
    save(workload, tmp_path / "own.parquet")
    assert load(tmp_path / "own.parquet").priority.tolist() == [0, -2]
    assert load(tmp_path / "own.parquet", priority="rank").digest() == workload.digest()


@pytest.mark.parametrize(
    ("column", "message"),
    [("cost", "row 2: cost .* whole number"), ("team", "row 2: team"), ("rnak", "mean 'rank'")],
)
def test_a_faulty_column_that_the_key_names_is_refused(write, column, message):
    with pytest.raises(InputError, match=message):
        load(write(RANKED), priority=column, resources=PLAIN)


def test_a_profile_that_fitted_priorities_as_a_resource_still_generates(write):
    profile = json.loads(EMBEDDED.read_text().replace('"memory"', '"priority"'))
    workload = load(profile=write(json.dumps(profile), "old.json"), jobs=20)
    assert (workload.resources, "priority" in workload.jobs) == (("cpu",), False)


SACCT = "JobID|Submit|Elapsed|NCPUS{}\n7|2024-03-01T08:00:00|01:00|1{}\n"
POD = "kind: Pod\nmetadata: {{name: a}}\nspec: {{containers: [{{name: c}}]{}}}\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("jobs.csv", table("x", column="remark")),
        ("jobs.csv", table("", "")),
        ("jobs.csv", table("high", "low")),
        ("log.sacct", SACCT.format("", "")),
        ("log.sacct", SACCT.format("|Priority", "|")),
    ],
)
def test_a_file_that_gives_no_priorities_runs_but_not_by_priority(write, name, text):
    workload = load(write(text, name))
    assert conflict_sched.run(CELL, workload=workload).summary["unfinished_jobs"] == 0
    with pytest.raises(InputError, match=rf"needs priorities, but {name} has none"):
        conflict_sched.run(CELL, {"schedulers.queue": "priority"}, workload=workload)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("jobs.csv", table("0")),
        ("log.sacct", SACCT.format("|Priority", "|0")),
        ("pod.yaml", POD.format(", priority: 0")),
        ("pod.yaml", POD.format("")),  # as Kubernetes gives it
    ],
)
def test_zero_is_a_priority(write, name, text):
    workload = load(write(text, name))
    result = conflict_sched.run(CELL, {"schedulers.queue": "priority"}, workload=workload)
    assert result.jobs["priority"].tolist() == [0]


@pytest.mark.parametrize(("trace", "boundary"), [("google-2011", 9), ("google-2019", 120)])
@pytest.mark.parametrize("keys", [{}, {"end": 1e-3}, {"sample": 0.01}])
def test_any_part_of_a_google_trace_has_its_production_tier(
    examples, tmp_path, trace, boundary, keys
):
    workload = load(examples / trace, **keys)
    save(workload, tmp_path / "imported.parquet")
    assert production_priority(workload) == boundary
    assert production_priority(load(tmp_path / "imported.parquet")) == boundary


def test_googles_tier_does_not_hold_for_other_priorities(examples):
    assert production_priority(load(examples / "google-2019", priority="tasks")) != 120


@pytest.mark.parametrize(
    ("classes", "boundary"),
    [
        (["batch", "service", "service"], 25),
        (["batch", "batch", "service"], 200),
        (["batch", "service", "batch"], None),
        (["batch"] * 3, None),
        (["service"] * 3, None),
    ],
)
def test_service_jobs_are_the_production_tier_if_they_outrank_the_rest(classes, boundary):
    workload = from_pandas(frame(priority=[3, 25, 200], job_class=classes))
    assert production_priority(workload) == boundary


def test_equal_priorities_do_not_divide_the_classes():
    jobs = frame(priority=[30, 30, 90], job_class=["batch", "service", "service"])
    assert production_priority(from_pandas(jobs)) is None
