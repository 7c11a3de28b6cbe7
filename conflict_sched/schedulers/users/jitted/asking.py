"""What a compiled policy is handed, and the kernels that call it and check its answer."""

import ctypes
import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from conflict_sched.cluster.cell import utilisation
from conflict_sched.compiled.kernels import FloatHook, Hook, call
from conflict_sched.compiled.state import Floats, Int8s, Ints, PythonOnly, State
from conflict_sched.schedulers.decision import Decision, decision_time
from conflict_sched.schedulers.users.parts import take_in_turn
from conflict_sched.schedulers.users.slots import Free, Slots, find_slots, update_free

#: In place of an answer: the function raised, or gave more machines than were asked for.
FAILED = -1.0
_UNREAD = -1


class Memory(State):
    """An array of any type and shape. The compiled code knows which."""

    data: Int8s


class Stream(State):
    """The addresses by which compiled code draws from a NumPy generator."""

    state: int
    next_uint64: int
    next_uint32: int
    next_double: int
    #: It is last, so that a copy of a run ends up with the addresses of its own generator.
    generator: PythonOnly[np.random.Generator]

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "generator":
            interface = value.bit_generator.ctypes
            for field in ("state", "next_uint64", "next_uint32", "next_double"):
                setattr(self, field, ctypes.cast(getattr(interface, field), ctypes.c_void_p).value)


class Asking(State):
    """One scheduler's calls of one policy."""

    decision: Decision
    function: int  # the address of a C function from this state to a float
    in_python: Hook  # asks the function again as it was written, to learn what went wrong
    chosen: Ints  # a placement's machines

    # The policy's further arguments.
    floats: Floats
    integers: Ints
    arrays: list[Memory]

    # What `job` and `view` read, besides the decision.
    scale: Floats
    columns: list[Memory]
    workflow: Ints  # these three are empty if there are no workflows
    path_left: Floats
    work_left: Floats
    startup: float
    stream: Stream
    slots: Slots
    row: int  # of `slots`, once this call has read them
    free: Free

    # Kernels that the policy calls by address, so that they are not compiled again with it.
    find_slots: Hook
    update_free: Hook
    next_with_room: Hook
    utilisation: FloatHook
    decision_time: FloatHook


def size(asking: Asking, job: int) -> int:
    asking.row = _UNREAD
    answer: float = _call_policy(asking.function, asking)  # type: ignore[call-arg]
    if answer == FAILED:
        return call(asking.in_python, job)
    return math.ceil(min(answer, asking.decision.jobs.tasks[job]))


def place(asking: Asking, job: int) -> int:
    decision, asking.row = asking.decision, _UNREAD
    answer: float = _call_policy(asking.function, asking)  # type: ignore[call-arg]
    if answer == FAILED:
        return call(asking.in_python, job)
    chosen = asking.chosen[: int(answer)]
    taken = take_in_turn(decision, chosen)
    if taken < chosen.size:
        decision.plan.count = 0
        for machine in chosen[:taken]:
            decision.taken[machine] -= 1
        return call(asking.in_python, job)
    return 0


def serve_slots(asking: Asking, _: int) -> int:
    if asking.row == _UNREAD:
        asking.row = find_slots(asking.slots, asking.decision, asking.decision.is_repeated)
    return asking.row


def serve_free(free: Free, _: int) -> int:
    update_free(free)
    return 0


def serve_utilisation(decision: Decision, _: int, __: int) -> float:
    return utilisation(decision.cell)


def serve_decision_time(decision: Decision, job: int, containers: int) -> float:
    return decision_time(decision.jobs, job, containers)


@intrinsic
def _call_policy(typing: Any, function: Any, asking: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [args[1].type])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), [args[1]])

    return types.float64(types.int64, asking), generate
