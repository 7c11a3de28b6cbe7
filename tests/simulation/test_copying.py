"""A copy of a run ends as an uninterrupted run does, and so does its original.

DRAWN_CASES=5000 runs more drawn cases than the usual share.
"""

import copy
import functools
import gc
import math
import os
import pickle
import random
import threading
import weakref
from collections import defaultdict, deque

import numpy as np
import pytest

from conflict_sched import RunError
from conflict_sched.compiled.heap import Heap, pop, push
from conflict_sched.compiled.kernels import Hook, call, entry, hook, python_hook
from conflict_sched.compiled.state import Ints, PythonOnly, State
from conflict_sched.engine.running import prepare
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.simulation.copying import Copyable
from conflict_sched.simulation.simulation import Simulation
from conflict_sched.workload.loading import GIVEN, apply_settings
from tests.in_process import SMALL, assert_same, crowded
from tests.simulation.cells import job, workload
from tests.simulation.drawn import draw_scenario

CASES = int(os.environ.get("DRAWN_CASES", "100"))


def start(settings, jobs):
    scenario = prepare(load_scenario(load_scenario(settings), GIVEN))
    return Simulation(scenario, apply_settings(jobs, scenario.workload))


def finish(simulation):
    """The result, and the number of events on the way to it."""
    events = 1
    while simulation.advance(most=1) < math.inf:
        events += 1
    return simulation.result(), events


def check_copies(settings, jobs, share):
    """One copy runs before the original, and a copy of that copy once both have been freed."""
    expected, events = finish(start(settings, jobs))
    original = start(settings, jobs)
    original.advance(most=int(share * events))
    first = copy.deepcopy(original)
    second = first.copy()
    assert_same(finish(first)[0], expected)
    assert_same(finish(original)[0], expected)
    runs = [weakref.ref(one.run) for one in (original, first)]
    del original, first
    gc.collect()
    assert [run() for run in runs] == [None, None]
    assert_same(finish(second)[0], expected)


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """Collections then pass over what the imports and other tests have left."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.mark.parametrize("seed", range(CASES))
def test_a_drawn_run_can_be_copied_at_any_event(seed):
    case = draw_scenario(seed)
    jobs = workload(case.jobs, case.machines, case.events)
    check_copies(case.settings, jobs, random.Random(seed).random())


class Remembering:
    """Keeps jobs, outcomes and its view, and reads them later."""

    def __init__(self):
        self.view, self.last, self.tries = None, deque(maxlen=3), defaultdict(int)

    def size(self, job, view):
        self.view = self.view or view
        self.tries[job] += 1
        recent = sum(outcome.job.submit_time + outcome.conflicts for outcome in self.last)
        return 1 + int(recent + self.view.now + self.tries[job] + view.random.integers(3)) % 5

    def place(self, job, containers, view):
        return self.view.random.permutation(np.repeat(range(20), view.slots))[:containers]

    def observe(self, outcome):
        self.last.append(outcome)


def closures():
    calls, sizes = 0, []
    note, draw = sizes.append, random.Random(1).random

    def count():
        nonlocal calls
        calls += 1

    @functools.cache
    def history():
        return sizes

    def size(job, view, seen={}):  # noqa: B006
        count()
        note(seen.setdefault(job.tasks, len(seen)))
        return 1 + int(calls + sum(history()) + 3 * draw()) % 5

    return size


class Closing:
    def __init__(self):
        self.size = closures()


class LastComeFirst:
    rank = 0

    def order(self, job, now):
        self.rank -= 1
        return self.rank


@pytest.mark.parametrize("share", [0, 0.2, 0.5, 1])
@pytest.mark.parametrize(
    "policies",
    [
        {"sizing": Remembering, "placement": Remembering, "refresh": 2.0},
        {"sizing": Closing},
        {"queue": LastComeFirst},
    ],
)
def test_users_policies_are_copied_with_their_state(policies, share):
    keys = {f"schedulers.{key}": value for key, value in policies.items()}
    check_copies(SMALL | keys, crowded(60), share)


def test_a_policy_that_is_a_closure_is_copied_with_its_state():
    def counting():
        calls = 0

        def size(job, view):
            nonlocal calls
            calls += 1
            return 1 + calls % 5

        return size

    expected, events = finish(start(SMALL | {"schedulers.sizing": counting()}, crowded(60)))
    original = start(SMALL | {"schedulers.sizing": counting()}, crowded(60))
    original.advance(most=events // 4)
    for simulation in (original.copy(), original):
        assert_same(finish(simulation)[0], expected)


def test_what_cannot_be_copied_is_named_unless_its_owner_says_how():
    class Locking:
        def __init__(self):
            self.lock = threading.Lock()

        def size(self, job, view):
            return 2

    class Shared(Locking):
        def __deepcopy__(self, memo):
            return self

    with pytest.raises(RunError, match="a policy holds a lock"):
        start(SMALL | {"schedulers.sizing": Locking}, crowded(10)).copy()
    check_copies(SMALL | {"schedulers.sizing": Shared}, crowded(10), 0.5)


def test_a_run_refuses_to_be_pickled():
    with pytest.raises(TypeError, match="holds addresses"):
        pickle.dumps(start(SMALL, crowded(10)).run)


class Holder(Copyable):
    def __init__(self, **parts):
        vars(self).update(parts)


class Link(State):
    values: Ints
    following: Hook
    note: PythonOnly[object]


def first_value(link: Link, steps: int) -> int:
    return call(link.following, steps - 1) if steps else link.values[0]


def test_a_long_ring_of_hooks_is_rebuilt():
    links = [Link(values=[number]) for number in range(2000)]
    for link, following in zip(links, [*links[1:], links[0]], strict=True):
        link.following = hook(first_value, following)
    twin = Holder(link=links[-1]).copy()
    for link in links:
        link.values[0] = -1
    assert [entry(first_value)(twin.link, steps) for steps in range(4)] == [1999, 0, 1, 2]


@pytest.mark.parametrize("order", "CF")
def test_arrays_that_share_memory_share_it_in_the_copy(order):
    grid = np.array([[1, 2, 3], [4, 5, 6], [7, 8, 9]], order=order)
    line = grid[1] if order == "C" else grid[:, 1]
    backwards = grid[::-1, 1]
    link = Link(values=line, note=grid, following=python_hook(lambda i: int(backwards[i])))
    twin = Holder(link=link).copy().link
    twin.note *= 10
    assert twin.values.tolist() == (10 * line).tolist()
    assert [call(twin.following, i) for i in range(3)] == [80, 50, 20]
    assert [call(link.following, i) for i in range(3)] == [8, 5, 2]


def test_a_copied_table_has_only_the_rows_in_use_and_grows_by_itself():
    heap = Heap(room=4)
    heap.value[:] = 123456789
    entry(push)(heap, 5.0, 0, 50)
    twin = Holder(heap=heap).copy().heap
    assert 123456789 not in twin.value
    for value in range(9):
        entry(push)(twin, float(value), 1, value)
    assert [entry(pop)(twin) for _ in range(10)] == [0, 1, 2, 3, 4, 50, 5, 6, 7, 8]
    assert (heap.count, heap.room) == (1, 4)


def test_what_is_copied_with_a_run_refers_to_the_copy():
    simulation = start(SMALL, crowded(10))
    twin, run = copy.deepcopy((simulation, simulation.run))
    assert run is twin.run
    assert run is not simulation.run


def test_the_scenario_the_workload_and_views_of_it_are_shared():
    scenario, jobs = load_scenario(SMALL), workload([job(durations=[1, 2, 3])] * 2, [4])
    link = Link(values=jobs.jobs["tasks"], note=jobs.task_durations[1:])
    twin = Holder(link=link, scenario=scenario, jobs=jobs).copy()
    assert twin.scenario is scenario
    assert twin.jobs is jobs
    assert np.shares_memory(twin.link.values, link.values)
    assert np.shares_memory(twin.link.note, link.note)
