"""The audit holds a run to the manual's promises about queues, waking, evictions and sizes.

Each case is a true run, which passes. It is then said to have had other settings, jobs or machines.
"""

import pandas as pd
import pytest

import conflict_sched
from tests.simulation.cells import PLAIN, job, simulate

EASY, FCFS = ({"schedulers.queue": name} for name in ("easy", "fcfs"))
WAKE = {"jobs.retry": "wake"}
BORG = {"commit.preempt": "borg", "commit.production_priority": 9}
KUBERNETES = {"commit.preempt": "kubernetes"}
DELAYED = "Kept room that was reserved for the head of easy"
LEFT = "Was left waiting while it could start"
KEPT_BACK = "Was kept behind the head of easy, though it could not delay it"
UNSPARED = "Evicted, though the other victims left enough room"


def gang(submit, width, seconds, **more):
    return job(submit, [seconds] * width, gang=True, **{"estimate": seconds} | more)


def claimed(result, keys=(), **tables):
    """The audit of a result with other scenario keys, and other columns in its tables."""
    for key, value in dict(keys).items():
        table, name = key.split(".")
        result.scenario[table][name] = value
    for name, columns in tables.items():
        result.tables[name] = result.tables[name].assign(**columns)
    return result.audit()


def test_fcfs_goes_by_priority_under_preemption():
    jobs = [gang(0, 2, 100, priority=9), gang(2, 2, 10, priority=1), gang(4, 2, 10, priority=5)]
    overtook = "Started before an older job, or one of higher priority, under fcfs: job_id {}."
    assert claimed(simulate(jobs, [2], FCFS), BORG) == [overtook.format(1)]
    by_priority = simulate(jobs, [2], FCFS | BORG)
    assert claimed(by_priority, {"commit.preempt": "none"}) == [overtook.format(2)]


def test_an_evicted_job_has_its_place_in_fcfs_again():
    jobs = [gang(0, 2, 100), gang(10, 1, 5)]
    result = simulate(jobs, [1, 1], WAKE, events=[(5, 0, False), (50, 0, True)])
    assert "under fcfs: job_id 1" in claimed(result, FCFS)[0]


@pytest.mark.parametrize(
    ("head", "passer", "delays"),
    [
        (4, gang(5, 1, 500), True),
        (4, gang(5, 1, 500, estimate=900), True),
        (4, gang(5, 1, 500, estimate=200), True),  # by its own estimate it would be late
        (4, job(5, [40] * 5, gang=False, estimate=40), True),
        (4, gang(5, 1, 500, estimate=50), False),  # it overran, which nobody could know
        (4, gang(5, 1, 90), False),  # it ends before the head could start
        (3, gang(5, 1, 500), False),  # the head has no need of its room
    ],
)
def test_a_job_that_passes_the_head_does_not_delay_it(head, passer, delays):
    jobs = [gang(0, 3, 100), gang(2, head, 10), passer]
    result = simulate(jobs, [4], WAKE | {"schedulers.sizing": "min"})
    assert claimed(result, EASY) == [f"{DELAYED}: job_id 2."] * delays


def test_jobs_that_pass_together_share_the_spare_room():
    jobs = [gang(0, 3, 100), gang(2, 4, 10), gang(5, 1, 500), gang(5, 1, 500)]
    result = simulate(jobs, [5], WAKE | {"schedulers.job_time": 0.0})
    assert claimed(result, EASY) == [f"{DELAYED}: job_id 3."]


def test_a_job_behind_the_head_evicts_nothing():
    jobs = [gang(0, 1, 100, priority=9), gang(0, 1, 100, priority=0)]
    jobs += [gang(5, 2, 10, priority=5), gang(9, 1, 10, priority=2)]
    faults = claimed(simulate(jobs, [2], WAKE | KUBERNETES), EASY)
    assert "Evicted a job from behind the head of easy: job_id 3." in faults


@pytest.mark.parametrize(
    ("head", "seconds", "could_pass"), [(4, 50, True), (3, 500, True), (4, 500, False)]
)
def test_a_job_that_could_pass_the_head_does(head, seconds, could_pass):
    result = simulate([gang(0, 3, 100), gang(2, head, 10), gang(5, 1, seconds)], [4], FCFS)
    faults = claimed(result, EASY)
    assert faults == [f"{KEPT_BACK}: job_id 2."] * could_pass


@pytest.mark.parametrize(("seconds", "could_pass"), [(94.85, True), (94.95, False)])
def test_a_job_that_could_pass_has_time_for_the_placement_game(seconds, could_pass):
    """It comes at 5, the shadow time is 101, and a decision takes 1.1 s."""
    result = simulate([gang(0, 3, 100), gang(2, 4, 10), gang(5, 1, seconds)], [4], FCFS)
    faults = claimed(result, EASY | {"schedulers.placement_game": True})
    assert faults == [f"{KEPT_BACK}: job_id 2."] * could_pass


def asleep(**more):
    return simulate(
        [job(0, [500], cpu=3, priority=0), job(5, cpu=2, priority=1, **more)], [4], WAKE
    )


def test_a_job_does_not_sleep_beside_its_room():
    assert f"{LEFT}: job_id 1." in claimed(asleep(), machines={"cpu": 5.0})


def test_a_job_does_not_sleep_beside_what_it_may_evict():
    assert claimed(asleep(), KUBERNETES) == [f"{LEFT}: job_id 1."]
    assert claimed(asleep(), BORG | {"commit.production_priority": 0}) == []


def test_a_job_does_not_sleep_beside_room_for_its_cpu_min():
    ranges = {"cpu_min": [3.0, 1.0], "cpu_max": [3.0, 2.0]}
    assert claimed(asleep(), jobs=ranges) == []
    assert claimed(asleep(), {"schedulers.sizing": "nash"}, jobs=ranges) == [f"{LEFT}: job_id 1."]


def test_a_job_is_woken_when_a_machine_returns():
    result = simulate([job(0, [500]), job(5)], [1, 1], WAKE, [(0, 1, False), (900, 1, True)])
    events = result.tables["machine_events"]
    result.tables["machine_events"] = pd.concat([events[:1], events[:1].assign(time=50, up=True)])
    assert result.audit() == [f"{LEFT}: job_id 1."]


@pytest.mark.parametrize("is_gang", [False, True])
def test_nobody_is_evicted_from_a_machine_that_has_room(is_gang):
    jobs = [job(0, [100], cpu=2, priority=0, gang=is_gang), job(5, cpu=2, priority=1, gang=False)]
    faults = claimed(simulate(jobs, [3], BORG), machines={"cpu": 4.0})
    assert "Evicted, though its room was not needed: job_id 0." in faults


def test_evictions_stop_once_the_container_fits():
    result = simulate([job(0, [100] * 3, priority=0), job(5, cpu=3, priority=1)], [3], BORG)
    faults = claimed(result, machines={"cpu": 4.0})
    assert "Evicted, though its room was not needed: job_id 0." in faults


def test_only_borg_evicts_a_low_victim_that_a_later_one_makes_needless():
    jobs = [job(0, [100], priority=0), job(0, [100], cpu=3, priority=1), job(5, cpu=3, priority=2)]
    result = simulate(jobs, [4], BORG)
    assert sorted(result.tables["evictions"]["job_id"]) == [0, 1]
    assert f"{UNSPARED}: job_id 0." in claimed(result, KUBERNETES)


def zoned(*zones):
    return [{"cpu": 1, "memory": 1, "labels": f"zone={zone}"} for zone in zones]


@pytest.mark.parametrize("rule", [BORG, KUBERNETES])
def test_a_victim_that_an_evicted_gang_makes_needless_is_spared(rule):
    jobs = [gang(0, 2, 100, priority=0, labels=""), gang(2, 1, 100, priority=0, labels="")]
    result = simulate([*jobs, gang(5, 2, 10, priority=1, labels="zone=a")], zoned(*"aba"), rule)
    assert claimed(result, machines={"labels": "zone=a"}) == [f"{UNSPARED}: job_id 1."]


@pytest.mark.parametrize("rule", [BORG, KUBERNETES])
@pytest.mark.parametrize(("other", "is_better"), [(0, True), (1, True), (2, False)])
def test_the_victims_are_the_lowest_and_then_the_fewest(rule, other, is_better):
    jobs = [gang(0, 2, 100, priority=1, labels=""), gang(2, 1, 100, priority=other, labels="")]
    result = simulate([*jobs, gang(5, 1, 10, priority=3, labels="zone=a")], zoned(*"aab"), rule)
    fault = "Evicted, though another machine had fewer or lower victims: job_id 0."
    assert (fault in claimed(result, machines={"labels": "zone=a"})) == is_better


@pytest.mark.parametrize("party", ["owner", "scheduler"])
@pytest.mark.parametrize(
    ("cpu", "is_gang", "faults"),
    [
        (2, False, []),
        (1, True, ["Its eviction left less than an equal share: job_id 0."]),
        (
            3,
            False,
            [
                "Its eviction left less than an equal share: job_id 0.",
                "Evicted to take more than an equal share: evicted_by 1.",
            ],
        ),
    ],
)
def test_fair_leaves_and_takes_an_equal_share(party, cpu, is_gang, faults):
    victim = job(0, [100] * 4, priority=0, gang=is_gang, **{party: "a"})
    result = simulate([victim, job(5, cpu=cpu, priority=1, gang=False, **{party: "b"})], [4], BORG)
    assert claimed(result, {"commit.preempt": "fair"}) == faults


def test_fair_goes_by_owner_where_there_are_several():
    jobs = [job(0, [100] * 4, priority=0), job(5, priority=1, scheduler="b"), job(900, priority=0)]
    fair = {"commit.preempt": "fair"}
    assert claimed(simulate(jobs, [4], BORG), fair, jobs={"owner": "x"}) == []
    faults = claimed(simulate(jobs, [4], BORG), fair, jobs={"owner": ["x", "x", "y"]})
    assert "Evicted by a job that had no right to: job_id 0." in faults


def test_a_job_that_fits_at_its_cpu_min_is_not_unschedulable():
    result = simulate([job(cpu=16)], [8])
    assert claimed(result, jobs={"cpu_min": 9.0}) == []
    faults = claimed(result, jobs={"cpu_min": 8.0})
    assert faults == ["Called unschedulable, though it fits: job_id 0."]


def test_a_moldable_job_needs_one_core_whatever_it_asks_for():
    result = simulate([job(cpu=16)], [8])
    moldable = {"schedulers.placement": "moldable"}
    assert claimed(result, moldable) == ["Called unschedulable, though it fits: job_id 0."]
    assert claimed(result, {"moldable.core": 9.0}, jobs={"cpu_min": 1.0}) == []


def test_a_job_may_be_unschedulable_once_the_machine_that_it_fits_is_down_for_good():
    result = simulate([job(5, cpu=8)], [8, 4], events=[(0, 0, False)])
    assert result.jobs["status"].item() == "unschedulable"
    assert claimed(result, jobs={"cpu_min": 2.0}) == []


def test_no_job_waits_for_a_container_that_cannot_exist():
    result = simulate([job(0, [10] * 5)], [4], {"jobs.retry": "omega"})
    (fault,) = claimed(result, {"jobs.retry": "backoff"})
    assert fault.startswith("Waited for more containers than its machines hold")


def on_a_t4():
    jobs = pd.DataFrame([job(gpu=1, job_id=0)]).drop(columns="task_durations")
    machines = pd.DataFrame([{"cpu": 1, "memory": 1, "gpu": 1, "gpu_model": "T4"}])
    return conflict_sched.run(PLAIN, workload=conflict_sched.workload.from_pandas(jobs, machines))


@pytest.mark.parametrize(("models", "is_met"), [("V100", False), ("V100, t4", True), (None, True)])
def test_a_required_gpu_model_is_met_without_labels(models, is_met):
    faults = claimed(on_a_t4(), jobs={"gpu_models": models, "gpu_required": True})
    assert faults == ["Ran without the GPU model it requires: job_id 0."] * (not is_met)


@pytest.mark.parametrize(("models", "is_due"), [("T4", True), ("V100", False)])
def test_a_container_leaves_only_gpus_of_another_model(models, is_due):
    without = {"gpu": 0.0, "devices": ""}
    faults = claimed(on_a_t4(), jobs={"gpu_models": models}, containers=without)
    assert faults == ["Held less gpu than it asked for: job_id 0."] * is_due


def test_the_containers_need_not_be_listed_by_their_start():
    jobs = [gang(0, 3, 100), gang(2, 4, 10), gang(5, 1, 50), gang(7, 1, 20)]
    result = simulate(jobs, [4], EASY | {"commit.price": "congestion"})
    result.tables["containers"] = result.containers.sort_values(
        "job_id", ascending=False, kind="stable"
    )
    assert result.audit() == []


def test_a_victim_is_not_needless_if_the_scheduler_had_counted_on_a_claim_that_then_lost():
    """Job 4 names both victims while job 3 is in flight to the free room, which job 2 gets."""
    jobs = [job(0, [500], cpu=2, priority=1), job(0, [500], cpu=1, priority=0)]
    jobs += [job(50, [500], cpu=2, priority=9), job(50.5, cpu=3, priority=0, scheduler="b")]
    jobs.append(job(51, cpu=3, priority=5, scheduler="b"))
    result = simulate(jobs, [6], KUBERNETES | {"commit.lag": 5.0})
    assert sorted(result.tables["evictions"]["job_id"]) == [0, 1]
    assert result.conflicts["job_id"].tolist() == [3]


def test_a_run_of_an_earlier_release_is_told_of_later_promises_and_fails_only_its_own():
    result = simulate([gang(0, 3, 100), gang(2, 4, 10), gang(5, 1, 50)], [4], FCFS)
    result.summary["version"] = "0.2.0"
    with pytest.warns(UserWarning, match=f"An earlier release .* {KEPT_BACK}: job_id 2"):
        assert claimed(result, EASY) == []
    assert claimed(result, FCFS, machines={"cpu": 3.0}) != []


def test_an_earlier_release_shared_by_scheduler_and_cut_no_request_down():
    jobs = [job(0, [100] * 4, priority=0), job(5, cpu=3, priority=1, scheduler="b")]
    result = simulate([*jobs, job(900, cpu=16, priority=0)], [4], BORG)
    changes = {"commit.preempt": "fair"}
    columns = {"owner": ["x", "x", "y"], "cpu_min": [1.0, 3.0, 4.0]}
    assert len(claimed(result, changes, jobs=columns)) > 1
    result.summary["version"] = "0.2.0"
    assert result.audit() == []
