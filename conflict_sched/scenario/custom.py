"""A user's own Python in a scenario: finding it by name, copying it, and sending it elsewhere."""

import copy
import hashlib
import importlib
import inspect
import pickle
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import cloudpickle

from conflict_sched.errors import InputError
from conflict_sched.scenario import pickling
from conflict_sched.scenario.policies import look_up
from conflict_sched.scenario.user_code import files as user_files
from conflict_sched.scenario.user_code.memory import describe
from conflict_sched.scenario.user_code.mentions import Mentions, mentions

#: Tells objects that have come from another process apart from this one's.
_PROCESS = uuid.uuid4().hex
#: The method that each kind of user's object has. A plain function will do as well.
METHODS = {"sizing": "size", "placement": "place", "queue": "order", "preemption": "preempt"}
#: The attribute that `jit` gives a function.
JIT_MARK = "_conflict_sched_jit"
_TRAVELS = ("identity", "version", "_files", "_home", "_places", "mentions")


class Custom(pickling.Travelling):
    """A user's class, object or function. A name is imported only when a run needs it."""

    def __init__(self, name: str, folder: Path | None = None, target: Any = None) -> None:
        self.name, self._folder, self._target = name, folder, target
        #: Equal for two that stand for the same object, even once they have travelled.
        self.identity: Any = name if target is None else (_PROCESS, id(target))
        self._home = _PROCESS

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
            with self.importing():
                self._target = _import(self.name, self._places)
        return self._target

    def leave_out(self, parts: Iterable[str] = ()) -> None:
        """Keep the name but never import it, for a run that has its answers already.

        The run provides for `parts` as if the policy named them.
        """
        self._target = object()
        self.mentions = Mentions(set(), set(parts), True)

    @cached_property
    def _places(self) -> list[Path]:
        return [self._folder or Path.cwd(), Path.cwd()]

    @contextmanager
    def importing(self) -> Iterator[None]:
        """While this lasts, the folders that the policy may come from are on Python's path."""
        places = list(map(str, self._places)) if self._home == _PROCESS else []
        sys.path[:0] = places
        try:
            yield
        finally:
            for place in places:
                sys.path.remove(place)

    def accepts(self, parameter: str) -> bool:
        if (own := self._keywords()) is None:
            return hasattr(self.load(), parameter)
        return parameter in own or any(one.kind == one.VAR_KEYWORD for one in own.values())

    def default(self, parameter: str) -> Any:
        """What a parameter is unless the scenario sets it, or None if it has no default."""
        if (own := self._keywords()) is None:
            return getattr(self.load(), parameter, None)
        found = own.get(parameter)
        return None if found is None or found.default is found.empty else found.default

    def _keywords(self) -> Mapping[str, inspect.Parameter] | None:
        """None for an object, whose parameters are its attributes."""
        target = self.load()
        is_called = isinstance(target, type | partial) or inspect.isfunction(target)
        return inspect.signature(target).parameters if is_called else None

    def copy(self, parameters: Mapping[str, Any] | None = None) -> Any:
        """A new one, so that no two schedulers or runs share state, with those that it accepts."""
        target = self.load()
        given = {n: copy.deepcopy(v) for n, v in (parameters or {}).items() if self.accepts(n)}
        try:
            with self.importing():
                if isinstance(target, type):
                    return target(**given)
            own = copy.deepcopy(target)
            if isinstance(own, partial) or inspect.isfunction(own):
                return partial(own, **given) if given else own
            for name, value in given.items():
                setattr(own, name, value)
            return own
        except Exception as error:
            raise InputError(f"Cannot make a copy of {self.name}: {error!r}.") from error

    def method(self, name: str, own: Any = None) -> Any:
        """That of a copy, which is a new one unless it is given."""
        own = self.copy() if own is None else own
        method = getattr(own, name, own)
        if not callable(method):
            raise InputError(f"{self.name} needs a method named {name}.")
        if is_marked(method) and name not in (METHODS["sizing"], METHODS["placement"]):
            raise InputError(f"Only a sizing or a placement can be compiled. Take jit off {self}.")
        return method

    @cached_property
    def mentions(self) -> Mentions:
        return mentions(self.load())

    @property
    def reads_trends(self) -> bool:
        """Whether the run must keep the board's details. Compiled code can reach few of them."""
        return not is_marked(self.load()) or "workflow_slack" in self.mentions.names

    def parts(self, kind: str, parameters: Mapping[str, Any]) -> list[str]:
        """The built-ins of a kind that it may call: those that it, or a parameter, names."""
        if not self.mentions.has_parts:
            return []
        given = [value for name, value in parameters.items() if self.accepts(name)]
        names = set()
        for text in self.mentions.texts | mentions(given).texts:
            with suppress(InputError):  # most texts are no policy's name
                if (found := look_up(kind, text)) and found[0].is_part:
                    names.add(found[0].spelt(found[1]))
        return sorted(names)

    @cached_property
    def _description(self) -> str:
        return describe(self.load(), {})

    @cached_property
    def _files(self) -> user_files.Files:
        files = user_files.gather(self._description, self._places)
        user_files.forget_changed(files)
        return files

    @cached_property
    def version(self) -> str:
        """Changes when the code or its parameters do, so that a sweep does not reuse old runs."""
        text = self._description + user_files.digest(self._files)
        return hashlib.sha256(text.encode()).hexdigest()

    def __deepcopy__(self, memo: Any) -> "Custom":
        return self

    def reduce_within(self, until_done: ExitStack) -> tuple[Any, ...]:
        """A scenario's policies go in one pickle, so those that share a variable still do."""
        # What is imported already goes as it is in memory, and the files serve later imports.
        for module in user_files.modules_of(self._files):
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                until_done.callback(cloudpickle.unregister_pickle_by_value, module)
        until_done.enter_context(self._being_sent())
        known = {name: getattr(self, name) for name in _TRAVELS}
        return _arrive, (self.name, known), {"_target": self.load()}

    @contextmanager
    def _being_sent(self) -> Iterator[None]:
        try:
            yield
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"{self.name} cannot be sent to Ray: {error}.") from error


def is_marked(policy: Any) -> bool:
    """Whether `jit` has asked for it to be compiled."""
    return getattr(policy.func if isinstance(policy, partial) else policy, JIT_MARK, None) is True


def _arrive(name: str, known: dict[str, Any]) -> Custom:
    """Python loads the target after this, when its files can be imported."""
    if known["_home"] != _PROCESS:
        user_files.unpack(known["_files"])
    custom = Custom(name)
    vars(custom).update(known)
    return custom


def _import(name: str, places: list[Path]) -> Any:
    module, _, attribute = (part.strip() for part in name.partition(":"))
    top = module.partition(".")[0]
    importlib.invalidate_caches()
    try:
        _forget_namesake(top, list(map(str, places)))
        user_files.forget_changed(user_files.gather(top, places))
        return getattr(importlib.import_module(module), attribute)
    except Exception as error:
        raise InputError(
            f"Cannot load {name} ({type(error).__name__}: {error}). The module must be installed, "
            "beside the scenario or in the working folder."
        ) from error


def _forget_namesake(name: str, places: list[str]) -> None:
    """Two scenarios may each have a policy.py, and Python would reuse the first one's."""
    loaded, found = sys.modules.get(name), PathFinder.find_spec(name, places)
    if loaded is None or found is None or name == "__main__" or not user_files.is_users(loaded):
        return
    if found.origin and Path(found.origin).resolve() != Path(loaded.__file__ or "").resolve():
        for known in [key for key in sys.modules if key.partition(".")[0] == name]:
            del sys.modules[known]
