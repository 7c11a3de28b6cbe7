"""The choice that a job has besides the game: to claim nothing yet, and wait for more room."""

import math

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import State
from conflict_sched.game.stage.cost import cost_if, freed_within, jobs_behind
from conflict_sched.game.stage.state import Participant, Stage
from conflict_sched.scenario.tables.simulation import FIRST_DELAY, LONGEST_DELAY

#: The delays that are tried shrink by this factor, and a job looks this often in the one it chose.
_STEP = 4
_DELAYS_TRIED = 4
#: A job that has waited long has been misled before. Adding this share of that time to each delay
#: makes every job start in the end. It is also the least time between looks, which keeps them few.
_MISTRUST = 0.125


class Wait(State):
    """The cheapest wait that was found."""

    cost: float  # infinite if there is none
    delay: float
    freed: float  # slots that the job expects to gain by then
    size: int  # that it would then ask for


@kernel
def find_wait(stage: Stage, participant: Participant, age: float, widest: int, wait: Wait) -> None:
    """For a player at its opening size and cost.

    Its job has been ready for `age` seconds, and may hold at most `widest` containers.
    """
    own, wait.cost = participant.contest.own, math.inf
    if participant.share <= 0 or participant.size >= widest:
        return
    looking = participant.job_time * (1 + _STEP * jobs_behind(stage, participant, 0.0))
    # No amount of room brings the cost below one task's duration.
    delay = (participant.opening_cost - participant.duration) / 2
    for _ in range(_DELAYS_TRIED):
        if delay < FIRST_DELAY:
            return
        freed = freed_within(stage, participant, delay)
        size = min(_grown(participant, own.slots + freed), widest)
        value = looking + cost_if(
            stage, participant, size, 0.0, 0.0, delay + _MISTRUST * age, freed
        )
        if value < wait.cost:
            wait.cost, wait.delay, wait.freed, wait.size = value, delay, freed, size
        delay /= _STEP


@inline
def _grown(participant: Participant, slots: float) -> int:
    """The same share of these slots as it would take now, to the nearest number of waves."""
    size = min(participant.size / max(participant.contest.own.slots, 1.0), 1.0) * max(slots, 1.0)
    waves = max(int(participant.tasks / size + 0.5), 1)
    return -(-participant.tasks // waves)


@inline
def next_look(wait: Wait, age: float) -> float:
    """Estimates may be far too long, so a job stays away for no longer than it has waited."""
    return min(max(wait.delay / _STEP, _MISTRUST * age, FIRST_DELAY), max(age, LONGEST_DELAY))
