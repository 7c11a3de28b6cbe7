"""What a user installs: the Pythons that are admitted, and the files in the wheel."""

import configparser
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

import conflict_sched
from benchmarks.built_wheel import run_python, unpack_wheel

ROOT = Path(__file__).parents[1]
OLDEST, NEWEST = "3.11.0", "3.14.99"


def allowed_pythons():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    return SpecifierSet(setup["options"]["python_requires"])


@pytest.mark.parametrize("version", ["3.10.99", OLDEST, NEWEST, "3.15.0"])
def test_make_refuses_the_pythons_that_pip_would_before_it_installs(version, tmp_path):
    # Stands in for that version, and stops `make` at the first step after the check.
    (tmp_path / "python.py").write_text(
        f"import sys\nsys.version_info = {tuple(map(int, version.split('.')))}\n"
        "exec(sys.argv[2]) if sys.argv[1] == '-c' else sys.exit('admitted')"
    )
    for name in ("Makefile", "setup.cfg", "tested-versions.txt"):
        shutil.copy(ROOT / name, tmp_path)
    command = ["make", "install", f"PYTHON='{sys.executable}' python.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert (version in allowed_pythons()) == (version in (OLDEST, NEWEST))
    assert ("admitted" if version in allowed_pythons() else "Python 3.11 to 3.14 is needed") in said


def test_the_pinned_libraries_admit_the_oldest_and_the_newest_python():
    lines = (ROOT / "tested-versions.txt").read_text().lower().splitlines()
    pinned = [
        one for one in metadata.distributions() if f"{one.name}=={one.version}".lower() in lines
    ]
    if not pinned:
        pytest.skip("needs the versions that `make develop` installs")
    limits = {one.name: SpecifierSet(one.metadata.get("Requires-Python", "")) for one in pinned}
    assert not [
        name for name, limit in limits.items() if OLDEST not in limit or NEWEST not in limit
    ]


def test_make_minimums_holds_each_library_to_its_stated_minimum(tmp_path):
    for name in ("Makefile", "setup.cfg"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run(["make", "build/minimums.txt"], cwd=tmp_path, check=True, capture_output=True)
    held = set((tmp_path / "build" / "minimums.txt").read_text().split())
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    lists = {"": setup["options"]["install_requires"], **setup["options.extras_require"]}
    del lists["dev"], lists["docs"]
    for needed in map(Requirement, filter(None, "\n".join(lists.values()).splitlines())):
        least = [one.version for one in needed.specifier if one.operator in (">=", "~=")]
        assert least, f"{needed} states no minimum"
        assert f"{needed.name}=={least[0]}" in held


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return unpack_wheel(tmp_path_factory.mktemp("wheel"))


def files_in(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".pyc")
    return {file.relative_to(folder) for file in files}


def test_the_wheel_has_every_file_that_the_package_reads(installed):
    source, found = (files_in(top / "conflict_sched") for top in (ROOT, installed))
    assert Path("examples/quotas/jobs.csv") in found
    assert {file.parts[:2] for file in found - source} == {("compiled", "shipped")}
    assert not source - found


@pytest.mark.parametrize("engine", ["local", "actors"])
def test_a_wheel_compiles_nothing_and_gives_the_same_results(installed, engine, tmp_path, request):
    if engine == "actors":
        request.getfixturevalue("offline")
    keys = {"workload.jobs": 300, "cluster.machines": 100, "schedulers.count": 2}
    script = (
        f"import conflict_sched as cs; assert cs.__file__.startswith({str(installed)!r});"
        f"print(cs.run(overrides={keys | {'run.engine': engine}}).summary['mean_response_time'])"
    )
    printed = run_python(installed, tmp_path, "-c", script)
    assert not files_in(tmp_path)
    assert float(printed) == conflict_sched.run(overrides=keys).summary["mean_response_time"]


def test_the_readmes_example_compiles_nothing_from_a_wheel(installed, tmp_path):
    example = (ROOT / "README.md").read_text().split("```python")[1].split("```")[0]
    assert "nash" in run_python(installed, tmp_path, "-c", example)
    assert not files_in(tmp_path)
