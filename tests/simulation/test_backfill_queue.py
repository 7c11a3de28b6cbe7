"""Slurm's scheduler: cases worked by hand, and drawn ones against a plain reading of the manual."""

import random

import pytest

from tests.simulation.cells import job, rows, simulate
from tests.simulation.reference.slurm import Slurm

PASSES = {"schedulers.queue": "backfill", "schedulers.job_time": 0.0}
AT_ONCE = PASSES | {f"slurm.{key}": 0.0 for key in ("tick", "batch_sched_delay", "cleanup")}
EXACT = AT_ONCE | {"slurm.bf_interval": 0.0, "slurm.bf_resolution": 0.0}


def gang(submit_time, nodes, seconds, cpu=1, **more):
    more = {"estimate": seconds, "gang": True, "one_per_machine": True} | more
    return job(submit_time, [seconds] * nodes, cpu, **more)


def starts(*arguments, **more):
    return simulate(*arguments, **more).jobs["start_time"].fillna(-1).tolist()


def nodes(*partitions, cpu=1):
    return [{"cpu": cpu, "memory": 1, "partitions": listed} for listed in partitions]


def test_a_main_pass_waits_for_its_tick_and_for_the_delay_since_the_last():
    jobs = [gang(0, 1, 10), gang(1, 1, 4), gang(2, 1, 1), gang(20, 1, 1)]
    # The second ends at 7.5 s, and is cleared up only after that tick.
    assert starts(jobs, [2], PASSES) == [0.5, 3.5, 8.5, 20.5]


def test_only_a_backfill_pass_lets_a_job_pass_and_only_one_that_ends_in_time():
    jobs = [gang(0, 1, 600), gang(1, 2, 100), gang(2, 1, 700), gang(3, 1, 100)]
    assert starts(jobs, [1, 1], AT_ONCE) == [0, 600, 700, 30]
    assert starts(jobs, [1, 1], AT_ONCE | {"slurm.bf_max_job_test": 2}) == [0, 600, 700, 700]
    assert starts(jobs, [1, 1], AT_ONCE | {"slurm.bf_window": 500.0})[2] == 30


def test_every_waiting_job_has_a_reservation_where_easy_has_one():
    jobs = [gang(0, 3, 100), gang(1, 2, 100), gang(2, 4, 100), gang(3, 1, 250)]
    assert starts(jobs, [1] * 4, EXACT) == [0, 100, 200, 300]
    assert starts(jobs, [1] * 4, EXACT | {"schedulers.queue": "easy"}) == [0, 100, 253, 3]


def test_a_reservation_is_of_whole_machines():
    jobs = [gang(0, 1, 100, cpu=4), gang(1, 1, 10, cpu=6), gang(2, 1, 500, cpu=2)]
    assert starts(jobs, [8], EXACT) == [0, 100, 100]


def test_a_job_that_waits_closes_its_partitions_machines_and_no_others():
    jobs = [gang(0, 1, 100, partition="a"), gang(1, 2, 10, partition="a")]
    jobs += [gang(2, 1, 500, partition="b")]
    assert starts(jobs, nodes("a", "a", "b"), AT_ONCE) == [0, 100, 2]
    assert starts(jobs, nodes("a", "a|b"), AT_ONCE) == [0, 100, 110]


def test_a_job_beyond_the_depth_waits_for_the_full_pass():
    jobs = [gang(0, 1, 1000, partition="a")] * 4 + [gang(5, 1, 10, partition="b")]
    keys = AT_ONCE | {"slurm.bf_max_job_test": 0}
    assert starts(jobs, nodes("a", "b"), keys)[-1] == 5
    assert starts(jobs, nodes("a", "b"), keys | {"slurm.default_queue_depth": 2})[-1] == 60


def test_a_job_whose_machine_is_down_holds_up_nobody():
    jobs, away = [gang(1, 2, 10), gang(2, 1, 50)], [(0, 1, False), (500, 1, True)]
    assert starts(jobs, [1, 1], EXACT, events=away) == [500, 2]


def test_the_first_job_in_order_may_evict():
    jobs = [gang(0, 2, 100, priority=0), gang(5, 1, 10, priority=1)]
    result = simulate(jobs, [1, 1], EXACT | {"commit.preempt": "kubernetes"})
    assert rows(result.jobs, "job_id", "finish_time") == [(0, 115), (1, 15)]


@pytest.mark.parametrize("queue", ["backfill", "fair"])
@pytest.mark.parametrize(("half_life", "first"), [(1e6, "b"), (1000.0, "a")])
def test_past_use_counts_until_it_has_faded(queue, half_life, first):
    # At 6,000 s, a's 1,000 CPU-seconds are 5 half-lives old or more, and b's 100 not half of one.
    jobs = [gang(0, 1, 1000, owner="a"), gang(5600, 1, 100, owner="b")]
    jobs += [gang(5700, 1, 300, owner="c"), *(gang(5800, 1, 10, owner=one) for one in "ab")]
    keys = EXACT | {"schedulers.queue": queue, "schedulers.half_life": half_life}
    late = simulate(jobs, [1], keys).jobs[3:]
    assert late.sort_values("start_time")["owner"].iloc[0] == first


@pytest.mark.parametrize(("weight", "order"), [(0.4, [2010, 2000]), (0.6, [2000, 2010])])
def test_age_makes_up_for_use_at_its_weight(weight, order):
    # Of two owners, the one who has used more has a factor of a half. Its job has the full age.
    jobs = [gang(0, 1, 2000, owner="a"), gang(1, 1, 10, owner="a"), gang(2000, 1, 10, owner="b")]
    keys = {"schedulers.half_life": 1e6, "slurm.age_weight": weight, "slurm.max_age": 1000.0}
    assert starts(jobs, [1], EXACT | keys)[1:] == order


@pytest.mark.parametrize(
    ("free", "width", "taken"),
    [
        ([4, 2, 3], 1, [1]),  # the tightest of a run
        ([2, 9, 0, 3], 1, [3]),  # but first the least run
        ([4, 4, 4, 0, 2, 2], 2, [4, 5]),
        ([2, 0, 3, 3, 0, 9], 3, [2, 3, 5]),  # no run will do, so the largest, and then the least
    ],
)
def test_the_slurm_placement_takes_the_best_run_of_machines(free, width, taken):
    result = simulate([gang(0, width, 10, cpu=2)], free, {"schedulers.placement": "slurm"})
    assert sorted(result.containers["machine"]) == taken


def draw(seed):
    chance = random.Random(seed)
    pick, time = chance.choice, 0
    count = pick([2, 4, 6, 70])  # the last needs two words of bits
    machines = [
        {"cpu": pick([4, 8]), "memory": 1, "partitions": pick(["a", "a", "a|b", "b"])}
        for _ in range(count)
    ]
    machines[0] |= {"cpu": 8, "partitions": "a|b"}
    jobs = []
    for _ in range(chance.randint(10, 30)):
        time, cpu, partition = time + pick([0, 0, 1, 4]), pick([1, 2, 4, 8]), pick("aab")
        most = sum(one["cpu"] >= cpu and partition in one["partitions"] for one in machines)
        seconds = chance.randint(1, 30) + 1 / 64
        more = {"estimate": seconds * pick([0.5, 1, 2, 5]), "priority": pick([0, 0, 1])}
        jobs.append(gang(time, chance.randint(1, most), seconds, cpu, partition=partition, **more))
    keys = {
        "sched_interval": pick([7, 60]),
        "batch_sched_delay": pick([0, 3]),
        "default_queue_depth": pick([2, 100]),
        "bf_interval": pick([1, 5, 30]),
        "bf_max_job_test": pick([4, 500, 500]),
        "bf_window": pick([20, 86_400, 86_400]),
        "bf_resolution": pick([1, 10, 60]),
    }
    return jobs, machines, keys


@pytest.mark.parametrize("seed", range(60))
def test_a_drawn_case_starts_when_and_where_the_manual_says(seed):
    jobs, machines, keys = draw(seed)
    settings = PASSES | {"slurm.cleanup": 0.0} | {f"slurm.{k}": v for k, v in keys.items()}
    containers = simulate(jobs, machines, settings).containers
    expected = Slurm(jobs, machines, keys).run()
    assert rows(containers, "start_time", "job_id", "machine") == sorted(
        (start, number, machine) for number, (start, own) in expected.items() for machine in own
    )
