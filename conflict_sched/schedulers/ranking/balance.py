"""`lrp` and `bra`, which score each machine by itself, and again after each container."""

from conflict_sched.compiled.kernels import Hook, hook, inline
from conflict_sched.compiled.state import IntGrid, State
from conflict_sched.schedulers.decision import Decision
from conflict_sched.schedulers.ranking.picking import (
    Shortlist,
    list_machines_with_room,
    placement,
    shortlist_for,
)
from conflict_sched.schedulers.ranking.usage import CPU, MEMORY, in_use, installed
from conflict_sched.schedulers.site import Site


class _Balance(State):
    decision: Decision
    shortlist: Shortlist
    installed: IntGrid
    evenness: bool  # the score of bra, and not of lrp
    ahead: int  # 1 to score a machine as it will be with the container


def lrp(site: Site) -> Hook:
    return _build(site, evenness=False, ahead=site.scenario.ranking.subtract_request)


def bra(site: Site) -> Hook:
    return _build(site, evenness=True, ahead=True)


def _build(site: Site, evenness: bool, ahead: bool) -> Hook:
    balance = _Balance(
        decision=site.decision,
        shortlist=shortlist_for(site),
        installed=installed(site),
        evenness=evenness,
        ahead=ahead,
    )
    return placement(site, hook(_score_all, balance), hook(_score, balance))


def _score_all(balance: _Balance, length: int) -> int:
    list_machines_with_room(balance.decision, balance.shortlist)
    for place in range(balance.shortlist.count):
        _score(balance, place)
    return 0


@inline
def _score(balance: _Balance, place: int) -> int:
    decision, machine = balance.decision, int(balance.shortlist.machines[place])
    free, shape, count = decision.cell.free, decision.plan.shape, decision.taken[machine]
    cpu = in_use(balance.installed, free, machine, CPU, shape[CPU] * (count + balance.ahead))
    memory = in_use(
        balance.installed, free, machine, MEMORY, shape[MEMORY] * (count + balance.ahead)
    )
    score = 10 * (1 - abs(cpu - memory)) if balance.evenness else 5 * (2 - cpu - memory)
    balance.shortlist.scores[place] = score
    return 0
