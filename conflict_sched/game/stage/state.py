"""The stage game as kernels see it. The policy fills it from a snapshot, `StageGame` by hand."""

import numpy as np

from conflict_sched.compiled.state import FloatGrid, Floats, IntGrid, State
from conflict_sched.game.conflicts.quick import Contest, Sample, empty_contest, empty_sample
from conflict_sched.game.stage.constants import CONSTANTS
from conflict_sched.game.stage.curves import POINTS
from conflict_sched.scenario.tables.simulation import FIRST_DELAY

#: Best responses that have neither settled nor repeated after this many rounds count as a cycle.
MAX_ROUNDS = 24


class Participant(State):
    """One player. Its container's shape is `contest.own.shape`."""

    tasks: int
    held: int  # containers, of an elastic job that is being sized again
    duration: float
    slack: float  # seconds left until the deadline, or NaN
    #: Of a stage: the seconds until its workflow would end without it, less the path after it, and
    #: how uncertain that is. With no doubt it has no such slack.
    workflow_slack: float
    doubt: float
    job_time: float
    container_time: float
    queue: float
    arrival_rate: float  # of its scheduler's later jobs
    busy: float  # the share of the time that its scheduler spends deciding
    #: The size is given, and not the player's to choose.
    fixed: bool
    #: It is between jobs, and commits `commits` jobs like this one by each horizon.
    idle: bool
    commits: Floats

    contest: Contest
    bulk: float  # the container's shares of the free resources, summed
    rival_bulk: float
    resource: int  # of which that share is the largest
    share: float  # of the room that the player can use, which one container takes
    price: float  # of that resource
    size: int
    opening_cost: float  # of the size that it starts from, if no claim is lost


class StageRules(State):
    """The scenario's settings, as far as costs depend on them, and the `CONSTANTS`."""

    toll: float
    pull: bool
    release_early: bool
    priced: bool  # the cell charges for room, so a player has no regard for others
    longest_wait: float  # for more containers, before a job runs out of patience
    all_or_nothing: bool
    packed: bool  # all schedulers prefer the same machines
    staleness: float  # the mean age of a view, and the lag, for which rivals' claims are unseen
    lag: float
    startup: float
    retry_delay: float

    price: float
    horizon: float
    caution: float
    miss: float
    doubt: float

    def __init__(self, **settings: float) -> None:
        super().__init__(**CONSTANTS, **{"retry_delay": FIRST_DELAY} | settings)


class Stage(State):
    participants: list[Participant]
    players: int
    rules: StageRules
    sample: Sample
    # For each resource:
    free: Floats
    least: Floats  # that counts as free, even in a full cell
    price: Floats  # seconds of cost for each second that all the free room is held, at the margin
    horizon: Floats  # how much longer other jobs are expected to want it
    # and under a price, as in `commit.price`:
    occupied: Floats  # the share in use
    unit: Floats  # the share that one unit is
    released: FloatGrid  # by each horizon, by the running jobs

    dispersion: float  # the standard deviation of a job's task durations, over their mean
    spread: float  # the standard deviation of a finish time's logarithm
    miss: float  # what a missed deadline costs
    elapsed: float  # since the first arrival
    unstarted: int  # other jobs that are ready and have no container
    wait: float  # in a scheduler's queue, before each attempt
    correction: float  # conflicts so far, over those predicted
    #: Under the placement game, the share of the cell that is in the deciding scheduler's lanes,
    #: and the share of rivals' claims that stray into them. Both are 0 without it.
    lanes: float
    straying: float
    unseen: float  # transactions that a stale view lacks
    history: float  # seconds behind the arrival rates

    terms: Floats  # of the last cost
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
        free=np.zeros(resources),
        price=np.zeros(resources),
        **{name: np.zeros(resources) for name in ("least", "horizon", "occupied", "unit")},
        terms=np.zeros(9),
        correction=1.0,
        released=np.zeros((resources, POINTS)),
        visited=np.zeros((MAX_ROUNDS, participants)),
    )
