"""Student's interval for a mean over seeds."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


def interval(values: ArrayLike, tail: float = 0.025) -> tuple[float, float, float]:
    """The mean, and the ends of an interval that misses on each side with probability `tail`.

    One value has no interval, and a NaN leaves no mean.
    """
    sample = np.asarray(values, dtype=np.float64)
    count = len(sample)
    if count < 2:
        return float(sample[0]) if count else math.nan, math.nan, math.nan
    mean = float(sample.mean())
    margin = float(stdtrit(count - 1, 1 - tail) * sample.std(ddof=1) / math.sqrt(count))
    return mean, mean - margin, mean + margin


def linear_ratios(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """A value a seed, whose mean and spread are those of the ratio of means (the delta method)."""
    ratio = above.mean() / below.mean()
    return ratio + (above - ratio * below) / below.mean()
