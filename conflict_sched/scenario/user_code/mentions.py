"""What a policy mentions, so that a run can provide for it before the first decision."""

import sys
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from conflict_sched.scenario.policy import Part
from conflict_sched.scenario.user_code.files import is_users
from conflict_sched.scenario.user_code.uses import codes_in

#: Longer texts and containers are data, which names no policy.
_LONGEST_TEXT, _MOST_ITEMS = 40, 10_000


class Mentions(NamedTuple):
    names: set[str]  # of variables and attributes that its code reads
    texts: set[str]  # in its code and in what it holds
    has_parts: bool


def mentions(policy: Any) -> Mentions:
    """It looks through the user's code and the policy's own package, and runs none of it."""
    home = home_of(policy)
    names, texts, has_parts = set[str](), set[str](), False
    seen, waiting = {}, [policy]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            if len(value) <= _LONGEST_TEXT:
                texts.add(value)
        elif not isinstance(value, int | float | None) and id(value) not in seen:
            seen[id(value)] = value  # held, or a later object could get the same id
            has_parts |= isinstance(value, Part) or (
                isinstance(value, type) and issubclass(value, Part)
            )
            if isinstance(value, CodeType):
                names.update(value.co_names)
            waiting += _held_by(value, home)
    return Mentions(names, texts, has_parts or "builtin" in names)


def _held_by(value: Any, home: str) -> list[Any]:
    if isinstance(value, Part):
        return [value.name]
    if isinstance(value, dict | list | tuple | set | frozenset):
        items = value.values() if isinstance(value, dict) else value
        return list(items) if len(value) <= _MOST_ITEMS else []
    if isinstance(value, CodeType):
        return list(value.co_consts)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, FunctionType):
        return _of_function(value) if is_own(value.__module__, home) else []
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__] if is_own(value.__module__, home) else []
    if isinstance(value, SimpleNamespace) or is_own(type(value).__module__, home):
        slots = [getattr(value, name, None) for name in getattr(type(value), "__slots__", ())]
        return [type(value), getattr(value, "__dict__", None), *slots]
    return []


def _of_function(function: FunctionType) -> list[Any]:
    held: list[Any] = [function.__defaults__, function.__kwdefaults__]
    names = {name for code in codes_in(function.__code__) for name in code.co_names}
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable has no value yet
            held.append(cell.cell_contents)
    held += [function.__globals__[name] for name in names & function.__globals__.keys()]
    # Of a module, only the attributes that this function reads.
    modules = set[ModuleType]()
    for one in held:
        if isinstance(one, ModuleType) and one not in modules:
            modules.add(one)
            held += [vars(one)[name] for name in names & vars(one).keys()]
    return [function.__code__, *held]


def home_of(policy: Any) -> str:
    """Its package, which counts as the user's own even if it is installed."""
    inner = policy.func if isinstance(policy, partial) else policy
    return str(getattr(inner, "__module__", "")).partition(".")[0]


def is_own(module: str | None, home: str) -> bool:
    top, loaded = str(module).partition(".")[0], sys.modules.get(str(module))
    if top == "conflict_sched" and ".examples" not in str(module):
        return False
    # Code that came to a worker by value has no module there, or the worker's own `__main__`.
    return top in (home, "__main__") or loaded is None or is_users(loaded)
