"""Jobs as kernels see them: what is known of each."""

from conflict_sched.compiled.state import Flags, Floats, IntGrid, Ints, State

#: In the order of `result.record.STATUSES`.
FINISHED, ABANDONED, REJECTED, UNSCHEDULABLE, OPEN = range(5)
#: Published where there are workflows, in estimated seconds. For each job, the longest path from
#: its start to its workflow's end; for each workflow, the work of the stages that have not ended.
PATH_LEFT, WORK_LEFT = "path_left", "work_left"


class Jobs(State):
    """What a policy may know of a job that has arrived. True durations are not here."""

    submit: Floats
    scheduler: Ints
    tasks: Ints
    widest: Ints  # the most containers that it may hold at once
    estimate: Floats  # of the mean task duration
    shape: IntGrid
    smallest: IntGrid  # the same, with the least CPU that a container could be given
    constraint: Ints  # a row of `Cell.allowed`
    deadline: Floats  # NaN where there is none
    base: Ints  # the request that `global-cap` and `relative` grow
    gang: Flags
    priority: Ints
    preempts: Flags  # it may evict, if a rule lets it
    #: The least and most CPU that a container may be given. It has no rows if no job states any.
    cpu_range: IntGrid
    job_time: Floats
    container_time: Floats
