"""The placement of Google's Omega simulator, draw for draw, so that the two can be compared."""

import numpy as np

from conflict_sched.compiled.kernels import Hook, hook, inline
from conflict_sched.compiled.state import Int32s, State
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, complete, has_room, take

# The generator that java.util.Random specifies.
_MULTIPLIER, _INCREMENT, _MASK = 0x5DEECE66D, 11, (1 << 48) - 1


class _Pool(State):
    decision: Decision
    machines: Int32s  # their order lasts from one decision to the next
    word: int


def omega(context: Context) -> Hook:
    # Every scheduler has the same seed, as in the original, which makes them collide more.
    word = (context.scenario.seed ^ _MULTIPLIER) & _MASK
    machines = np.arange(len(context.machines))
    return hook(_omega, _Pool(decision=context.decision, machines=machines, word=word))


def _omega(pool: _Pool, job: int) -> int:
    decision, machines = pool.decision, pool.machines
    count = machines.size
    while count > 0 and not complete(decision):
        drawn = _below(pool, count)
        if has_room(decision, machines[drawn]):
            take(decision, machines[drawn])
        else:
            count -= 1
            machines[drawn], machines[count] = machines[count], machines[drawn]
    return 0


@inline
def _below(pool: _Pool, bound: int) -> int:
    while True:
        pool.word = (pool.word * _MULTIPLIER + _INCREMENT) & _MASK
        bits = pool.word >> 17
        if bound & (bound - 1) == 0:
            return (bound * bits) >> 31
        if bits - bits % bound + bound - 1 < 1 << 31:
            return bits % bound
