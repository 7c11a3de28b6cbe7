"""Kernels that are only ever called by other kernels.

Numba's `register_jitable` optimises a function, with all that it calls, and generates machine code
for it, again at every level of a call chain and for every set of the callers' options. Here a
kernel is translated once, and left to the entry or hook that it is linked into to optimise.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


class _Unoptimised(JITCodeLibrary):
    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def link_into_callers(function: Callable[..., Any], **options: Any) -> None:
    """Let compiled code call a function, with all its arguments and by position."""

    @cache
    def translate(arguments: tuple[Any, ...]) -> Any:
        flags = cpu_target.options.parse_as_flags(compiler.Flags(), {"nopython": True, **options})
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _Unoptimised(target.codegen(), function.__qualname__)
        return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library)

    class Call(AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
            return None if named else translate(tuple(map(types.unliteral, arguments))).signature

    infer_global(function, types.Function(Call))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        translated = translate(signature.args)
        context.add_linking_libs([translated.library])
        return context.call_internal(builder, translated.fndesc, signature, values)
