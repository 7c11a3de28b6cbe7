"""A decision: how many containers to request for one job, and on which machines."""

from typing import Any

import numpy as np

from conflict_sched.cluster.cell import Cell, fits, permits
from conflict_sched.commit.running import Running
from conflict_sched.commit.transaction import Transaction
from conflict_sched.compiled.kernels import Hook, inline
from conflict_sched.compiled.state import Floats, Int32s, IntGrid, Ints, PythonOnly, State
from conflict_sched.compiled.table import Table
from conflict_sched.schedulers.board import Board
from conflict_sched.schedulers.jobs import Jobs
from conflict_sched.schedulers.outcomes import Outcomes

#: What a scheduler is asked. Most architectures ask for the size and the machines at once.
#: After the run it is asked NOTHING, to hear its last outcomes.
BOTH, SIZE, MACHINES, NOTHING = range(4)


class Assumed(Table):
    """A scheduler's own claims in flight, of the jobs that tallies of neighbours count."""

    kind: Ints
    machine: Ints


class Decision(State):
    """One scheduler's question and answer. Its policies read nothing else of the run."""

    scheduler: int
    jobs: Jobs
    cell: Cell  # the snapshot, which policies never write to
    ages: Floats  # seconds since each part of it was refreshed. Usually there is one part
    board: Board
    running: Running  # like the board, it is always current
    outcomes: Outcomes
    assumed: Assumed  # empty unless the job has rules about its neighbours
    time_limits: Floats  # of each machine, and 0 for none. It is empty unless the placement asks

    question: int
    now: float
    job: int
    attempts: int  # earlier ones, for this job
    tasks: int  # the most containers that the job could use: its tasks, less any that are done
    held: int  # by an elastic job that is being sized again, and otherwise 0
    containers: int  # k, or 0 if sizing is to choose it
    wanted: int  # containers to place now
    fresh: bool  # the job has never started, so a placement may still change `plan.shape`
    ready: float  # when the job was first, which is after its parents have finished
    #: The seconds that the job could take before it holds up its workflow, and how uncertain that
    #: is. Both are 0 if no other stage is open.
    workflow_slack: float
    doubt: float
    may_evict: bool
    first_candidate: int  # the machine at which a search for victims begins
    #: For policies that take a batch: the next jobs of the queue, in order.
    waiting: Ints
    waiting_count: int

    plan: Transaction
    notes: Floats  # see `notes.NOTES`
    taken: Int32s  # how often each machine is in the plan; all zero between decisions
    #: The placement has been called before in this decision, so `taken` need not be zero.
    is_repeated: bool
    aside: Int32s  # scratch, for the machines that it chose then
    room: IntGrid  # scratch, for what the plan leaves as its claims are given devices


class Scheduler(State):
    """A decision with the policies that make it. The hooks are called with the job."""

    decision: Decision
    sizing: Hook  # returns k, which is then held to 1..tasks
    placement: Hook  # calls `take` up to `wanted` times
    #: Optional, and called with a machine: returns the devices in `Decision.room` that the next
    #: claim there must have, or NO_DEVICES if any will do.
    devices: Hook
    #: Optional. Runs once the plan is made, at every attempt, to fill in `notes`.
    review: Hook
    preemption: Hook  # optional: takes more than is free, and names the victims
    observer: Hook  # optional: reads the outcomes
    #: The user's own objects, by the kind of policy that each is.
    own: PythonOnly[dict[str, Any]]


@inline
def may_add(decision: Decision, machine: int) -> int:
    """How many more containers the job's constraint allows on a machine, whatever is free."""
    cell, constraint = decision.cell, decision.jobs.constraint[decision.job]
    return (cell.most[constraint] - decision.taken[machine]) * permits(cell, constraint, machine)


@inline
def has_room(decision: Decision, machine: int) -> bool:
    """Whether one more container fits a machine, beside those already planned there."""
    count = decision.taken[machine] + 1
    return (
        fits(decision.cell, machine, decision.plan.shape, count) and may_add(decision, machine) > 0
    )


@inline
def take(decision: Decision, machine: int) -> None:
    plan = decision.plan
    plan.machines[plan.count] = machine
    plan.count += 1
    decision.taken[machine] += 1


@inline
def complete(decision: Decision) -> bool:
    return decision.plan.count == decision.wanted


@inline
def fill(decision: Decision, machine: int) -> bool:
    """Take all the room that is wanted of a machine. Returns whether the plan is complete."""
    while not complete(decision) and has_room(decision, machine):
        take(decision, machine)
    return complete(decision)


@inline
def is_put_off(decision: Decision) -> bool:
    return decision.plan.wait > 0


@inline
def is_in_time(decision: Decision, machine: int) -> bool:
    """Whether the job is expected to end within the machine's time limit."""
    if decision.time_limits.size == 0:
        return True
    jobs, job = decision.jobs, decision.job
    seconds = jobs.estimate[job] * np.ceil(jobs.tasks[job] / decision.containers)
    return not 0 < decision.time_limits[machine] < seconds


@inline
def set_size(decision: Decision, containers: int) -> None:
    decision.containers = min(
        max(containers, 1), decision.tasks, decision.jobs.widest[decision.job]
    )
    decision.wanted = max(decision.containers - decision.held, 0)


@inline
def decision_time(jobs: Jobs, job: int, containers: int) -> float:
    return jobs.job_time[job] + jobs.container_time[job] * containers
