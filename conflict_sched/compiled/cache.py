"""Where compiled kernels are kept, and when they are out of date.

Numba alone watches only the file that defines a function, so an edit to a kernel that it calls
would leave old machine code giving old results. Here the key covers every import as well.
"""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import _CacheLocator
from platformdirs import user_cache_path

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from conflict_sched\.([\w.]+) import (\w*)", re.MULTILINE)


@cache
def _sources(file: Path) -> frozenset[bytes]:
    """Digests of a file, and of the package's files that it imports, however indirectly."""
    text = file.read_text(encoding="utf-8")
    found = {hashlib.sha256(text.encode()).digest()}
    for module, name in _IMPORT.findall(text):
        stem = _PACKAGE.joinpath(*module.split("."))
        for imported in (stem.with_suffix(".py"), stem / f"{name}.py"):
            if imported.is_file():
                found |= _sources(imported)
    return frozenset(found)


class Locator(_CacheLocator):
    """Files kernels by the content of their source, so that checkouts and installs share them."""

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        self._py_file = file
        self._line = function.__code__.co_firstlineno
        self._digest = hashlib.sha256(b"".join(sorted(_sources(Path(file))))).hexdigest()[:24]

    def get_cache_path(self) -> str:
        root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("conflict_sched")
        return str(Path(root, "kernels", numba.__version__, self._digest))

    def get_source_stamp(self) -> str:
        return self._digest

    def get_disambiguator(self) -> str:
        return str(self._line)

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> "Locator":
        return cls(py_func, py_file)


def enable_cache(dispatcher: Any) -> None:
    """Cache one function's machine code. Other users of Numba in the process are not affected."""
    config: Any = numba.config
    theirs, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, f"{__name__}.Locator"
    try:
        dispatcher.enable_caching()
    finally:
        config.CACHE_LOCATOR_CLASSES = theirs
