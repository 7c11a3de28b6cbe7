"""Machines, jobs and containers, and whether they fit."""

import math
from collections import deque
from dataclasses import dataclass, field
from fractions import Fraction

# Simultaneous events run in this order.
TASK_ENDS, MACHINE, COMMIT, WAKE, ENQUEUE, RESIZE, DECIDE = range(7)
#: What a machine that is down has free of each resource, so that not even an empty container fits.
DOWN = -math.inf


@dataclass
class Machine:
    capacity: tuple
    labels: frozenset = frozenset()


@dataclass(eq=False)
class Job:
    job_id: int
    scheduler: int
    submit_time: float
    durations: list
    shape: tuple
    estimate: float
    gang: bool = False
    labels: frozenset = frozenset()
    priority: int = 0
    owner: str = ""
    parents: tuple = ()  # their ids

    machines: list = field(default_factory=list)  # those that carry its labels
    status: str = "open"
    is_blocked: bool = False  # it has arrived, and awaits a parent
    size: int = 0  # k, as last chosen
    largest_size: int = 0
    unplaced: int = 0
    waiting: bool = False  # for a decision, or in one
    attempts: int = 0
    attempts_since_first: int = 0
    delay: float = 1.0
    to_resize: bool = False
    resizes: int = 0
    containers: list = field(default_factory=list)
    most_held: int = 0
    untaken: deque = field(default_factory=deque)  # tasks that no container has
    hands: deque = field(default_factory=deque)  # the same under "split", by future container
    done: int = 0
    lost_containers: int = 0
    lost_work: float = 0.0
    finish_time: float = math.nan

    @property
    def tasks(self):
        return len(self.durations)

    @property
    def smallest_request(self):
        return self.tasks if self.gang else 1

    @property
    def held(self):
        return [container for container in self.containers if container.end is None]


@dataclass(eq=False)
class Container:
    number: int  # in order of starting
    job: Job
    machine: int
    start: float
    todo: deque
    task: int | None = None
    task_start: float = math.nan
    end: float | None = None
    worked: float = 0.0


def copy(room):
    return [list(machine) for machine in room]


def add(amounts, shape, times):
    amounts[:] = [amount + times * need for amount, need in zip(amounts, shape, strict=True)]


def columns(rows):
    return zip(*rows, strict=True)


def fits(job, free):
    return all(need <= left for need, left in zip(job.shape, free, strict=True))


def slots(job, free):
    """How many of the job's containers fit one machine. If they need nothing, all of them do."""
    if not fits(job, free):
        return 0
    counts = [left // need for need, left in zip(job.shape, free, strict=True) if need]
    return min(counts, default=job.tasks)


def slots_in(job, room):
    return sum(slots(job, room[machine]) for machine in job.machines)


def could_start(job, room):
    return slots_in(job, room) >= job.smallest_request


def dominant_share(shapes, total):
    """The largest share of any resource that containers of these shapes take."""
    taken = [sum(shape[resource] for shape in shapes) for resource in range(len(total))]
    shares = [Fraction(part, whole) for part, whole in zip(taken, total, strict=True) if whole]
    return max(shares, default=0)
