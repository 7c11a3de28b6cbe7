"""The nomad placements, against plain Python and against what Nomad 1.11.3 did."""

import math
from collections import Counter
from itertools import permutations

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conflict_sched import run
from conflict_sched.compiled.kernels import call
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.schedulers.placement.scoring import nomad
from conflict_sched.schedulers.placement.scoring.picking import Shortlist
from conflict_sched.simulation.assembly import set_up
from conflict_sched.workload import from_pandas
from tests.in_process import assert_engines_agree

CPU, MEMORY = 8, 16
PLACEMENTS = ["nomad", "nomad:batch", "nomad:spread"]


def workload(machines, jobs=1, **columns):
    usual = {"job_id": range(jobs), "submit_time": 0, "duration": 100, "cpu": 2, "memory": 2}
    cell = {"count": [machines], "cpu": CPU, "memory": MEMORY}
    return from_pandas(pd.DataFrame(usual | columns), pd.DataFrame(cell))


class Worker:
    """One scheduler, whose machines have the CPU and memory in `used` taken."""

    def __init__(self, placement, used, tasks, seed=0, **columns):
        keys = {"count": 1, "sizing": "max", "placement": placement}
        setup, _ = set_up(
            load_scenario({"seed": seed, "schedulers": keys}),
            workload(len(used), tasks=tasks, **columns),
        )
        cell, common = setup.new_cell(), {}
        cell.free[:, :2] -= (used * setup.scale[:2]).astype(int)
        self.scheduler = setup.new_scheduler(
            0, cell, setup.new_board(), setup.new_running(), common
        )
        self.decision = self.scheduler.decision
        self.decision.containers = self.decision.wanted = tasks
        self.decision.plan.shape[:] = setup.jobs.shape[0]
        [self.shortlist] = (one for one in common.values() if isinstance(one, Shortlist))

    def attempt(self):
        decision = self.decision
        decision.attempts, decision.plan.count, decision.taken[:] = decision.attempts + 1, 0, 0
        call(self.scheduler.placement, 0)
        return decision.plan.machines[: decision.plan.count].tolist()


def plain_plan(placement, order, used, tasks):
    limit = 2 if placement == "nomad:batch" else max(2, math.ceil(math.log2(len(order))))
    plan, order = [], list(order)

    def score(machine):
        here = plan.count(machine)
        cpu, memory = (amount + 2 * (here + 1) for amount in used[machine])
        if cpu > CPU or memory > MEMORY:
            return None
        total = 10 ** (1 - cpu / CPU) + 10 ** (1 - memory / MEMORY)
        scores = [(total - 2 if placement == "nomad:spread" else 20 - total) / 18]
        if here:
            scores.append(-(here + 1) / tasks)
        return sum(scores) / len(scores)

    for _ in range(tasks):
        feasible = [machine for machine in order if score(machine) is not None]
        if not feasible:
            break
        poor = [machine for machine in feasible if score(machine) <= 0][:3]
        others = [machine for machine in feasible if machine not in poor]
        plan.append(max((others + poor)[:limit], key=score))
        if len(others) >= limit:
            end = order.index(others[limit - 1]) + 1
            order = order[end:] + order[:end]
    return plan


@pytest.mark.parametrize(
    ("placement", "scores"),
    [
        ("nomad", [0.38209136970955293, -0.021824747557551982, -0.11097901234235402]),
        ("nomad:spread", [0.6179086302904471, -0.14484191910911468, -0.389020987657646]),
    ],
)
def test_scores_are_those_that_nomad_reported(placement, scores):
    """Three allocations on one node, each of a quarter of its CPU and an eighth of its memory."""
    worker = Worker(placement, [(0, 0)], tasks=3)
    for placed, score in enumerate(scores, 1):
        worker.decision.wanted = placed
        assert worker.attempt() == [0] * placed
        assert worker.shortlist.scores[0] == pytest.approx(score, abs=1e-12)


@pytest.mark.parametrize(
    ("machines", "limit"), [(1, 2), (4, 2), (5, 3), (50, 6), (64, 6), (65, 7), (10_000, 14)]
)
def test_a_service_compares_log2_of_the_machines(machines, limit):
    assert nomad.service_limit(machines) == limit


@pytest.mark.parametrize(
    ("placement", "columns", "compared"),
    [
        ("nomad", {}, 6),
        ("nomad", {"job_class": "service"}, 6),
        ("nomad", {"job_class": "batch"}, 2),
        ("nomad:spread", {}, 6),
        ("nomad:spread", {"job_class": "batch"}, 2),
        ("nomad:batch", {"job_class": "service"}, 2),
    ],
)
def test_the_limit_follows_the_class_of_the_job(placement, columns, compared):
    worker = Worker(placement, [(0, 0)] * 50, tasks=1, **columns)
    worker.attempt()
    assert worker.shortlist.count == compared


@settings(max_examples=80)
@given(
    placement=st.sampled_from(PLACEMENTS),
    used=st.lists(st.tuples(st.integers(0, CPU), st.integers(0, MEMORY)), min_size=1, max_size=12),
    tasks=st.integers(1, 14),
    seed=st.integers(0, 1000),
)
def test_plans_equal_those_of_plain_python_on_the_same_shuffle(placement, used, tasks, seed):
    searches, hook = [], nomad.hook
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nomad, "hook", lambda f, search: searches.append(search) or hook(f, search))
        worker = Worker(placement, used, tasks, seed)
    for _ in range(5):
        plan, order = worker.attempt(), searches[0].order.tolist()
        assert sorted(order) == list(range(len(used)))
        assert plan == plain_plan(placement, order, used, tasks)


def test_each_attempt_has_an_even_shuffle_of_its_own():
    used, draws = [(0, 0), (1, 1), (2, 2), (3, 3), (4, 4)], 4000
    worker = Worker("nomad:batch", used, tasks=2)
    found = Counter(tuple(worker.attempt()) for _ in range(draws))
    exact = Counter(tuple(plain_plan("nomad:batch", o, used, 2)) for o in permutations(range(5)))
    assert found.keys() == exact.keys()
    for plan, orders in exact.items():
        assert found[plan] / draws == pytest.approx(orders / 120, abs=0.025)


@pytest.mark.parametrize("seed", range(5))
def test_a_retry_avoids_the_machine_that_the_job_is_on(seed):
    """Job 1 gets a container beside job 0, and the other once jobs 0 and 2 have both ended."""
    jobs = {"job_id": range(3), "submit_time": [0, 2, 1], "tasks": [1, 2, 1], "memory": 1}
    jobs |= {"cpu": [6, 2, 8], "duration": [11, 100, 10]}
    given = from_pandas(pd.DataFrame(jobs), pd.DataFrame({"cpu": [CPU] * 2, "memory": MEMORY}))
    keys = {"seed": seed, "schedulers.system": "nomad", "jobs.patience": 100}
    containers = assert_engines_agree(None, keys, workload=given).containers
    assert containers.query("job_id == 1")["machine"].nunique() == 2


def test_each_worker_misses_one_plan_of_every_rival():
    keys = {"schedulers.system": "nomad", "schedulers.count": 4}
    attempts = run(keys, workload=workload(50, jobs=24, tasks=1)).attempts
    spans = zip(attempts["snapshot_time"], attempts["end_time"], strict=True)
    missed = [attempts["end_time"].between(*span, inclusive="neither").sum() for span in spans]
    assert missed == [0, 1, 2] + [3] * (len(attempts) - 3)


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_the_engines_agree_on_a_crowded_cell(placement):
    keys = {"schedulers.system": "nomad", "schedulers.placement": placement}
    result = assert_engines_agree(None, keys, workload=workload(10, jobs=20, tasks=3))
    assert result.audit() == []
    assert result.summary["conflicts"] > 0
    assert result.summary["finished_jobs"] == 20
