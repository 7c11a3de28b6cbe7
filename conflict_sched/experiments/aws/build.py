"""A copy of the running package that nodes can install, with this machine's library versions.

Stored runs are keyed by the package's source, so a release with the same number would not do.
"""

import configparser
import shutil
from importlib import metadata
from pathlib import Path

import tomli_w
from packaging.requirements import Requirement

from conflict_sched.errors import InputError
from conflict_sched.version import __version__

PACKAGE = Path(__file__).parents[2]
#: Extras that no run needs.
_NOT_FOR_NODES = ("dev", "notebooks")


def write_build(folder: Path) -> None:
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(PACKAGE, folder / PACKAGE.name, ignore=ignored)
    project = {
        "build-system": {"requires": ["setuptools>=68"], "build-backend": "setuptools.build_meta"},
        "project": {
            "name": "conflict_sched",
            "version": __version__,
            "dependencies": _pins(),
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


def _pins() -> list[str]:
    """What every node needs, and the libraries of each extra that this machine has."""
    pins = set()
    for extra, requirements in _requirements().items():
        try:
            pins |= set(map(_pin, requirements))
        except metadata.PackageNotFoundError as error:
            if extra in ("", "aws"):
                raise InputError(
                    f"{error.name} is missing. Install conflict_sched with its aws extra."
                ) from None
    return sorted(pins)


def _requirements() -> dict[str, list[Requirement]]:
    """By extra. Those that are always needed are under the empty name."""
    try:
        own = metadata.metadata("conflict_sched")
    except metadata.PackageNotFoundError:  # run from a checkout, without being installed
        setup = configparser.ConfigParser()
        setup.read(PACKAGE.parent / "setup.cfg")
        texts = {"": setup["options"]["install_requires"], **setup["options.extras_require"]}
        found = {
            extra: list(map(Requirement, text.strip().splitlines()))
            for extra, text in texts.items()
        }
    else:
        listed = list(map(Requirement, own.get_all("Requires-Dist", [])))
        found = {
            extra: [
                one for one in listed if not one.marker or one.marker.evaluate({"extra": extra})
            ]
            for extra in ["", *own.get_all("Provides-Extra", [])]
        }
    return {extra: needed for extra, needed in found.items() if extra not in _NOT_FOR_NODES}


def _pin(requirement: Requirement) -> str:
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    return f"{requirement.name}{extras}=={metadata.version(requirement.name)}"
