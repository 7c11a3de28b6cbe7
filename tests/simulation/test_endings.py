"""Every run ends, and no job is given up while it could still run."""

import pandas as pd
import pytest

import conflict_sched
from conflict_sched.workload import from_pandas
from tests.simulation.cells import ARCHITECTURES, job, rows, simulate

each_architecture = pytest.mark.parametrize("architecture", ARCHITECTURES)


def test_a_job_that_keeps_missing_the_gaps_between_others_is_not_unschedulable():
    # b holds a CPU for the first 3 s in every 8. Once its backoff is a minute, a always looks in
    # the second of them, and answers 4 s later, when the cell is empty but b has more to come.
    jobs = [job(0, [3], scheduler="b")] * 500 + [job(0, [100], scheduler="c"), job(2, cpu=2)]
    times = {"schedulers.each.a.job_time": 4.0, "schedulers.each.b.job_time": 8.0}
    last = simulate(jobs, [2], times).jobs.iloc[-1]
    assert last["status"] == "finished"
    assert last["start_time"] > 4000


@each_architecture
@pytest.mark.parametrize("rate", [0.0, 5.0])
def test_no_jobs_give_empty_tables_and_no_means(architecture, rate):
    columns = ["job_id", "submit_time", "tasks", "duration", "cpu", "memory"]
    result = conflict_sched.run(
        {"commit.architecture": architecture, "failures.rate": rate, "schedulers.sizing": "max"},
        workload=from_pandas(pd.DataFrame(columns=columns, dtype=float)),
    )
    assert result.audit() == []
    assert (result.summary["jobs"], result.summary["utilisation"]) == (0, 0)
    assert result.summary["mean_response_time"] is result.summary["p99_response_time"] is None
    assert result.containers.empty


@each_architecture
def test_a_job_too_big_for_any_machine_holds_up_no_other(architecture):
    result = simulate([job(cpu=5), job(cpu=4)], [4, 4], {"commit.architecture": architecture})
    assert rows(result.jobs, "status", "attempts") == [("finished", 1), ("unschedulable", 0)]
    assert result.summary["unfinished_jobs"] == 1


@each_architecture
def test_nothing_runs_in_a_cell_that_the_background_fills(architecture):
    result = simulate([job()], [4], {"commit.architecture": architecture, "cluster.background": 1})
    assert result.jobs["status"].tolist() == ["unschedulable"]


@each_architecture
def test_jobs_take_turns_in_a_full_cell(architecture):
    result = simulate([job(0, [100])] * 5, [1], {"commit.architecture": architecture})
    assert set(result.jobs["status"]) == {"finished"}
    assert result.jobs["finish_time"].sort_values().diff().min() >= 100


@each_architecture
def test_a_job_whose_only_machine_is_gone_for_good_is_unschedulable(architecture):
    changes = {"commit.architecture": architecture}
    result = simulate([job(0, [100], cpu=2)], [2, 1], changes, events=[(50, 0, False)])
    assert rows(result.jobs, "status", "lost_containers") == [("unschedulable", 1)]


@each_architecture
def test_two_jobs_that_each_hold_what_the_other_lacks_both_finish(architecture):
    jobs = [job(0, [10] * 6), job(0, [10] * 6, scheduler="b")]
    changes = {"commit.architecture": architecture, "schedulers.placement": "random"}
    assert set(simulate(jobs, [2, 2], changes).jobs["status"]) == {"finished"}


def test_a_task_that_outlasts_every_machine_is_abandoned():
    changes = {"failures.rate": 8640.0, "failures.downtime": 1.0}
    result = simulate([job(0, [10_000])], [1], changes)
    assert rows(result.jobs, "status", "lost_containers") == [("abandoned", 1001)]
