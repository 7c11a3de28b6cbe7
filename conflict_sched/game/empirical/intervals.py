"""An interval for the mean of gains, which one stranded job can skew far to either side.

Student's interval misses often there, mostly when the seeds hold none of the rare large values.
`benchmarks/interval_coverage.py` measures both.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

#: Allows for so many values that the seeds lack, each as far out as the farthest that they have.
_UNSEEN = 2.0


def skewed_interval(values: ArrayLike, tail: float = 0.025) -> tuple[float, float, float]:
    """The mean and both ends. Each is the farther of Student's and Hall's (1992), then widened."""
    sample = np.asarray(values, dtype=np.float64)
    count, mean = len(sample), float(sample.mean())
    apart = sample - mean
    if np.ptp(sample) == 0:  # the mean of equal values may differ from them by rounding
        return mean, mean, mean
    error, quantile = apart.std(ddof=1) / math.sqrt(count), stdtrit(count - 1, 1 - tail)
    skew = np.mean((apart / apart.std()) ** 3) / math.sqrt(count)
    stretched = quantile
    if abs(skew) > 1e-6:
        stretched = 3 / abs(skew) * (1 - np.cbrt(1 - abs(skew) * (quantile + abs(skew) / 6)))
    unseen = _UNSEEN * np.abs(apart).max() / count
    below, above = (quantile, stretched) if skew > 0 else (stretched, quantile)
    return mean, float(mean - below * error - unseen), float(mean + above * error + unseen)
