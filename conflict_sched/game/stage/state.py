"""The stage game as kernels see it. The policy fills it from a snapshot, `StageGame` by hand."""

import numpy as np

from conflict_sched.compiled.state import FloatGrid, Floats, IntGrid, State
from conflict_sched.game.conflicts.quick import (
    Contest,
    Room,
    Sample,
    empty_contest,
    empty_room,
    empty_sample,
)
from conflict_sched.game.stage.curves import POINTS

#: Best responses that have neither settled nor repeated after this many rounds count as a cycle.
MAX_ROUNDS = 24


class Participant(State):
    """One player. Its container's shape is `contest.own.shape`."""

    tasks: int
    duration: float
    slack: float  # seconds left until the deadline, or NaN
    job_time: float
    container_time: float
    queue: float
    arrival_rate: float  # of its scheduler's later jobs
    share: float  # of all later jobs, the part that is its own
    #: The size is given, and not the player's to choose.
    fixed: bool
    #: It is between jobs, and commits `commits` jobs like this one by each horizon.
    idle: bool
    commits: Floats

    contest: Contest
    bulk: float  # the container's shares of the free resources, summed
    rival_bulk: float
    footprint: float  # the container's size, in slots for later jobs
    size: int
    cost: float


class StageRules(State):
    """The scenario's settings, as far as costs depend on them."""

    toll: float
    pull: bool
    release_early: bool
    patience: int
    longest_backoff: float
    all_or_nothing: bool
    packed: bool  # all schedulers prefer the same machines


class Later(State):
    """The jobs that have yet to arrive. Means over them are weighted by their work."""

    horizon: float  # the seconds for which they are expected to go on arriving
    room: Room  # for their mean container
    # Of each resource.
    load: Floats  # the work that arrives in a second
    unit: Floats
    roots: FloatGrid  # a histogram of the square roots of that work, in that unit
    # In slots.
    slots_load: float
    request: float  # the mean of one job
    released: Floats  # by each horizon
    retaken: Floats  # what they will hold at each horizon
    scratch: Floats


class Stage(State):
    participants: list[Participant]
    players: int
    rules: StageRules
    sample: Sample
    #: What a unit of each resource counts for when rivals of unequal shapes are summed.
    worth: Floats

    #: The standard deviation of a job's task durations, over their mean.
    dispersion: float
    released: FloatGrid  # (resources, horizons): what the running jobs give back
    #: The seconds behind the rates of arrival, and so the furthest that they are carried.
    history: float
    later: Later

    visited: IntGrid  # (rounds, players)
    regret: float
    cycle: bool


def empty_stage(
    participants: int, resources: int, machines: int, rules: StageRules, by_sequence: bool
) -> Stage:
    return Stage(
        participants=[
            Participant(commits=np.zeros(POINTS), contest=empty_contest(resources, by_sequence))
            for _ in range(participants)
        ],
        rules=rules,
        sample=empty_sample(resources, machines),
        worth=np.zeros(resources),
        released=np.zeros((resources, POINTS)),
        later=Later(
            room=empty_room(resources),
            load=np.zeros(resources),
            unit=np.zeros(resources),
            roots=np.zeros((resources, POINTS)),
            released=np.zeros(POINTS),
            retaken=np.zeros(POINTS),
            scratch=np.zeros(POINTS),
        ),
        visited=np.zeros((MAX_ROUNDS, participants)),
    )
