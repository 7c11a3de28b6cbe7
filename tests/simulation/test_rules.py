"""Each rule of the model has one home."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import conflict_sched

PACKAGE = Path(conflict_sched.__file__).parent


def files_where(found):
    return {
        file.relative_to(PACKAGE).as_posix()
        for file in PACKAGE.rglob("*.py")
        if any(map(found, ast.walk(ast.parse(file.read_text(encoding="utf-8")))))
    }


def files_that_call(*beginnings):
    return files_where(lambda n: isinstance(n, ast.Call) and ast.unparse(n).startswith(beginnings))


def test_only_the_core_writes_a_job_or_a_claim():
    """Drawn scenarios run as plain Python, with arrays that note who writes to them."""
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONWARNINGS": "ignore"}
    printed = subprocess.check_output(
        [sys.executable, "-m", "tests.simulation.writers"], env=environment
    )
    writers = json.loads(printed)
    assert {"claims.state", "claims.covers", "progress.state", "work.given"} <= set(writers)
    outside = {
        (array, place)
        for array, places in writers.items()
        for place in places
        if not place.startswith("simulation/core/")
    }
    assert outside == set()
    assert writers["progress.state"] == ["simulation/core/jobs.py:set_state"]


def test_only_the_commit_layer_takes_or_gives_back_room():
    assert files_that_call("adjust(run.cell", "adjust(layer.cell", "adjust(cell") == {
        "commit/layer.py"
    }


def test_one_module_says_where_a_job_could_start():
    """Outside a scheduler's own choice of machines, only it weighs a job's constraint."""
    asking = {name for name in files_that_call("permits(") if not name.startswith("schedulers/")}
    assert asking == {"cluster/requests.py"}
