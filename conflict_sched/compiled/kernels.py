"""Compiled functions, and the hooks through which they call policies and Python.

With NUMBA_DISABLE_JIT=1 all of it runs as plain Python, with bounds checks and a debugger.
"""

import ctypes
import operator
import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar, get_type_hints, overload

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from conflict_sched.compiled.cache import enable_cache
from conflict_sched.compiled.linking import WholeCompiler, link_into_callers, no_collections
from conflict_sched.compiled.state import PythonOnly, State, acceptor, numba_type
from conflict_sched.progress import progress

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S", bound=State)

INTERPRETED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]
_OPTIONS: Any = {"_nrt": False, "error_model": "numpy"}
_UNWRAPPED: Any = {"no_cfunc_wrapper": True, **_OPTIONS}
_failed = threading.local()


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A function that is compiled into its compiled callers. It cannot allocate arrays.

    Called from Python it runs as Python. Use `entry` to call it compiled.
    """
    link_into_callers(function, **_OPTIONS)
    return function


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """A kernel so small and hot that the call would cost more than its body."""
    link_into_callers(function, forceinline=True, **_OPTIONS)
    return function


@cache
def _annotations(function: Callable[..., Any]) -> tuple[list[Any], Any]:
    """Those of the arguments, and of the result."""
    hints = get_type_hints(function, include_extras=True)
    returns = hints.pop("return")
    return list(hints.values()), returns


@cache
def _compile(function: Callable[..., Any], returns: Any = None) -> Any:
    arguments = tuple(map(numba_type, _annotations(function)[0]))
    dispatcher = numba.njit(nogil=True, pipeline_class=WholeCompiler, **_UNWRAPPED)(function)
    enable_cache(dispatcher)
    with progress(f"Compiling {function.__name__.strip('_')} (first run only)"), no_collections():
        dispatcher.compile(returns(*arguments) if returns else arguments)
    return dispatcher.overloads[arguments]


class _PythonFailed(Exception):
    """Unwinds the kernels under a Python hook that raised."""


@cache
def entry(function: Callable[P, R]) -> Callable[P, R]:
    """The compiled form of a function, for Python to call. It is compiled now, or read from disk.

    Arguments go by position. Compiled code trusts their types, so they are checked here.
    """
    compiled = function if INTERPRETED else _compile(function).entry_point
    acceptors = [acceptor(annotation) for annotation in _annotations(function)[0]]

    @wraps(function)
    def enter(*arguments: Any) -> R:
        if len(arguments) != len(acceptors) or not all(map(operator.call, acceptors, arguments)):
            given = ", ".join(type(argument).__name__ for argument in arguments)
            raise TypeError(f"{function.__name__} cannot take ({given}). See its annotations.")
        try:
            return compiled(*arguments)  # type: ignore[call-arg]
        except _PythonFailed:
            # With no error noted, Ctrl-C struck between the kernel and the hook's own code.
            error = vars(_failed).pop("error", KeyboardInterrupt())
        raise error

    return enter  # type: ignore[return-value]


class _Bound(State):
    """A kernel with its state. It is called by address, so only those in use are compiled."""

    _optional = True
    function: int
    context: int
    target: PythonOnly[Any]  # keeps alive what the two addresses point to
    python: PythonOnly[Any]  # the function that `python_hook` was given

    def __reduce__(self) -> tuple[Any, ...]:
        if self.function:
            raise TypeError(
                "A hook holds addresses in this process, so a run cannot be pickled, nor a part "
                "of it copied alone. Copy the whole simulation or environment with copy.deepcopy."
            )
        return type(self), ()


class Hook(_Bound):
    """A function from int to int that is chosen when a run is built. `Hook()` returns 0."""


class PairHook(_Bound):
    """As `Hook`, from two ints, such as a job and a machine."""


class FloatHook(_Bound):
    """As `PairHook`, to a float."""


_SIGNATURES = {Hook: ([int], int), PairHook: ([int, int], int), FloatHook: ([int, int], float)}


@overload
def hook(function: Callable[[S, int], int], context: S) -> Hook: ...
@overload
def hook(function: Callable[[S, int, int], int], context: S) -> PairHook: ...
@overload
def hook(function: Callable[[S, int, int], float], context: S) -> FloatHook: ...
def hook(function: Callable[..., Any], context: State) -> _Bound:
    """Bind a kernel to the state that is its first argument."""
    kind, state, address = _as_hook(function)
    if kind is None or not isinstance(context, state):
        raise TypeError(f"{function.__name__} is not a hook of a {type(context).__name__}.")
    return kind(function=address, context=vars(context)["_address"], target=(function, context))


@cache
def _as_hook(function: Callable[..., Any]) -> tuple[type[_Bound] | None, type, int]:
    """The kind of hook that a kernel makes, the class of its state, and its address."""
    (state, *arguments), returns = _annotations(function)
    kind = next((k for k, given in _SIGNATURES.items() if given == (arguments, returns)), None)
    if kind is None or INTERPRETED:
        return kind, state, 1
    compiled = _compile(function, numba_type(returns))
    return kind, state, compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


class _Callback(State):
    function: int
    returned: bool
    pointer: PythonOnly[Any]


def python_hook(function: Callable[[int], int]) -> Hook:
    """A hook that runs Python. What it raises comes out of the `entry` that the caller is under."""
    if INTERPRETED:
        return Hook(function=1, target=(operator.call, function), python=function)
    callback = _Callback()

    def guarded(argument: int) -> int:
        try:
            result = function(argument)
        except BaseException as error:
            _failed.error = error
            return 0
        callback.returned = True
        return result

    callback.pointer = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(guarded)
    callback.function = ctypes.cast(callback.pointer, ctypes.c_void_p).value or 0
    bound = hook(_call_python, callback)
    bound.python = function
    return bound


def _call_python(callback: _Callback, argument: int) -> int:
    callback.returned = False
    result: int = _call_c(callback.function, argument)  # type: ignore[call-arg]
    if not callback.returned:
        raise _PythonFailed
    return result


def call(target: _Bound, first: int, second: int | None = None) -> Any:
    """Call a hook of any kind, from a kernel or from Python."""
    if not target.function:
        return 0
    function, context = target.target
    arguments = (first,) if second is None else (first, second)
    return (function if INTERPRETED else entry(function))(context, *arguments)


@type_callable(call)
def _call_type(context: Any) -> Any:
    def typer(target: Any, first: Any, second: Any = None) -> Any:
        given = [one for one in (first, second) if one is not None]
        for kind, (arguments, returns) in _SIGNATURES.items():
            whole = all(isinstance(one, types.Integer) for one in given)
            if target == numba_type(kind) and len(given) == len(arguments) and whole:
                return numba_type(returns)(target, *map(numba_type, arguments))
        return None

    return typer


@lower_builtin(call, types.VarArg(types.Any))
def _compiled_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    # Numba's own calling convention, unlike C's, carries exceptions.
    convention, returns = context.call_conv, signature.return_type
    function, state = (builder.load(cgutils.gep(builder, args[0], word)) for word in (0, 1))
    result = cgutils.alloca_once_value(builder, context.get_constant(returns, 0))
    with builder.if_then(cgutils.is_not_null(builder, function)):
        kinds = (types.voidptr, *signature.args[1:])
        values = (builder.inttoptr(state, cgutils.voidptr_t), *args[1:])
        kind = convention.get_function_type(returns, kinds)
        pointer = builder.inttoptr(function, kind.as_pointer())
        status, value = convention.call_function(builder, pointer, returns, kinds, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        builder.store(value, result)
    return builder.load(result)


@inline
def notify(listeners: list[Hook], value: int) -> None:
    for index in range(len(listeners)):
        call(listeners[index], value)


@inline
def notify_pair(listeners: list[PairHook], first: int, second: int) -> None:
    for index in range(len(listeners)):
        call(listeners[index], first, second)


@intrinsic
def _call_c(typing: Any, function: Any, argument: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[1].type, [args[1].type])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), [args[1]])

    return types.int64(types.int64, types.int64), generate
