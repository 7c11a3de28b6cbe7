"""The placement game: a machine's score, weighed against the chance that a rival takes it first.

A claim pays its machine's score, as a share of the range of scores, less its chance of being
rejected.

Let M be the chance of meeting a rival on a machine if all chose as this scheduler does. It takes
the machines of the highest score less a feared loss. In its own lanes that is M times the share of
claims that stray, which follows its own losses. In any other it rises from M / 2 to M round the
lanes, so that those who leave theirs go different ways. In a rival's lane it also fears that rival.
A scheduler that has never had a rival out of view places as it would without the game.
"""

import math

import numpy as np

from conflict_sched.cluster.cell import slots
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import FloatGrid, Floats, Int32s, State
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision, decision_time
from conflict_sched.schedulers.placement.lanes import (
    CLAIMS,
    CROWD,
    DUE,
    LANES,
    STRAYING,
    UNSEEN_CLAIMS,
    UNSEEN_TRANSACTIONS,
    is_own,
    is_rivals,
    lanes_of_machines,
    unseen,
)

#: How a placement's claims fall on the machines that it looks at: on any, on the best few, or all
#: on the best that has room.
DRAWS, SPREADS, PACKS = range(3)
#: However many claims it has lost, a scheduler keeps some trust in its lanes.
_MOST_STRAYING = 0.25
#: A machine with room for more containers than this beside the claim is as safe as one with this.
_MOST_SPARE = 24


class Player(State):
    decision: Decision
    habit: int
    by_sequence: bool
    delay: float  # from the end of a decision to its commit
    lane: Int32s  # of each machine
    lanes: FloatGrid
    crowd: Floats
    #: By lane and by spare slots, the chance of a rejection if rivals keep to their lanes.
    risk: FloatGrid
    #: By lane, the chance of meeting a rival if all leave theirs as readily as this one would. It
    #: goes by this, since all who went by `risk` would meet on the machines that look safest.
    feared: Floats
    expected: float  # rejections so far, by `risk` before its correction


def player(context: Context, habit: int) -> Player:
    lanes, commit = context.published[LANES], context.scenario.commit
    if Player not in context.common:
        context.common[Player] = lanes_of_machines(len(context.machines), len(lanes))
    return Player(
        decision=context.decision,
        habit=habit,
        by_sequence=commit.detect == "sequence",
        delay=commit.lag + commit.service_time,
        lane=context.common[Player],
        lanes=lanes,
        crowd=context.published[CROWD],
        risk=np.zeros((len(lanes), _MOST_SPARE + 1)),
        feared=np.zeros(len(lanes)),
    )


@inline
def correction(player: Player) -> float:
    """Its rejections so far over those that it expected, which is near 1 until there are some."""
    decision = player.decision
    return (decision.board.rejected[decision.scheduler] + 5) / (player.expected + 5)


@kernel
def read_lanes(player: Player, roomy: int) -> None:
    """Fill in the chances for a decision, in which `roomy` machines have room for the job."""
    decision, lanes, count = player.decision, player.lanes, player.lanes.shape[0]
    me, now = decision.scheduler, decision.now
    claims, transactions = unseen(lanes, me, now)
    # Rivals that are idle now may begin before this decision ends.
    claims = max(claims, player.crowd[UNSEEN_CLAIMS])
    transactions = max(transactions, player.crowd[UNSEEN_TRANSACTIONS])
    everywhere = _per_machine(player, claims, transactions, roomy)
    straying = min(STRAYING * correction(player), _MOST_STRAYING)
    own = decision_time(decision.jobs, decision.job, decision.wanted) + player.delay
    home, met = 0, -math.expm1(-everywhere)
    for lane in range(count):
        home = lane if is_own(lanes, lane, me, now) and not is_own(lanes, home, me, now) else home
    for lane in range(count):
        there = first = 0.0
        if is_rivals(lanes, lane, me, now):
            there = _per_machine(player, lanes[lane, CLAIMS], 1.0, roomy / count)
            first = min(own / max(lanes[lane, DUE] - now, 1e-9), 1.0)
        _fill_chances(player.risk[lane], there * first + straying * everywhere)
        # Whoever leaves its lanes goes on round from them, so further off it meets more others.
        share = (
            straying if is_own(lanes, lane, me, now) else (1 + (home - lane) % count / count) / 2
        )
        player.feared[lane] = 1 - math.exp(-there) * (1 - share * met)


@inline
def _per_machine(player: Player, claims: float, transactions: float, machines: float) -> float:
    """The containers that rivals who place alike bring to a machine that this one would choose."""
    evenly = claims / max(machines, 1.0)
    if player.habit == DRAWS:
        return evenly
    return claims if player.habit == PACKS else max(evenly, min(transactions, claims))


@kernel
def _fill_chances(chances: Floats, mean: float) -> None:
    """That a Poisson number of rivals' containers is more than each number of spare slots."""
    exactly, more = math.exp(-mean), -math.expm1(-mean)
    for spare in range(chances.size):
        chances[spare] = max(more, 0.0)
        exactly *= mean / (spare + 1)
        more -= exactly


@inline
def spare_slots(player: Player, machine: int) -> int:
    """Beside one more claim. Those who pack meet in the tightest spot, such as one device."""
    decision = player.decision
    if player.by_sequence or player.habit == PACKS:
        return 0
    left = slots(decision.cell, machine, decision.plan.shape) - decision.taken[machine] - 1
    return int(min(max(left, 0), _MOST_SPARE))
