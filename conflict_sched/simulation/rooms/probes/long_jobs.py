"""Which jobs are long under Hawk and Eagle, and how many machines are kept clear of them.

Both papers set the two from the trace. So do the defaults, from the estimates that the run reads.
"""

import numpy as np

from conflict_sched.compiled.state import Flags, Floats
from conflict_sched.simulation.setup import Setup

_SHORT_SHARE = 0.9
#: Short jobs get a machine however little their work, unless it is more of the cell than this.
_SPARED = 0.1


def long_jobs_rule(setup: Setup, jobs: int) -> tuple[float, int]:
    """The cutoff and the reserved machines, going by the first so many jobs."""
    settings, estimates = setup.scenario.probes, setup.jobs.estimate[:jobs]
    cutoff = _cutoff(estimates) if settings.cutoff is None else settings.cutoff
    if settings.reserved is not None:
        return cutoff, settings.reserved
    work = estimates * setup.jobs.tasks[:jobs] * setup.shape[:jobs, 0]
    return cutoff, _reserved(work, estimates <= cutoff, setup.capacity[:, 0])


def _cutoff(estimates: Floats) -> float:
    """The longest tenth are long. Jobs that tie at the boundary all go to one side."""
    cutoff = float(np.quantile(estimates, _SHORT_SHARE))
    shorter, longer = estimates[estimates < cutoff], estimates[estimates > cutoff]
    if len(shorter) == 0 or (estimates == cutoff).sum() < 2:
        return cutoff
    # They are long if nothing is longer, or if they are more like the long jobs than like the rest.
    is_nearer = len(longer) == 0 or (
        cutoff * cutoff > shorter.max() * longer.min() and 2 * len(shorter) >= len(estimates)
    )
    return float(shorter.max()) if is_nearer else cutoff


def _reserved(work: Floats, is_short: Flags, capacity: Floats) -> int:
    """The first machines, up to the short jobs' share of the work. The long ones keep theirs."""
    if is_short.all() or not is_short.any():
        return 0
    held = capacity.cumsum()[:-1] * (1 - 1e-9)  # so that rounding does not lose an exact share
    share = work[is_short].sum() / (work.sum() or 1)
    least = (held[:1] <= _SPARED * capacity.sum()).sum()
    return int(max((held <= share * capacity.sum()).sum(), least))
