"""Copies a run between two events, so that the copy goes on by itself.

`copy.deepcopy` alone would leave the copy tied to the original: it shares closures and methods of
built-in objects, turns a view of an array into a separate array, and knows nothing of addresses.
So the walk over a run is done here. It knows states, tables and hooks, and no feature of a run.
"""

import copyreg
import functools
import sys
import weakref
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conflict_sched.compiled import kernels
from conflict_sched.compiled.kernels import FloatHook, Hook, PairHook, hook, python_hook
from conflict_sched.compiled.state import State
from conflict_sched.compiled.table import Table
from conflict_sched.errors import RunError
from conflict_sched.schedulers.users.view import Job, View
from conflict_sched.settings import Settings
from conflict_sched.workload.model.workload import Workload

_VALUES = frozenset({type(None), bool, int, float, complex, str, bytes, range})
_UNCHANGING = (type, ModuleType, CodeType, property, np.dtype, np.number, np.bool_, Settings)
_CACHED_FUNCTION = type(functools.cache(len))


class Copyable:
    """A base for whatever owns a run."""

    def copy(self) -> Self:
        """An independent run from this instant on, which is also what `copy.deepcopy` gives.

        Users' policies are copied with their state. The scenario and the workload are shared.
        """
        return self.__deepcopy__({})

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        copier = _Copier(memo)
        twin = copier.copy(self)
        copier.fill_states()
        return twin


class _Copier:
    """`memo` is that of `copy.deepcopy`: each copy so far, by the id of its original."""

    def __init__(self, memo: dict[int, Any]) -> None:
        self._memo = memo
        # If an original were freed, a later object could get its id.
        self._originals: list[Any] = memo.setdefault(id(memo), [])
        self._unfilled: list[tuple[State, State]] = []

    def copy(self, value: Any) -> Any:
        if type(value) in _VALUES:
            return value
        if id(value) in self._memo:
            return self._memo[id(value)]
        return self._note(value, self._make(value))

    def fill_states(self) -> None:
        """States are filled last and in turn, since hooks join them in long chains and cycles."""
        while self._unfilled:
            state, twin = self._unfilled.pop()
            if isinstance(state, Hook | PairHook | FloatHook) and state.function:
                fields = _fields(self._bind_again(state))
            else:
                if isinstance(state, Table):
                    self._copy_rows_in_use(state)
                fields = {name: self.copy(value) for name, value in _fields(state).items()}
            for name, value in fields.items():
                setattr(twin, name, value)

    def _note(self, value: Any, twin: Any) -> Any:
        """A cycle may have led back to the value while it was being copied. That copy is kept."""
        self._originals.append(value)
        return self._memo.setdefault(id(value), twin)

    def _make(self, value: Any) -> Any:
        if isinstance(value, State):
            twin = State.__new__(type(value))
            self._unfilled.append((value, twin))
            return twin
        if method := _METHODS.get(type(value)):
            return method(self, value)
        if isinstance(value, _UNCHANGING):
            return value
        if isinstance(value, Workload):
            return self._share_workload(value)
        if isinstance(value, Copyable | Job | View):
            # A pickle of a job or a view leaves the run behind, and a copy must not.
            return self._rebuild(value, object.__new__, (type(value),), value.__getstate__())
        if hasattr(type(value), "__deepcopy__"):
            return value.__deepcopy__(self._memo)
        return self._by_pickle_protocol(value)

    def _bind_again(self, bound: Hook | PairHook | FloatHook) -> State:
        if bound.python is not None:
            return python_hook(self.copy(bound.python))
        function, context = bound.target
        return hook(function, self.copy(context))

    def _copy_rows_in_use(self, table: Table) -> None:
        """The copy has as much room, but memory that is never written to costs nothing."""
        for name, rows in table.columns().items():
            column = getattr(table, name)
            if id(column) not in self._memo and column.base is None:
                self._note(column, np.empty_like(column))[: table.count] = rows

    def _share_workload(self, workload: Workload) -> Workload:
        """States hold the workload's arrays and views of its columns, which are shared too."""
        for part in vars(workload).values():
            if isinstance(part, pd.DataFrame):
                self._note(part, part)
                arrays = [one.to_numpy() for _, one in part.items() if one.dtype.kind in "biuf"]
            else:
                arrays = [part] if isinstance(part, np.ndarray) else []
            for owner in map(_owner, arrays):
                self._note(owner, owner)
        return workload

    def _array(self, array: NDArray[Any]) -> NDArray[Any]:
        """Arrays that share memory share it in the copy too."""
        owner = _owner(array)
        if array.dtype == object:
            twin = self._note(array, np.empty_like(array))
            for index, item in np.ndenumerate(array):
                twin[index] = self.copy(item)
        elif owner is array or not owner.flags.forc or not array.size:
            twin = array.copy(order="K")
        elif (memory := self.copy(owner)) is owner:
            return array
        else:
            offset = array.ctypes.data - owner.ctypes.data
            twin = np.ndarray(array.shape, array.dtype, memory.ravel("K"), offset, array.strides)
        return twin

    def _tuple(self, items: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(map(self.copy, items))

    def _list(self, items: list[Any]) -> list[Any]:
        twin = self._note(items, [])
        twin.extend(map(self.copy, items))
        return twin

    def _dict(self, items: dict[Any, Any]) -> dict[Any, Any]:
        twin = self._note(items, {})
        for key, value in items.items():
            twin[self.copy(key)] = self.copy(value)
        return twin

    def _function(self, function: FunctionType) -> FunctionType:
        holds = function.__closure__ or function.__defaults__ or function.__kwdefaults__
        is_entry = function.__globals__ is vars(kernels)
        if not holds or is_entry or _belongs_to_module(function):
            return function
        cells = function.__closure__ or ()
        new_cells = [cell for cell in cells if id(cell) not in self._memo]
        closure = tuple(self._note(cell, CellType()) for cell in cells)
        twin = FunctionType(function.__code__, function.__globals__, closure=closure)
        self._note(function, twin)
        for name in (*functools.WRAPPER_ASSIGNMENTS, "__defaults__", "__kwdefaults__", "__dict__"):
            value = getattr(function, name)
            setattr(
                twin, name, value if name in functools.WRAPPER_ASSIGNMENTS else self.copy(value)
            )
        for cell in new_cells:
            if cell != CellType():  # A variable that has no value yet has an empty cell.
                self._memo[id(cell)].cell_contents = self.copy(cell.cell_contents)
        return twin

    def _cached_function(self, function: Any) -> Any:
        """Python does not show what a cache holds, so that of the copy starts empty."""
        if _belongs_to_module(function):
            return function
        return functools.lru_cache(**function.cache_parameters())(self.copy(function.__wrapped__))

    def _method(self, method: MethodType) -> MethodType:
        return MethodType(self.copy(method.__func__), self.copy(method.__self__))

    def _weak_reference(self, reference: weakref.ref[Any]) -> weakref.ref[Any]:
        """One that points out of the run is kept, since nothing would keep a copy alive."""
        target = reference()
        is_inside = isinstance(target, State) or id(target) in self._memo
        return weakref.ref(self.copy(target)) if is_inside else reference

    def _by_pickle_protocol(self, value: Any) -> Any:
        reduce = copyreg.dispatch_table.get(type(value))
        try:
            recipe = reduce(value) if reduce else value.__reduce_ex__(4)
        except TypeError as error:
            raise RunError(
                f"The run cannot be copied, because a policy holds a {type(value).__name__}. Keep "
                "it in an object whose __deepcopy__ method says how to copy or share it."
            ) from error
        return value if isinstance(recipe, str) else self._rebuild(value, *recipe)

    def _rebuild(
        self,
        value: Any,
        build: Callable[..., Any],
        arguments: tuple[Any, ...],
        state: Any = None,
        items: Any = None,
        pairs: Any = None,
    ) -> Any:
        """The arguments after the value are what `__reduce__` returns."""
        twin = build(*map(self.copy, arguments))
        if self._note(value, twin) is not twin:
            return self._memo[id(value)]
        if state is not None:
            _set_state(twin, self.copy(state))
        for item in items or ():
            twin.append(self.copy(item))
        for key, item in pairs or ():
            twin[self.copy(key)] = self.copy(item)
        return twin


_METHODS: dict[type, Callable[[_Copier, Any], Any]] = {
    np.ndarray: _Copier._array,
    tuple: _Copier._tuple,
    list: _Copier._list,
    dict: _Copier._dict,
    FunctionType: _Copier._function,
    _CACHED_FUNCTION: _Copier._cached_function,
    MethodType: _Copier._method,
    weakref.ref: _Copier._weak_reference,
}


def _fields(state: State) -> dict[str, Any]:
    """All of them, including those that only Python reads."""
    return {name: getattr(state, name) for name in state._annotations}


def _owner(array: NDArray[Any]) -> NDArray[Any]:
    """The array whose memory this one is a view of, or else itself."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _belongs_to_module(function: Any) -> bool:
    found = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is function


def _set_state(twin: Any, state: Any) -> None:
    if hasattr(type(twin), "__setstate__"):
        twin.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(twin).update(attributes)
    for name, value in slots.items():
        object.__setattr__(twin, name, value)
