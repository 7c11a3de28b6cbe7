"""Everything that changes during a run. It lives with the cell, whichever engine runs it."""

from conflict_sched.cluster.cell import Cell
from conflict_sched.commit.layer import CommitLayer
from conflict_sched.compiled.heap import Heap
from conflict_sched.compiled.kernels import Hook
from conflict_sched.compiled.state import Flags, FloatGrid, Floats, Int32s, Ints, State
from conflict_sched.compiled.table import Table
from conflict_sched.schedulers.board import Board
from conflict_sched.schedulers.decision import Scheduler
from conflict_sched.schedulers.jobs import Jobs, Progress

NONE = -1


class Containers(Table):
    machine: Int32s
    end: Floats  # of its work so far; once it is released, when that was
    held: Flags


class Blocks(Table):
    """Containers of one job that started together, and so have consecutive rows."""

    job: Int32s
    first: Int32s
    size: Int32s
    start: Floats
    following: Int32s  # the job's next block


class Attempts(Table):
    job: Int32s
    ready: Floats  # when the job joined the queue
    snapshot: Floats
    start: Floats
    decided: Floats
    end: Floats  # later than `decided` by the wait for the commit layer
    containers: Int32s
    requested: Int32s
    claims: Int32s
    accepted: Int32s
    notes: FloatGrid


class Work(State):
    """The jobs' true durations, and which tasks have been given to containers.

    A job's pool is its tasks, or after a failure those that are left. Under "split" the pool is
    dealt into hands, one for each container. Under "pull" tasks are dealt one at a time.
    """

    pull: bool
    release_each: bool
    containers: Containers
    blocks: Blocks
    rows: Ints  # scratch: the rows that one job holds

    # For each job:
    fixed: Flags  # it has had containers, or the promise of them, so its size and shape stand
    duration: Floats
    first_task: Ints
    pool: Ints
    hands: Ints
    dealt: Ints
    first_block: Ints
    last_block: Ints
    holder_at: Ints  # its place in `Progress.holders`
    end: Floats  # of the work given out so far
    idle: Floats  # seconds that its containers were held without work

    # For each task. `task_duration` is empty if a job's tasks are alike, the rest without failures.
    task_duration: Floats
    order: Int32s  # the pool's tasks
    task_row: Int32s
    task_start: Floats
    task_end: Floats


class Retries(State):
    omega: bool
    patience: int

    # For each job:
    pending: Flags  # it is waiting for a decision, or is in one
    delay: Floats  # its last backoff since anything fitted
    since_start: Ints  # attempts after its first container
    hopeless: Ints  # attempts that found no room though nothing could change
    order: Ints  # breaks ties in the queue


class Desk(State):
    """The cell's side of one scheduler."""

    scheduler: Scheduler
    queue: Heap
    busy: bool
    submitted: bool  # its transaction is waiting for the commit layer
    held: Ints  # of each resource, by its jobs
    #: With `refresh`, `scheduler.decision.cell` is a copy that is brought up to date now and then.
    refresh: float
    next_refresh: float
    view_time: float
    view_serial: int
    seen: int  # changes that the copy has


class Rules(State):
    """Where a policy family or an architecture adds to the cell's rules. All are optional."""

    verdict: Hook  # (scheduler) before a commit, even of nothing. Returns PROCEED or the like
    committed: Hook  # (scheduler) the plan's first `count` claims have been accepted
    pace: Hook  # (machine) may multiply `run.stretch` and add to `run.delay`, for `run.job`
    started: Hook  # (machine) one container of `run.job` has started
    released: Hook  # (machine) one container of `run.job` has been given back
    enqueued: Hook  # (job)
    lapsed: Hook  # (job) it no longer needs the containers that it has not got
    closed: Hook  # (job) it has its final status
    machine: Hook  # (machine) it has gone down or come back
    refreshed: Hook  # (scheduler) its stale view has been brought up to date
    timer: Hook  # (value) see `events.set_timer`

    def __init__(self, **hooks: Hook) -> None:
        super().__init__(**(dict.fromkeys(self._numba_type_.fields, Hook()) | hooks))


class Run(State):
    now: float
    jobs: Jobs
    progress: Progress
    board: Board
    cell: Cell
    layer: CommitLayer
    work: Work
    retries: Retries
    attempts: Attempts
    desks: list[Desk]
    schedulers: int
    rules: list[Rules]
    rule_count: int

    events: Heap
    handlers: list[Hook]  # by kind of event; each is called with the event's value
    arrived: int
    closed: int
    timers: int  # pending, and so able to change things for a job that finds no room
    machine_events: int  # pending, but not enough to keep a run going
    returns: int  # machines that are down and due back
    busy_until: float  # no work given out so far ends later

    bare: Cell  # the machines with nothing on them
    judge_fit: bool  # whether a job that cannot fit `bare` is unschedulable as it arrives
    public: Cell  # what schedulers' views show: the live cell, unless the architecture hides some
    refresh: Hook
    next_refresh: float
    service_time: float
    layer_free: float

    paced: bool
    job: int
    stretch: float
    delay: float
