"""Users' own Python: finding it by name, sending it to other machines, telling versions apart."""

import copy
import hashlib
import importlib
import inspect
import pickle
import sys
import sysconfig
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from conflict_sched.errors import InputError

#: The method that each kind of user's object has. A plain function will do as well.
METHODS = {"sizing": "size", "placement": "place"}


class Custom:
    """A user's class, object or function. A name is imported only when a run needs it."""

    def __init__(self, name: str, folder: Path | None = None, target: Any = None) -> None:
        self.name, self._folder, self._target = name, folder, target
        self._version: str | None = None

    @classmethod
    def of(cls, target: Any, kind: str) -> "Custom":
        if not (callable(target) or hasattr(target, METHODS[kind])):
            raise InputError(
                f"{target!r} is not a {kind} policy: give a name, or an object with a "
                f"{METHODS[kind]} method."
            )
        return cls.around(target)

    @classmethod
    def around(cls, target: Any) -> "Custom":
        named = target if hasattr(target, "__qualname__") else type(target)
        return cls(f"{named.__module__}:{named.__name__.strip('<>')}", target=target)

    def __repr__(self) -> str:
        return self.name

    def load(self) -> Any:
        if self._target is None:
            self._target = _import(self.name, self._folder or Path.cwd())
        return self._target

    def method(self, name: str) -> Any:
        """The method of a new copy, so that no two schedulers or runs share a policy's state."""
        target = self.load()
        try:
            own = target() if isinstance(target, type) else copy.deepcopy(target)
        except Exception as error:
            raise InputError(f"Cannot make a copy of {self.name}: {error!r}.") from error
        method = getattr(own, name, own)
        if not callable(method):
            raise InputError(f"{self.name} needs a method named {name}.")
        return method

    def version(self) -> str:
        """Changes when the code or its parameters do, so that a sweep does not reuse old runs."""
        return self._version or hashlib.sha256(_describe(self.load(), {}).encode()).hexdigest()

    def __deepcopy__(self, memo: Any) -> "Custom":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        target = self.load()
        module = inspect.getmodule(target if hasattr(target, "__qualname__") else type(target))
        # Other machines have what is installed, but not the user's own files.
        by_value = module is not None and _is_users(module)
        if by_value:
            cloudpickle.register_pickle_by_value(module)
        try:
            return _arrive, (self.name, cloudpickle.dumps(target), self.version())
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"{self.name} cannot be sent to Ray: {error}.") from error
        finally:
            if by_value:
                cloudpickle.unregister_pickle_by_value(module)


def _arrive(name: str, payload: bytes, version: str) -> Custom:
    custom = Custom(name, target=pickle.loads(payload))
    custom._version = version
    return custom


def _import(name: str, folder: Path) -> Any:
    module, _, attribute = (part.strip() for part in name.partition(":"))
    places = [str(folder), str(Path.cwd())]
    sys.path[:0] = places
    importlib.invalidate_caches()
    try:
        _forget_namesake(module.partition(".")[0], places)
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise InputError(
            f"Cannot load {name} ({type(error).__name__}: {error}). The module must be installed, "
            "beside the scenario or in the working folder."
        ) from error
    finally:
        for place in places:
            sys.path.remove(place)


def _forget_namesake(name: str, places: list[str]) -> None:
    """Two scenarios may each have a policy.py, and Python would reuse the first one's."""
    loaded, found = sys.modules.get(name), PathFinder.find_spec(name, places)
    if loaded is None or found is None or name == "__main__" or not _is_users(loaded):
        return
    if found.origin and Path(found.origin).resolve() != Path(loaded.__file__ or "").resolve():
        for known in [key for key in sys.modules if key.partition(".")[0] == name]:
            del sys.modules[known]


def _is_users(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    if file is None or module.__name__.startswith("conflict_sched."):
        return module.__name__ == "__main__"
    homes = (sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    return not any(Path(file).is_relative_to(home) for home in homes)


def _describe(value: Any, seen: dict[int, Any]) -> str:
    """Text that is the same in every process. A pickle of a class or a set is not."""
    if isinstance(value, str | bytes | int | float | None):
        return repr(value)
    if id(value) in seen:
        return "seen"
    seen[id(value)] = value  # held, or a later object could get the same id
    return f"{type(value).__name__}({','.join(_describe(part, seen) for part in _parts(value))})"


def _parts(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, ModuleType):
        return [value.__name__, inspect.getsource(value) if _is_users(value) else None]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, type | FunctionType):
        module = sys.modules.get(value.__module__)
        if module is not None and not _is_users(module):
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


def _members(cls: type) -> list[Any]:
    own = {n: v for n, v in vars(cls).items() if not n.startswith("__") or inspect.isfunction(v)}
    return [cls.__name__, cls.__bases__, own]


def _ingredients(function: FunctionType) -> list[Any]:
    codes = [function.__code__]
    names: set[str] = set()
    for code in codes:
        names.update(code.co_names)
        codes.extend(inner for inner in code.co_consts if isinstance(inner, CodeType))
    used = [function.__globals__[name] for name in sorted(names & function.__globals__.keys())]
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, closure, used]
