"""Quotas in whole runs, and the audit's check on them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import conflict_sched
from conflict_sched import InputError, workload
from conflict_sched.engine.replay import replay
from tests.in_process import run_in_process
from tests.simulation import cells

EXAMPLE = Path(__file__).parents[2] / "examples" / "quotas.toml"
JOB = {"submit_time": 0, "tasks": 1, "duration": 3600, "cpu": 1, "memory": 1, "owner": "A"}


def run(jobs, quota, **keys):
    table = pd.DataFrame([{"job_id": index, **JOB, **job} for index, job in enumerate(jobs)])
    scenario = {
        "cluster": {"machines": 20, "cpu": 4, "memory": 4},
        "schedulers": {"count": 1, "sizing": "max", "job_time": 1, "container_time": 0},
        "quota": quota,
    }
    result = conflict_sched.run(scenario, keys, workload=workload.from_pandas(table))
    assert result.audit() == []
    return result


def starts(result):
    return result.jobs["start_time"].fillna(-1).tolist()


@pytest.mark.parametrize("placement", ["random", "best-fit", "matching", "moldable", "pods-topsis"])
def test_schedulers_that_commit_at_one_instant_cannot_overspend_together(placement):
    jobs = [{"scheduler": f"s{index}"} for index in range(8)]
    quota = {"owners": {"A": {"cpu_hours": 3}}, "period": 0}
    result = run(jobs, quota, **{"schedulers.placement": placement})
    assert result.jobs["status"].value_counts().to_dict() == {"finished": 3, "rejected": 5}


@pytest.mark.parametrize("limit", ["cpu_hours", "memory_hours"])
def test_a_spent_quota_returns_with_the_next_period(limit):
    result = run([{}] * 5, {"default": {limit: 2}, "period": 100})
    assert starts(result) == [1, 2, 101, 102, 201]
    assert result.jobs["quota_holds"].tolist() == [0, 0, 1, 1, 2]
    assert result.summary["conflicts"] == 0


def test_a_job_is_charged_once_for_all_its_tasks_as_declared():
    job = {"tasks": 6, "cpu": 4, "duration": 10, "estimate": 1800}
    keys = {"cluster.machines": 2, "jobs.release": "container", "jobs.retry": "omega"}
    result = run([job], {"default": {"cpu_hours": 12}}, **keys)
    assert result.jobs["attempts"][0] > 1
    assert result.tables["grants"][["cpu_hours", "memory_hours"]].to_numpy().tolist() == [[12, 3]]


def test_a_job_larger_than_its_quota_is_rejected_at_once():
    result = run([{"cpu": 4, "duration": 10_000}], {"owners": {"A": {"cpu_hours": 2}}})
    assert result.jobs[["status", "attempts"]].to_numpy().tolist() == [["rejected", 1]]


def test_a_claim_that_loses_a_conflict_is_not_charged():
    jobs = [{"scheduler": name, "cpu": 4, "owner": name} for name in "AB"]
    result = run(jobs, {"default": {"cpu_hours": 4}}, **{"cluster.machines": 1})
    assert (result.summary["conflicts"], result.summary["finished_jobs"]) == (1, 2)


# After J1, J2 and J2 again, A is over its share of CPU and B over its share of jobs.
J1, J2 = {"cpu": 2, "duration": 1000}, {"cpu": 3, "duration": 900, "owner": "B"}
DEADLOCK = [J1, J2, J1, J2, J2]
RATIOS = {"A": {"job_share": 0.5, "cpu_share": 0.2}, "B": {"job_share": 0.5, "cpu_share": 0.8}}


def test_a_deadlock_lasts_until_the_period_ends():
    result = run(DEADLOCK, {"owners": RATIOS, "period": 5000})
    assert sorted(starts(result)) == [1, 2, 4, 5001, 5002]
    assert result.summary["attempts"] < 12  # it sleeps, and does not poll


def test_a_deadlock_that_nothing_can_end_rejects_jobs():
    result = run(DEADLOCK, {"owners": RATIOS, "period": 0})
    assert result.jobs["status"].value_counts().to_dict() == {"finished": 4, "rejected": 1}


def test_a_new_owner_ends_a_deadlock():
    result = run([{}, {}, {"owner": "B", "submit_time": 500}], {"default": {"weight": 1}})
    first, second, newcomer = starts(result)
    assert first == 1 and 500 < newcomer < second < 510


def test_work_conserving_breaks_the_deadlock_and_nothing_else():
    result = run(DEADLOCK, {"owners": RATIOS, "work_conserving": True})
    assert starts(result) == [1, 2, 6, 4, 5]
    assert result.tables["grants"]["waived"].tolist() == [False, False, False, True, False]


def test_work_conserving_uses_room_that_no_deserving_job_fits():
    small, large = {"submit_time": 10}, {"submit_time": 5, "cpu": 4, "owner": "B"}
    jobs = [{}, {"owner": "B"}, large, small]
    quota = {"owners": {"A": {"job_share": 0.1}}}
    one = {"cluster.machines": 1}
    assert starts(run(jobs, quota, **one))[3] > 3600
    assert starts(run(jobs, quota | {"work_conserving": True}, **one))[3] == pytest.approx(
        11, abs=1
    )


def test_room_that_pods_release_is_not_waived_away_from_a_job_that_waits_for_it():
    large = {"owner": "B", "cpu": 4, "duration": 100}
    jobs = [{"duration": 1}, large | {"submit_time": 5}, large | {"submit_time": 10}]
    jobs.append({"submit_time": 105.5})  # judged just after the first large job has ended
    quota = {"owners": {"A": {"job_share": 0.1}}, "work_conserving": True}
    keys = {"schedulers.placement": "pods-topsis", "pods.admission": "offline"}
    result = run(jobs, quota, **keys, **{"cluster.machines": 1})
    assert starts(result) == [1, 6, 107.5, 208.5]


@pytest.mark.parametrize("schedulers", [1, 4])
def test_weights_divide_a_busy_cell(schedulers):
    jobs = [{"owner": owner, "duration": 600, "cpu": 4} for owner in "AB" * 100]
    quota = {"owners": {"A": {"weight": 3}, "B": {"weight": 1}}, "work_conserving": True}
    keys = {"schedulers.count": schedulers, "schedulers.job_time": 0.01, "cluster.machines": 4}
    first = run(jobs, quota, **keys).tables["grants"]["owner"][:100]
    assert (first == "A").sum() == pytest.approx(75, abs=1)


def test_quotas_can_be_switched_off():
    assert starts(run([{}] * 2, {"default": {"cpu_hours": 0}, "enforce": False})) == [1, 2]


LIMITS = st.fixed_dictionaries(
    {},
    optional={
        "cpu_hours": st.sampled_from([0, 0.05, 0.2]),
        "memory_hours": st.sampled_from([0.05, 0.2]),
        **dict.fromkeys(("job_share", "cpu_share", "memory_share"), st.sampled_from([0, 0.3, 0.6])),
    },
)
ANY_JOB = st.fixed_dictionaries(
    {
        "owner": st.sampled_from("ABC"),
        "submit_time": st.sampled_from([0, 1, 50, 400]),
        "tasks": st.integers(1, 4),
        "duration": st.sampled_from([0, 20, 100]),
        "cpu": st.sampled_from([0, 1, 3, 5]),
        "gang": st.booleans(),
    }
)
KEYS = st.fixed_dictionaries(
    {
        "cluster.machines": st.integers(1, 3),
        "schedulers.count": st.integers(1, 4),
        "schedulers.job_time": st.sampled_from([0, 1]),
        "schedulers.placement": st.sampled_from(["random", "matching", "moldable"]),
        "quota.period": st.sampled_from([0, 1.1, 300]),
        "quota.work_conserving": st.booleans(),
        "jobs.retry": st.sampled_from(["backoff", "omega"]),
    }
)


@settings(max_examples=60)
@given(st.lists(ANY_JOB, min_size=1, max_size=25), LIMITS, KEYS)
def test_every_run_ends_and_passes_the_audit(jobs, limits, keys):
    result = run(jobs, {"default": limits}, **keys)
    jobs = result.jobs
    if keys["quota.period"] or (keys["quota.work_conserving"] and "cpu_hours" not in limits):
        hours = jobs["tasks"] * jobs["duration"] / 3600
        too_large = (hours * jobs["cpu"] > limits.get("cpu_hours", np.inf)) | (
            hours > limits.get("memory_hours", np.inf)
        )
        may_run_out = not keys["quota.period"] and "memory_hours" in limits
        assert may_run_out or too_large[jobs["status"] == "rejected"].all()


@pytest.mark.parametrize(
    ("quota", "message"),
    [
        ({"owners": {"a": {"weight": 1}}}, "quota.owners.a: no job has this owner"),
        ({"default": {"weight": 1, "job_share": 0.5}}, "Remove one"),
        ({"default": {"cpu_share": 20}}, "cpu_share should be less than or equal to 1"),
        ({"owners": {"A": {"cpu_hour": 1}}}, "Did you mean 'cpu_hours'"),
        ({"period": 1e-9}, "at least 1 second"),
    ],
)
def test_bad_quotas_are_named(quota, message):
    with pytest.raises(InputError, match=message):
        run([{}], quota)


@pytest.mark.parametrize(
    "keys",
    [
        *({"commit.architecture": name} for name in ("partitioned", "offers", "apollo")),
        {"failures.rate": 20},
        {"schedulers.refresh": 30, "commit.service_time": 1},
    ],
)
def test_quotas_hold_however_claims_reach_the_cell(keys):
    result = conflict_sched.run(EXAMPLE, keys)
    assert (result.audit(), result.summary["finished_jobs"]) == ([], 72)
    assert result.summary["quota_holds"] > 0


def test_a_grant_on_an_offer_counts_in_its_own_period_though_the_answer_ends_later():
    keys = {"commit.architecture": "offers", "quota.period": 1.1, "schedulers.job_time": 1}
    result = conflict_sched.run(EXAMPLE, keys)
    grants = result.tables["grants"].merge(result.jobs[["job_id", "start_time"]])
    assert (result.audit(), len(grants)) == ([], 72)
    assert (grants["time"] - grants["period_start"]).between(0, 1.1).all()
    assert (grants["start_time"] > grants["period_start"] + 1.1).any()


def test_schedulers_that_race_on_the_wall_clock_keep_to_their_quotas():
    result = run_in_process(EXAMPLE, {"run.engine": "live", "live.speed": 1000.0})
    assert result.audit() == [] and result.summary["quota_holds"] > 0
    pd.testing.assert_frame_equal(replay(result).tables["grants"], result.tables["grants"])


def test_quotas_need_owners():
    with pytest.raises(InputError, match="Add a column named owner"):
        conflict_sched.run({"workload.jobs": 5, "quota.default.weight": 1})


@pytest.fixture
def example(tmp_path):
    conflict_sched.run(EXAMPLE, out=tmp_path / "run")
    return conflict_sched.Result.load(tmp_path / "run")


def test_the_example_meets_its_quotas_and_passes_the_audit(example):
    assert example.audit() == []
    assert example.summary["finished_jobs"] == 72
    assert example.summary["quota_holds"] > 0 and example.summary["quota_waivers"] > 0


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("quotas", lambda table: table.assign(memory_hours=1.0), "Over its quota of memory_hours"),
        ("quotas", lambda table: table.assign(cpu_hours=99.0), "the scenario's cpu_hours"),
        ("grants", lambda table: table.assign(waived=False), "over its share"),
        ("grants", lambda table: table[1:], "Ran without a grant"),
        ("grants", lambda table: table.assign(cpu_hours=0.0), "Not charged what it declared"),
        ("grants", lambda table: table.assign(period_start=table["time"]), "out of its time"),
        ("jobs", lambda table: table.assign(estimate=1e5), "Over its quota of cpu_hours"),
    ],
)
def test_the_audit_finds_what_is_changed(example, name, change, message):
    example.tables[name] = change(example.tables[name])
    assert message in " ".join(example.audit())


def test_the_audit_misses_no_table(example):
    del example.tables["quotas"]
    assert "quotas check" in " ".join(example.audit())


def test_a_grant_whose_claims_lapse_on_their_offer_passes_the_audit():
    # The first offer is slow to be answered. A second, made meanwhile, runs all the job's tasks.
    jobs = [
        cells.job(0, [20], 2, "b", owner="x", memory=0.5),
        cells.job(4, [0.5] * 2, 2, owner="x"),
    ]
    jobs += [cells.job(4, [1] * 99, cpu=2, owner="x")]
    keys = {"commit.architecture": "offers", "jobs.tasks": "pull", "schedulers.job_time": 0.0}
    keys |= {"schedulers.container_time": 1.0, "quota.default.cpu_hours": 50, "quota.period": 10}
    result = cells.simulate(jobs, [5], keys)
    first = result.attempts.query("job_id == 1").iloc[0]
    assert (first["claims"], first["start_time"]) == (0, result.tables["grants"]["time"][1])
