"""Partitions, one container a machine, exclusive machines, and jobs that start together."""

import pandas as pd
import pytest

import conflict_sched
from conflict_sched import InputError
from conflict_sched.scenario.policies import PLACEMENT
from tests.simulation.cells import job, rows, simulate, workload
from tests.simulation.test_backfill_queue import EXACT, gang, nodes, starts

PLACEMENTS = [one.usage.replace(":T", ":1") for one in PLACEMENT if not one.books]
QUEUES = ["ready", "fcfs", "easy", "shortest", "backfill"]


def at_once(queue):
    return EXACT if queue == "backfill" else {"schedulers.queue": queue, "schedulers.job_time": 0.0}


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_every_placement_spreads_a_job_over_its_partition(placement):
    machines = [one | {"labels": "node.geolocate.io="} for one in nodes("b", *"aaa", cpu=64)]
    jobs = [gang(0, 3, 10, partition="a"), gang(0, 4, 10, partition="a")]
    result = simulate(jobs, machines, {"schedulers.placement": placement})
    assert rows(result.containers, "job_id", "machine") == [(0, 1), (0, 2), (0, 3)]
    assert result.jobs["status"][1] == "unschedulable"


@pytest.mark.parametrize("queue", QUEUES)
def test_a_job_waits_for_a_second_machine_though_the_first_has_room_for_both(queue):
    jobs = [gang(0, 1, 100, cpu=4), gang(1, 2, 10, cpu=2)]
    result = simulate(jobs, [4, 4], at_once(queue))
    assert result.jobs["start_time"].tolist() == [0, 100]
    assert result.jobs["attempts"][1] <= 2


@pytest.mark.parametrize("rule", ["borg", "kubernetes"])
def test_it_evicts_for_the_second_machine_and_no_more(rule):
    jobs = [gang(0, 1, 100, cpu=2, priority=0)] * 2 + [gang(5, 2, 10, cpu=2, priority=1)]
    result = simulate(jobs, [4, 4], {"commit.preempt": rule})
    assert result.summary["evicted_containers"] == 1
    assert rows(result.containers.query("job_id == 2"), "machine") == [(0,), (1,)]


@pytest.mark.parametrize("queue", QUEUES)
def test_an_exclusive_job_shares_with_nobody_before_or_after(queue):
    jobs = [gang(time, 1, 100, exclusive=time == 1) for time in (0, 1, 150)]
    assert starts(jobs, [8], at_once(queue)) == [0, 100, 200]


@pytest.mark.parametrize("queue", QUEUES)
@pytest.mark.parametrize("busy", ["cpu", "gpu"])
def test_parts_start_together_whichever_has_to_wait(queue, busy):
    jobs = [gang(0, 1, 100, cpu=4, partition=busy, part_of="")]
    jobs += [gang(5, 1, 10, cpu, partition=p, part_of="7") for cpu, p in ((4, "cpu"), (1, "gpu"))]
    assert starts(jobs, nodes("cpu", "gpu", cpu=4), at_once(queue)) == [0, 100, 100]


@pytest.mark.parametrize("cpus", [(3, 3), (1, 5), (5, 1)])
def test_parts_that_can_never_meet_are_all_unschedulable(cpus):
    jobs = [*(gang(0, 1, 10, cpu, part_of="7") for cpu in cpus), gang(1, 1, 10, part_of="")]
    ended = simulate(jobs, [4], at_once("fcfs")).jobs
    assert ended["status"].tolist() == ["unschedulable", "unschedulable", "finished"]
    assert ended["status_reason"].str.contains("other parts").any()


@pytest.mark.parametrize(
    ("jobs", "keys"),
    [
        ([gang(0, 2, 10)], {"schedulers.placement": "pods-best-fit"}),
        ([gang(0, 1, 10, exclusive=True)], {"schedulers.placement": "pods-best-fit"}),
        ([gang(0, 1, 10, part_of="7")] * 2, {"commit.architecture": "apollo"}),
    ],
)
def test_what_could_not_keep_to_these_columns_is_refused(jobs, keys):
    with pytest.raises(InputError, match=r"does not support .*part_of"):
        simulate(jobs, [4, 4], keys)


def test_a_partition_that_no_machine_is_in_is_named():
    with pytest.warns(UserWarning, match="partition of 1 of the jobs, such as 'gone'"):
        assert starts([gang(0, 1, 10, partition="gone")], nodes("a")) == [-1]


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        ([job(0, [1, 1], one_per_machine=True)], "needs a gang"),
        ([job(0, [1, 1], part_of="x")], "must be a gang"),
        ([job(0, part_of="x"), job(1, part_of="x")], "one submit_time"),
    ],
)
def test_columns_that_cannot_hold_are_refused(jobs, message):
    with pytest.raises(InputError, match=message):
        workload(jobs, [4])


@pytest.mark.parametrize(
    ("machines", "fault"), [([0, 0], "two containers on one"), ([0, 2], "outside its partition")]
)
def test_the_audit_finds_a_container_on_the_wrong_machine(machines, fault):
    given = workload([gang(0, 2, 10, partition="a")], nodes("a", "a", "b", cpu=4))
    result = conflict_sched.run(workload=given)
    result.tables["containers"] = result.containers.assign(machine=pd.Series(machines))
    assert fault in " ".join(result.audit())
