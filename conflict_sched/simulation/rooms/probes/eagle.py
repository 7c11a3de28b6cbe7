"""Eagle's short probes avoid long work. `least_work` has the order in which they are served.

A probe that is refused is drawn again among the machines that were clear in the newest map that its
job has met, and then among the reserved ones.
"""

from conflict_sched.compiled.kernels import kernel
from conflict_sched.compiled.state import State
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.rooms.probes.sampling import begin_sample, draw
from conflict_sched.simulation.rooms.probes.sparrow import probes_for
from conflict_sched.simulation.rooms.probes.state import (
    MESSAGES,
    REFUSED,
    Probes,
    add_probe,
    dispatch,
)


class Eagle(State):
    probes: Probes
    newest_map: int


def send_short(eagle: Eagle, job: int, tasks: int) -> int:
    probes, machines = eagle.probes, eagle.probes.length.size
    claims = probes.run.claims
    first, count = claims.count, probes_for(probes, tasks)
    eagle.newest_map = 0
    left = _send_round(eagle, job, count, machines, NONE, True)
    if left == count and probes.sampler.count == 0:
        return 0
    dispatch(probes, job, first, claims.count - first, 1)
    first = claims.count
    left = _send_round(eagle, job, left, machines, eagle.newest_map, True)
    left = _send_round(eagle, job, left, probes.reserved, NONE, False)
    _send_round(eagle, job, left, machines, NONE, False)  # if no reserved machine suits the job
    dispatch(probes, job, first, claims.count - first, 2)
    return tasks


@kernel
def _send_round(eagle: Eagle, job: int, count: int, high: int, clear_at: int, avoid: bool) -> int:
    """Returns how many probes are still to be sent."""
    probes, left = eagle.probes, count
    begin_sample(probes, job, high, clear_at)
    for _ in range(count):
        machine = draw(probes)
        if machine == NONE:
            break
        eagle.newest_map = max(eagle.newest_map, probes.map[machine])
        if avoid and probes.long_tasks[machine] > 0:
            probes.counts[job, REFUSED] += 1
            probes.counts[job, MESSAGES] += 2
        else:
            add_probe(probes, job, machine)
            left -= 1
    return left
