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


def test_the_package_is_built_with_every_file_that_it_reads(tmp_path):
    source, built = tmp_path / "source", tmp_path / "built"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "conflict_sched", source / "conflict_sched", ignore=ignored)
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    setup = "import setuptools; setuptools.setup()"
    command = [sys.executable, "-c", setup, "--quiet", "build_py", "--build-lib", built]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    expected, found = (
        {file.relative_to(top) for file in top.glob("conflict_sched/**/*") if file.is_file()}
        for top in (source, built)
    )
    assert Path("conflict_sched/examples/quotas/jobs.csv") in found
    assert found == expected
