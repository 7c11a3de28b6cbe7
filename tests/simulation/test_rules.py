"""Each rule of the model has one home."""

import ast
from pathlib import Path

import conflict_sched
from conflict_sched.compiled.state import fields_of
from conflict_sched.schedulers.jobs import Progress

PACKAGE = Path(conflict_sched.__file__).parent


def files_where(found):
    return {
        file.relative_to(PACKAGE).as_posix()
        for file in PACKAGE.rglob("*.py")
        if any(map(found, ast.walk(ast.parse(file.read_text(encoding="utf-8")))))
    }


def test_one_module_writes_a_jobs_state():
    fields = tuple(f"progress.{name}" for name in fields_of(Progress()))

    def writes(node):
        stored = isinstance(getattr(node, "ctx", None), ast.Store)
        return stored and ast.unparse(node).partition("[")[0].endswith(fields)

    assert files_where(writes) == {"simulation/jobs/life.py"}


def test_only_the_commit_layer_takes_or_gives_back_room():
    call = ("adjust(run.cell", "adjust(layer.cell", "adjust(cell")
    calls = files_where(lambda n: isinstance(n, ast.Call) and ast.unparse(n).startswith(call))
    assert calls == {"commit/layer.py"}
