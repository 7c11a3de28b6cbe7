"""Compiled functions, and the hooks through which they call policies and Python.

With NUMBA_DISABLE_JIT=1 all of it runs as plain Python, with bounds checks and a debugger.
"""

import ctypes
import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar, get_type_hints

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from conflict_sched.compiled.cache import enable_cache
from conflict_sched.compiled.linking import link_into_callers
from conflict_sched.compiled.state import State, numba_type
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
def _compile(function: Callable[..., Any], returns: Any = None) -> Any:
    hints = get_type_hints(function, include_extras=True)
    arguments = tuple(numba_type(hint) for name, hint in hints.items() if name != "return")
    dispatcher = numba.njit(nogil=True, **_UNWRAPPED)(function)
    enable_cache(dispatcher)
    with progress(f"Compiling {function.__name__.strip('_')} (first run only)"):
        dispatcher.compile(returns(*arguments) if returns else arguments)
    return dispatcher.overloads[arguments]


class _PythonFailed(Exception):
    """Unwinds the kernels under a Python hook that raised."""


@cache
def entry(function: Callable[P, R]) -> Callable[P, R]:
    """The compiled form of a function, for Python to call. It is compiled now, or read from disk.

    Arguments go by position and are not checked: each must have exactly its annotated type.
    """
    if INTERPRETED:
        return function
    compiled = _compile(function).entry_point

    @wraps(function)
    def enter(*arguments: Any) -> R:
        try:
            return compiled(*arguments)
        except _PythonFailed:
            # With no error noted, Ctrl-C struck between the kernel and the hook's own code.
            error = vars(_failed).pop("error", KeyboardInterrupt())
        raise error

    return enter  # type: ignore[return-value]


class Hook(State):
    """A function from int to int that is chosen when a run is built. `Hook()` returns 0.

    A kernel calls it by address, so only the policies and architectures in use are compiled.
    """

    function: int
    context: int


def hook(function: Callable[[S, int], int], context: S) -> Hook:
    """Bind a kernel to the state that is its first argument."""
    address = 1
    if not INTERPRETED:
        compiled = _compile(function, types.int64)
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    bound = Hook(function=address, context=vars(context)["_address"])
    vars(bound)["_target"] = (function, context)
    return bound


class _Callback(State):
    function: int
    returned: bool


def python_hook(function: Callable[[int], int]) -> Hook:
    """A hook that runs Python. What it raises comes out of the `entry` that the caller is under."""
    if INTERPRETED:
        return hook(lambda _, argument: function(argument), _Callback())
    callback = _Callback()

    def guarded(argument: int) -> int:
        try:
            result = function(argument)
        except BaseException as error:
            _failed.error = error
            return 0
        callback.returned = True
        return result

    pointer = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(guarded)
    callback.function = ctypes.cast(pointer, ctypes.c_void_p).value or 0
    bound = hook(_call_python, callback)
    vars(bound)["_pointer"] = pointer
    return bound


def _call_python(callback: _Callback, argument: int) -> int:
    callback.returned = False
    result: int = _call_c(callback.function, argument)  # type: ignore[call-arg]
    if not callback.returned:
        raise _PythonFailed
    return result


def call(target: Hook, argument: int) -> int:
    """Call a hook, from a kernel or from Python."""
    if not INTERPRETED:
        return entry(_call_hook)(target, argument)
    if not target.function:
        return 0
    function, context = vars(target)["_target"]
    return function(context, argument)


def _call_hook(target: Hook, argument: int) -> int:
    return call(target, argument)


@overload(call, jit_options=_UNWRAPPED | {"forceinline": True}, strict=False)
def _compiled_call(target: Any, argument: Any) -> Any:
    def implementation(target: Any, argument: Any) -> Any:
        if not target.function:
            return 0
        return _call_kernel(target.function, target.context, argument)  # type: ignore[call-arg]

    return implementation


@intrinsic
def _call_kernel(typing: Any, function: Any, state: Any, argument: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Numba's own calling convention, unlike C's, carries exceptions.
        convention, arguments = context.call_conv, (types.voidptr, types.int64)
        kind = convention.get_function_type(types.int64, arguments)
        values = (builder.inttoptr(args[1], cgutils.voidptr_t), args[2])
        pointer = builder.inttoptr(args[0], kind.as_pointer())
        status, result = convention.call_function(builder, pointer, types.int64, arguments, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(types.int64, types.int64, types.int64), generate


@intrinsic
def _call_c(typing: Any, function: Any, argument: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[1].type, [args[1].type])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), [args[1]])

    return types.int64(types.int64, types.int64), generate
