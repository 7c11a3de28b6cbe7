"""The types that stand for `job`, `view` and their dictionaries in compiled code.

Each value is the state of the call and one number, such as the job's. So it costs nothing to make.
"""

from typing import Any, NamedTuple

from numba import extending, types
from numba.core import cgutils
from numba.extending import make_attribute_wrapper, models, register_model

from conflict_sched.compiled.state import numba_type
from conflict_sched.schedulers.users.jitted.asking import Asking

ASKING = numba_type(Asking)
#: Numba's annotations count an intrinsic's first argument, which its callers do not give.
intrinsic: Any = extending.intrinsic


class Form(NamedTuple):
    """What compiled code assumes of a run."""

    resources: tuple[str, ...]
    columns: tuple[tuple[str, str], ...]  # the name and dtype of each that the policy may read
    copies: bool  # `slots` and `free` are copies, since the policy changes them


class Handle(types.Type):
    def __init__(self, form: Form, role: str) -> None:
        self.form, self.role = form, role
        super().__init__(role)

    @property
    def key(self) -> Any:
        return self.form, self.role

    @property
    def mangling_args(self) -> Any:
        """Numba tells functions apart by the names of their arguments' types, and by these."""
        return self.name, (repr(self.form),)


class JobType(Handle):
    pass


class ViewType(Handle):
    pass


class RivalsType(Handle):
    pass


class SchedulerType(Handle):
    pass


class ByResource(Handle):
    pass


class ByScheduler(Handle):
    pass


class _HandleModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, [("asking_", ASKING), ("number_", types.int64)])


for _kind in Handle.__subclasses__():
    register_model(_kind)(_HandleModel)
    make_attribute_wrapper(_kind, "asking_", "asking_")
    make_attribute_wrapper(_kind, "number_", "number_")


@intrinsic
def handle(typing: Any, kind: Any, asking: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        made = cgutils.create_struct_proxy(signature.return_type)(context, builder)
        made.asking_, made.number_ = args[1:]
        return made._getvalue()

    return kind.instance_type(kind, asking, types.int64), generate


@intrinsic
def read_only(typing: Any, array: Any) -> Any:
    return array.copy(readonly=True)(array), lambda context, builder, signature, args: args[0]


@intrinsic
def generator_of(typing: Any, stream: Any) -> Any:
    """Numba's own form of a NumPy generator, which it can otherwise make only from Python."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def field(name: str) -> Any:
            return context.get_getattr(stream, name)(context, builder, stream, args[0], name)

        generator = cgutils.create_struct_proxy(signature.return_type)(context, builder)
        kind = types.NumPyRandomBitGeneratorType("bit_generator")
        bits = cgutils.create_struct_proxy(kind)(context, builder)
        bits.state = field("state")
        for name in ("next_uint64", "next_uint32", "next_double"):
            setattr(bits, f"fnptr_{name}", field(name))
        generator.bit_generator = bits._getvalue()
        return generator._getvalue()

    return types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")(stream), generate
