import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import conflict_sched
from conflict_sched.compiled import cache
from conflict_sched.compiled.heap import Heap, pop, push
from conflict_sched.compiled.kernels import entry
from conflict_sched.compiled.random import Random, uniform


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


def test_an_edit_to_a_kernel_outdates_its_callers_and_nothing_else(tmp_path, monkeypatch):
    package = Path(shutil.copytree(cache._PACKAGE, tmp_path / "copy"))
    monkeypatch.setattr(cache, "_PACKAGE", package)

    def digests():
        cache._sources.cache_clear()
        return [
            cache._sources(package / file) for file in ("simulation/loop.py", "compiled/heap.py")
        ]

    loop, heap = digests()
    with (package / "cluster/cell.py").open("a") as file:
        file.write("# edited\n")
    assert [a == b for a, b in zip(digests(), (loop, heap), strict=True)] == [False, True]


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
