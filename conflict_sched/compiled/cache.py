"""Where compiled kernels are kept, and when they are out of date.

Numba alone watches only the file that defines a function, so an edit to a kernel that it calls
would leave old machine code giving old results. Here the key covers all that a kernel reaches.
"""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, get_type_hints

import numba
import numpy as np
from numba.core.caching import _CacheLocator
from platformdirs import user_cache_path

from conflict_sched.compiled.cache_files import CheckedFiles
from conflict_sched.compiled.state import layout, numba_type

# These generate machine code themselves, so an edit to one outdates every kernel.
_GENERATORS = ("kernels.py", "linking.py", "state.py")
#: The cache that `build_backend.py` puts into a wheel.
SHIPPED = Path(__file__).with_name("shipped")


def kernel_key(function: Callable[..., Any]) -> str:
    """Changes with the kernel's code, all the code and constants that it uses, and its states."""
    hints = get_type_hints(function, include_extras=True)
    layouts = [layout(numba_type(hint)) for name, hint in hints.items() if name != "return"]
    checked = bool(numba.config.BOUNDSCHECK)  # type: ignore[attr-defined]
    reached = _describe(function, (), set())
    return hashlib.sha256(repr((_generators(), checked, layouts, reached)).encode()).hexdigest()


@cache
def _generators() -> bytes:
    sources = (Path(__file__).with_name(name).read_bytes() for name in _GENERATORS)
    return hashlib.sha256(b"".join(sources)).digest()


def _describe(value: Any, names: tuple[str, ...], seen: set[Any]) -> Any:
    """`names` are those in the code that uses the value, so all that it can ask of a module."""
    if isinstance(value, FunctionType):
        own = (value.__module__, value.__qualname__)
        if value in seen or _is_library(value.__module__):
            return own
        seen.add(value)
        names = _names(value.__code__)
        used = [value.__globals__.get(name) for name in names]
        used += [cell.cell_contents for cell in value.__closure__ or ()]
        return own, _describe((value.__code__, *used), names, seen)
    if isinstance(value, ModuleType):
        if (value, names) in seen or _is_library(value.__name__):
            return value.__name__
        seen.add((value, names))
        return _describe(tuple(map(vars(value).get, names)), names, seen)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _describe(value.co_consts, names, seen)
    if isinstance(value, tuple):
        return [_describe(item, names, seen) for item in value]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    is_constant = isinstance(value, int | float | str | range | type | np.generic)
    return repr(value) if is_constant else type(value).__name__


def _names(code: CodeType) -> tuple[str, ...]:
    inner = (_names(one) for one in code.co_consts if isinstance(one, CodeType))
    return sum(inner, code.co_names)


def _is_library(module: str) -> bool:
    is_generator = (
        module.startswith(f"{__package__}.") and f"{module.split('.')[-1]}.py" in _GENERATORS
    )
    return is_generator or module.partition(".")[0] in ("math", "numba", "numpy")


class Locator(_CacheLocator):
    """Files kernels by their key, so that checkouts and installs share them."""

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        self._py_file = file
        self._digest = kernel_key(function)[:24]

    def get_cache_path(self) -> str:
        return str(
            self.under(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("conflict_sched"))
        )

    def under(self, root: str | Path) -> Path:
        return Path(root, "kernels", numba.__version__, self._digest)

    def ensure_cache_path(self) -> None:
        """`CheckedFiles` makes the folder, and goes on without it if it must."""

    def get_source_stamp(self) -> str:
        return self._digest

    def get_disambiguator(self) -> str:
        return "0"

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
    own = dispatcher._cache
    shipped = own._impl.locator.under(SHIPPED)
    own._cache_file = CheckedFiles(Path(own.cache_path), shipped, own._impl.filename_base)
