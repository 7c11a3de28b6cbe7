"""The compiled counterparts of what `view.Job` and `view.View` have. Tests hold them equal."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload, overload_attribute, overload_method, register_jitable

from conflict_sched.compiled.kernels import call
from conflict_sched.schedulers.board import IDLE
from conflict_sched.schedulers.users.jitted.handles import (
    ByResource,
    ByScheduler,
    JobType,
    RivalsType,
    SchedulerType,
    ViewType,
    generator_of,
    handle,
    read_only,
)
from conflict_sched.schedulers.users.jitted.messages import refusal

#: The names that each has, for messages.
OFFERED: dict[type, list[str]] = {JobType: ["decision_time"], ViewType: ["next_with_room"]}
#: Numba would otherwise demand the same annotations of an overload and of the code that it gives.
_LOOSE: Any = {"strict": False}


def _named(function: Any, name: str) -> Any:
    """Code from the disk and new code meet in one process, and LLVM links them by name."""
    function.__qualname__ = name
    return function


def _by_type(owner: type, name: str, build: Callable[[Any], Any]) -> None:
    """Add an attribute whose code depends on the form of the run."""
    OFFERED[owner].append(name)
    overload_attribute(owner, name, **_LOOSE)(lambda it: _named(build(it), name))


def _add(owner: type, **getters: Callable[[Any], Any]) -> None:
    for name, getter in getters.items():
        _by_type(owner, name, lambda _, getter=getter: getter)  # type: ignore[misc]


def _add_handle(owner: type, name: str, kind: type) -> None:
    def build(it: Any) -> Any:
        made = kind(it.form, name)
        return lambda it: handle(made, it.asking_, it.number_)

    _by_type(owner, name, build)


def _deadline(it: Any) -> float | None:
    deadline = it.asking_.decision.jobs.deadline[it.number_]
    return None if math.isnan(deadline) else deadline


def _cpu_range(it: Any) -> tuple[float, float]:
    jobs, job, scale = it.asking_.decision.jobs, it.number_, it.asking_.scale[0]
    if len(jobs.cpu_range):
        return jobs.cpu_range[job, 0] / scale, jobs.cpu_range[job, 1] / scale
    return jobs.shape[job, 0] / scale, jobs.shape[job, 0] / scale


def _path_left(it: Any) -> float:
    asking = it.asking_
    return asking.path_left[it.number_] if asking.path_left.size else asking.startup + it.estimate


def _work_left(it: Any) -> float:
    work_left = it.asking_.work_left
    return work_left[it.workflow] if work_left.size else it.tasks * it.estimate


_add(
    JobType,
    tasks=lambda it: it.asking_.decision.jobs.tasks[it.number_],
    estimate=lambda it: it.asking_.decision.jobs.estimate[it.number_],
    submit_time=lambda it: it.asking_.decision.jobs.submit[it.number_],
    priority=lambda it: it.asking_.decision.jobs.priority[it.number_],
    gang=lambda it: it.asking_.decision.jobs.gang[it.number_],
    workflow=lambda it: it.asking_.workflow[it.number_] if it.asking_.workflow.size else it.number_,
    deadline=_deadline,
    cpu_range=_cpu_range,
    path_left=_path_left,
    work_left=_work_left,
)
_add_handle(JobType, "shape", ByResource)


@overload_method(JobType, "decision_time", **_LOOSE)
def _decision_time(it: Any, containers: Any) -> Any:
    return lambda it, containers: call(it.asking_.decision_time, it.number_, containers)


@overload(operator.getitem, prefer_literal=True, **_LOOSE)
def _column(it: Any, key: Any) -> Any:
    if not (isinstance(it, JobType) and isinstance(key, types.StringLiteral)):
        return None
    for place, (name, dtype) in enumerate(it.form.columns):
        if name == key.literal_value:
            return _named(_reader(place, np.dtype(dtype)), f"column_{place}")
    raise refusal(
        f"the jobs have no column of numbers named {key.literal_value!r} that it may read"
    )


def _reader(place: int, dtype: Any) -> Any:
    return lambda it, key: it.asking_.columns[place].data.view(dtype)[it.number_]


@register_jitable
def _slots(asking: Any) -> Any:
    return asking.slots.rows[call(asking.find_slots, 0)]


@register_jitable
def _free(asking: Any) -> Any:
    call(asking.update_free, 0)
    return asking.free.amounts


def _add_array(name: str, find: Any) -> None:
    def build(it: Any) -> Any:
        if it.form.copies:
            return lambda it: find(it.asking_).copy()
        return lambda it: read_only(find(it.asking_))

    _by_type(ViewType, name, build)


def _resources(it: Any) -> Any:
    names = it.form.resources
    return lambda it: names


_add(
    ViewType,
    now=lambda it: it.asking_.decision.now,
    attempts=lambda it: it.asking_.decision.attempts,
    held=lambda it: it.asking_.decision.held,
    tasks_left=lambda it: it.asking_.decision.tasks,
    workflow_slack=lambda it: max(it.asking_.decision.workflow_slack, 0.0),
    utilisation=lambda it: call(it.asking_.utilisation, 0, 0),
    random=lambda it: generator_of(it.asking_.stream),
)
_add_array("slots", _slots)
_add_array("free", _free)
_by_type(ViewType, "resources", _resources)
_add_handle(ViewType, "capacity", ByResource)
_add_handle(ViewType, "used", ByResource)
_add_handle(ViewType, "queues", ByScheduler)
_add_handle(ViewType, "committed", ByScheduler)
_add_handle(ViewType, "scheduler", SchedulerType)
_add_handle(ViewType, "rivals", RivalsType)


@overload_method(ViewType, "next_with_room", **_LOOSE)
def _next_with_room(it: Any, start: Any = 0) -> Any:
    return lambda it, start=0: call(it.asking_.next_with_room, start)


#: The array behind each dictionary. Amounts of resources are in the cell's units.
_ARRAYS = {
    "shape": lambda it: it.asking_.decision.jobs.shape[it.number_],
    "capacity": lambda it: it.asking_.decision.cell.total,
    "used": lambda it: it.asking_.decision.cell.used,
    "queues": lambda it: it.asking_.decision.board.queue,
    "committed": lambda it: it.asking_.decision.board.committed,
}
for _kind in (ByResource, ByScheduler):
    overload_attribute(_kind, "_array")(lambda it: _named(_ARRAYS[it.role], it.role))


@overload(operator.getitem, prefer_literal=True, **_LOOSE)
def _item(it: Any, key: Any) -> Any:
    if isinstance(it, ByScheduler) and isinstance(key, SchedulerType):
        return _named(lambda it, key: it._array[key.number_], "of_scheduler")
    if not isinstance(it, ByResource):
        return None
    names = it.form.resources
    if isinstance(key, types.StringLiteral) and key.literal_value in names:
        place = names.index(key.literal_value)
        return _named(lambda it, key: _amount(it, place), f"resource_{place}")
    if isinstance(key, types.UnicodeType):
        return _named(lambda it, key: _amount(it, _place_of(names, key)), "of_resource")
    return None


@register_jitable
def _amount(it: Any, place: int) -> float:
    return it._array[place] / it.asking_.scale[place]


@register_jitable
def _place_of(names: tuple[str, ...], name: str) -> int:
    return names.index(name)


@overload_method(ByResource, "values", **_LOOSE)
def _amounts(it: Any) -> Any:
    count = len(it.form.resources)
    return lambda it: [_amount(it, place) for place in range(count)]


@overload_method(ByScheduler, "values", **_LOOSE)
def _counts(it: Any) -> Any:
    return lambda it: list(it._array)


@overload_method(RivalsType, "values", **_LOOSE)
def _rivals(it: Any) -> Any:
    kind = JobType(it.form, "job")
    return lambda it: [
        handle(kind, it.asking_, job)
        for scheduler, job in enumerate(it.asking_.decision.board.job)
        if job != IDLE and scheduler != it.number_
    ]


def _count_rivals(it: Any) -> int:
    count = 0
    for scheduler, job in enumerate(it.asking_.decision.board.job):
        count += job != IDLE and scheduler != it.number_
    return count


@overload(len, **_LOOSE)
def _length(it: Any) -> Any:
    if isinstance(it, ByResource | ByScheduler):
        return _named(lambda it: len(it.values()), "length")
    return _count_rivals if isinstance(it, RivalsType) else None


@overload(bool, **_LOOSE)
def _has_any(it: Any) -> Any:
    return (lambda it: len(it) > 0) if isinstance(it, RivalsType) else None
