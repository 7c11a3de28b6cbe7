"""Random streams for kernels (SplitMix64, by Steele, Lea and Flood, 2014)."""

import numpy as np

from conflict_sched.compiled.kernels import inline
from conflict_sched.compiled.state import State, Words
from conflict_sched.seeds import generator

_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


class Random(State):
    word: Words


def stream(seed: int, purpose: str, index: int = 0) -> Random:
    """The kernels' counterpart of `seeds.generator`."""
    return Random(word=generator(seed, purpose, index).integers(2**64, size=1, dtype=np.uint64))


@inline
def uniform(random: Random) -> float:
    """A draw from [0, 1)."""
    random.word[0] = z = np.add(random.word[0], _STEP)
    z = np.multiply(z ^ (z >> np.uint64(30)), _FIRST)
    z = np.multiply(z ^ (z >> np.uint64(27)), _SECOND)
    return float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@inline
def below(random: Random, bound: int) -> int:
    """A draw from 0 to bound - 1."""
    return int(uniform(random) * bound)
