"""An index of the running claims, by machine and by who holds them. Evictions go by it.

The cell keeps it. A scheduler in another process has a replica, which it feeds from `changes`.
"""

import numpy as np

from conflict_sched.commit.claims import Claims
from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Int32s, IntGrid, Ints, State
from conflict_sched.compiled.table import Table, append

NONE = -1


class _Links(Table):
    """A row for each claim: its neighbours among those that run on its machine."""

    older: Int32s
    newer: Int32s


class Changes(Table):
    claim: Int32s  # each is listed as it starts, and again as it stops


class Running(State):
    claims: Claims
    links: _Links
    newest: Ints  # for each machine. It is empty if nothing can be evicted
    is_logged: bool
    changes: Changes

    # For each job:
    shape: IntGrid
    held: Ints
    first: Ints  # its claim that has started since it last held none. A gang's others follow it
    party: Ints  # whose share it counts towards
    party_held: IntGrid  # by party and resource


def empty_running(
    claims: Claims, machines: int, shape: IntGrid, party: Ints, parties: int
) -> Running:
    return Running(
        claims=claims,
        links=_Links(),
        newest=np.full(machines, NONE),
        changes=Changes(),
        shape=shape,
        held=np.zeros(len(party)),
        first=np.zeros(len(party)),
        party=party,
        party_held=np.zeros((parties, shape.shape[1])),
    )


@kernel
def add_running(running: Running, claim: int) -> None:
    links, machine, job = running.links, running.claims.machine[claim], running.claims.job[claim]
    append(links, max(claim + 1 - links.count, 0))
    older, running.newest[machine] = running.newest[machine], claim
    links.older[claim], links.newer[claim] = older, NONE
    if older != NONE:
        links.newer[older] = claim
    if running.held[job] == 0:
        running.first[job] = claim
    _count(running, claim, 1)


@kernel
def remove_running(running: Running, claim: int) -> None:
    links = running.links
    older, newer = links.older[claim], links.newer[claim]
    if older != NONE:
        links.newer[older] = newer
    if newer != NONE:
        links.older[newer] = older
    else:
        running.newest[running.claims.machine[claim]] = older
    _count(running, claim, -1)


def list_running(running: Running, found: Ints) -> int:
    """Put every running claim in `found`. Returns their number."""
    count = 0
    for claim in running.newest:
        while claim != NONE:
            found[count], count = claim, count + 1
            claim = running.links.older[claim] + 0
    return count


@inline
def _count(running: Running, claim: int, change: int) -> None:
    job = running.claims.job[claim]
    running.held[job] += change
    for resource in range(running.shape.shape[1]):
        running.party_held[running.party[job], resource] += change * running.shape[job, resource]
    if running.is_logged:
        row = append(running.changes, 1)
        running.changes.claim[row] = claim
