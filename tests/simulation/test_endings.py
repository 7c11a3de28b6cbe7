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
    last = simulate(jobs, [2], times | {"jobs.retry": "backoff"}).jobs.iloc[-1]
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


OFFERS = {"commit.architecture": "offers", "schedulers.job_time": 0.1}


def test_jobs_that_wait_behind_an_offers_promises_all_finish():
    result = simulate([job(0, [100], cpu=3)] * 100, [4], OFFERS)
    assert result.summary["finished_jobs"] == 100


@pytest.mark.parametrize(("interval", "others"), [(60.0, 1), (1.0, 7)])
def test_schedulers_that_cannot_use_an_offer_do_not_starve_the_one_that_holds_the_room(
    interval, others
):
    jobs = [job(0, [100, 100], cpu=3)]
    jobs += [job(5 + 0.13 * n, [100], 3, f"b{n % others}") for n in range(others**2 * 4)]
    result = simulate(jobs, [4], OFFERS | {"commit.offer_interval": interval})
    assert result.summary["finished_jobs"] == len(jobs)


def test_a_gang_whose_machines_are_never_up_together_is_abandoned():
    keys = {"failures.rate": 864.0, "failures.downtime": 1e4}
    (reason,) = simulate([job(0, [1e3] * 8, gang=True)], [1] * 8, keys).jobs["status_reason"]
    assert "too many machines were down" in reason


@pytest.mark.parametrize("placement", ["first-fit", "pods-best-fit"])
@pytest.mark.parametrize(
    ("wanted", "reason"),
    [
        (job(cpu=1000), "needs cpu 1000, and the largest machine has 4"),
        (job(cpu=4, memory=8), "needs cpu 4 and memory 8, and no one machine has all of that"),
        (job(0, [1] * 4, 2, gang=True), "needs 4 containers at once, and its machines hold 3"),
        (job(labels="zone=east"), "no machine has the labels"),
    ],
)
def test_an_unschedulable_job_says_why(wanted, reason, placement):
    machines = [
        {"cpu": 4, "memory": 1, "labels": "zone=west"},
        {"cpu": 2, "memory": 8, "labels": ""},
    ]
    result = simulate([wanted], machines, {"schedulers.placement": placement})
    assert result.jobs["status_reason"][0].startswith(reason)
    assert f"job 0: {reason}" in result._repr_html_()


@each_architecture
def test_the_audit_finds_a_job_that_was_wrongly_called_unschedulable(architecture):
    result = simulate([job(cpu=5)], [4], {"commit.architecture": architecture})
    result.tables["jobs"] = result.jobs.assign(cpu=4.0)
    assert result.audit() == ["Called unschedulable, though it fits: job_id 0."]


PODS = {"schedulers.placement": "pods-best-fit"}


def test_pods_that_lose_a_machine_start_again_together():
    result = simulate([job(0, [10, 10])], [1, 1, 1], PODS, events=[(5, 0, False)])
    assert rows(result.containers, "start_time", "end_time", "machine") == [
        (1, 5, 0),
        (1, 5, 1),
        (6, 16, 1),
        (6, 16, 2),
    ]
    assert result.summary["lost_work"] == 8


def test_a_booking_on_a_machine_that_is_down_at_its_start_is_made_again():
    jobs = [job(0, [10], deadline=999), job(0, [10], deadline=999)]
    result = simulate(jobs, [1], PODS, events=[(11, 0, False), (13.5, 0, True)])
    assert rows(result.containers, "job_id", "start_time") == [(0, 1), (1, 17)]


def test_one_machine_that_is_down_is_enough_to_drop_a_booking():
    # The second job books machines 0 and 1 from 11 s. It books again then, in a decision of 1 s.
    jobs = [job(0, [10] * 3, deadline=999), job(0, [10] * 2, deadline=999)]
    result = simulate(jobs, [1, 1, 1], PODS, events=[(11, 0, False)])
    assert rows(result.containers.query("job_id == 1"), "start_time", "machine") == [
        (12, 1),
        (12, 2),
    ]


@pytest.mark.parametrize("queue", ["fcfs", "easy"])
@pytest.mark.parametrize("others", [[], [(0, 2, False), (5e5, 2, True)]])
def test_a_job_whose_machines_are_down_for_good_holds_up_nobody(queue, others):
    jobs = [job(5, [100], 8), job(6, [1]), job(1e6, [1])]
    keys = {"schedulers.queue": queue, "schedulers.job_time": 0.0}
    result = simulate(jobs, [8, 4, 4], keys, events=[(0, 0, False), *others])
    assert result.jobs["status_reason"][0] == "the machines that it needs are down for good"
    assert result.jobs["start_time"][1] == 6
