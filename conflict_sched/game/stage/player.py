"""A player of the stage game, as users describe one."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real

import numpy as np

from conflict_sched.errors import InputError

MAX_TASKS = 10**9
MAX_NUMBER = 1e18


def check_number(name: str, value: object, least: float = 0, most: float = MAX_NUMBER) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
        raise InputError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}.")


def check_count(name: str, value: object, least: int, most: int) -> None:
    check_number(name, value, least, most)
    if value != math.floor(value):  # type: ignore[call-overload]
        raise InputError(f"{name} must be a whole number, not {value!r}.")


@dataclass(frozen=True)
class Player:
    """A scheduler and the job that it is sizing. Times are seconds."""

    tasks: int
    duration: float  # of a task, on average
    #: What one container needs of each resource.
    shape: float | Sequence[float] = 1.0
    _: KW_ONLY
    #: Jobs that wait behind this one.
    queue: float = 0
    #: Later jobs, like this one, that reach the scheduler each second.
    arrival_rate: float = 0.0
    job_time: float = 0.1
    container_time: float = 0.005
    #: Time from now. The player then also pays for its chance of being late.
    deadline: float | None = None
    #: A size that the player keeps whatever the others do.
    containers: int | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        check_count("tasks", self.tasks, 1, MAX_TASKS)
        for name in ("duration", "queue", "arrival_rate", "job_time", "container_time"):
            check_number(name, getattr(self, name))
        if self.deadline is not None:
            check_number("deadline", self.deadline, -MAX_NUMBER)
        if self.containers is not None:
            check_count("containers", self.containers, 1, self.tasks)
        shape = np.atleast_1d(np.asarray(self.shape, object))
        for amount in shape:
            check_number("shape", amount)
        object.__setattr__(self, "shape", tuple(map(float, shape)))
