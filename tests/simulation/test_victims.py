"""Whom preemption evicts where there are gangs, owners and very many machines."""

import random

import pytest

from conflict_sched.errors import InputError
from tests.simulation.cells import job, rows, simulate

INSTANT = {"schedulers.job_time": 0.0}
FAIR = INSTANT | {"commit.preempt": "fair"}
each_rule = pytest.mark.parametrize("rule", ["borg", "kubernetes"])


def victims(result):
    return rows(result.tables["evictions"], "job_id", "containers")


def gang(submit, width, cpu, priority, seconds=1000):
    return job(submit, [seconds] * width, cpu, priority=priority, gang=True)


@each_rule
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("is_gang", [True, False])
def test_a_gang_that_frees_enough_is_the_only_victim(rule, seed, is_gang):
    jobs = [gang(0, 2, 4, 1), gang(5, 1, 4, 1), gang(500, 2, 4, 5, 50) | {"gang": is_gang}]
    result = simulate(jobs, [4] * 3, INSTANT | {"commit.preempt": rule, "seed": seed})
    assert victims(result) == [(0, 2)]
    assert result.jobs["start_time"][2] == result.jobs["placed_time"][2] == 500


@each_rule
@pytest.mark.parametrize("machines", [[4] * 17, [68], [8] * 8 + [4]])
def test_a_gang_counts_whole(rule, machines):
    jobs = [gang(0, 1, 4, 1), gang(5, 16, 4, 1), gang(900, 1, 4, 5, 50)]
    assert victims(simulate(jobs, machines, INSTANT | {"commit.preempt": rule})) == [(0, 1)]


@each_rule
def test_a_gangs_containers_on_one_machine_make_room_together(rule):
    jobs = [gang(0, 2, 1, 1), gang(1, 1, 1, 1), gang(1, 1, 1, 2), gang(9, 1, 2, 5)]
    expected = [(0, 2)]  # the lone container of priority 1 would not be enough, and is spared
    assert victims(simulate(jobs, [4], INSTANT | {"commit.preempt": rule})) == expected


@each_rule
def test_of_machines_with_the_same_top_victim_the_one_with_the_fewest_is_chosen(rule):
    jobs = [job(0, [99], 2, priority=1), job(1, [99] * 2, 1, priority=1), job(9, cpu=2, priority=2)]
    assert victims(simulate(jobs, [2, 2], INSTANT | {"commit.preempt": rule})) == [(0, 1)]


@each_rule
def test_a_victim_is_spared_if_room_was_released_during_the_decision(rule):
    jobs = [job(0, [99], priority=0), job(0, [7.5], priority=9), job(9, priority=2)]
    result = simulate(jobs, [2], {"commit.preempt": rule})
    assert victims(result) == [] and result.jobs["start_time"][2] == 10


@pytest.mark.parametrize(
    "jobs",
    [
        [job(0, [500] * 5), job(0, [500], 7, "c"), job(9, [5], 4, "b")],
        [job(0, [500] * 9), job(0, [500] * 3, 1, "b"), job(9, [5], 1, "b")],
    ],
)
def test_no_victim_falls_below_an_equal_share(jobs):
    jobs = [one | {"gang": one["tasks"] > 5} for one in jobs]
    result = simulate(jobs, [12], FAIR)
    assert victims(result) == []
    assert rows(result.jobs, "start_time", "attempts")[-1] == (500, 2)


def test_a_taker_stays_within_its_share_though_the_victim_has_more_to_give():
    jobs = [job(0, [500] * 12), job(9, [5] * 12, scheduler="b"), job(900, scheduler="c")]
    assert rows(simulate(jobs, [12], FAIR).tables["evictions"], "time", "containers")[0] == (9, 4)


def test_two_takers_that_race_do_not_take_one_excess_twice():
    jobs = [job(0, [500] * 4), job(0, [500] * 5, scheduler="d", gang=True)]
    jobs += [job(9, [2000], scheduler="b"), job(9.5, [2000], scheduler="c")]
    jobs = [{"gang": False, "owner": one["scheduler"].replace("c", "b")} | one for one in jobs]
    keys = {"commit.preempt": "fair", "schedulers.placement": "worst-fit"}
    for seed in range(6):
        table = simulate(jobs, [1] * 9, keys | {"seed": seed}).tables["evictions"]
        assert table["containers"].sum() == 1


def test_shares_are_the_owners_under_one_scheduler():
    jobs = [job(time, [1000], cpu, owner="ann") for time, cpu in enumerate([5, 5, 1])]
    result = simulate([*jobs, job(10, [100], 2, owner="bo")], [11], FAIR)
    assert victims(result) == [(1, 1)] and result.jobs["start_time"][3] == 10


def test_a_sleeper_is_woken_when_a_rival_goes_beyond_its_share():
    # a has exactly its third until 50 s, when it fills the room that is too small for b.
    jobs = [job(0, [999] * 2, 2), job(0, [999], 6, "c"), job(5, [9], 2, "b"), job(50, [999] * 2)]
    machines = [{"cpu": cpu, "memory": 1} for cpu in (4, 6, 1, 1)]
    result = simulate(jobs, machines, FAIR)
    assert victims(result) == [(0, 1)] and result.jobs["start_time"][2] == 50


def test_fair_shares_need_two_parties():
    with pytest.raises(InputError, match="owner column, or use several schedulers"):
        simulate([job(), job()], [1], FAIR)


@each_rule
@pytest.mark.parametrize("seed", range(3))
def test_passing_over_blocks_of_machines_chooses_the_same_victims(rule, seed):
    draw = random.Random(seed)
    jobs = [job(n / 8, [900], 1, priority=draw.choice([0, 0, 1])) for n in range(800)]
    jobs += [
        job(200 + n, [30], draw.choice([1, 1, 2]), priority=draw.randint(1, 3)) for n in range(80)
    ]
    machines = [{"cpu": 2, "memory": 1, "labels": "all=yes"}] * 400
    keys = INSTANT | {"commit.preempt": rule, "seed": seed}
    # A job that names a label is weighed machine by machine, even if every machine has it.
    plain, labelled = (
        simulate([one | {"labels": labels} for one in jobs], machines, keys).tables["evictions"]
        for labels in ("", "all=yes")
    )
    assert len(plain) > 40 and plain.equals(labelled)
