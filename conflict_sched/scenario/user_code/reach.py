"""Finds the variables and objects that policies can reach from one call to the next."""

import importlib.util
import inspect
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property, partial, partialmethod
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from conflict_sched.scenario.user_code.files import is_users_place
from conflict_sched.scenario.user_code.mentions import home_of, is_own
from conflict_sched.scenario.user_code.uses import ADDERS, Uses, uses_in

#: The value of a variable that has none. Copies keep it, as they do any class.
MISSING: Any = type("MISSING", (), {})
_PLAIN = (str, bytes, int, float, complex, type(None), np.generic, Enum)
_COLLECTIONS = (list, tuple, set, frozenset, deque)
_LOGS = (list, dict, set, deque, np.ndarray, SimpleNamespace)
#: The name given to a container of which the code has only a method, as in `note = log.append`.
_ADDED_TO = ""
_CACHED = type(cache(len))
_WRAPPERS = (staticmethod, classmethod, property, cached_property, partialmethod)


@dataclass(frozen=True, eq=False)
class Variable:
    """A name in a dictionary, or an attribute of a class."""

    holder: Any
    name: str

    def get(self) -> Any:
        holder = self.holder
        return (vars(holder) if isinstance(holder, type) else holder).get(self.name, MISSING)

    def set(self, value: Any) -> None:
        is_class = isinstance(self.holder, type)
        if value is MISSING:
            (delattr if is_class else dict.pop)(self.holder, self.name)
        else:
            (setattr if is_class else dict.__setitem__)(self.holder, self.name, value)

    def __deepcopy__(self, memo: Any) -> "Variable":
        return self


class _InCell(Variable):
    def get(self) -> Any:
        return MISSING if self.holder == CellType() else self.holder.cell_contents

    def set(self, value: Any) -> None:
        if value is MISSING:
            del self.holder.cell_contents
        else:
            self.holder.cell_contents = value


@dataclass(frozen=True, eq=False)
class _Default(Variable):
    place: int  # among the function's defaults

    def get(self) -> Any:
        return self.holder.__defaults__[self.place]

    def set(self, value: Any) -> None:
        defaults = self.holder.__defaults__
        self.holder.__defaults__ = (*defaults[: self.place], value, *defaults[self.place + 1 :])


class Reach:
    """It follows the user's own code, and stops at libraries.

    A container that the code only adds to is a log. No decision can depend on it, so it is not
    followed, and stays the user's to read after the run.
    """

    def __init__(self, policies: list[Any]) -> None:
        self.uses, self._homes = Uses(written={_ADDED_TO}), set(map(home_of, policies))
        self.functions: list[FunctionType] = []
        self.shared: list[Any] = []  # what must not be copied
        self.foreign: list[Any] = []  # objects of libraries
        self.flat: list[Any] = []  # containers of numbers and texts, which may be large
        self.caches: list[Any] = []
        self.bound: list[Any] = []  # built-in methods
        #: The variables that the code assigns or writes into, as the holder's id and the name.
        self.changed: set[tuple[int, str]] = set()
        self._variables: dict[tuple[int, str], Variable] = {}
        self._holders: list[Any] = []  # of attributes
        self._seen: dict[int, Any] = {}
        self._waiting, self._logs = list(policies), list[tuple[str, Any]]()
        while self._waiting:
            self._visit(self._waiting.pop())
            if not self._waiting:
                self._look_again()
        self.shared += [log for _, log in self._logs if id(log) not in self._seen]

    def variables(self) -> list[Variable]:
        """Those that a decision could depend on."""
        read, written = self.uses.read, self.uses.written
        return [
            variable
            for variable in self._variables.values()
            if variable.name in read
            or (variable.name in written and id(variable.get()) in self._seen)
        ]

    def _look_again(self) -> None:
        """The code that has been found since may name more attributes, or read a log."""
        named = self.uses.read | self.uses.written
        for holder in self._holders:
            present = vars(holder) if isinstance(holder, type) else holder
            for name in sorted(named & (present.keys() | self.uses.attached)):
                if not name.startswith("__"):
                    self._add(Variable(holder, name), self.uses.attached)
        for name, log in self._logs:
            if id(log) not in self._seen and not self._is_log(name, log):
                self._waiting.append(log)

    def _is_log(self, name: str, container: Any) -> bool:
        if name in self.uses.read or name not in self.uses.written:
            return False
        parts = container.values() if isinstance(container, dict) else ()
        return self._seen.keys().isdisjoint(map(id, parts))

    def _add(self, variable: Variable, changed: set[str]) -> None:
        # `np.append(a, b)` looks like `log.append(x)`, but changes no variable.
        if variable.name in changed and not isinstance(variable.get(), ModuleType):
            self.changed.add((id(variable.holder), variable.name))
        if self._variables.setdefault((id(variable.holder), variable.name), variable) is variable:
            self._follow(variable.name, variable.get())

    def _follow(self, name: str, value: Any) -> None:
        if isinstance(value, _LOGS):
            self._logs.append((name, value))
        else:
            self._waiting.append(value)

    def _is_own(self, module: str | None) -> bool:
        return any(is_own(module, home) for home in self._homes)

    def _visit(self, value: Any) -> None:
        if isinstance(value, _PLAIN) or value is MISSING or id(value) in self._seen:
            return
        self._seen[id(value)] = value  # held, or a later object could get the same id
        if isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, ModuleType):
            self.shared.append(value)
            self._holders += [vars(value)] * self._is_own(value.__name__)
        elif isinstance(value, type):
            if self._is_own(value.__module__):
                self._holders.append(value)
                methods = (FunctionType, *_WRAPPERS)
                self._waiting += [one for one in vars(value).values() if isinstance(one, methods)]
                self._waiting += value.__bases__
        elif isinstance(value, BuiltinMethodType | MethodWrapperType):
            self._visit_built_in(value)
        else:
            self._visit_object(value)

    def _visit_function(self, function: FunctionType) -> None:
        code, defaults = function.__code__, function.__defaults__ or ()
        names = zip(code.co_freevars, function.__closure__ or (), strict=True)
        cells = [_InCell(cell, name) for name, cell in names]
        # A library's decorator gives its wrapper the module of the user's function.
        if not self._is_own(function.__globals__.get("__name__", function.__module__)):
            self._waiting += [cell.get() for cell in cells if callable(cell.get())]
            return
        uses = uses_in(code)
        self.uses.add(uses)
        self.functions.append(function)
        self._holders.append(vars(function))
        arguments = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
        for variable in (
            *cells,
            *(_Default(function, name, place) for place, name in enumerate(arguments)),
            *(Variable(function.__kwdefaults__, name) for name in function.__kwdefaults__ or ()),
            *(Variable(function.__globals__, name) for name in sorted(uses.of_module)),
        ):
            self._add(variable, uses.written | uses.assigned)
        for name in sorted(uses.imported):
            self._waiting += _imported(name, function.__globals__.get("__package__"))

    def _visit_built_in(self, method: Any) -> None:
        owner = method.__self__
        if not isinstance(owner, ModuleType | type | None) and not _is_a_librarys(owner):
            self.bound.append(method)
            self._follow(_ADDED_TO if method.__name__ in ADDERS else method.__name__, owner)

    def _visit_items(self, container: Any) -> None:
        items = [*container, *container.values()] if isinstance(container, dict) else container
        is_flat = all(issubclass(kind, _PLAIN) for kind in set(map(type, items)))
        if is_flat and type(container) in (*_COLLECTIONS, dict):
            self.flat.append(container)
        else:
            self._waiting += [*items, getattr(container, "default_factory", None)]

    def _visit_object(self, value: Any) -> None:
        module = type(value).__module__
        if isinstance(value, (*_COLLECTIONS, dict)):
            self._visit_items(value)
        if isinstance(value, partial):
            self._waiting += [value.func, value.args, value.keywords]
        elif isinstance(value, MethodType):
            self._waiting += [value.__func__, value.__self__]
        elif isinstance(value, _WRAPPERS):
            self.shared.append(value)
            self._waiting += [getattr(value, n, None) for n in ("__func__", "func", "fget", "fset")]
        elif isinstance(value, SimpleNamespace) or self._is_own(module):
            self._waiting.append(type(value))
            for name, attribute in _attributes(value):
                self._follow(name, attribute)
        elif not isinstance(value, (*_COLLECTIONS, dict)):
            self._waiting += [one for _, one in _attributes(value) if _is_code(one)]
            if isinstance(value, _CACHED):
                self.caches += [value] * self._is_own(value.__module__)
            elif module.startswith("conflict_sched.") or _is_fixed(value) or _is_a_librarys(value):
                self.shared.append(value)
            else:
                self.foreign.append(value)


def _attributes(value: Any) -> Iterator[tuple[str, Any]]:
    yield from getattr(value, "__dict__", {}).items()
    for cls in type(value).__mro__:
        for name, slot in vars(cls).items() if "__slots__" in vars(cls) else ():
            if inspect.ismemberdescriptor(slot):
                yield name, getattr(value, name, None)


def _is_code(value: Any) -> bool:
    return isinstance(value, FunctionType | MethodType | partial)


def _is_fixed(value: Any) -> bool:
    """A marker, or an array that cannot change or that stands for a file."""
    is_read_only = isinstance(value, np.ndarray) and not value.flags.writeable
    return is_read_only or type(value) in (object, np.memmap)


def _is_a_librarys(value: Any) -> bool:
    """Whether its own module holds it, as `random` does the generator behind its functions."""
    module = sys.modules.get(type(value).__module__)
    if module is None or module.__name__ == "builtins" or is_own(module.__name__, ""):
        return False
    return id(value) in map(id, vars(module).values())


def _imported(name: str, package: str | None) -> list[Any]:
    """The user's module that a function imports as it runs. It is needed before that changes it."""
    for full in (name, f"{package}.{name}".rstrip(".")) if package else (name,):
        with suppress(Exception):  # the policy will meet that itself, if it ever gets there
            top = full.partition(".")[0]
            if top in sys.modules:
                is_users = is_own(top, "")
            else:
                spec: Any = importlib.util.find_spec(top)
                is_users = spec.has_location and is_users_place(spec.origin)
            if is_users:
                return [importlib.import_module(full), sys.modules[top]]
    return []
