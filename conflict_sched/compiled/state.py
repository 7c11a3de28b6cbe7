"""Named groups of arrays and numbers that Python and compiled kernels share.

A kernel receives a state as one pointer. A named tuple would be passed as seven words an array,
with an atomic reference count on each, which costs both run time and compile time. The Python
object owns the arrays, so it must outlive the call, and kernels neither allocate nor count.
"""

import hashlib
import operator
from array import array
from collections.abc import Callable
from struct import Struct
from typing import (
    Annotated,
    Any,
    ClassVar,
    NoReturn,
    Self,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
    unbox,
)
from numpy.typing import NDArray

from conflict_sched.compiled.linking import mark_access

Ints = Annotated[NDArray[np.int64], types.int64[::1]]
Int32s = Annotated[NDArray[np.int32], types.int32[::1]]
Int32Grid = Annotated[NDArray[np.int32], types.int32[:, ::1]]
Int8s = Annotated[NDArray[np.int8], types.int8[::1]]
Words = Annotated[NDArray[np.uint64], types.uint64[::1]]
Floats = Annotated[NDArray[np.float64], types.float64[::1]]
Flags = Annotated[NDArray[np.bool_], types.boolean[::1]]
IntGrid = Annotated[NDArray[np.int64], types.int64[:, ::1]]
FloatGrid = Annotated[NDArray[np.float64], types.float64[:, ::1]]
FlagGrid = Annotated[NDArray[np.bool_], types.boolean[:, ::1]]
_T = TypeVar("_T")
#: A field that holds any object, and that kernels cannot read. It is None until it is set.
PythonOnly = Annotated[_T, None]

_NUMBERS = {int: (int, np.integer), float: (float, int, np.number), bool: (bool, np.bool_)}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_FORMATS = {types.int64: Struct("q"), types.float64: Struct("d"), types.boolean: Struct("?")}
_WORD = ir.IntType(64)


class _StateType(types.Type):
    def __init__(self, name: str, fields: dict[str, tuple[int, Any]]) -> None:
        self.fields = fields
        inner = repr([(field, layout(kind)) for field, (_, kind) in fields.items()])
        self.layout = f"{name}:{hashlib.sha256(inner.encode()).hexdigest()}"
        super().__init__(name)

    @property
    def key(self) -> Any:
        """Numba keeps one type for each key, and a class that is defined again keeps its name."""
        return self.layout


class _ListType(types.Type):
    def __init__(self, item: _StateType) -> None:
        self.item = item
        super().__init__(f"list[{item}]")

    @property
    def key(self) -> Any:
        return self.item


def numba_type(annotation: Any) -> Any:
    """The Numba type of a field or an argument."""
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[1]
    if get_origin(annotation) is list:
        return _ListType(numba_type(get_args(annotation)[0]))
    return _SCALARS.get(annotation) or annotation._numba_type_


def acceptor(annotation: Any) -> Callable[[Any], bool]:
    """A test of whether a kernel can safely take a value for a field or an argument."""
    kind = numba_type(annotation)
    if isinstance(kind, types.Array):
        form = (np.dtype(str(kind.dtype)), kind.ndim, True)
        return lambda a: isinstance(a, np.ndarray) and (a.dtype, a.ndim, a.flags["C"]) == form
    if isinstance(kind, _ListType):
        accepts = acceptor(get_args(annotation)[0])
        return lambda items: all(map(accepts, items))
    classes = _NUMBERS.get(annotation, annotation)
    return lambda value: isinstance(value, classes)


def layout(kind: Any) -> str:
    """All that compiled code assumes of a type."""
    if isinstance(kind, _StateType):
        return kind.layout
    return f"[{layout(kind.item)}]" if isinstance(kind, _ListType) else str(kind)


class State:
    """Subclass this, and annotate fields as int, float, bool, an array, a state or list[state].

    The constructor takes fields by name. Numbers left out are zero, arrays and lists empty, and
    hooks do nothing. Any other state must be given. An array of the right type and layout is
    shared, not copied. Kernels can assign numbers, and write into arrays; only Python can replace
    an array, a state or a list.
    """

    _numba_type_: ClassVar[Any]
    _annotations: ClassVar[dict[str, Any]]
    #: A run makes hundreds of states, so all that depends on a field's type is settled once.
    _setters: ClassVar[dict[str, Callable[[Any, Any], None]]]
    _blank: ClassVar[bytes]
    #: The fields that are states, and so need a value.
    _parts: ClassVar[list[str]]
    #: Whether a field of this type may be left out, and is then one with no fields given.
    _optional: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True)
        cls._annotations = {name: hint for name, hint in hints.items() if name[0] != "_"}
        cls._setters, fields, offset = {}, {}, 0
        for name, annotation in cls._annotations.items():
            kind = numba_type(annotation)
            default, cls._setters[name] = _field(name, annotation, kind, offset)
            setattr(cls, name, default)
            if kind is not None:
                fields[name] = (offset, kind)
                offset += 1 + getattr(kind, "ndim", isinstance(kind, _ListType))
        cls._numba_type_ = _StateType(f"{cls.__module__}.{cls.__qualname__}", fields)
        cls._parts = [name for name, (_, kind) in fields.items() if isinstance(kind, _StateType)]
        cls._blank = bytes(8 * offset)

    def __new__(cls, *_: Any, **__: Any) -> Self:
        """A state has its address before it has its fields, so that a cycle can be copied."""
        state, words = super().__new__(cls), array("q", cls._blank)
        state.__dict__.update(_words=words, _address=words.buffer_info()[0])
        return state

    def __init__(self, **values: Any) -> None:
        for name in self._parts:
            if name not in values:
                if not self._annotations[name]._optional:
                    raise TypeError(f"{type(self).__name__} needs its {name}.")
                values[name] = self._annotations[name]()
        for name, value in values.items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._setters:
            raise AttributeError(f"{type(self).__name__} has no field {name}.")
        self._setters[name](self, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), fields_of(self))


def fields_of(state: State) -> dict[str, Any]:
    """The fields that kernels can read, by name."""
    return {name: getattr(state, name) for name in state._numba_type_.fields}


def _rebuild(cls: type[State], values: dict[str, Any]) -> State:
    state = cls.__new__(cls)
    # Ray hands out read-only arrays in shared memory, which a kernel would write to regardless.
    own = {n: np.require(v, requirements="W") for n, v in values.items() if type(v) is np.ndarray}
    State.__init__(state, **(values | own))
    return state


def _field(name: str, annotation: Any, kind: Any, offset: int) -> tuple[Any, Callable[..., None]]:
    """What a field reads as until it is set, and what sets it. Zero words are an empty array."""

    def refuse(state: State, value: Any) -> NoReturn:
        raise TypeError(f"{type(state).__name__}.{name} must be {kind}, not {value!r}.")

    def set_object(state: Any, value: Any) -> None:
        state.__dict__[name] = value

    def set_array(state: Any, value: Any) -> None:
        value, words = np.ascontiguousarray(value, dtype), state._words
        if value.ndim != kind.ndim:
            refuse(state, value)
        words[offset], words[offset + 1] = value.ctypes.data, len(value)
        words[offset + value.ndim], state.__dict__[name] = value.shape[-1], value

    def set_list(state: Any, value: Any) -> None:
        if not accepts(value := tuple(value)):
            refuse(state, value)
        addresses = array("q", [item._address for item in value])
        state._words[offset], state._words[offset + 1] = addresses.buffer_info()
        state.__dict__.update({name: value, f"_{name}": addresses})

    def set_state(state: Any, value: Any) -> None:
        if not isinstance(value, annotation):
            refuse(state, value)
        state._words[offset], state.__dict__[name] = value._address, value

    if kind in _FORMATS:
        number = _number(offset, kind)
        return number, number.__set__
    if isinstance(kind, types.Array):
        dtype = np.dtype(str(kind.dtype))
        return np.empty((0,) * kind.ndim, dtype), set_array
    if isinstance(kind, _ListType):
        accepts = acceptor(annotation)
        return (), set_list
    return None, set_object if kind is None else set_state


def _number(offset: int, kind: Any) -> property:
    read, write, at = _FORMATS[kind].unpack_from, _FORMATS[kind].pack_into, 8 * offset
    return property(
        lambda state: read(state._words, at)[0], lambda state, value: write(state._words, at, value)
    )


@register_model(_StateType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@register_model(_ListType)
class _ListModel(_PointerModel):
    """Points at two words of the list's owner: the address of the items, and their number."""


@unbox(_StateType)
def _unbox(kind: Any, state: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(state, "_address")
    pointer = c.builder.inttoptr(c.pyapi.long_as_longlong(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _StateType

    def generic_resolve(self, kind: _StateType, name: str) -> Any:  # type: ignore[override]
        return kind.fields[name][1] if name in kind.fields else None


def _slot(context: Any, builder: Any, words: Any, offset: Any, kind: Any) -> Any:
    index = _WORD(offset) if isinstance(offset, int) else offset
    return builder.bitcast(builder.gep(words, [index]), context.get_data_type(kind).as_pointer())


@lower_getattr_generic(_StateType)
def _get(context: Any, builder: Any, owner: _StateType, words: Any, name: str) -> Any:
    offset, kind = owner.fields[name]
    if isinstance(kind, _ListType):
        return builder.gep(words, [_WORD(offset)])
    if not isinstance(kind, types.Array):
        stored = mark_access(builder.load(_slot(context, builder, words, offset, kind)), name)
        return context.data_model_manager[kind].from_data(builder, stored)
    data, *shape = (
        mark_access(builder.load(builder.gep(words, [_WORD(offset + i)])), name)
        for i in range(1 + kind.ndim)
    )
    size = _WORD(kind.dtype.bitwidth // 8 if kind.dtype != types.boolean else 1)
    strides = [size] if kind.ndim == 1 else [builder.mul(shape[1], size), size]
    # Numba's `populate_array` would write ten times the instructions, all for LLVM to remove.
    model = context.data_model_manager[kind]
    array = context.get_constant_null(kind)
    parts = {
        "nitems": shape[0] if kind.ndim == 1 else builder.mul(*shape),
        "itemsize": size,
        "data": builder.inttoptr(data, context.get_data_type(kind.dtype).as_pointer()),
        "shape": cgutils.pack_array(builder, shape),
        "strides": cgutils.pack_array(builder, strides),
    }
    for part, value in parts.items():
        array = builder.insert_value(array, value, model.get_field_position(part))
    return array


@lower_setattr_generic(_StateType)
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    offset, kind = signature.args[0].fields[name]
    if kind not in _FORMATS:
        raise TypeError(f"A kernel cannot replace {name}, only write into it.")
    value = context.cast(builder, args[1], signature.args[1], kind)
    stored = context.data_model_manager[kind].as_data(builder, value)
    mark_access(builder.store(stored, _slot(context, builder, args[0], offset, kind)), name)


@type_callable(operator.getitem)
def _item_type(context: Any) -> Any:
    return lambda items, index: items.item if isinstance(items, _ListType) else None


@lower_builtin(operator.getitem, _ListType, types.Integer)
def _item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    index = context.cast(builder, args[1], signature.args[1], types.int64)
    if config.BOUNDSCHECK:  # type: ignore[attr-defined]
        cgutils.do_boundscheck(context, builder, index, _length(context, builder, None, args))
    items = builder.inttoptr(builder.load(args[0]), _WORD.as_pointer())
    return builder.load(_slot(context, builder, items, index, signature.return_type))


@type_callable(len)
def _length_type(context: Any) -> Any:
    return lambda items: types.int64 if isinstance(items, _ListType) else None


@lower_builtin(len, _ListType)
def _length(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(builder.gep(args[0], [_WORD(1)]))
