"""Workflows' figures, explanations and audit, on a run that is worked out by hand."""

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched.engine.result import Result
from conflict_sched.experiments.report.report import write_report
from conflict_sched.result import critical_path
from conflict_sched.result.audit import precedence
from conflict_sched.result.fit import paired_waits
from conflict_sched.result.workflows import report_workflows
from conflict_sched.workload.model.stages import graph_of


@pytest.fixture
def run():
    """A decision takes 1 s. `a` runs from 1 to 11, `b` from 12 to 42, and `c` from 13 to 18.

    `d` runs from 43 to 47. `huge` fits no machine, so `next` is never ready. The run is a plain one
    in which each job is submitted when it is ready.
    """
    jobs = pd.DataFrame(
        {
            "job_id": ["a", "b", "c", "d", "huge", "next"],
            "submit_time": [0, 11, 11, 42, 50, 50],
            "duration": [10, 30, 5, 4, 1, 1],
            "cpu": [1, 1, 1, 1, 9, 9],
            "scheduler": ["s0", "s0", "s0", "s1", "s1", "s1"],
        }
    )
    workload = conflict_sched.workload.from_pandas(
        jobs.assign(tasks=1, memory=1), pd.DataFrame({"cpu": [4], "memory": 4})
    )
    keys = {"schedulers": {"sizing": "max", "job_time": 1.0, "container_time": 0.0}}
    run = conflict_sched.run(keys, workload=workload)
    jobs = run.tables["jobs"] = run.jobs.assign(
        parents=["", "a", "a", "b;c", "", "huge"],
        workflow=["etl", "", "", "", "", ""],
        ready_time=[0, 11, 11, 42, 50, np.nan],
        submit_time=[0.0, 0, 0, 0, 50, 50],
    )
    report_workflows(graph_of(jobs), run.tables, run.summary)
    return run


def test_the_table_and_the_summary(run):
    names = ["workflow", "stages", "finish_time", "critical_path", "stretch", "status"]
    assert run.workflows.loc[0, names].tolist() == ["etl", 4, 47, 44, 47 / 44, "finished"]
    assert run.workflows.loc[1, ["workflow", "status"]].tolist() == ["huge", "unschedulable"]
    figures = ("mean_workflow_response_time", "finished_workflows", "unfinished_workflows")
    assert [run.summary[name] for name in figures] == [47, 1, 1]
    assert [run.summary["schedulers"]["s0"][name] for name in figures] == [47, 0.75, 0]
    assert [run.summary["schedulers"]["s1"][name] for name in figures] == [47, 0.25, 1]
    assert run.metric("start_delay") == (1 + 1 + 2 + 1) / 4
    assert run.audit() == list(precedence.check(run)) == []


def test_explain_follows_the_last_parents(run, monkeypatch):
    explanation = run.explain("c")
    assert explanation.times.tolist() == [1, 1, 0, 0, 5]
    assert "after 11.0 s of waiting for its parents" in str(explanation)
    workflow = explanation.workflow
    assert workflow.path["waiting for parents"].to_dict() == {"a": 0, "b": 11, "d": 42}
    assert workflow.times[workflow.times > 0].to_dict() == {"deciding": 3, "running": 44}
    assert "unschedulable at job huge" in str(run.explain("next"))
    assert run.explain("next").workflow.plot().axes
    assert list(run.pending().index) == ["huge"]
    monkeypatch.setattr(critical_path, "MOST_STAGES", 1)
    assert run.explain("c").workflow.times.sum() == 47


def test_a_folder_keeps_the_workflows_and_its_report_shows_them(run, tmp_path):
    run.save(tmp_path / "run")
    pd.testing.assert_frame_equal(Result.load(tmp_path / "run").workflows, run.workflows)
    page = write_report(str(tmp_path / "run")).read_text()
    assert "<img" in page.partition("The slowest workflows")[2].partition("The slowest jobs")[0]


def test_recorded_waits_count_from_the_parents_recorded_ends(run):
    waits = paired_waits(run.jobs.assign(recorded_start=[2, 15, 12, 50, np.nan, np.nan]))
    assert waits.to_numpy().tolist() == [[2, 1], [3, 1], [0, 2], [5, 1]]


@pytest.mark.parametrize(
    ("table", "row", "column", "value", "message"),
    [
        ("jobs", 2, "parents", "b", "Ran before its parents had finished: job_id c"),
        ("jobs", 2, "parents", "gone", "Lacks a parent"),
        ("jobs", 3, "ready_time", 18, "ready_time is not"),
        ("jobs", 5, "status", "abandoned", "Did not end as"),
        ("attempts", 1, "start_time", 10, "Was tried before"),
        ("workflows", 0, "critical_path", 19, "figures disagree: workflow etl"),
        ("jobs", 3, "finish_time", 48, "mean_workflow_response_time"),
    ],
)
def test_the_audit_finds(run, table, row, column, value, message):
    changed = run.tables[table] = run.tables[table].copy()
    changed.loc[row, column] = value
    assert message in " ".join(precedence.check(run))
