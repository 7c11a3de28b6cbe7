"""Setuptools' build backend, with the usual kernels compiled into the wheel.

They are compiled for a generic processor of this system, so that they suit any machine with the
same system, Python and Numba. Every other machine ignores them and compiles its own.
"""

import configparser
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from setuptools.build_meta import *  # noqa: F403
from setuptools.command.install_lib import install_lib

#: Large dependencies that compiling does not import.
_NOT_NEEDED = ("matplotlib", "ray")


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    """Not in pyproject.toml, where an editable install would have to fetch them twice."""
    setup = configparser.ConfigParser()
    setup.read("setup.cfg")
    needed = setup["options"]["install_requires"].strip().splitlines()
    return [one for one in needed if not one.startswith(_NOT_NEEDED)]


class InstallWithKernels(install_lib):
    def run(self) -> None:
        from numba.core.codegen import get_host_cpu_features

        from conflict_sched.compiled.cache_files import common_features

        super().run()
        top = Path(self.install_dir).resolve()
        # The builder's own settings, such as bounds checks, would make kernels that nobody loads.
        settings = {name: value for name, value in os.environ.items() if "NUMBA_" not in name}
        settings["NUMBA_CPU_NAME"] = "generic"
        settings["NUMBA_CPU_FEATURES"] = common_features(get_host_cpu_features())
        settings["NUMBA_CACHE_DIR"] = str(top / "conflict_sched" / "compiled" / "shipped")
        command = [sys.executable, "-B", "-m", "conflict_sched", "compile"]
        subprocess.run(command, cwd=top, env=settings, check=True)
