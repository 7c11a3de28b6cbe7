"""A copy of the running package that nodes can install, with this machine's library versions.

Stored runs are keyed by the package's source, so a release with the same number would not do.
"""

import configparser
import re
import shutil
from importlib import metadata
from pathlib import Path

import tomli_w

from conflict_sched.errors import InputError
from conflict_sched.version import __version__

PACKAGE = Path(__file__).parents[2]


def write_build(folder: Path) -> None:
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(PACKAGE, folder / PACKAGE.name, ignore=ignored)
    project = {
        "build-system": {"requires": ["setuptools>=68"], "build-backend": "setuptools.build_meta"},
        "project": {
            "name": "conflict_sched",
            "version": __version__,
            "dependencies": [_pin(name) for name in sorted({*_libraries(), "boto3"})],
            "scripts": {"conflict-sched": "conflict_sched.cli:main"},
        },
        "tool": {
            "setuptools": {
                "packages": {"find": {"include": ["conflict_sched*"]}},
                "package-data": {"*": ["**/*"]},
            }
        },
    }
    (folder / "pyproject.toml").write_text(tomli_w.dumps(project))


def _libraries() -> list[str]:
    try:
        lines = [
            line for line in metadata.requires("conflict_sched") or [] if "extra ==" not in line
        ]
    except metadata.PackageNotFoundError:  # run from a checkout, without being installed
        setup = configparser.ConfigParser()
        setup.read(PACKAGE.parent / "setup.cfg")
        lines = setup["options"]["install_requires"].strip().splitlines()
    return [re.split(r"[^\w.-]", line)[0] for line in lines]


def _pin(name: str) -> str:
    try:
        # The autoscaler and the dashboard are in Ray's "default" extra.
        return f"{'ray[default]' if name == 'ray' else name}=={metadata.version(name)}"
    except metadata.PackageNotFoundError:
        raise InputError(f"{name} is missing. Install conflict_sched with its aws extra.") from None
