"""How long a job is expected to run, given that its slowest container sets the end."""

import math

from conflict_sched.compiled.kernels import inline


@inline
def straggling(containers: float) -> float:
    """About how many standard deviations the largest of this many draws lies above their mean."""
    return math.sqrt(2 * math.log(max(containers, 1.0)))


@inline
def run_length(tasks: int, containers: float, dispersion: float, pull: bool) -> float:
    """In mean task durations. `dispersion` is their standard deviation, in the same unit."""
    if containers <= 1:
        return float(tasks)
    waves = math.ceil(tasks / containers - 1e-9)
    # Containers that pull their tasks even out all but the last wave.
    return waves + dispersion * (1.0 if pull else math.sqrt(waves)) * straggling(containers)
