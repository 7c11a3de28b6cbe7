"""The room that others' pods take from the cell, as it changes during a run."""

import numpy as np

from conflict_sched.cluster.fit import DOWN
from conflict_sched.compiled.kernels import entry
from conflict_sched.compiled.state import Ints
from conflict_sched.simulation.core.eviction import switch_machine
from conflict_sched.simulation.core.outside import change_background
from conflict_sched.simulation.core.state import Run


class Background:
    """A stranger's pod may be bound in room that a claim has just taken, until the kubelet turns
    one of the two away. The cell is never overdrawn for that: the background takes what is free,
    and the rest as soon as it is given back.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._wanted, self._taken = np.zeros_like(run.cell.free), np.zeros_like(run.cell.free)
        self._down: set[int] = set()
        self._change, self._switch = entry(change_background), entry(switch_machine)

    def set(self, machine: int, amounts: Ints) -> None:
        self._wanted[machine] = amounts
        self.settle(machine)

    def settle(self, machine: int) -> None:
        """After any release on the machine."""
        free = self._run.cell.free[machine]
        wanted = self._wanted[machine] * (machine not in self._down)
        change = np.minimum(wanted - self._taken[machine], np.maximum(free, 0))
        if change.any():
            self._taken[machine] += change
            self._change(self._run, machine, change)

    def switch(self, machine: int, up: bool) -> None:
        """A machine goes down and comes back empty, without its background too."""
        if up != (self._run.cell.free[machine, 0] == DOWN):
            return
        if not up:
            self._down.add(machine)
            self.settle(machine)
        self._switch(self._run, machine, up, False)
        if up:
            self._down.discard(machine)
            self.settle(machine)
