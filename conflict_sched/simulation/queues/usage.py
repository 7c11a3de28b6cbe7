"""Fair share with a half-life: the CPU-seconds that each owner has used, the older the less."""

import math

import numpy as np

from conflict_sched.compiled.kernels import hook, inline
from conflict_sched.compiled.state import Floats, Ints, State
from conflict_sched.simulation.core.notices import STARTED, STOPPED, observe
from conflict_sched.simulation.core.state import Run


class Usage(State):
    run: Run
    mean_life: float  # seconds, or 0 if past use does not count
    owner: Ints  # of each job
    # For each owner:
    held: Ints  # of the first resource
    used: Floats  # in units times seconds,
    since: Floats  # as of this time


def track_usage(run: Run, owner: Ints, half_life: float) -> Usage:
    columns = {name: np.zeros(owner.max(initial=0) + 1) for name in ("held", "used", "since")}
    usage = Usage(run=run, mean_life=half_life / math.log(2), owner=owner, **columns)
    if half_life:
        observe(run, (STARTED, STOPPED), hook(_count, usage))
    return usage


@inline
def used_by(usage: Usage, owner: int) -> float:
    faded = -math.expm1((usage.since[owner] - usage.run.now) / usage.mean_life)
    return float(usage.used[owner] * (1 - faded) + usage.held[owner] * usage.mean_life * faded)


def _count(usage: Usage, kind: int, claim: int) -> int:
    run, job = usage.run, usage.run.claims.job[claim]
    owner = usage.owner[job]
    usage.used[owner], usage.since[owner] = used_by(usage, owner), run.now
    usage.held[owner] += run.progress.shape[job, 0] * (1 if kind == STARTED else -1)
    return 0
