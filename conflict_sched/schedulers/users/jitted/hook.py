"""Builds the hook of a policy that `jit` has marked."""

import inspect
from functools import partial
from typing import Any

import numpy as np

from conflict_sched.compiled.kernels import Hook, call, hook, python_hook
from conflict_sched.errors import InputError, RunError
from conflict_sched.scenario.custom import Custom
from conflict_sched.scenario.user_code.reach import Reach
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.jobs import PATH_LEFT, WORK_LEFT
from conflict_sched.schedulers.users.jitted import asking as kernels
from conflict_sched.schedulers.users.jitted.asking import Asking, Memory, Stream
from conflict_sched.schedulers.users.jitted.compiling import address_of
from conflict_sched.schedulers.users.jitted.handles import Form
from conflict_sched.schedulers.users.jitted.source import CannotCompile, Source
from conflict_sched.schedulers.users.slots import first_with_room
from conflict_sched.schedulers.users.view import Job, View
from conflict_sched.workload.model.task_durations import TRUE_TIMES

_GIVEN = {"sizing": ("job", "view"), "placement": ("job", "asking.decision.wanted", "view")}


class _Expression(str):
    """An argument that the run supplies."""


class _Arguments:
    """Numbers and arrays are passed as it runs, so a new value needs no new code."""

    def __init__(self, policy: Any, kind: str) -> None:
        self.floats, self.integers = list[float](), list[int]()
        self.arrays, self.constants = list[Memory](), list[Any]()
        bound = policy if isinstance(policy, partial) else partial(policy)
        self.function: Any = bound.func
        if not inspect.isfunction(self.function):
            raise CannotCompile("it is a method, and only a plain function can be.")
        signature = inspect.signature(self.function, follow_wrapped=False)
        if self.function.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
            raise CannotCompile("it takes * or ** arguments.")
        try:
            given = signature.bind(*bound.args, *map(_Expression, _GIVEN[kind]), **bound.keywords)
        except TypeError as error:
            raise CannotCompile(f"it cannot be called as a {kind} is: {error}.") from None
        given.apply_defaults()
        self.expressions = [self._pass(value) for value in given.arguments.values()]

    def _pass(self, value: Any) -> str:
        if isinstance(value, _Expression):
            return str(value)
        if isinstance(value, float):
            return f"asking.floats[{_append(self.floats, value)}]"
        if isinstance(value, int | np.int64) and -(2**63) <= value < 2**63:
            number = f"asking.integers[{_append(self.integers, value)}]"
            return f"{number} != 0" if isinstance(value, bool) else number
        if _is_plain_array(value):
            data = f"asking.arrays[{_append(self.arrays, _memory(value))}].data"
            return f"{data}.view({self._pass(value.dtype.type)}).reshape({value.shape})"
        return f"constant_{_append(self.constants, _frozen(value))}"


def compiled_policy(
    context: Context, kind: str, custom: Custom, policy: Any, view: View, in_python: Hook
) -> Hook:
    """`in_python` is the hook that the policy would have without `jit`, and `view` is its view."""
    columns = _columns(context, custom)
    try:
        arguments = _Arguments(policy, kind)
        source = _source(context, arguments)
        dtypes = tuple((name, column.dtype.name) for name, column in columns.items())
        form = Form(context.resources, dtypes, copies=False)
        address = address_of(source, kind, arguments.expressions, form, custom.name)
    except CannotCompile as error:
        raise InputError(
            f"The {kind} policy {custom.name} cannot be compiled: {error}\n"
            "Without jit it runs as Python."
        ) from error
    decision, graph = context.decision, context.workload.graph
    has_state = bool(arguments.arrays) or "random" in source.uses.read

    def ask_again(job: int) -> int:
        """Python raises an error that says more, or else is right where compiled code is not."""
        answer = call(in_python, job) if source.is_checked else 0
        if has_state or not source.is_checked:
            raise RunError(
                f"The {kind} policy {custom.name} failed on job {Job(context, job)['job_id']}, by "
                "a bad index, a division by zero or a bad answer. Run it without jit to see which."
            )
        return answer

    asking = Asking(
        decision=decision,
        function=address,
        in_python=python_hook(ask_again),
        chosen=np.empty(len(decision.plan.machines), np.int64),
        floats=arguments.floats,
        integers=arguments.integers,
        arrays=arguments.arrays,
        scale=context.scale,
        columns=map(_memory, columns.values()),
        workflow=graph.workflow if graph else (),
        path_left=context.published.get(PATH_LEFT, ()),
        work_left=context.published.get(WORK_LEFT, ()),
        startup=context.scenario.jobs.startup,
        stream=Stream(generator=view.random),
        slots=view._parts.slots,
        free=view._free,
        update_free=hook(kernels.serve_free, view._free),
        next_with_room=hook(first_with_room, view._search),
        utilisation=hook(kernels.serve_utilisation, decision),
        decision_time=hook(kernels.serve_decision_time, decision),
    )
    asking.find_slots = hook(kernels.serve_slots, asking)
    return hook(kernels.size if kind == "sizing" else kernels.place, asking)


def _source(context: Context, arguments: _Arguments) -> Source:
    """It is made once for all the schedulers of a process that have the same constants."""
    key = (Source, arguments.function, repr(arguments.constants))
    if key not in context.common or not all(map(_is_told_by_repr, arguments.constants)):
        source = Source(arguments.function, arguments.constants)
        changed = Reach([one.load() for one in context.scenario.own_policies()]).changed
        if both := sorted(source.frozen & changed):
            raise CannotCompile(
                f"it uses the variable {both[0][1]}, which changes during the run. Compiled code "
                "can change only an array that is one of its arguments."
            )
        context.common[key] = source
    return context.common[key]


def _is_told_by_repr(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_told_by_repr, value))
    return isinstance(value, str | int | float | type | None)


def _columns(context: Context, custom: Custom) -> dict[str, Any]:
    """The columns of numbers that it names."""
    jobs, named = context.jobs, custom.mentions.texts - set(TRUE_TIMES)
    dtypes = {name: jobs[name].dtype for name in sorted(named) if name in jobs}
    return {
        name: np.ascontiguousarray(jobs[name])
        for name, dtype in dtypes.items()
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf"
    }


def _is_plain_array(value: Any) -> bool:
    return (
        type(value) is np.ndarray
        and value.dtype.kind in "biuf"
        and value.ndim > 0
        and value.flags.carray
    )


def _memory(array: Any) -> Memory:
    return Memory(data=array.reshape(-1).view(np.int8))


def _frozen(value: Any) -> Any:
    """A scenario's lists are tuples, which Numba can take as constants."""
    return tuple(map(_frozen, value)) if type(value) is list else value


def _append(items: list[Any], item: Any) -> int:
    items.append(item)
    return len(items) - 1
