"""The readers of workflows, and the generator, against figures that were worked out elsewhere."""

import json

import numpy as np
import pytest
from scipy.stats import ks_2samp
from typer.testing import CliRunner

from conflict_sched.cli import app
from conflict_sched.errors import InputError
from conflict_sched.workload import load

HEADER = "task_name,instance_num,job_name,task_type,status,start_time,end_time,plan_cpu,plan_mem\n"


def critical_paths(workload):
    return workload.graph.critical_paths(workload.longest_tasks())


def test_the_alibaba_sample(shared, rows_of):
    workload = load(shared("traces/alibaba-2018"))
    assert rows_of(workload, "stages") == (55_874, 52_275)
    assert (workload.graph.workflows, len(workload.graph.parents)) == (2065, 58_067)
    assert workload.jobs["tasks"].sum() == 3_090_360
    assert workload.report["notes"]["workflows left out"] == 42 + 13
    assert critical_paths(workload).sum() == 577_807


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: HEADER + text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n",
        lambda text: (HEADER.upper() + text).replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", "),
    ],
)
def test_a_stage_lasts_from_its_last_parents_end(saved, examples, write):
    text = (examples / "alibaba-2018" / "batch_task.csv").read_text()
    jobs = load(write(saved(text), "batch_task.csv")).jobs
    assert jobs["duration"].tolist() == [20, 30, 12, 5, 40]
    assert jobs["parents"].tolist() == ["j_a/M1;j_a/M2", "", "", "j_a/J3", ""]
    assert jobs["submit_time"].tolist() == [1000] * 4 + [1020]
    assert jobs["cpu"].tolist() == [1, 1, 0.5, 1, 0.5]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("R2_7,1,j,1,Terminated,5,9,100,1", "a missing parent"),
        ("R2_2,1,j,1,Terminated,5,9,100,1", "a cycle"),
        ("R1,1,j,1,Terminated,5,9,100,1", "two stages of one number"),
        ("R2_1,,j,1,Terminated,5,9,100,1", "a blank"),
        ("R2_1,1,j,1,Terminated,9,5,100,1", "a stage that starts at 0, or ends before it starts"),
        ("R2_1,1,j,1,Terminated,5,9,100,101", "a request out of range"),
    ],
)
def test_a_broken_job_is_left_out_whole(row, reason, write):
    rows = f"M1,1,j,1,Terminated,5,6,100,1\n{row}\nM1_Stg4,1,k,1,Terminated,5,6,100,1\n"
    workload = load(write(rows, "batch_task.csv"))
    assert workload.jobs["job_id"].tolist() == ["k/M1"]
    assert workload.report["rows"]["stages"]["left_out"] == {f"its job has {reason}": 2}


def test_the_wfformat_samples(shared):
    workload = load(shared("traces/wfformat"))
    graph = workload.graph
    assert np.bincount(graph.workflow).tolist() == [52, 43, 41, 10, 103, 26]
    assert np.bincount(graph.workflow[graph.parents]).tolist() == [76, 120, 48, 16, 231, 50]
    paths = [204.686, 10.413, 104.822, 307.36, 21.122, 309.657]
    assert critical_paths(workload) == pytest.approx(paths, abs=1e-3)


def test_a_broken_workflow_is_refused_alone_and_counted_in_a_folder(examples, write, rows_of):
    text = (examples / "wfformat" / "diamond.json").read_text()
    broken = json.loads(text)
    broken["workflow"]["specification"]["tasks"][3]["children"] = ["split"]
    with pytest.raises(InputError, match="cycle: job split follows join"):
        load(write(json.dumps(broken), "flows/a.json"))
    workload = load(write(text.encode("utf-16"), "flows/b.json").parent)
    assert rows_of(workload, "tasks") == (8, 4)
    assert workload.jobs.loc[1, ["job_id", "cpu", "memory"]].tolist() == ["b/left", 2, 1]
    assert critical_paths(workload).tolist() == [39]


def test_import_describe_and_fit(examples, tmp_path):
    source, saved, fitted = examples / "alibaba-2018", tmp_path / "a.parquet", tmp_path / "a.json"
    for words in (["import", source, "--out", saved], ["fit", saved, "--out", fitted]):
        assert CliRunner().invoke(app, ["trace", *map(str, words)]).exit_code == 0
    shown = CliRunner().invoke(app, ["trace", "describe", str(saved)]).output
    assert "2 workflows, 3 edges, 5 jobs" in shown
    drawn = load(profile=fitted, workflows=10)
    assert sorted(np.bincount(drawn.graph.workflow)) == [1] * 5 + [4] * 5


def test_synthetic_workflows_are_like_the_sample(shared):
    def traits(workload):
        jobs, graph = workload.jobs, workload.graph
        return {
            "stages": (np.bincount(graph.workflow), 0.02),
            "depth": (graph.critical_paths(1), 0.07),
            "tasks": (jobs["tasks"], 0.02),
            "duration": (jobs["duration"], 0.1),
            "parents": (np.diff(graph.first_parent), 0.11),
            "work": (np.bincount(graph.workflow, jobs["tasks"] * jobs["duration"]), 0.07),
            "critical path": (critical_paths(workload), 0.17),
        }

    real, drawn = traits(load(shared("traces/alibaba-2018"))), traits(load(workflows=2065, seed=7))
    for name, (sample, most) in real.items():
        assert ks_2samp(sample, drawn[name][0], method="asymp").statistic < most, name


def test_the_keys_of_synthetic_workflows():
    workload = load(workflows=30, hours=2, machines=3)
    assert (workload.graph.workflows, len(workload.machines)) == (30, 3)
    assert workload.jobs["submit_time"].max() == pytest.approx(7200)
    assert load(workflows=30).digest() == load(workflows=30).digest() != workload.digest()
    with pytest.raises(InputError, match="drawn whole"):
        load(workflows=30, jobs=100)
