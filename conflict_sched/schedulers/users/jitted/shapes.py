"""Makes compiled code refuse the arrays of unequal lengths that NumPy refuses.

Numba takes a mask of any length, and an output of any size, and would decide on the wrong machines.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numba import njit, types
from numba.core import ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NopythonTypeInference

#: A function that raises unless its arguments agree, and the variables to call it with.
Check = tuple[Any, list[ir.Var]]


@njit
def _check_mask(array: Any, mask: Any) -> None:
    if array.shape[: mask.ndim] != mask.shape:
        raise IndexError


@cache
def _check_axis(axis: int, place: int) -> Any:
    """For a mask that is one of several indexes, as in `free[mask, 0]`."""

    def check(array: Any, index: Any) -> None:
        if array.shape[axis] != len(index[place]):
            raise IndexError

    check.__qualname__ += f"_{axis}_{place}"  # see `attributes._named`
    return njit(check)


@njit
def _check_output(output: Any, operand: Any) -> None:
    for axis in range(1, operand.ndim + 1):
        size = operand.shape[-axis]
        if axis > output.ndim or size not in (1, output.shape[-axis]):
            raise ValueError


def _is_mask(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.dtype == types.boolean


def _checks(statement: Any, kinds: Any) -> Iterator[Check]:
    def is_array(variable: ir.Var) -> bool:
        return isinstance(kinds[variable.name], types.Array) and kinds[variable.name].ndim > 0

    expression: Any = statement.value if isinstance(statement, ir.Assign) else None
    operation = expression.op if isinstance(expression, ir.Expr) else None
    if isinstance(statement, ir.SetItem) and is_array(statement.target):
        yield from _index_checks(statement.target, statement.index, kinds)
    elif operation == "getitem" and is_array(expression.value):
        yield from _index_checks(expression.value, expression.index, kinds)
    elif operation == "inplace_binop" and is_array(expression.lhs) and is_array(expression.rhs):
        yield _check_output, [expression.lhs, expression.rhs]
    elif operation == "call":
        function = getattr(kinds[expression.func.name], "typing_key", None)
        if isinstance(function, np.ufunc):
            given = [*expression.args, *(variable for _, variable in expression.kws)]
            for output in filter(is_array, given[function.nin :]):
                for operand in filter(is_array, given[: function.nin]):
                    yield _check_output, [output, operand]


def _index_checks(array: ir.Var, index: ir.Var, kinds: Any) -> Iterator[Check]:
    kind = kinds[index.name]
    if _is_mask(kind):
        yield _check_mask, [array, index]
    elif isinstance(kind, types.BaseTuple):
        axis, parts = 0, kinds[index.name].types
        for place, part in enumerate(parts):
            if part == types.ellipsis:
                axis = kinds[array.name].ndim - sum(one != types.none for one in parts[place + 1 :])
                continue
            if _is_mask(part):
                yield _check_axis(axis, place), [array, index]
            axis += part != types.none


@register_pass(mutates_CFG=False, analysis_only=False)
class _InsertChecks(FunctionPass):
    _name = "conflict_sched_check_shapes"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            body = []
            for statement in block.body:
                for check in _checks(statement, state.typemap):
                    body += _call(state, block.scope, statement.loc, *check)
                body.append(statement)
            block.body = body
        return True


def _call(state: Any, scope: Any, place: Any, check: Any, given: list[ir.Var]) -> list[ir.Assign]:
    """The statements that call a check. Types are settled by now, so it notes those of its own."""
    function, result = (scope.redefine("$check_shapes", place) for _ in range(2))
    call, kind = ir.Expr.call(function, given, (), place), types.Dispatcher(check)
    arguments = tuple(state.typemap[variable.name] for variable in given)
    state.calltypes[call] = state.typingctx.resolve_function_type(kind, arguments, {})
    state.typemap[function.name], state.typemap[result.name] = kind, types.none
    named = ir.Global(check.__name__, check, place)
    return [ir.Assign(named, function, place), ir.Assign(call, result, place)]


class CheckingCompiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_InsertChecks, NopythonTypeInference)
        passes.finalize()
        return [passes]
