"""Gives each run its own values of the variables that outlive a call of a policy.

Those are the variables of closures and modules, attributes of classes and functions, and default
arguments. A run's values are put in place while it works, and the user's are put back after. To
copy the functions and classes instead would break `isinstance`, `super` and pickles.
"""

import copy
import threading
from collections.abc import Iterable, Iterator
from functools import lru_cache
from io import IOBase
from typing import Any

from conflict_sched.errors import InputError
from conflict_sched.scenario.user_code.reach import MISSING, Reach, Variable

#: Runs in several threads take turns, since they would put their values in the same places.
_TURN = threading.RLock()


class RunVariables:
    """Within `with`, the policies see this run's values, which begin as copies of the user's."""

    def __init__(self, policies: Iterable[Any]) -> None:
        self._shared, self._variables, self._values = _Shared(), list[Variable](), list[Any]()
        if policies := list(policies):
            with _TURN:
                self._copy_values(Reach(policies))

    def _copy_values(self, reach: Reach) -> None:
        copies = _Copies(reach)
        for variable in reach.variables():
            value = variable.get()
            own = copies.of(value, variable.name)
            if own is not value or variable.name in reach.uses.assigned:
                self._variables.append(variable)
                self._values.append(own)
        self._shared.extend([*reach.functions, *reach.shared, *copies.uncopied])

    def __enter__(self) -> None:
        if self._variables:
            _TURN.acquire()
            self._exchange()

    def __exit__(self, *_: object) -> None:
        if self._variables:
            self._exchange()
            _TURN.release()

    def _exchange(self) -> None:
        for index, variable in enumerate(self._variables):
            if (value := variable.get()) is not self._values[index]:
                variable.set(self._values[index])
                self._values[index] = value

    def leave_on(self, policy: Any) -> None:
        """Let an object show its class's attributes as the run left them, once that is over."""
        values = {
            (id(variable.holder), variable.name): value
            for variable, value in zip(self._variables, self._values, strict=True)
            if value is not MISSING
        }
        for name in {name for _, name in values} if hasattr(policy, "__dict__") else ():
            for cls in type(policy).__mro__:
                if (id(cls), name) in values:
                    vars(policy).setdefault(name, values[id(cls), name])
                if name in vars(cls):
                    break


class _Shared(list[Any]):
    """What a copy of the run must not copy. It comes first, so that it can say so in time."""

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Shared":
        memo.update({id(value): value for value in self})
        return self


class _Copies:
    """Copies that share with each other just what their originals do."""

    def __init__(self, reach: Reach) -> None:
        self._memo: dict[int, Any] = {id(value): value for value in reach.shared}
        self._memo |= {id(container): copy.copy(container) for container in reach.flat}
        self._foreign = reach.foreign
        #: Objects of libraries that cannot be copied, such as files, locks and connections.
        self.uncopied: list[Any] = []
        # `copy.deepcopy` would share these two kinds.
        for cached in reach.caches:
            self._memo[id(cached)] = lru_cache(**cached.cache_parameters())(cached.__wrapped__)
        for method in reach.bound:
            owner = self.of(method.__self__, method.__name__)
            self._memo[id(method)] = getattr(owner, method.__name__)

    def of(self, value: Any, name: str) -> Any:
        if self._failure(value):
            for one in self._foreign:
                is_state = isinstance(one, Iterator) and not isinstance(one, IOBase)
                if not is_state and self._failure(one):
                    self._memo[id(one)] = one
                    self.uncopied.append(one)
            if error := self._failure(value):
                raise InputError(
                    f"Each run needs a fresh copy of the policy's variable {name}, which cannot be "
                    f"made ({error}). Create it in the __init__ of a policy that is a class."
                ) from error
        return copy.deepcopy(value, self._memo)

    def _failure(self, value: Any) -> Exception | None:
        """Copy it into the memo, or else leave the memo with none of its half-made parts."""
        known = len(self._memo)
        try:
            copy.deepcopy(value, self._memo)
        except Exception as error:
            while len(self._memo) > known:
                self._memo.popitem()
            return error
        return None
