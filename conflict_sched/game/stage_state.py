"""The stage game as kernels see it. The policy fills it from a snapshot, and `StageGame` by hand."""

import numpy as np

from conflict_sched.compiled.state import FloatGrid, Floats, IntGrid, State
from conflict_sched.game.conflicts_compiled import Contest, Sample, empty_contest, empty_sample
from conflict_sched.game.stage_curves import POINTS

#: Best responses that have neither settled nor repeated after this many rounds count as a cycle.
MAX_ROUNDS = 24
FIRST_BACKOFF, LONGEST_BACKOFF = 1.0, 60.0


class Seat(State):
    """One player. Its container's shape is `contest.own.shape`."""

    tasks: int
    duration: float
    slack: float  # seconds left until the deadline, or NaN
    job_time: float
    container_time: float
    queue: float
    arrival_rate: float  # of its scheduler's later jobs
    load: Floats  # what those would hold of each resource, on average, if none waited
    history: float  # the seconds behind those two rates, and so the furthest they are carried
    #: The size is given, and not the player's to choose.
    fixed: bool
    #: It is between jobs, and commits `commits` jobs like this one by each horizon.
    idle: bool
    commits: Floats

    contest: Contest
    bulk: float  # the container's shares of the free resources, summed
    rival_bulk: float
    size: int
    cost: float


class Rules(State):
    """The scenario's settings, as far as costs depend on them."""

    toll: float
    pull: bool
    release_early: bool
    patience: int
    longest_backoff: float
    all_or_nothing: bool
    packed: bool  # all schedulers prefer the same machines


class Stage(State):
    seats: list[Seat]
    players: int
    rules: Rules
    sample: Sample
    #: What a unit of each resource counts for when rivals of unequal shapes are summed.
    worth: Floats

    #: The standard deviation of a job's task durations, over their mean.
    dispersion: float
    released: FloatGrid  # (resources, horizons): what the running jobs give back
    retaken: FloatGrid  # what jobs that have yet to arrive will hold
    usable: Floats  # free resources that typical containers could use
    appetite: Floats  # of each resource: what a later job would take, weighted by its work
    knobs: Floats

    visited: IntGrid  # (rounds, players)
    regret: float
    cycle: bool


def empty_stage(
    seats: int, resources: int, machines: int, rules: Rules, by_sequence: bool
) -> Stage:
    return Stage(
        seats=[
            Seat(
                load=np.zeros(resources),
                commits=np.zeros(POINTS),
                contest=empty_contest(resources, by_sequence),
            )
            for _ in range(seats)
        ],
        rules=rules,
        sample=empty_sample(resources, machines),
        worth=np.zeros(resources),
        released=np.zeros((resources, POINTS)),
        retaken=np.zeros((resources, POINTS)),
        usable=np.zeros(resources),
        appetite=np.zeros(resources),
        visited=np.zeros((MAX_ROUNDS, seats)),
        knobs=KNOBS,
    )


KNOBS = np.array([1.0, 1.0, 1.0, 0.1, 1.0, 0, 0, 0, 0, 0])
