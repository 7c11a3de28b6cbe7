"""`lrp` and `bra`, which score each machine by itself, and again after each container."""

from conflict_sched.compiled.kernels import Hook, hook, kernel
from conflict_sched.compiled.state import IntGrid, State
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.decision import Decision
from conflict_sched.schedulers.placement.scoring.picking import (
    Shortlist,
    list_machines_with_room,
    placement,
    shortlist_for,
)
from conflict_sched.schedulers.placement.scoring.usage import CPU, MEMORY, in_use, installed


class _Balance(State):
    decision: Decision
    shortlist: Shortlist
    installed: IntGrid
    evenness: bool  # the score of bra, and not of lrp
    ahead: int  # 1 to score a machine as it will be with the container


def lrp(context: Context) -> Hook:
    return _build(context, evenness=False, ahead=context.scenario.ranking.subtract_request)


def bra(context: Context) -> Hook:
    return _build(context, evenness=True, ahead=True)


def _build(context: Context, evenness: bool, ahead: bool) -> Hook:
    balance = _Balance(
        decision=context.decision,
        shortlist=shortlist_for(context),
        installed=installed(context),
        evenness=evenness,
        ahead=ahead,
    )
    return placement(context, hook(_score_all, balance), hook(_score_again, balance))


def _score_all(balance: _Balance, length: int) -> int:
    decision, shortlist = balance.decision, balance.shortlist
    list_machines_with_room(decision, shortlist)
    _score(balance, 0, shortlist.count, balance.ahead)
    return 0


def _score_again(balance: _Balance, place: int) -> int:
    planned = balance.decision.taken[balance.shortlist.machines[place]]
    _score(balance, place, place + 1, planned + balance.ahead)
    return 0


@kernel
def _score(balance: _Balance, first: int, end: int, containers: int) -> None:
    """Score some places of the shortlist as if each machine held so many more containers."""
    machines, scores = balance.shortlist.machines, balance.shortlist.scores
    whole, free, evenness = balance.installed, balance.decision.cell.free, balance.evenness
    shape = balance.decision.plan.shape
    more_cpu, more_memory = shape[CPU] * containers, shape[MEMORY] * containers
    for place in range(first, end):
        cpu = in_use(whole, free, machines[place], CPU, more_cpu)
        memory = in_use(whole, free, machines[place], MEMORY, more_memory)
        scores[place] = 10 * (1 - abs(cpu - memory)) if evenness else 5 * (2 - cpu - memory)
