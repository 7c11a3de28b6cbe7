"""Everything that changes during a run. It lives with the cell, whichever engine runs it."""

from typing import Any

from conflict_sched.cluster.cell import Cell
from conflict_sched.commit.layer import CommitLayer
from conflict_sched.compiled.heap import Heap
from conflict_sched.compiled.kernels import FloatHook, Hook, PairHook
from conflict_sched.compiled.state import Flags, FloatGrid, Floats, Int32s, Ints, PythonOnly, State
from conflict_sched.compiled.table import Table
from conflict_sched.schedulers.board import Board
from conflict_sched.schedulers.decision import Decision, Scheduler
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
    divided into shares, one for each container. Under "pull" tasks are given out one at a time.
    """

    pull: bool
    release_each: bool
    elastic: bool
    containers: Containers
    blocks: Blocks
    rows: Ints  # scratch: the rows that one job holds

    # For each job:
    duration: Floats
    first_task: Ints
    pool: Ints
    shares: Ints
    given: Ints  # shares, or under "pull" tasks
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
    random_failures: bool
    sleep: Hook  # (job) returns 1 if it has put the job to sleep, in place of a backoff

    # For each job:
    pending: Flags  # it is waiting for a decision, or is in one
    turned_back: Flags  # by its quota, at its last attempt
    delay: Floats  # its last backoff since anything fitted
    since_start: Ints  # attempts after its first container
    hopeless: Ints  # attempts that found no room though nothing could change
    stalled: Ints  # attempts that found no room though only machines could change
    fruitless: Ints  # attempts that found no room
    ready: Floats  # when it last joined the queue
    rank: Floats  # in a queue that is not ordered by that time. The least is next
    order: Ints  # breaks ties in the queue


class Folded(State):
    """Each job's sums over the fruitless attempts whose rows were used again, to save memory."""

    beyond: int  # rows, at which this begins
    attempts: Ints
    queue_time: Floats
    busy: Floats
    busy_early: Floats  # before the last arrival


class SchedulerState(State):
    """The cell's side of one scheduler."""

    decision: Decision
    policies: Scheduler
    outside: bool  # its questions go to whoever drives the simulation, and not to `policies`
    learns_from: int  # if above 0, the size of a job with at least so many tasks is chosen outside
    queue: Heap
    ranked: bool  # by `Retries.rank`
    #: A discipline may keep jobs back from `queue`. `admit` takes a job, and returns 1 if it keeps
    #: it. `pick` takes the scheduler when `queue` is empty, and returns a kept job or NONE.
    admit: Hook
    pick: Hook
    kept: int
    #: Of those, the jobs that a quota turned back. At their rank they could starve all the others.
    deferred: Heap
    blocks: bool  # a kept job may have to wait for another to start
    spare_row: int  # its last attempt, if that was fruitless, or NONE
    busy: bool
    arrival: float  # when its answer reaches the cell, if a wall clock says so, and otherwise NaN
    submitted: bool  # its transaction is waiting for the commit layer
    held: Ints  # of each resource, by its jobs
    ledgers: PythonOnly[Any]  # as its view has them

    #: With `refresh`, `decision.cell` is a copy. See `snapshots`.
    refresh: float
    next_refresh: float
    refreshes: float  # so far
    seen: int  # changes of the cell that all of its view has
    partial: bool  # an architecture is showing it less than is free


class Listeners(State):
    """Whom to tell of what happens. Each list is in the order of `assembly`'s extensions."""

    # With a job:
    submitted: list[Hook]  # it has arrived, and could fit
    enqueued: list[Hook]
    satisfied: list[Hook]  # it needs no more containers than it has
    emptied: list[Hook]  # it has given back its last container
    closed: list[Hook]  # it has its final status

    # With a job and a machine, for one container:
    started: list[PairHook]
    released: list[PairHook]
    stretch: list[FloatHook]  # returns a factor on its tasks' durations
    delay: list[FloatHook]  # returns seconds before its first task

    # With a job and a number of its containers, which it has lost:
    failed: list[PairHook]  # with their machine
    evicted: list[PairHook]  # to another job

    # With a scheduler:
    asked: list[Hook]  # its decision holds a question, which it has yet to see
    answered: list[Hook]  # its decision holds an answer
    committing: list[Hook]  # its transaction is about to be committed
    committed: list[Hook]  # some of it was accepted, and what could start has started
    concluded: list[Hook]  # the attempt is over, and the layer's receipt is still this one's
    refreshed: list[Hook]  # its stale view has been brought up to date
    shown: list[PairHook]  # the same, for one machine that its transaction named

    settled: list[Hook]  # (row of the attempts) its counts are final
    freed: list[Hook]  # (0) room has been released while some job sleeps
    switched: list[Hook]  # (machine) it has gone down or come back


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
    folded: Folded
    charge: Floats  # of each job that has ended, under a price
    evictions: PythonOnly[Any]  # see `jobs.eviction`
    #: Under preemption, (job, machine) puts what the job may evict there in `evictable_room`.
    evictable: PairHook
    evictable_room: Ints
    schedulers: list[SchedulerState]
    listeners: Listeners

    events: Heap
    handlers: list[Hook]  # for the kinds of event that the loop leaves to others
    asked: int  # the scheduler whose decision holds a new question, or NONE
    answered: int  # likewise, an answer that has yet to be taken
    arrived: int
    closed: int
    machine_events: int  # pending, but not enough to keep a run going
    returns: int  # machines that are down and due back
    busy_until: float  # no work given out so far ends later

    bare: Cell  # the machines with nothing on them
    public: Cell  # what schedulers' views show: the live cell, unless the architecture hides some
    refresh: Hook
    show: Hook  # (scheduler)
    learned: PairHook  # (scheduler, machine)
    next_refresh: float
    service_time: float
    layer_free: float
    #: See `scenario.architectures.Traits`.
    places_late: bool
    on_offer: bool


def listen(run: Run, **hooks: Any) -> None:
    """Add a hook to each of the `Listeners` named."""
    for name, hook in hooks.items():
        setattr(run.listeners, name, [*getattr(run.listeners, name), hook])
