"""Each run starts from the user's policy as it was given, wherever that keeps its state."""

import functools
import pickle
import random
import sys
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import conflict_sched
from conflict_sched import InputError, RunError
from conflict_sched.scenario import pickling
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.scenario.user_code.uses import uses_in
from tests.in_process import SMALL, crowded

ONE = SMALL | {"schedulers.count": 1, "cluster.machines": 100}
#: Each of these asks for 1 container at its first call, 2 at its second, and so on.
WAYS = {
    "closure": """
def make():
    state = {"n": 0}
    def size(job, view):
        state["n"] += 1
        return state["n"]
    return size
policy = make()""",
    "nonlocal": """
def make(n=0):
    def step():
        nonlocal n
        n += 1
    return lambda job, view: step() or n
policy = make()""",
    "global": """
n = 0
def policy(job, view):
    global n
    n += 1
    return n""",
    "global that is made late": """
def policy(job, view):
    globals()["n"] = globals().get("n", 0) + 1
    return globals()["n"]""",
    "two names for a list": """
log = same = []
def policy(job, view):
    log.append(job)
    return len(same)""",
    "a list inside a log": """
logs = {"a": []}
inner = logs["a"]
def policy(job, view):
    logs["a"].append(1)
    return len(inner)""",
    "class attribute": """
class Base:
    n = 0
    def __init__(self):
        type(self).n += 1
class policy(Base):
    def __init__(self):
        super(policy, self).__init__()
    def size(self, job, view):
        type(self).n += 1
        return self.n - 1""",
    "class's list, through an instance": """
class Sizing:
    calls = []
    def size(self, job, view):
        self.calls.append(1)
        return len(self.calls)
policy = Sizing()""",
    "function attribute": """
def policy(job, view):
    policy.n = getattr(policy, "n", 0) + 1
    return policy.n""",
    "default argument": """
def policy(job, view, calls=[], *, more=[]):
    calls.append(1), more.append(1)
    return max(len(calls), len(more))""",
    "partial": """
calls = []
def size(job, view, own):
    own.append(1), calls.append(1)
    return max(len(own), len(calls))
policy = functools.partial(size, own=[])""",
    "instance with a closure": """
def counter(n=np.zeros(1)):
    def count():
        n[0] += 1
        return n[0]
    return count
policy = SimpleNamespace(size=lambda job, view, count=counter(): count())""",
    "built-in method": """
step = iter(range(1, 99)).__next__
policy = lambda job, view: step()""",
    "cache": """
@functools.cache
def calls():
    return []
def policy(job, view):
    calls().append(1)
    return len(calls())""",
    "beside a lock": """
state = {"n": 0, "lock": threading.Lock()}
def policy(job, view):
    with state["lock"]:
        state["n"] += 1
    return state["n"]""",
    "global object": """
class Count:
    __slots__ = ("n",)
    def step(self):
        self.n = getattr(self, "n", 0) + 1
        return self.n
count = Count()
policy = lambda job, view: count.step()""",
}


def written(way):
    scope = {"functools": functools, "np": np, "SimpleNamespace": SimpleNamespace}
    exec(WAYS[way], scope := scope | {"threading": threading, "__name__": "__main__"})
    return scope["policy"]


def six_jobs():
    return conflict_sched.workload.from_pandas(crowded(6).jobs.assign(tasks=50))


def sizes(policy, **keys):
    result = conflict_sched.run(ONE | {"schedulers.sizing": policy} | keys, workload=six_jobs())
    return result.attempts["containers"].tolist()


@pytest.mark.parametrize("way", WAYS)
def test_a_second_run_starts_as_the_first_did(way):
    policy = written(way)
    assert sizes(policy) == sizes(policy) == [1, 2, 3, 4, 5, 6]


def test_a_seed_of_a_sweep_gives_what_it_does_alone():
    def sweep(seeds):
        vary = {"schedulers.sizing": {"own": written("closure")}}
        found = conflict_sched.sweep(SMALL, vary, seeds=seeds, workload=crowded(20), workers=1)
        return found.results["mean_response_time"].tolist()

    assert sweep([0, 1, 2])[2:] == sweep([2])


def test_a_module_that_is_imported_during_the_run(tmp_path, monkeypatch):
    (tmp_path / "late_count.py").write_text("calls = []")
    body = "import late_count; late_count.calls.append(1); return len(late_count.calls)"
    (tmp_path / "late_policy.py").write_text(f"def size(job, view): {body}")
    monkeypatch.chdir(tmp_path)
    assert sizes("late_policy:size") == sizes("late_policy:size") == [1, 2, 3, 4, 5, 6]
    assert sys.modules["late_count"].calls == []


def test_schedulers_and_policies_share_a_runs_variables_also_after_travelling():
    placed = []

    def size(job, view):
        return 1 + len(placed)

    def place(job, containers, view):
        placed.append(job)
        return [len(placed)] * containers

    keys = {"schedulers": {"count": 3, "placement": place, "job_time": 0.01}, "cluster.cpu": 99}
    scenario = load_scenario(ONE | {"schedulers.sizing": size, "cluster.memory": 99}, keys)
    for one in (scenario, pickle.loads(pickling.dumps(scenario))):
        result = conflict_sched.run(one, workload=six_jobs())
        assert result.attempts["containers"].tolist() == [1, 2, 3, 4, 5, 6]


def test_what_a_policy_only_adds_to_is_the_users_to_read():
    log, counts, by_name, last, calls = [], Counter(), defaultdict(list), {}, 0

    def size(job, view):
        nonlocal calls
        calls += 1
        log.append(1 if job.gang else 2)
        counts[view.scheduler] += 1
        by_name[view.scheduler].append(job.tasks)
        last["tasks"] = job.tasks
        return 1

    sizes(size)
    assert (log, counts, by_name) == ([2] * 6, {"s0": 6}, {"s0": [50] * 6})
    assert (last, calls) == ({"tasks": 50}, 6)


@pytest.mark.parametrize(
    "statement",
    [
        *("y = x", "y[0] = x", "y[x] = 0", "y[x[0]] = 0", "y.a = x", "y.a = x + 1", "y += x"),
        *("y[0] += x", "y.a += x", "y.append(x)", "x.shuffle(y)", "x(y)", "x.pop()", "return x"),
        *("y = x.setdefault(0, 1)", "(y := x).append(1)", "y = x = x + 1", "x and y.append(1)"),
        *("y[x] += 1", "y.a, y.b = x", "y.a, y.b = 0, x", "y[0], y[1] = x, 0", "y.a = -x"),
        *("y.a = x.b", "y.a = x[0]", "y.append(x.a)", "x.a(y).append(1)", "y.a = y.b = x"),
    ],
)
def test_a_value_that_could_reach_a_decision_counts_as_read(statement):
    code = compile(f"def policy():\n global x, y\n {statement}", "", "exec")
    assert "x" in uses_in(code).read


def test_the_result_has_the_classs_attributes_as_the_run_left_them():
    policy = written("class's list, through an instance")
    result = conflict_sched.run(ONE | {"schedulers.sizing": policy}, workload=six_jobs())
    own = result.policies["s0"]["sizing"]
    assert (type(own), own.calls, policy.calls) == (type(policy), [1] * 6, [])


def test_the_users_values_come_back_after_a_failure_and_may_change_between_runs():
    state = {"n": 0}

    def size(job, view):
        state["n"] += 1
        return 6 // (3 - state["n"])

    with pytest.raises(RunError, match="ZeroDivisionError"):
        sizes(size)
    assert state == {"n": 0}
    state["n"] = -4
    assert sizes(size) == [1, 1, 1, 2, 3, 6]


def test_a_generator_of_the_users_starts_afresh_and_that_of_a_library_goes_on():
    own, shared = np.random.default_rng(0), random.randint
    assert sizes(policy := lambda job, view: own.integers(1, 50)) == sizes(policy)
    random.seed(0)
    assert sizes(policy := lambda job, view: shared(1, 50)) != sizes(policy)


def test_state_that_cannot_be_copied_is_refused():
    numbers = (number for number in range(99))
    with pytest.raises(InputError, match="fresh copy of the policy's variable numbers"):
        sizes(lambda job, view: next(numbers))


def test_runs_in_threads_keep_apart():
    policy = written("global")
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(sizes, [policy] * 8)) == [[1, 2, 3, 4, 5, 6]] * 8


@pytest.mark.parametrize("way", ["global", "class attribute", "nonlocal", "beside a lock"])
@pytest.mark.filterwarnings("ignore:jobs has no machines")
def test_episodes_and_their_copies_keep_apart(way):
    jobs = six_jobs().jobs.assign(scheduler=["own", "agent"] * 3)
    keys = {"schedulers.sizing": written(way), "cluster.machines": 100}
    workload = conflict_sched.workload.from_pandas(jobs)
    env = conflict_sched.environment(keys, agents="agent", workload=workload)
    env.reset(0)
    env.step(1)
    for one in (env.copy(), env):
        for _ in one.agent_iter():
            one.step(None if one.last()[2] else 1)
        assert one.result().attempts.query("scheduler == 'own'")["containers"].tolist() == [1, 2, 3]
