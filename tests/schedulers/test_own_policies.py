"""What a user's policy hears, sees and may answer."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched import InputError, Later, RunError
from conflict_sched.workload import from_pandas
from tests.in_process import SMALL, assert_same, crowded, run_in_process


class Listener:
    def __init__(self, step=1.0):
        self.cap, self.step, self.heard, self.placed = 4.0, step, [], 0

    def size(self, job, view):
        return self.cap

    def place(self, job, containers, view):
        self.placed += 1
        return np.repeat(np.arange(len(view.slots)), view.slots)[:containers]

    def observe(self, outcome):
        fields = ("kind", "time", "accepted", "conflicts", "lost", "status")
        self.heard.append((outcome.job["job_id"], *(getattr(outcome, name) for name in fields)))
        self.cap = max(self.cap / 2, 1) if outcome.conflicts else self.cap + self.step


def heard(result):
    rows = [row for own in result.policies.values() for row in own["sizing"].heard]
    return pd.DataFrame(
        rows, columns=["job", "kind", "time", "accepted", "conflicts", "lost", "status"]
    )


def one_job(sizing, changes=None, **columns):
    job = {"job_id": ["j"], "submit_time": 0, "tasks": 2, "duration": 12, "cpu": 2, "memory": 1}
    keys = {"schedulers": {"sizing": sizing, "job_time": 1.0, "container_time": 0.0, "count": 1}}
    workload = from_pandas(pd.DataFrame(job | columns), pd.DataFrame({"cpu": [8], "memory": 8}))
    return conflict_sched.run(keys, changes, workload=workload)


FAILING = {"failures.rate": 2000.0, "failures.downtime": 5.0}


@pytest.mark.parametrize(
    "change",
    [
        {},
        FAILING,
        {"jobs.retry": "omega", "cluster.machines": 2},
        *(FAILING | {"commit.architecture": name} for name in ("monolithic", "offers", "apollo")),
    ],
)
def test_it_hears_what_the_summary_counts_on_both_engines(change):
    keys = SMALL | {"schedulers.sizing": Listener} | change
    result, remote = (run(keys, workload=crowded()) for run in (conflict_sched.run, run_in_process))
    assert_same(remote, result)
    outcomes, summary = heard(result), result.summary
    pd.testing.assert_frame_equal(heard(remote), outcomes)
    kinds = Counter(outcomes["kind"])
    assert (kinds["commit"], kinds["finish"]) == (summary["attempts"], summary["finished_jobs"])
    assert outcomes["conflicts"].sum() == summary["conflicts"]
    assert outcomes["lost"].sum() == summary.get("lost_containers", 0)
    assert len(outcomes.query("kind == 'failed' and lost == 0")) == summary["unfinished_jobs"]
    finishes = outcomes.query("kind == 'finish'").set_index("job")["time"].sort_index()
    assert finishes.tolist() == result.jobs["finish_time"].dropna().tolist()


@pytest.mark.parametrize("run", [conflict_sched.run, run_in_process])
@pytest.mark.parametrize("policy", [Listener, Listener()])
def test_one_object_for_sizing_and_placement_is_one_copy(run, policy):
    keys = SMALL | {"schedulers.sizing": policy, "schedulers.placement": policy}
    result = run(keys, workload=crowded())
    assert all(own["sizing"] is own["placement"] for own in result.policies.values())
    assert len({id(own["sizing"]) for own in result.policies.values()}) == 4
    assert (heard(result)["kind"] == "finish").sum() == 120


@pytest.mark.parametrize("policy", [Listener, Listener(9.0)])
def test_parameters_reach_classes_and_objects(policy):
    keys = {"schedulers.parameters.step": 2, "schedulers.each.s1.parameters.step": 3}
    result = conflict_sched.run(SMALL | {"schedulers.sizing": policy}, keys, workload=crowded(9))
    assert [own["sizing"].step for own in result.policies.values()] == [2, 3, 2, 2]
    with pytest.raises(InputError, match=r"parameters\.stpe is no parameter of .*Listener"):
        one_job(policy, {"schedulers.parameters.stpe": 1})


def test_a_functions_parameter_is_an_axis_of_a_sweep():
    def capped(job, view, cap=1):
        return cap

    vary, keys = {"schedulers.parameters.cap": [2, 5]}, {"schedulers.sizing": capped}
    ours = conflict_sched.sweep(SMALL | keys, vary, workload=crowded(), workers=1)
    vary = {"schedulers.sizing": ["cap:2", "cap:5"]}
    built_in = conflict_sched.sweep(SMALL, vary, workload=crowded(), workers=1)
    assert ours.means()["mean"].tolist() == built_in.means()["mean"].tolist()


@pytest.mark.parametrize(("cpu", "seconds"), [(1, 12 / 0.625), (2, 12), (4, 12 * 0.4375 / 0.625)])
def test_a_chosen_shape_runs_by_amdahls_law(cpu, seconds):
    serial = {"moldable.serial_fraction": 0.25}
    result = one_job(lambda job, view: (2, {"cpu": cpu}), serial, cpu_min=1, cpu_max=4)
    assert result.containers["cpu"].tolist() == [cpu, cpu]
    assert result.jobs["response_time"][0] == pytest.approx(1 + seconds)
    assert not result.audit()


@pytest.mark.parametrize("architecture", ["shared", "monolithic", "offers", "apollo"])
def test_a_job_can_be_put_off(architecture):
    def patient(job, view):
        return Later(30) if view.now < 50 else 2

    result = one_job(patient, {"commit.architecture": architecture})
    assert result.attempts["put_off"].fillna(0).tolist() == [30, 30, 0]
    assert 60 < result.jobs["start_time"][0] < 67
    assert not result.audit()


def change_shape(job, view):
    job.shape["cpu"] = 1


@pytest.mark.parametrize(
    ("sizing", "message"),
    [
        (change_shape, "job.shape cannot be changed"),
        (lambda job, view: (1, {"cpu": 5}), "allows cpu from 1 to 4, not 5"),
        (lambda job, view: (1, {"memory": 2}), "allows memory from 1 to 1"),
        (lambda job, view: (1, {"gpu": 2}), "not a resource"),
        (lambda job, view: (1, 2), "should be a number"),
        (lambda job, view: Later(-1), "Later needs"),
        (lambda job, view: Later(1), "still put off"),
        (lambda job, view: None, "TypeError"),
    ],
)
def test_a_bad_answer_names_the_policy_and_the_job(sizing, message):
    with pytest.raises(
        RunError, match=rf"policy .*test_own_policies:\w+ failed on job j .*{message}"
    ):
        one_job(sizing, cpu_min=1, cpu_max=4)


def test_a_range_must_hold_the_recorded_cpu():
    with pytest.raises(InputError, match="cpu_max"):
        one_job("max", cpu_max=1)


def test_the_view_has_the_rates_and_releases_that_nash_reads():
    seen = {}

    def look(job, view):
        seen.update(rates=view.arrival_rates, load=view.offered_load, used=view.used)
        seen.update(soon=view.releases(30), later=view.releases(300), trends=view.trends)
        return job.tasks

    one_job(look, job_id=list("abc"), submit_time=[0, 5, 10], duration=100, cpu=1)
    assert seen["rates"] == {"s0": pytest.approx(2 / 10)}
    assert seen["load"]["cpu"] == pytest.approx(2 * 200 / 10)
    assert (seen["used"]["cpu"], seen["soon"]["cpu"], seen["later"]["cpu"]) == (4, 0, 4)
    assert seen["trends"]["elapsed"] == 10
