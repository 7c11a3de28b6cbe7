"""Readies a user's function for Numba, with the functions that it calls.

Numba takes the values of global and enclosing variables as constants. So they are all part of
the key by which the compiled code is found again.
"""

import hashlib
import inspect
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from conflict_sched.scenario.user_code.memory import describe
from conflict_sched.scenario.user_code.uses import Uses, codes_in, uses_in
from conflict_sched.schedulers.users.jitted.shapes import CheckingCompiler

#: Numba knows these by name, and compiles none of their Python.
_KNOWN = {"numpy", "numba", "math", "cmath", "operator", "_operator", "builtins", "random", "heapq"}
#: What could crash the process or change a decision, or has no compiled form, and why.
_REFUSED = {
    **dict.fromkeys(
        ("flat", "ctypes", "as_strided", "carray", "farray"), "in which Numba checks no index"
    ),
    "argpartition": 'which Numba orders in its own way. Use argsort with kind="stable"',
    "Later": "and a compiled sizing can only return a number",
    "builtin": "which only Python can call",
}
#: Numba cannot keep code on disk that holds a larger array.
_MOST_BYTES = 10**6


class CannotCompile(Exception):
    pass


class Source:
    """`constants` are further values that will be compiled in, and `compiled` their new forms."""

    def __init__(self, function: FunctionType, constants: list[Any]) -> None:
        self.uses = Uses()
        #: The variables whose values are compiled in, each as the id of its holder and its name.
        self.frozen: set[tuple[int, str]] = set()
        #: Whether the key covers all that the code depends on, so that it may be kept on disk.
        self.is_whole = True
        #: Whether Python would check all its indexes, as it does not in the user's own Numba code.
        self.is_checked = True
        self._described: list[Any] = []
        self._twins: list[FunctionType] = []
        self._callers: list[FunctionType] = []
        self.function = self._prepare(function, set())
        self.constants = [self._prepare(value, set()) for value in constants]
        self.key = hashlib.sha256(describe(self._described, {}).encode()).hexdigest()
        for number, twin in enumerate(self._twins):
            twin.__qualname__ += f"_{self.key[:12]}_{number}"  # see `attributes._named`

    def __deepcopy__(self, memo: Any) -> "Source":
        return self

    def _prepare(self, value: Any, names: set[str]) -> Any:
        """`names` are those in the code that uses the value, so all that it can ask of a module."""
        if is_jitted(value):  # as it is, it would not check its indexes
            value, self.is_checked = value.py_func, False
        if isinstance(value, ModuleType | type) or callable(value):
            module = value.__name__ if inspect.ismodule(value) else _module_of(value)
            if module.partition(".")[0] in _KNOWN and not hasattr(value, "_dispatcher"):
                self._described.append((module, getattr(value, "__name__", None)))
                self.is_whole &= hasattr(value, "__name__")
                return value
        if isinstance(value, FunctionType):
            return self._prepare_function(value)
        if isinstance(value, ModuleType):
            twin, rest = ModuleType(value.__name__), names - {value.__name__.rpartition(".")[2]}
            vars(twin).update(self._prepare_all(vars(value), names, rest))
            return twin
        if type(value) is tuple:
            self._described.append(len(value))
            return tuple(self._prepare(item, names) for item in value)
        self._described.append(describe(value, {}))
        is_small = isinstance(value, np.ndarray) and value.nbytes < _MOST_BYTES
        is_plain = isinstance(value, int | float | complex | str | bytes | np.generic | None)
        self.is_whole &= is_plain or (is_small and value.flags.forc)
        return value

    def _prepare_all(self, values: dict[str, Any], wanted: set[str], names: set[str]) -> Any:
        present = sorted(wanted & values.keys())
        self.frozen.update((id(values), name) for name in present)
        self._described.append(present)
        return {name: self._prepare(values[name], names) for name in present}

    def _prepare_function(self, function: FunctionType) -> Any:
        if function in self._callers:
            raise CannotCompile(
                f"{function.__name__} calls itself, and compiled code has no limit on that."
            )
        if self._callers and function.__module__.startswith("conflict_sched."):
            raise CannotCompile(f"it calls {function.__name__}, which only Python can.")
        code, uses = function.__code__, uses_in(function.__code__)
        names, is_first = uses.read | uses.written, not self._callers
        _check_names(code, names)
        self.uses.add(uses)
        self._described.append((code, code.co_varnames, code.co_freevars))
        self._callers.append(function)
        cells = function.__closure__ or ()
        self.frozen.update(zip(map(id, cells), code.co_freevars, strict=True))
        closure = tuple(CellType(self._prepare(cell.cell_contents, names)) for cell in cells)
        scope = self._prepare_all(function.__globals__, uses.of_module, names)
        # The policy's own arguments are all given, and by position.
        defaults = () if is_first else self._prepare(function.__defaults__ or (), names)
        if is_first:
            count = code.co_argcount + code.co_kwonlyargcount
            code = code.replace(co_argcount=count, co_kwonlyargcount=0)
        self._callers.pop()
        twin = FunctionType(code, scope | {"__name__": __name__}, None, defaults or None, closure)
        self._twins.append(twin)
        return numba.njit(boundscheck=True, pipeline_class=CheckingCompiler)(twin)


def _check_names(code: CodeType, names: set[str]) -> None:
    attributes = names & {name for one in codes_in(code) for name in one.co_names}
    if refused := sorted(attributes & _REFUSED.keys()):
        raise CannotCompile(f"it uses {refused[0]}, {_REFUSED[refused[0]]}.")
    texts = {text for one in codes_in(code) for text in one.co_consts if isinstance(text, str)}
    if "argsort" in attributes and not texts & {"stable", "mergesort"}:
        raise CannotCompile(
            'give argsort kind="stable", or Numba and NumPy order ties differently.'
        )


def _module_of(value: Any) -> str:
    return str(getattr(value, "__module__", None) or type(value).__module__)
