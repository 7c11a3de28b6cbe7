"""Everything that changes during a run. It lives with the cell, whichever engine runs it."""

from typing import Any

from conflict_sched.cluster.cell import Cell
from conflict_sched.cluster.requests import Requests
from conflict_sched.commit.claims import Claims, Grants
from conflict_sched.commit.layer import CommitLayer
from conflict_sched.commit.running import Running
from conflict_sched.commit.transaction import Transaction
from conflict_sched.compiled.heap import Heap
from conflict_sched.compiled.kernels import Hook, PairHook
from conflict_sched.compiled.random import Random
from conflict_sched.compiled.state import (
    Flags,
    FloatGrid,
    Floats,
    Int8s,
    Int32s,
    Ints,
    PythonOnly,
    State,
)
from conflict_sched.compiled.table import Table
from conflict_sched.schedulers.board import Board
from conflict_sched.schedulers.decision import Decision, Scheduler
from conflict_sched.schedulers.jobs import Jobs
from conflict_sched.schedulers.preemption.rights import Rights
from conflict_sched.simulation.core.job_state import (
    Blocks,
    Losses,
    Progress,
    Resizing,
    Waiting,
    Work,
)
from conflict_sched.simulation.core.pace import Pace
from conflict_sched.simulation.core.ranks import JobHeap, Ranks

#: How the job in hand stands to the head of its line, under backfilling: it is not behind one, it
#: will end by the head's shadow time, or it may use only the room that the head leaves spare.
IN_TURN, BY_SHADOW, IN_SPARE = range(3)


class Attempts(Table):
    job: Int32s
    scheduler: Int32s
    ready: Floats  # when the job joined the queue
    snapshot: Floats
    start: Floats
    decided: Floats
    end: Floats  # later than `decided` by the lag and the wait for the commit layer
    containers: Int32s
    requested: Int32s
    claims: Int32s
    accepted: Int32s
    put_off: Floats
    reason: Int8s  # why the job then waited, or NONE
    notes: FloatGrid


class DroppedAttempts(State):
    """Each job's sums over the fruitless attempts whose rows were used again, to save memory."""

    beyond: int  # rows, at which this begins
    attempts: Ints
    queue_time: Floats
    busy: Floats
    busy_early: Floats  # before the last arrival


class Discipline(State):
    """A scheduler's way of ordering its queue. With no hooks, jobs go as they become ready."""

    _optional = True
    is_ranked: bool  # by `Ranks.rank`, which is otherwise the time of joining the queue
    admit: Hook  # (job) ranks it, and returns 1 if it keeps the job back from the queue
    pick: Hook  # (scheduler) when the queue is empty, returns a kept job or NONE
    #: Where a job can hold up those behind it:
    review: Hook  # (job) what it holds or needs has changed. Returns 1 if it is held up
    restrict: PairHook  # (scheduler, whether it is asked again) sets `passing`, and the view


class SchedulerState(State):
    """The cell's side of one scheduler."""

    decision: Decision
    policies: Scheduler
    outside: bool  # its questions go to whoever drives the simulation, and not to `policies`
    learns_from: int  # if above 0, the size of a job with at least so many tasks is chosen outside
    chooses_cpu: bool  # its sizing may give a container less than the job requests
    moulds: bool  # its placement may, and a gang's too
    queue: JobHeap
    discipline: Discipline
    kept: int  # jobs, by the discipline or in `over_quota`
    #: Jobs that are over their quota wait here. In a ranked queue they would be tried first again
    #: and again, and no other job would get a turn.
    over_quota: Heap
    passing: int
    spare_row: int  # its last attempt, if that was fruitless, or NONE
    busy: bool
    arrival: float  # when its answer reaches the cell, if a wall clock says so, and otherwise NaN
    waits: bool  # for its transaction to land, before it goes on
    submitted: bool  # its transaction is waiting for the commit layer
    held: Ints  # of each resource, by its jobs
    published: PythonOnly[Any]  # as its view has them

    snapshot: Cell  # `Run.public`, or with `refresh` a copy. See `snapshots`
    view: Cell  # the snapshot, less its own claims in flight. See `flights`
    refresh: float
    next_refresh: float
    refreshes: float  # so far
    seen: int  # changes of the cell that all of its view has
    partial: bool  # an offer is showing it less than is free


class Sleep(State):
    """As much of waking as a run without it needs to know. See `waking`."""

    begin: Hook  # (job) returns 1 if it has put the job to sleep
    lift: Hook  # (job) gives up the room that was nominated for it
    cancel: Hook  # (job) the same, and it is a sleeper no more
    unbar: Hook  # (tally) has changed, so that its rules may admit more
    to_grow: bool  # a job that holds some of its containers sleeps for the rest
    count: int  # of sleepers
    is_due: bool  # a WAKE event is
    freed: Int32s  # the first `changes` are the machines that may have room for a sleeper
    changes: int
    is_freed: Flags
    #: Under a user's preemption policy: for each job that sleeps, when it is woken at the latest.
    alarm: Floats


class Listener(State):
    """See `notices`."""

    _optional = True
    kinds: int  # a bit for each that it hears
    hear: PairHook  # (kind, subject)


class Run(State):
    now: float
    jobs: Jobs
    smallest: Requests
    progress: Progress
    waiting: Waiting
    ranks: Ranks
    work: Work
    pace: Pace
    resizing: Resizing
    sleep: Sleep

    cell: Cell
    bare: Cell  # the machines with nothing on them
    usable: Cell  # likewise, without those that are down for good
    public: Cell  # what schedulers' views show: the live cell, unless the architecture hides some
    layer: CommitLayer
    claims: Claims
    blocks: Blocks
    grants: Grants
    gathered: Ints  # what `claims.gather_held` has found
    redeeming: Transaction  # for pending claims that are taking their room

    running: Running
    rights: Rights
    losses: Losses
    first_marked: Ints  # for each job, if containers can be lost. See `eviction`
    order: Heap  # scratch
    #: Searches for victims begin at a machine drawn from one stream, whichever scheduler searches.
    random: Random
    first_candidate: int

    board: Board
    schedulers: list[SchedulerState]
    decisions: list[Decision]  # numbered as the commit layer's transactions are
    concluding: int  # the number of the one whose attempt is ending
    #: If they share a queue, it is the first one's, and this is the last that was called to it.
    last_called: int
    stays_blocked: Hook  # (job) once it is ready. If it returns 1, the hook's owner queues it later
    backfilling: Ints  # the schedulers that do
    attempts: Attempts
    dropped: DroppedAttempts
    charge: Floats  # of each job so far, under a price

    observers: list[Listener]
    room: Listener  # the architecture's kind of room, which is told last because it may act
    heard: int  # the kinds of notice that any of them hears

    events: Heap
    handlers: list[Hook]  # for the kinds of event that not every run has
    asked: int  # the scheduler whose decision holds a new question, or NONE
    answered: int  # likewise, an answer that has yet to be taken
    arrived: int
    closed: int
    machine_events: int  # and expiries: pending, but not enough to keep a run going
    returns: int  # machines that are down and due back
    busy_until: float  # no work given out so far ends later

    refresh: Hook
    show: Hook  # (scheduler)
    learned: PairHook  # (scheduler, machine)
    next_refresh: float
    lag: float
    send: Hook  # (scheduler) puts its transaction in flight
    show_own: Hook  # (scheduler)
    in_flight: int  # transactions
    service_time: float
    layer_free: float
    #: See `scenario.architectures.Traits`.
    places_late: bool
    on_offer: bool
