"""Jobs as kernels see them: what is known of each, and how far each has come."""

from conflict_sched.compiled.state import Flags, Floats, Int8s, IntGrid, Ints, State

#: In the order of `result.record.STATUSES`.
FINISHED, ABANDONED, REJECTED, UNSCHEDULABLE, OPEN = range(5)


class Jobs(State):
    """What a policy may know of a job that has arrived. True durations are not here."""

    submit: Floats
    scheduler: Ints
    tasks: Ints
    estimate: Floats  # of the mean task duration
    shape: IntGrid
    constraint: Ints  # a row of `Cell.allowed`
    deadline: Floats  # NaN where there is none
    base: Ints  # the request that `global-cap` and `relative` grow
    gang: Flags
    priority: Ints
    #: The least and most CPU that a container may be given. It has no rows if no job states any.
    cpu_range: IntGrid
    job_time: Floats
    container_time: Floats


class Progress(State):
    """What has happened to each job so far. Only `simulation.jobs.life` writes to it.

    Times are NaN until known.
    """

    status: Int8s
    ending: Int8s  # why it has that status
    fixed: Flags  # it has had containers, or the promise of them, so its size and shape stand
    containers: Ints  # k, as last chosen. For an elastic job, the largest since it started
    target: Ints  # k, as last chosen. An elastic job sheds what it holds beyond this
    outdated: Flags  # it is elastic, and due to be sized again
    shape: IntGrid  # as granted, which a few placements make differ from the request
    unplaced: Ints  # containers that the job still needs
    promised: Ints  # those of them that are booked, queued on a machine or set aside on an offer
    promises: int  # the sum of that
    held: Ints
    attempts: Ints
    started: Floats  # its first container
    placed: Floats  # its latest container
    finish: Floats
    #: The jobs that hold containers are the first `holding` of `holders`, in no useful order.
    holders: Ints
    holding: int
