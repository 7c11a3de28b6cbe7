"""Describes a policy as it is in memory, which is all that there is of one from a notebook."""

import inspect
import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any

from conflict_sched.scenario.user_code.files import is_users
from conflict_sched.scenario.user_code.uses import codes_in
from conflict_sched.settings import Settings


def describe(value: Any, seen: dict[int, Any]) -> str:
    """Text that is the same in every process. A pickle of a class or a set is not."""
    if isinstance(value, str | bytes | int | float | None):
        return repr(value)
    if id(value) in seen:
        return "seen"
    seen[id(value)] = value  # held, or a later object could get the same id
    return f"{type(value).__name__}({','.join(describe(part, seen) for part in _parts(value))})"


def _parts(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple | Settings):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, ModuleType):
        return [value.__name__, _contents(value) if is_users(value) else None]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, type | FunctionType):
        module = sys.modules.get(value.__module__)
        if module is not None and not is_users(module):
            return [value.__module__, value.__qualname__]
        return _members(value) if isinstance(value, type) else _ingredients(value)
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if hasattr(value, "__wrapped__"):  # as by functools.cache, which pickles only its name
        return [value.__wrapped__]
    try:
        reduced = value.__reduce_ex__(4)
    except TypeError:
        return []
    return [list(part) if hasattr(part, "__next__") else part for part in reduced]


def _contents(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if not name.startswith("__")}


def _members(cls: type) -> list[Any]:
    own = {n: v for n, v in vars(cls).items() if not n.startswith("__") or inspect.isfunction(v)}
    return [cls.__module__, cls.__name__, cls.__bases__, own]


def _ingredients(function: FunctionType) -> list[Any]:
    names = {name for code in codes_in(function.__code__) for name in code.co_names}
    used = [function.__globals__[name] for name in sorted(names & function.__globals__.keys())]
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    defaults = [function.__defaults__, function.__kwdefaults__]
    return [function.__module__, function.__code__, defaults, closure, used, vars(function)]
