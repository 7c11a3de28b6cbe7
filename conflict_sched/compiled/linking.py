"""How kernels become machine code, with less waiting than Numba's own way.

Numba's `register_jitable` optimises a function, with all that it calls, and generates machine code
for it, again at every level of a call chain and for every set of the callers' options. Here a
kernel is translated once, and left to the entry or hook that it is linked into to optimise.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


def mark_access(instruction: Any, name: str) -> Any:
    """Tell LLVM that a load or a store never touches the memory of one with another name."""
    module = instruction.module
    kind = module.add_metadata([name, module.add_metadata(["state"])])
    instruction.set_metadata("tbaa", module.add_metadata([kind, kind, ir.IntType(64)(0)]))
    return instruction


class _Part(JITCodeLibrary):
    """One kernel's code, without that of the kernels that it calls."""

    def add_ir_module(self, ir_module: Any) -> None:
        # Otherwise every write into an array would have the states' fields read again.
        for block in (block for function in ir_module.functions for block in function.blocks):
            for one in block.instructions:
                if isinstance(one, ir.StoreInstr) and "tbaa" not in one.metadata:
                    mark_access(one, "not a field")
        super().add_ir_module(ir_module)

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True


class _Whole(_Part):
    """An entry or a hook, with all the code that it reaches."""

    def finalize(self) -> None:
        module, (parts, others) = self._final_module, self._reached()
        own = {function.name for function in module.functions if not function.is_declaration}
        for part in parts:
            module.link_in(part._final_module, preserve=True)
        for other in others:  # LLVM takes from these only what is called so far
            module.link_in(other._get_module_for_linking(), preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.name not in own:
                function.linkage = "linkonce_odr"  # dropped once every caller has inlined it
        # Level 3 and unrolling take half as long again to compile, and run no faster.
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = tuning.loop_interleaving = False
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(module, builder)
        self._finalize_final_module()

    def _reached(self) -> tuple[list[Any], list[Any]]:
        """Our kernels, and Numba's own functions."""
        reached = list(dict.fromkeys(self._linking_libraries))
        for library in reached:
            if isinstance(library, _Part):
                reached.extend(one for one in library._linking_libraries if one not in reached)
        parts = [library for library in reached if isinstance(library, _Part)]
        return parts, [library for library in reached if library not in parts]


class WholeCompiler(compiler.Compiler):
    """The pipeline of an entry or a hook."""

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        self.state.library = _Whole(cpu_target.target_context.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)


@contextmanager
def no_collections() -> Iterator[None]:
    """Numba makes millions of objects that stay in use, and collections only walk over them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def link_into_callers(function: Callable[..., Any], **options: Any) -> None:
    """Let compiled code call a function, with all its arguments and by position."""

    @cache
    def translate(arguments: tuple[Any, ...]) -> Any:
        flags = cpu_target.options.parse_as_flags(compiler.Flags(), {"nopython": True, **options})
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _Part(target.codegen(), function.__qualname__)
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
