"""This checkout as a user gets it: built into a source archive, then a wheel, and unpacked."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_FILES = ("setup.cfg", "pyproject.toml", "build_backend.py", "MANIFEST.in", "README.md", "LICENSE")


def unpack_wheel(folder: Path) -> Path:
    """Takes as long as compiling does. Returns the folder that holds the package."""
    source, ignored = folder / "source", shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "conflict_sched", source / "conflict_sched", ignore=ignored)
    for name in _FILES:
        shutil.copy(ROOT / name, source)
    command = [sys.executable, "-m", "build", "--no-isolation", "--skip-dependency-check"]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    (wheel,) = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "installed")
    return folder / "installed"


def run_python(package: Path, cache: Path, *arguments: str) -> str:
    """Run Python on one copy of the package, with its own folder for compiled code."""
    settings = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, *arguments]
    # Python, and Ray's workers too, look in the current folder first.
    options = {"cwd": package, "env": settings, "capture_output": True, "text": True}
    return subprocess.run(command, check=True, **options).stdout
