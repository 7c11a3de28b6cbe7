"""Rules about a container's neighbours: anti-affinity, and an even spread over domains.

A domain is a set of machines, such as a host or a zone. A tally counts some jobs' running
containers by domain. Like the board, tallies are always current, however stale a view is.
"""

import numpy as np

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Floats, Int32Grid, Int32s, IntGrid, Ints, State

#: The domain of a machine that a tally leaves out.
UNCOUNTED = -1
#: The kind of a job that is in no tally and has no rule.
PLAIN = 0
#: The `skew` of a rule of anti-affinity.
APART = 0
#: Columns of `Neighbours.rules`. OWN is 1 if the job's own containers count in the tally.
TALLY, SKEW, LEAST_DOMAINS, OWN = range(4)


class Neighbours(State):
    """With no rules in a run, all of it is empty."""

    _optional = True
    kind: Ints  # of each job
    ruled: Ints  # for each constraint, the kind of its jobs if they have rules, or else PLAIN
    domains: Int32Grid  # (rows, machines)

    # For each tally:
    row: Ints  # of `domains`
    first_count: Ints  # with one more entry, for the end of the last
    least: Ints  # of its counts
    at_least: Ints  # domains that have that count
    counts: Int32s  # of one tally's domains after another's
    stopped: Floats  # when one of its containers last did
    started: Floats  # likewise
    starter: Ints  # the scheduler of that one
    other_started: Floats  # the last start by any other scheduler

    # For each kind, where its part of the next array begins:
    first_tally: Ints
    tallies: Ints  # that its containers count in
    first_rule: Ints
    rules: IntGrid


def new_neighbours(
    domains: Int32Grid,
    rows: Ints,
    kind: Ints,
    counted_in: list[list[int]],
    rules: list[list[tuple[int, int, int]]],
) -> Neighbours:
    """The arguments are a `PodRules`. The caller fills in `ruled`."""
    sizes = (domains.max(axis=1, initial=UNCOUNTED) + 1)[rows].astype(np.int64)
    flat = [
        (*rule, rule[TALLY] in tallies)
        for tallies, own in zip(map(set, counted_in), rules, strict=True)
        for rule in own
    ]
    return Neighbours(
        kind=kind,
        domains=domains,
        row=rows,
        first_count=np.cumsum([0, *sizes]),
        least=np.zeros(len(rows)),
        at_least=sizes,
        counts=np.zeros(sizes.sum(), np.int32),
        starter=np.zeros(len(rows)),
        **{name: np.full(len(rows), -np.inf) for name in ("stopped", "started", "other_started")},
        first_tally=np.cumsum([0, *map(len, counted_in)]),
        tallies=[tally for own in counted_in for tally in own],
        first_rule=np.cumsum([0, *map(len, rules)]),
        rules=np.reshape(flat, (-1, OWN + 1)),
    )


@inline
def kind_of(neighbours: Neighbours, job: int) -> int:
    return neighbours.kind[job] if neighbours.kind.size > 0 else PLAIN


@inline
def rules_of(neighbours: Neighbours, constraint: int) -> int:
    """The kind whose rules hold for a constraint, or PLAIN."""
    return neighbours.ruled[constraint] if neighbours.ruled.size > 0 else PLAIN


@kernel
def admits(neighbours: Neighbours, kind: int, machine: int) -> bool:
    """Whether one more container of a kind keeps its rules on a machine."""
    for rule in range(neighbours.first_rule[kind], neighbours.first_rule[kind + 1]):
        if breaks(neighbours, rule, machine):
            return False
    return True


@inline
def breaks(neighbours: Neighbours, rule: int, machine: int) -> bool:
    rules, first_count = neighbours.rules, neighbours.first_count
    tally = rules[rule, TALLY]
    domain = neighbours.domains[neighbours.row[tally], machine]
    if domain == UNCOUNTED:
        return False
    count = neighbours.counts[first_count[tally] + domain] + 0
    if rules[rule, SKEW] != APART:
        has_enough = first_count[tally + 1] - first_count[tally] >= rules[rule, LEAST_DOMAINS]
        count += rules[rule, OWN] - neighbours.least[tally] * has_enough
    return count > rules[rule, SKEW]


@kernel
def still_admits(neighbours: Neighbours, kind: int, machine: int, by: int, since: float) -> bool:
    """As `admits`, for a claim that a scheduler planned on the tallies of an earlier time.

    Containers that end can widen a skew. That is no conflict, unless a rival's has started too.
    """
    for rule in range(neighbours.first_rule[kind], neighbours.first_rule[kind + 1]):
        if breaks(neighbours, rule, machine):
            tally = neighbours.rules[rule, TALLY]
            is_own = neighbours.starter[tally] == by
            rivals = neighbours.other_started[tally] if is_own else neighbours.started[tally]
            is_excused = rivals < since <= neighbours.stopped[tally]
            if neighbours.rules[rule, SKEW] == APART or not is_excused:
                return False
    return True


@inline
def note_start(neighbours: Neighbours, tally: int, machine: int, by: int, now: float) -> None:
    if neighbours.domains[neighbours.row[tally], machine] != UNCOUNTED:
        if neighbours.starter[tally] != by:
            neighbours.other_started[tally] = neighbours.started[tally]
        neighbours.starter[tally], neighbours.started[tally] = by, now


@inline
def note_stop(neighbours: Neighbours, tally: int, machine: int, now: float) -> None:
    if neighbours.domains[neighbours.row[tally], machine] != UNCOUNTED:
        neighbours.stopped[tally] = now


@kernel
def count_in(neighbours: Neighbours, kind: int, machine: int, change: int) -> None:
    """One container of a kind comes to a machine, or with a change of -1 leaves it."""
    for place in range(neighbours.first_tally[kind], neighbours.first_tally[kind + 1]):
        change_tally(neighbours, neighbours.tallies[place], machine, change)


@kernel
def change_tally(neighbours: Neighbours, tally: int, machine: int, change: int) -> None:
    domain = neighbours.domains[neighbours.row[tally], machine]
    if domain == UNCOUNTED:
        return
    counts = neighbours.counts[neighbours.first_count[tally] : neighbours.first_count[tally + 1]]
    least, at_least = neighbours.least, neighbours.at_least
    at_least[tally] -= counts[domain] == least[tally]
    counts[domain] += change
    if counts[domain] < least[tally]:
        least[tally], at_least[tally] = counts[domain], 1
    elif counts[domain] == least[tally]:
        at_least[tally] += 1
    elif at_least[tally] == 0:
        least[tally] += 1
        for count in counts:
            at_least[tally] += count == least[tally]
