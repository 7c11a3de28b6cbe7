"""From a user's function and its arguments to the address of machine code."""

import hashlib
import math
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import overload

from conflict_sched.compiled.cache import enable_cache
from conflict_sched.compiled.state import layout
from conflict_sched.progress import progress
from conflict_sched.schedulers.users.jitted.asking import FAILED
from conflict_sched.schedulers.users.jitted.attributes import OFFERED
from conflict_sched.schedulers.users.jitted.handles import ASKING, Form, JobType, ViewType, handle
from conflict_sched.schedulers.users.jitted.messages import reason_for, refusal
from conflict_sched.schedulers.users.jitted.source import CannotCompile, Source

#: Numba lets these write into an array that is read-only.
_IN_PLACE = {"sort", "fill", "shuffle", "put", "fill_diagonal", "nditer"}
#: Only `arguments` varies, and it is made of indexes, never of the user's text.
_CALLER = """
def ask_{key}(asking):
    job = handle(JOB, asking, asking.decision.job)
    view = handle(VIEW, asking, asking.decision.scheduler)
    try:
        return {take}(asking, policy({arguments}))
    except Exception:
        return FAILED
"""
#: A run holds only an address, so the code stays for as long as the process does.
_compiled: dict[str, Any] = {}


def address_of(source: Source, kind: str, arguments: list[str], form: Form, name: str) -> int:
    """`arguments` are expressions, in which `constant_0` and so on are those of the source."""
    parts = (_toolkit(), np.__version__, source.key, kind, arguments, form)
    key = hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
    if key not in _compiled:
        with progress(f"Compiling {name}"):
            _compiled[key] = _compile_either_way(source, kind, arguments, form, key)
    result = _compiled[key]
    return result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name)


@cache
def _toolkit() -> str:
    sources = (file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest() + layout(ASKING)


def _compile_either_way(
    source: Source, kind: str, arguments: list[str], form: Form, key: str
) -> Any:
    """The policy gets the cell's own arrays, unless it turns out to write into them."""
    ways = [True] if _IN_PLACE & (source.uses.read | source.uses.written) else [False, True]
    callers = [_caller(source, kind, arguments, form._replace(copies=way), key) for way in ways]
    for caller in callers if source.is_whole else ():
        enable_cache(caller)
        if stored := caller._cache.load_overload((ASKING,), caller.targetctx):
            return stored
    for caller in callers:
        try:
            caller.compile((ASKING,))
        except Exception as error:  # Numba raises many kinds
            failure = error
        else:
            return caller.overloads[(ASKING,)]
    raise CannotCompile(
        reason_for(failure, {"job": OFFERED[JobType], "view": OFFERED[ViewType]})
    ) from failure


def _caller(source: Source, kind: str, arguments: list[str], form: Form, key: str) -> Any:
    key += "_copying" * form.copies
    take = "take_size" if kind == "sizing" else "take_machines"
    text = _CALLER.format(key=key, take=take, arguments=", ".join(arguments))
    scope = {
        "__name__": __name__,
        "handle": handle,
        "JOB": JobType(form, "job"),
        "VIEW": ViewType(form, "view"),
        "FAILED": FAILED,
        "policy": source.function,
        take: globals()[take],
        **{f"constant_{place}": value for place, value in enumerate(source.constants)},
    }
    exec(compile(text, __file__, "exec"), scope)
    options: Any = {"no_cpython_wrapper": True}
    return numba.njit(**options)(scope[f"ask_{key}"])


def take_size(asking: Any, answer: Any) -> float:
    """The answer as a float from 1, or FAILED."""
    number = float(answer + 0)
    return max(number, 1.0) if math.isfinite(number) else FAILED


def take_machines(asking: Any, answer: Any) -> float:
    """Copy them to `chosen`. Returns their number, or FAILED."""
    count = 0
    for machine in answer:
        if count == asking.decision.wanted:
            return FAILED
        asking.chosen[count] = machine
        count += 1
    return float(count)


@overload(take_size, strict=False)
def _take_size(asking: Any, answer: Any) -> Any:
    if not isinstance(_if_given(answer), types.Integer | types.Float | types.Boolean):
        raise refusal(f"a compiled sizing returns a number, and not {answer}")
    return take_size


@overload(take_machines, strict=False)
def _take_machines(asking: Any, answer: Any) -> Any:
    iterator = getattr(_if_given(answer), "iterator_type", None)
    if not (
        answer == types.Tuple(())
        or isinstance(getattr(iterator, "yield_type", None), types.Integer)
    ):
        raise refusal(
            f"a compiled placement returns a list or an array of whole numbers, and not {answer}"
        )
    return take_machines


def _if_given(kind: Any) -> Any:
    """A function that may end without `return` fails only when it does."""
    return kind.type if isinstance(kind, types.Optional) else kind
