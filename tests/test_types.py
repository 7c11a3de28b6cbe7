"""A user's type checker sees the public names, though they are imported late."""

import re
import subprocess
import sys
from pathlib import Path

import conflict_sched
from conflict_sched import game, workload


def test_mypy_knows_the_type_of_every_public_name(tmp_path):
    names = [f"{m.__name__}.{name}" for m in (conflict_sched, game, workload) for name in m.__all__]
    script = tmp_path / "script.py"
    script.write_text("import conflict_sched\n" + "".join(f"reveal_type({n})\n" for n in names))
    # With the project's own settings, so that it finds the cache of `make lint`.
    command = [sys.executable, "-m", "mypy", str(script)]
    checked = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    types = re.findall(r'Revealed type is "(.*)"', checked.stdout)
    assert (checked.returncode, len(types)) == (0, len(names)), checked.stdout
    assert "Any" not in types
