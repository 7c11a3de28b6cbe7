"""A policy of several files travels whole, and no edit of it is hidden from a sweep."""

import os
import pickle
import subprocess
import sys

import pytest

import conflict_sched
from conflict_sched.scenario.custom import Custom

LAZY = "def size(job, view):\n    {}\n    return rules.cap()\n"
EAGER = "{}\ndef size(job, view):\n    return rules.cap()\n"
WAYS = {
    "dotted": "import mylib.rules\ndef size(job, view):\n    return mylib.rules.cap()\n",
    "from": EAGER.format("from mylib import rules"),
    "inside": LAZY.format("from mylib import rules"),
    "by name": LAZY.format("import importlib; rules = importlib.import_module('my' + 'lib.rules')"),
    "through another": LAZY.format("from helper import rules"),
    "no init": LAZY.format("from plain import rules"),
    "data": "from mylib import data\ndef size(job, view):\n    return data.cap()\n",
}


def write(folder, way, cap):
    files = {
        "policy.py": WAYS[way],
        "helper.py": "from mylib import rules\n",
        "mylib/__init__.py": "",
        "mylib/rules.py": f"def cap():\n    return {cap}\n",
        "mylib/data.py": "import pathlib\ndef cap():\n"
        "    return int(pathlib.Path(__file__).with_name('cap.txt').read_text())\n",
        "mylib/cap.txt": str(cap),
        "plain/rules.py": f"def cap():\n    return {cap}\n",
        "scenario.toml": "[workload]\njobs = 40\n[schedulers]\nsizing = 'policy:size'\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture(autouse=True)
def forget_modules():
    yield
    for name in list(sys.modules):
        if name.partition(".")[0] in ("policy", "helper", "mylib", "plain"):
            del sys.modules[name]


@pytest.mark.parametrize("way", WAYS)
def test_an_edit_makes_a_sweep_run_again(way, tmp_path):
    def widest():
        metrics = {"widest": lambda result: result.jobs["containers"].max()}
        done = conflict_sched.sweep(tmp_path / "scenario.toml", out=tmp_path / "o", metrics=metrics)
        return done.results["widest"].item(), done.reused

    write(tmp_path, way, 1)
    assert widest() == (1, 0)
    (tmp_path / "unrelated.txt").write_text("notes")
    assert widest() == (1, 1)
    write(tmp_path, way, 2)
    assert widest() == (2, 0)


@pytest.mark.parametrize("way", [way for way in WAYS if way != "data"])
def test_it_runs_in_a_process_that_has_none_of_its_files(way, tmp_path):
    packed = []
    for cap in (3, 4):
        write(tmp_path / "home", way, cap)
        packed.append(pickle.dumps(Custom("policy:size", tmp_path / "home")))
    (tmp_path / "home").rename(tmp_path / "gone")
    program = (
        "import pickle, sys\n"
        "for one in pickle.load(sys.stdin.buffer): print(pickle.loads(one).load()(None, None))"
    )
    path = {"PYTHONPATH": os.path.dirname(conflict_sched.__path__[0])}
    options = {"capture_output": True, "cwd": tmp_path, "env": os.environ | path}
    ran = subprocess.run([sys.executable, "-c", program], input=pickle.dumps(packed), **options)
    assert ran.stdout.split() == [b"3", b"4"], ran.stderr
