"""Commits in flight, candidates and a shared queue."""

import heapq
import math
import random

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched.errors import InputError
from conflict_sched.workload import from_pandas
from tests.in_process import SMALL, assert_engines_agree, crowded, run_in_process
from tests.simulation.cells import job, rows, simulate

LAG = {"commit.lag": 5.0}
SHARED = {"schedulers.shared_queue": True}


def test_a_scheduler_goes_on_deciding_and_counts_its_own_claims():
    result = simulate([job(), job(), job()], [1, 1, 1], LAG)
    assert rows(result.attempts, "start_time", "decided_time", "end_time") == [
        (0, 1, 6),
        (1, 2, 7),
        (2, 3, 8),
    ]
    assert rows(result.containers, "machine", "start_time") == [(0, 6), (1, 7), (2, 8)]
    assert result.summary["conflicts"] == 0


@pytest.mark.parametrize(("arrival", "conflicts"), [(5.5, 1), (6.0, 0)])
def test_a_rival_sees_a_claim_only_once_it_has_landed(arrival, conflicts):
    result = simulate([job(0, [100.0]), job(arrival, scheduler="b")], [1, 1], LAG)
    assert result.summary["conflicts"] == conflicts
    assert result.jobs["start_time"][1] == arrival + 6 + conflicts * 7


def test_the_commit_layer_serves_transactions_as_they_land():
    result = simulate([job(), job(), job()], [3], LAG | {"commit.service_time": 2.0})
    assert list(result.jobs["start_time"]) == [8, 10, 12]


def test_a_scheduler_with_a_line_waits_for_each_commit():
    result = simulate([job(), job()], [2], LAG | {"schedulers.queue": "fcfs"})
    assert list(result.jobs["start_time"]) == [6, 12]


def test_a_plan_in_flight_is_no_better_for_what_its_scheduler_learns_later():
    """`a` hears of `b`'s claim when its first plan lands, which is after it has sent its second."""
    jobs = [job(0, [99.0], scheduler="b"), job(1, [99.0]), job(2, [99.0]), job(7, [99.0])]
    keys = LAG | {"commit.detect": "sequence", "schedulers.refresh": 1000.0}
    result = simulate(jobs, [8], keys)
    assert rows(result.conflicts, "time", "job_id") == [(7, 1), (8, 2)]


def test_a_scheduler_does_not_count_on_one_victim_twice():
    low = [job(0, [500.0], priority=0) for _ in range(2)]
    high = [job(20, priority=9) for _ in range(2)]
    result = simulate(low + high, [2], LAG | {"commit.preempt": "kubernetes"})
    assert list(result.jobs["start_time"][2:]) == [26, 27]
    assert result.summary["conflicts"] == 0


@pytest.mark.parametrize(("candidates", "conflicts"), [(1, 3), (2, 1), (3, 0)])
@pytest.mark.parametrize("placement", ["first-fit", "best-fit", "worst-fit", "lrp", "slurm"])
def test_a_claim_takes_its_first_candidate_that_still_fits(placement, candidates, conflicts):
    keys = {"commit.candidates": candidates, "schedulers.placement": placement}
    result = simulate([job(0, [99.0], scheduler=name) for name in "abc"], [1, 1, 1], keys)
    assert result.summary["conflicts"] == conflicts
    assert rows(result.containers, "job_id", "machine") == [(0, 0), (1, 1), (2, 2)]


def test_a_candidate_is_another_machine_even_if_the_first_had_room_for_more():
    jobs = [job(0, cpu=4), job(0, [10.0, 10.0], scheduler="b")]
    result = simulate(jobs, [4, 2], {"commit.candidates": 2})
    assert rows(result.containers, "job_id", "machine", "start_time")[1:] == [(1, 1, 1)] * 2


def test_without_a_delay_the_loser_goes_to_the_front():
    jobs = [job(), job(scheduler="b"), job(scheduler="b")]
    assert list(simulate(jobs, [1] * 3).jobs["start_time"]) == [1, 3, 2]
    assert list(simulate(jobs, [1] * 3, {"commit.retry_delay": 0.0}).jobs["start_time"]) == [
        1,
        2,
        3,
    ]


def test_whoever_is_idle_takes_the_next_job_of_a_shared_queue():
    jobs = [job(0, [1.0] * 8), job(0), job(0), job(0, scheduler="b")]
    result = simulate(jobs, [99], SHARED | {"schedulers.container_time": 1.0})
    assert rows(result.attempts, "job_id", "scheduler", "start_time") == [
        (0, "a", 0),
        (1, "b", 0),
        (2, "b", 2),
        (3, "b", 4),
    ]
    assert [one["jobs"] for one in result.summary["schedulers"].values()] == [1, 3]


def test_a_shared_queue_waits_as_erlang_says():
    """Decisions that take a geometric number of short steps make it an M/M/3 queue at 70% load."""
    draw, count, servers, load = np.random.default_rng(0), 60_000, 3, 2.1
    jobs = pd.DataFrame(
        {
            "job_id": range(count),
            "submit_time": draw.exponential(1 / load, count).cumsum(),
            "tasks": draw.geometric(1 / 40, count),
        }
    ).assign(duration=0.0, cpu=0.0, memory=0.0)
    keys = {"count": servers, "sizing": "max", "job_time": 0.0, "container_time": 1 / 40}
    scenario = {"schedulers": keys, "cluster": {"machines": 1, "cpu": 1.0, "memory": 1.0}}
    result = conflict_sched.run(scenario, SHARED, workload=from_pandas(jobs))
    busy = load**servers / math.factorial(servers) * servers / (servers - load)
    waits = busy / (busy + sum(load**n / math.factorial(n) for n in range(servers)))
    assert result.summary["mean_wait"] == pytest.approx(waits / (servers - load), rel=0.08)


def plainly(jobs, machines, lag, candidates):
    """First fit for jobs that never end and always fit. Returns each one's start and machine."""
    free, started, queues, flying = list(machines), {}, {}, {}
    events = [(one["submit_time"], 2, one["scheduler"], n, None) for n, one in enumerate(jobs)]
    busy = set()
    while events:
        now, kind, name, number, named = heapq.heappop(events)
        queue, own = queues.setdefault(name, []), flying.setdefault(name, {})
        if kind == 0:
            del own[number]
            if good := [m for m in named if free[m] >= jobs[number]["cpu"]]:
                free[good[0]] -= jobs[number]["cpu"]
                started[number] = (now, good[0])
            else:
                heapq.heappush(events, (now + 1, 2, name, number, None))
        elif kind == 1:
            own[number] = named[0]
            heapq.heappush(events, (now + lag, 0, name, number, named))
            heapq.heappush(events, (now, 3, name, 0, None))
        elif kind == 2:
            queue.append((now, number))
            if name not in busy:
                busy.add(name)
                heapq.heappush(events, (now, 3, name, 0, None))
        elif queue:
            queue.sort()
            _, number = queue.pop(0)
            seen = [
                left - sum(jobs[n]["cpu"] for n in own if own[n] == m)
                for m, left in enumerate(free)
            ]
            named = [m for m, left in enumerate(seen) if left >= jobs[number]["cpu"]][:candidates]
            heapq.heappush(events, (now + 1, 1, name, number, named))
        else:
            busy.remove(name)
    return [(number, *started[number]) for number in range(len(jobs))]


@pytest.mark.parametrize("seed", range(30))
def test_drawn_races_end_as_in_a_plain_simulation(seed):
    draw = random.Random(seed)
    times = sorted(draw.randrange(30) / 2 for _ in range(24))
    jobs = [job(time, [1e6], draw.randint(1, 3), draw.choice("abc")) for time in times]
    machines = [draw.randint(3, 6) for _ in range(48)]
    lag, candidates = draw.choice([0.5, 1.0, 4.0]), draw.randint(1, 3)
    result = simulate(jobs, machines, {"commit.lag": lag, "commit.candidates": candidates})
    expected = plainly(jobs, machines, lag, candidates)
    assert rows(result.containers, "job_id", "start_time", "machine") == expected


def test_nash_expects_the_conflicts_that_a_lag_brings():
    keys = {"workload.jobs": 1500, "schedulers.container_time": 0.0005}
    quick, slow = (
        conflict_sched.run("short-tasks", keys | {"commit.lag": lag}) for lag in (0, 1.0)
    )
    assert slow.summary["conflicts"] > 2 * quick.summary["conflicts"]
    # Over the first attempts, before its own losses could have corrected it by much.
    early = [one.attempts[200:400]["predicted_conflicts"].sum() for one in (quick, slow)]
    assert early[1] > 2 * early[0]
    assert slow.summary["predicted_conflicts"] == pytest.approx(slow.summary["conflicts"], rel=0.25)


RACING = SMALL | SHARED | {"commit.lag": 1.5, "commit.candidates": 2}


def test_actors_agree_and_a_live_run_replays():
    given = crowded()
    assert assert_engines_agree(RACING, workload=given).summary["conflicts"] > 0
    live = run_in_process(RACING, {"run.engine": "live", "live.speed": 2000.0}, workload=given)
    assert live.audit() == []
    assert live.tables["commits"]["others"].map(len).sum() > 0
    assert conflict_sched.replay(live, workload=given).jobs.equals(live.jobs)


def test_too_many_views_are_refused():
    keys = LAG | {"schedulers.count": 10_000, "workload.jobs": 10, "cluster.machines": 6000}
    with pytest.raises(InputError, match="allows 8,333 schedulers on 6,000 machines"):
        conflict_sched.run(keys)
