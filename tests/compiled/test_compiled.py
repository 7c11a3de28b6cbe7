import copy
import importlib
import json
import os
import pickle
import subprocess
import sys

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import conflict_sched
from conflict_sched.compiled.cache import kernel_key
from conflict_sched.compiled.heap import Heap, pop, push
from conflict_sched.compiled.kernels import Hook, call, entry, hook, python_hook
from conflict_sched.compiled.random import Random, uniform
from conflict_sched.compiled.state import Ints, State


@given(st.lists(st.none() | st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=60))
def test_the_heap_gives_the_least_entry_as_it_grows(steps):
    heap, plain = Heap(room=1), []
    for step in steps:
        if step is not None:
            plain.append(10 * step[0] + step[1])
            entry(push)(heap, float(step[0]), step[1], plain[-1])
        elif plain:
            plain.sort()
            assert entry(pop)(heap) == plain.pop(0)
    assert heap.count == len(plain)


def test_the_stream_is_splitmix64():
    random = Random(word=[0])
    published = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert [entry(uniform)(random) for _ in published] == [(n >> 11) / 2**53 for n in published]


class Inner(State):
    value: int


class Other(State):
    value: int


class Outer(State):
    inner: Inner
    others: list[Other]
    values: Ints
    optional: Hook


def add_up(outer: Outer, inner: Inner, values: Ints) -> int:
    total = inner.value + values[0] + call(outer.optional, 3)
    for index in range(len(outer.others)):
        total += outer.others[index].value
    return total


def scaled(inner: Inner, first: int, second: int) -> float:
    return inner.value * first / second


def test_lists_and_hooks_that_are_left_out_are_empty():
    outer, one = Outer(inner=Inner()), np.ones(1, np.int64)
    assert entry(add_up)(outer, Inner(value=10), one) == 11
    outer.others, outer.optional = [Other(value=100), Other(value=200)], python_hook(lambda n: -n)
    assert entry(add_up)(outer, Inner(value=10), one) == 308
    assert call(hook(scaled, Inner(value=3)), 1, 2) == 1.5


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: Outer(),
        lambda: Outer(inner=Other()),
        lambda: Outer(inner=Inner(), others=[Inner()]),
        lambda: Outer(inner=Inner(), values=np.zeros((2, 2))),
        lambda: Outer(inner=Inner(), optional=hook(scaled, Inner())),
        lambda: hook(scaled, Other()),
        lambda: hook(add_up, Outer(inner=Inner())),
        lambda: entry(add_up)(Inner(), Outer(inner=Inner()), np.ones(1, np.int64)),
        lambda: entry(add_up)(Outer(inner=Inner()), Inner(), np.ones(1, np.int32)),
        lambda: entry(add_up)(Outer(inner=Inner()), Inner(), np.ones(4, np.int64)[::2]),
        lambda: entry(add_up)(Outer(inner=Inner()), Inner()),
    ],
)
def test_what_would_corrupt_memory_raises(mistake):
    with pytest.raises(TypeError):
        mistake()


SOURCES = {
    "__init__": "",
    "dotted": "def one():\n    return 1\n",
    "relative": "FIRST, SECOND = 2, 3\n",
    "states": "from conflict_sched.compiled.state import State\n"
    "class In(State):\n    a: int\nclass Out(State):\n    inner: In\n",
    "main": "import kernels.dotted\nfrom .relative import FIRST, SECOND\nfrom .states import Out\n"
    "def kernel(out: Out) -> int:\n    return kernels.dotted.one() + SECOND\n",
}


@pytest.mark.parametrize(
    ("file", "old", "new", "outdated"),
    [
        ("dotted", "return 1", "return 5", True),
        ("relative", "3", "4", True),
        ("states", "a: int", "b: float\n    a: int", True),
        ("relative", "2", "4", False),
        ("dotted", "def one", "# A comment\ndef unused(): pass\ndef one", False),
    ],
)
def test_an_edit_outdates_just_the_kernels_that_reach_it(
    tmp_path, monkeypatch, file, old, new, outdated
):
    def key(folder, sources):
        (folder / "kernels").mkdir(parents=True)
        for name, text in sources.items():
            (folder / "kernels" / f"{name}.py").write_text(text)
        monkeypatch.syspath_prepend(folder)
        try:
            return kernel_key(importlib.import_module("kernels.main").kernel)
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "kernels"]:
                del sys.modules[name]

    edited = SOURCES | {file: SOURCES[file].replace(old, new)}
    assert (key(tmp_path / "before", SOURCES) != key(tmp_path / "after", edited)) == outdated


def test_kernels_with_bounds_checks_are_kept_apart(monkeypatch):
    before = kernel_key(add_up)
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", not numba.config.BOUNDSCHECK)
    assert kernel_key(add_up) != before


def test_kernels_give_the_same_result_as_plain_python_with_bounds_checks():
    base = {
        "workload": {"jobs": 60, "tasks": 900, "machines": 12, "end": 200.0},
        "schedulers": {"sizing": "cap:40", "container_time": 0.2, "count": 3},
    }
    changes = [
        {"schedulers.sizing": "nash", "workload.jobs": 20, "workload.tasks": 200},
        {"schedulers.placement": "best-fit", "schedulers.refresh": 3.0, "jobs.tasks": "pull"},
        {"commit.architecture": "offers", "schedulers.placement": "first-fit"},
        {"commit.architecture": "apollo", "failures.rate": 2.0},
    ]
    program = (
        "import json, conflict_sched\n"
        f"print(json.dumps([conflict_sched.run({base}, one).summary for one in {changes}]))"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    plain = json.loads(subprocess.check_output([sys.executable, "-c", program], env=environment))
    for summary, change in zip(plain, changes, strict=True):
        compiled = conflict_sched.run(base, change).summary
        for field in ("finished_jobs", "attempts", "conflicts", "mean_response_time"):
            assert summary[field] == pytest.approx(compiled[field]), (change, field)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_no_copy_or_pickle_of_a_hook_carries_its_addresses(duplicate):
    for bound in (hook(scaled, Inner()), python_hook(abs)):
        with pytest.raises(TypeError, match="holds addresses"):
            duplicate(bound)


def test_a_state_can_be_pickled_unless_it_has_a_hook_in_use():
    outer = pickle.loads(pickle.dumps(Outer(inner=Inner(), others=[Other(value=5)])))
    assert entry(add_up)(outer, Inner(), np.ones(1, np.int64)) == 6
    with pytest.raises(TypeError, match="holds addresses"):
        pickle.dumps(Heap())
