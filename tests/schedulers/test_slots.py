"""`view.slots` and `view.free` follow the cell's changes, and equal a count from scratch."""

import os
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import conflict_sched
from conflict_sched.cluster.requests import slots_on
from conflict_sched.workload import from_pandas
from tests.in_process import SMALL, assert_engines_agree, crowded
from tests.simulation.cells import PROBING
from tests.simulation.drawn import books, draw_scenario, last_fit, newest_first


def check(view):
    decision = view._decision
    cell, constraint = decision.cell, decision.jobs.constraint[decision.job]
    expected = [
        max(slots_on(cell, cell.free, machine, decision.plan.shape, constraint) - taken, 0)
        for machine, taken in enumerate(decision.taken)
    ]
    slots, free, count = view.slots, view.free, len(view.resources)
    assert slots.tolist() == expected
    assert (free == np.maximum(cell.free[:, :count], 0) / view._context.scale[:count]).all()
    start = view.attempts % len(slots)
    assert view.next_with_room(start) == [*(start + np.flatnonzero(slots[start:])), -1][0]
    slots[:], free[:] = -7, -7  # they are the policy's own


class Checking:
    calls = 0

    def size(self, job, view):
        check(view)
        return job.tasks

    def place(self, job, containers, view):
        # It skips some, so that changes pile up in between.
        if view.attempts < 4 or view.attempts % 16 == 0:
            check(view)
            self.calls += 1
        return last_fit(job, containers, view)

    def preempt(self, job, count, view):
        check(view)
        return newest_first(job, count, view)


@pytest.mark.parametrize("seed", range(int(os.environ.get("DRAWN_CASES", "12"))))
def test_in_a_drawn_scenario(seed):
    case = draw_scenario(f"slots {seed}", None if seed % 2 else "shared")
    keys = case.settings
    if keys["commit.architecture"] in PROBING or books(keys.get("schedulers.placement")):
        case = draw_scenario(f"slots {seed}", "offers")
        keys = case.settings
    keys |= {"schedulers.sizing": Checking, "schedulers.placement": Checking}
    if callable(keys.get("commit.preempt")):
        keys["commit.preempt"] = Checking
    # Only a larger cell is followed change by change. These machines leave it as crowded.
    tiny = case.machines[0] | {"cpu": 0.01, "memory": 0.01}
    for number in range(60):
        case.machines.append(tiny | ({"machine": f"tiny-{number}"} if "machine" in tiny else {}))
    with warnings.catch_warnings(action="ignore"):
        assert case.run().summary["jobs"] > 0


@pytest.mark.parametrize(
    "change",
    [
        {"schedulers.refresh": 3.0, "commit.lag": 1.0, "commit.candidates": 2},
        {"failures.rate": 500.0, "failures.downtime": 5.0, "schedulers.queue": "easy"},
    ],
)
def test_on_both_engines(change):
    keys = {"schedulers.sizing": Checking, "schedulers.placement": Checking, "cluster.machines": 64}
    result = assert_engines_agree(SMALL | keys | change, workload=crowded(40, most_tasks=4))
    assert sum(own["placement"].calls for own in result.policies.values()) >= 40


@settings(max_examples=12)
@given(st.integers(1, 10**6), st.lists(st.integers(1, 10**5), min_size=1, max_size=9))
def test_exact_multiples_are_not_rounded_down(need, counts):
    """Slots are counted with reciprocals, whose products can fall just short of a whole number."""
    amounts = [need * count - short for count in counts for short in (0, 1)]
    seen = []

    def look(job, view):
        seen.append(view.slots.tolist())
        return 1

    job = {"job_id": [0], "submit_time": 0, "tasks": 1, "duration": 1, "cpu": need, "memory": 0}
    workload = from_pandas(pd.DataFrame(job), pd.DataFrame({"cpu": amounts, "memory": 1}))
    conflict_sched.run({"schedulers": {"sizing": look, "count": 1}}, workload=workload)
    assert seen == [[amount // need for amount in amounts]]
