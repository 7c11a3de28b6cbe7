"""The run's random numbers: SplitMix64, by Steele, Lea and Flood (2014), seeded by NumPy."""

import zlib

import numpy as np

_WORD = 2**64


def uniforms(seed, purpose):
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), 0))
    state = int(np.random.default_rng(sequence).integers(_WORD, size=1, dtype=np.uint64)[0])
    while True:
        word = state = (state + 0x9E3779B97F4A7C15) % _WORD
        word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % _WORD
        word = (word ^ word >> 27) * 0x94D049BB133111EB % _WORD
        yield ((word ^ word >> 31) >> 11) / 2**53
