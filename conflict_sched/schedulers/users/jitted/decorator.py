"""`conflict_sched.jit`. It only marks a function, which is compiled when a run needs it."""

import inspect
from collections.abc import Callable
from functools import WRAPPER_ASSIGNMENTS
from types import FunctionType
from typing import Any, TypeVar

from conflict_sched.errors import InputError
from conflict_sched.scenario.custom import JIT_MARK

F = TypeVar("F", bound=Callable[..., Any])


def jit(function: F) -> F:
    """Run a sizing or placement function of numbers and arrays at compiled speed.

    It is written, named and given parameters as it would be without this, and decides the same.
    If it cannot be compiled, the run stops before its first decision and says why.

    It returns a number, or a list or array of machines. Compiling takes seconds, and is repeated
    only after an edit. Sums of floats can differ from NumPy's in the last digit, and Ctrl-C cannot
    break an endless loop.

    `job` lacks `parents`, `children` and columns of text. `view` has `now`, `scheduler`,
    `attempts`, `slots`, `next_with_room`, `free`, `resources`, `workflow_slack`, `capacity`,
    `used`, `utilisation`, `queues`, `committed`, `held`, `tasks_left`, `rivals` and `random`. Their
    dictionaries have only `[key]`, `len` and `values()`, and `rivals` has no `[key]`.

    Example:
        >>> import conflict_sched
        >>> @conflict_sched.jit
        ... def share(job, view, fraction=0.5):
        ...     return fraction * view.slots.sum()
        >>> result = conflict_sched.run("demo", {"schedulers.sizing": share})
    """
    if not inspect.isfunction(function):
        raise InputError(
            f"jit takes a plain function, and not {function!r}. Give it its settings as keyword "
            "arguments, which schedulers.parameters can set."
        )
    # The function that was given stays as it is, so that the two can be compared.
    marked: Any = FunctionType(
        function.__code__, function.__globals__, closure=function.__closure__
    )
    for name in (*WRAPPER_ASSIGNMENTS, "__defaults__", "__kwdefaults__"):
        setattr(marked, name, getattr(function, name))
    vars(marked).update(vars(function), **{JIT_MARK: True})
    return marked
