"""Iterated best response over the sizes ceil(tasks / waves)."""

import math

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.game.conflicts.quick import measure
from conflict_sched.game.stage.cost import (
    commits_within,
    cost,
    cost_if,
    decision_time,
    freed_within,
    lateness,
    least_cost,
)
from conflict_sched.game.stage.state import MAX_ROUNDS, Participant, Stage


@inline
def next_smaller(tasks: int, size: int) -> int:
    """The next size worth playing, or 0 after 1: the fewest containers for its number of waves."""
    if size == 1:
        return 0
    waves = -(-tasks // (size - 1))
    return -(-tasks // waves)


@kernel
def pool_rivals(stage: Stage, player: int) -> None:
    """Sum a player's rivals into one, whose shape is their mean at the present sizes."""
    participant = stage.participants[player]
    shape, seconds = participant.contest.rival.shape, decision_time(participant, participant.size)
    for resource in range(shape.size):
        shape[resource] = 0.0
    total = bulk = 0.0
    for other in range(stage.players):
        if other != player:
            rival = stage.participants[other]
            # The small term gives a shape to rivals that matter only at other sizes.
            containers = commits_within(stage, rival, seconds) + 1e-9
            total, bulk = total + containers, bulk + containers * rival.bulk
            for resource in range(shape.size):
                shape[resource] += containers * rival.contest.own.shape[resource]
    for resource in range(shape.size):
        shape[resource] /= max(total, 1e-9)
    participant.rival_bulk, participant.contest.known = bulk / max(total, 1e-9), 0


@kernel
def open_player(stage: Stage, participant: Participant) -> None:
    """Count a player's slots, and start it at the size that is best if nothing goes wrong."""
    own = participant.contest.own
    measure(stage.sample, own)
    participant.bulk = participant.share = participant.price = 0.0
    for resource in range(own.shape.size):
        share = own.shape[resource] / stage.free[resource]
        participant.bulk += share
        if share > participant.share:
            participant.share, participant.resource = share, resource
            participant.price = stage.price[resource]
    if participant.share > 0:
        participant.share = max(participant.share, 1 / _usable_slots(stage, participant))
    if not participant.fixed:
        participant.size, participant.opening_cost = best_unopposed(stage, participant, 0.0)


@inline
def _usable_slots(stage: Stage, participant: Participant) -> float:
    """Fragments, and machines that a player may not use, are free but no room to it."""
    own, resource = participant.contest.own, participant.resource
    slots = own.slots + participant.held + stage.least[resource] / own.shape[resource]
    if stage.rules.pull:  # a container that comes during the first wave is nearly as good
        slots += freed_within(stage, participant, participant.duration)
    return slots


@kernel
def open_play(stage: Stage, opened: int) -> None:
    """Get every player ready to play. The first `opened` have been through `open_player`."""
    for player in range(opened, stage.players):
        open_player(stage, stage.participants[player])
    for player in range(stage.players):
        pool_rivals(stage, player)


@kernel
def best_unopposed(stage: Stage, participant: Participant, taken: float) -> tuple[int, float]:
    """The best size and its cost if no claim is lost, and rivals take this share of the room."""
    best, least, size = participant.tasks, math.inf, participant.tasks
    while size > 0 and not _hopeless(stage, participant, size, least):
        value = cost_if(stage, participant, size, 0.0, taken, 0.0, 0.0)
        if value <= least:
            best, least = size, value
        size = next_smaller(participant.tasks, size)
    return best, least


@inline
def _hopeless(stage: Stage, participant: Participant, size: int, least: float) -> bool:
    """Whether run time alone makes this size, and so every smaller one, cost more than `least`."""
    running = participant.duration * participant.tasks / size
    return running + lateness(stage, participant, running) > least * (1 + 1e-12)


@kernel
def best_response(stage: Stage, player: int) -> tuple[int, float]:
    """The cheapest size, the smallest among equals, and the share of its cost that it saves."""
    participant = stage.participants[player]
    present = least = cost(stage, player, participant.size)
    best, size = participant.size, participant.tasks
    while size > 0 and not _hopeless(stage, participant, size, least):
        if size != participant.size and least_cost(stage, participant, size) <= least:
            value = cost(stage, player, size)
            if value < least or (value == least and size < best):
                best, least = size, value
        size = next_smaller(participant.tasks, size)
    return best, (present - least) / present if present > least else 0.0


@kernel
def solve(stage: Stage) -> None:
    """From the opening sizes, set every player's size, and the stage's `regret` and `cycle`."""
    stage.regret, stage.cycle = 0.0, False
    content = 0  # players in a row whose size is a best response to the present profile
    for turn in range(MAX_ROUNDS):
        for player in range(stage.players):
            participant = stage.participants[player]
            best = participant.size if participant.fixed else best_response(stage, player)[0]
            content = content + 1 if best == participant.size else 1
            participant.size = best
            if content == stage.players:
                return
        if _seen_before(stage, turn):
            break
    stage.cycle = True
    _least_regret(stage, turn + 1)


@inline
def _seen_before(stage: Stage, turn: int) -> bool:
    """Record the profile that a round ended with, and say whether an earlier one did too."""
    visited = stage.visited
    for player in range(stage.players):
        visited[turn, player] = stage.participants[player].size
    for earlier in range(turn):
        same = True
        for player in range(stage.players):
            same &= visited[earlier, player] == visited[turn, player]
        if same:
            return True
    return False


@inline
def _least_regret(stage: Stage, turns: int) -> None:
    """Play the profile of least regret among all that the best responses passed through."""
    best, stage.regret = 0, math.inf
    for move in range(stage.players - 1, turns * stage.players):
        _replay(stage, move)
        largest = largest_regret(stage)
        if largest < stage.regret:
            best, stage.regret = move, largest
    _replay(stage, best)


@inline
def _replay(stage: Stage, move: int) -> None:
    turn, mover = move // stage.players, move % stage.players
    for player in range(stage.players):
        stage.participants[player].size = stage.visited[turn - int(player > mover), player]


@kernel
def largest_regret(stage: Stage) -> float:
    """The most that any player could save by changing its size alone, as a share of its cost."""
    largest = 0.0
    for player in range(stage.players):
        if not stage.participants[player].fixed:
            largest = max(largest, best_response(stage, player)[1])
    return largest
