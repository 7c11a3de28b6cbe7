"""How long a job's tasks take on a machine. The cell charges this, whatever a policy believes."""

from conflict_sched.cluster.affinity import Affinity, matches, transfer_time
from conflict_sched.compiled.kernels import inline
from conflict_sched.compiled.state import Flags, Floats, State
from conflict_sched.schedulers.placement.moulding import amdahl


class Pace(State):
    varies: bool  # if not, tasks take their recorded time wherever they run
    startup: float  # of every container, whether or not the pace `varies`
    round_trip: float  # in which a probe's container asks for its task

    has_affinity: bool  # GPU models or transfer times count
    affinity: Affinity
    gpu: int  # the resource that a lone container leaves on the wrong model, if `spares_gpus`
    spares_gpus: bool

    #: For each job: whether its CPU may differ from its request, and the cores of that request.
    #: Both are empty if no job's may.
    moldable: Flags
    requested: Floats
    core: int
    serial: float


@inline
def stretch_on(pace: Pace, job: int, machine: int, cpu: int) -> float:
    """The factor on the durations of a container's tasks."""
    is_slowed = pace.has_affinity and not matches(pace.affinity, job, machine)
    return (pace.affinity.slowdown if is_slowed else 1.0) * _stretch_at(pace, job, cpu)


@inline
def _stretch_at(pace: Pace, job: int, cpu: int) -> float:
    if pace.moldable.size == 0 or not pace.moldable[job]:
        return 1.0
    return amdahl(cpu / pace.core, pace.serial) / amdahl(pace.requested[job], pace.serial)


@inline
def transfer_to(pace: Pace, job: int, machine: int) -> float:
    """The seconds before a container's first task, besides any round trip and startup."""
    return transfer_time(pace.affinity, job, machine) if pace.has_affinity else 0.0
