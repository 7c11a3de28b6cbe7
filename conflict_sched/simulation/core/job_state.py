"""What has happened to each job so far. Only `simulation.core` writes to any of it."""

from conflict_sched.compiled.state import Flags, Floats, Int8s, Int32s, IntGrid, Ints, State
from conflict_sched.compiled.table import Table

NONE = -1
#: A job's one state. It is BLOCKED until it has arrived and no other job holds it back. One that
#: has only some of its containers runs on those in any state, and is ACTIVE once it needs no more.
BLOCKED, QUEUED, DECIDING, WAITING, ACTIVE, ENDED = range(6)
#: Why a job is short of containers after an attempt. Each is a value of the column `wait_reason`.
REASONS = ("room", "conflict", "claims", "quota", "admission", "scheduler")
FOR_ROOM, FOR_CONFLICT, FOR_CLAIMS, FOR_QUOTA, FOR_ADMISSION, FOR_SCHEDULER = range(6)
#: What ends a wait: a time, room in which the job could start, or the fate of its pending claims.
AT_TIME, ON_ROOM, ON_CLAIMS = range(3)


class Progress(State):
    """Times are NaN until known."""

    state: Int8s
    #: The scheduler that took it from the queue last. It is `Jobs.scheduler` unless they share one.
    decider: Ints
    status: Int8s  # OPEN until it has ENDED
    ending: Int8s  # why it has that status
    cleared: Flags  # it has ended, and has nothing left in the cell
    fixed: Flags  # a claim of its has been accepted, so its size and CPU stand
    containers: Ints  # k, as last chosen. For an elastic job, the largest since it started
    target: Ints  # k, as last chosen. An elastic job sheds what it holds beyond this
    outdated: Flags  # it is elastic, and due to be sized again
    shape: IntGrid  # of its live claims, or else of its next
    unplaced: Ints  # containers that the job still needs
    pending: Ints  # those of them that its pending claims stand for
    all_pending: int
    held: Ints
    widest: Ints  # the most that it has held at once
    lost: Ints  # containers. It is empty if none can be lost
    attempts: Ints
    #: Its parents that have not finished, and the job whose failure it ends with, or NONE. Both are
    #: empty if no job has a parent.
    awaited: Ints
    follows: Ints
    ready: Floats  # when it first had none to await
    started: Floats  # its first container
    placed: Floats  # its latest container
    ended: Floats
    #: The jobs that hold containers are the first `holding` of `holders`, in no useful order.
    holders: Ints
    holder_at: Ints
    holding: int


class Waiting(State):
    drops: bool
    omega: bool
    patience: int
    retry_delay: float  # after a conflict
    random_failures: bool

    # For each job:
    reason: Int8s  # of its latest wait, or NONE once a queue has taken it back
    wakes: Int8s
    delay: Floats  # its last backoff since anything fitted
    since_start: Ints  # attempts after its first container
    hopeless: Ints  # attempts that found no room though nothing could change
    stalled: Ints  # attempts that found no room though only machines could change
    stalled_at: Floats  # the first of those
    fruitless: Ints  # attempts that found no room
    ready: Floats  # when it last joined the queue
    #: Both are empty if no job expires. See `expiry`.
    expires: Floats
    refusals: IntGrid  # of a job that has: the machines that each filter kept it from then


class Blocks(Table):
    """Claims of one job that started together, and have consecutive rows."""

    job: Int32s
    first: Int32s
    size: Int32s
    start: Floats
    shape: IntGrid
    following: Int32s  # the job's next block


class Work(State):
    """The jobs' true durations, and which tasks have been given to containers.

    A job's pool is its tasks, or after a loss those that are left. Under "split" the pool is
    divided into shares, one for each container. Under "pull" tasks are given out one at a time.
    """

    pull: bool
    release_each: bool
    elastic: bool
    makes_do: bool  # a job does, once it holds all the containers that its machines could

    # For each job:
    duration: Floats
    first_task: Ints
    pool: Ints
    shares: Ints
    given: Ints  # shares, or under "pull" tasks
    first_block: Ints  # since it last held nothing
    last_block: Ints
    end: Floats  # of the work given out so far
    end_is_bound: Flags  # the container that was to end then has been lost
    has_idle: Flags  # under "pull", a container may have been left without a task
    idle: Floats  # seconds that its containers were held without work

    # For each task. `task_duration` is empty if a job's tasks are alike, and the rest if no
    # container can be lost.
    task_duration: Floats
    order: Int32s  # a job's pool is the last of its places here, in order of number
    task_before: Int32s  # on the same container
    task_start: Floats
    task_end: Floats


class Losses(Table):
    """A row each time that a job loses containers."""

    time: Floats
    job: Ints
    by: Ints  # the job that evicted it, or NONE if a machine failed
    containers: Ints
    lost_work: Floats  # seconds


class Resizing(State):
    """See `elastic`."""

    due: bool
    shortage: bool  # some job has found no room to start in, since the last look
    watched: Ints  # the first `count` are the running jobs that may still have tasks to give out
    count: int
    # For each job:
    is_watched: Flags
    free: Floats
    time: Floats
    resizes: Ints
