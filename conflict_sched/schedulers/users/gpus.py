"""The GPUs that a user's placement has named, or has left to a built-in one."""

import operator
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from conflict_sched.cluster.cell import device_columns
from conflict_sched.cluster.devices import MAX_DEVICES, NO_DEVICES, suffice
from conflict_sched.compiled.kernels import Hook, call
from conflict_sched.schedulers.decision import Decision
from conflict_sched.schedulers.users.parts import Machine, Machines, moment


class NamedGpus:
    """Claims get their devices once the plan is whole, in the order that they were placed."""

    def __init__(self, decision: Decision) -> None:
        self._decision, self._moment = decision, (-1, -1, 0.0)
        #: For each machine's claims: a mask, or the hook that gives one.
        self._named: dict[int, deque[int | Hook]] = defaultdict(deque)
        self._otherwise: int | Hook = NO_DEVICES

    def note(self, answer: Iterable[Any]) -> None:
        if self._moment != moment(self._decision):
            self._moment = moment(self._decision)
            self._named.clear()
        self._otherwise = (isinstance(answer, Machines) and answer.devices) or NO_DEVICES
        for one in answer:
            if isinstance(one, tuple):
                machine, gpus = one
                self._named[int(machine)].append(_mask(gpus))
            else:
                self._named[int(one)].append(one.devices if type(one) is Machine else NO_DEVICES)

    def devices(self, machine: int) -> int:
        waiting, decision, cell = self._named[machine], self._decision, self._decision.cell
        named = waiting.popleft() if waiting else self._otherwise
        if isinstance(named, Hook):
            return call(named, machine)
        free, amount = decision.room[machine, device_columns(cell)], decision.plan.shape[cell.gpu]
        if named and (named >> len(free) or not suffice(free, amount, cell.device, named)):
            numbers = [number for number in range(MAX_DEVICES) if named >> number & 1]
            raise ValueError(
                f"a container cannot have just the GPUs {numbers} of machine {machine}; see "
                "view.free_gpus and job.shape"
            )
        return named


def _mask(gpus: Any) -> int:
    numbers = set(map(operator.index, gpus if np.iterable(gpus) else [gpus]))
    if not all(0 <= number < MAX_DEVICES for number in numbers):
        raise ValueError(f"{gpus!r} should be numbers of GPUs, from 0")
    return sum(1 << number for number in numbers)
