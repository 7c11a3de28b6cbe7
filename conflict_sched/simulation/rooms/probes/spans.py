"""A tree over each of Eagle's queues, so that a choice can skip most of a long one.

A span is a stretch of consecutive probes, and knows the least estimate, work and allowance among
them. A change only marks the spans above it as stale, and the next choice renews them. A leaf
lists its probes in consecutive rows, because following a queue's links misses the processor's
cache at every probe.
"""

import math

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Flags, Floats, Int32s, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.simulation.core.job_state import NONE


class Spans(Table):
    parent: Int32s
    front: Int32s  # its two halves, or NONE in a leaf
    back: Int32s
    leaves: Int32s
    first: Ints  # a leaf's first row of `Entries`
    rows: Int32s  # which double as needed, up to `leaf_size`,
    size: Int32s  # of which so many are in use
    overtaken: Floats  # counted in its own allowance, but not yet in its halves or its probes
    is_stale: Flags  # then so are the spans above it. Until a choice, the rest is outdated

    last: Int32s  # probe, or NONE if all have left
    estimate: Floats
    work: Floats  # no more than the least
    allowance: Floats
    #: The least work may belong to a probe whose estimate is too great to overtake. While the
    #: allowance ahead of the span is below `barred`, none that may has less work than `open_work`.
    barred: Floats
    open_work: Floats


class Entries(Table):
    probe: Int32s
    job: Int32s
    overtaken: Floats
    watched_in: Int32s  # the job's `epoch` when the probe was last watched, or NONE


class Members(Table):
    """A row for each claim, which is written once it is in a leaf."""

    leaf: Int32s
    next_watched: Int32s  # of the same job, or NONE


class Trees(State):
    spans: Spans
    entries: Entries
    members: Members
    leaf_size: int
    # Of each machine, or NONE:
    root: Int32s
    last_leaf: Int32s
    last_probe: Int32s  # that is in a leaf. Those behind it have landed since the last choice
    # Of each job:
    watched: Int32s  # the first of the probes whose leaves count on its work being as it was
    epoch: Int32s  # how often those leaves have been told otherwise


@inline
def rows_of(spans: Spans, leaf: int) -> range:
    return range(spans.first[leaf], spans.first[leaf] + spans.size[leaf])


@inline
def move_entry(entries: Entries, row: int, to: int) -> None:
    entries.probe[to], entries.job[to] = entries.probe[row], entries.job[row]
    entries.overtaken[to], entries.watched_in[to] = entries.overtaken[row], entries.watched_in[row]


@kernel
def add_entry(trees: Trees, machine: int, probe: int, job: int) -> None:
    spans, entries, leaf = trees.spans, trees.entries, int(trees.last_leaf[machine])
    if leaf == NONE or spans.size[leaf] == trees.leaf_size:
        leaf = trees.last_leaf[machine] = _add_leaf(trees, machine)
    if spans.size[leaf] == spans.rows[leaf]:
        spans.rows[leaf] = min(max(2 * spans.rows[leaf], 8), trees.leaf_size)
        first = append(entries, int(spans.rows[leaf]))
        for row in rows_of(spans, leaf):
            move_entry(entries, row, first + row - spans.first[leaf])
        spans.first[leaf] = first
    row, owed, span = spans.first[leaf] + spans.size[leaf], 0.0, leaf
    while span != NONE:  # what is yet to be handed down came before this probe did
        owed, span = owed + spans.overtaken[span], int(spans.parent[span])
    entries.probe[row], entries.job[row] = probe, job
    entries.overtaken[row], entries.watched_in[row] = -owed, NONE
    spans.size[leaf] += 1
    trees.members.leaf[probe], trees.last_probe[machine] = leaf, probe
    make_stale(spans, leaf)


@kernel
def remove_entry(trees: Trees, machine: int, probe: int, ahead: int) -> None:
    spans, leaf, is_behind = trees.spans, int(trees.members.leaf[probe]), False
    for row in rows_of(spans, leaf):
        if is_behind:
            move_entry(trees.entries, row, row - 1)
        is_behind |= trees.entries.probe[row] == probe
    spans.size[leaf] -= 1
    note_gone(trees, machine, probe, ahead)
    make_stale(spans, leaf)


@inline
def note_gone(trees: Trees, machine: int, probe: int, ahead: int) -> None:
    if trees.last_probe[machine] == probe:
        trees.last_probe[machine] = ahead


@kernel
def _add_leaf(trees: Trees, machine: int) -> int:
    """A new last leaf. It is paired with the last full subtree, which keeps the tree balanced."""
    spans, span = trees.spans, int(trees.root[machine])
    leaf = _new_span(spans, NONE, NONE, 1)
    spans.first[leaf] = spans.rows[leaf] = spans.size[leaf] = 0
    if span == NONE:
        trees.root[machine] = leaf
        return leaf
    while spans.leaves[span] & (spans.leaves[span] - 1):
        hand_down(spans, span)
        spans.leaves[span] += 1
        span = int(spans.back[span])
    above, joined = int(spans.parent[span]), _new_span(spans, span, leaf, spans.leaves[span] + 1)
    spans.parent[span], spans.parent[leaf], spans.parent[joined] = joined, joined, above
    if above == NONE:
        trees.root[machine] = joined
    else:
        spans.back[above] = joined
    make_stale(spans, above)
    return leaf


@inline
def _new_span(spans: Spans, front: int, back: int, leaves: int) -> int:
    span = append(spans, 1)
    spans.parent[span], spans.front[span], spans.back[span] = NONE, front, back
    spans.leaves[span], spans.overtaken[span], spans.is_stale[span] = leaves, 0.0, True
    spans.allowance[span] = math.inf
    return span


@inline
def make_stale(spans: Spans, span: int) -> None:
    while span != NONE and not spans.is_stale[span]:
        spans.is_stale[span] = True
        span = int(spans.parent[span])


@inline
def watch(trees: Trees, row: int) -> None:
    entries = trees.entries
    job, probe = entries.job[row], entries.probe[row]
    if entries.watched_in[row] != trees.epoch[job]:
        entries.watched_in[row] = trees.epoch[job]
        trees.members.next_watched[probe], trees.watched[job] = trees.watched[job], probe


@inline
def note_less_work(trees: Trees, job: int) -> None:
    trees.epoch[job] += 1
    while trees.watched[job] != NONE:
        probe = trees.watched[job]
        trees.watched[job] = trees.members.next_watched[probe]
        make_stale(trees.spans, int(trees.members.leaf[probe]))


@inline
def can_skip(spans: Spans, span: int, allowance: float, least: float) -> bool:
    """Whether no probe in it both fits the allowance and has less work than `least`."""
    return not spans.is_stale[span] and (
        spans.estimate[span] > allowance
        or spans.work[span] >= least
        or (spans.barred[span] > allowance and spans.open_work[span] >= least)
    )


@inline
def _overtake(spans: Spans, span: int, estimate: float) -> None:
    spans.overtaken[span] += estimate
    spans.allowance[span] -= estimate


@inline
def hand_down(spans: Spans, span: int) -> None:
    _overtake(spans, int(spans.front[span]), spans.overtaken[span])
    _overtake(spans, int(spans.back[span]), spans.overtaken[span])
    spans.overtaken[span] = 0.0


@kernel
def overtake_ahead_of(trees: Trees, probe: int, estimate: float) -> None:
    spans, span = trees.spans, int(trees.members.leaf[probe])
    row = spans.first[span]
    while trees.entries.probe[row] != probe:
        trees.entries.overtaken[row] += estimate
        row += 1
    make_stale(spans, span)
    while spans.parent[span] != NONE:
        above = int(spans.parent[span])
        if spans.back[above] == span:
            _overtake(spans, int(spans.front[above]), estimate)
        span = above


@inline
def following(spans: Spans, span: int) -> int:
    """The span that comes next in the queue, or NONE. Those that end here are renewed."""
    above = int(spans.parent[span])
    while above != NONE and spans.back[above] == span:
        _join(spans, above)
        span, above = above, int(spans.parent[above])
    return NONE if above == NONE else int(spans.back[above])


@inline
def _join(spans: Spans, span: int) -> None:
    front, back = spans.front[span], spans.back[span]
    spans.last[span] = spans.last[front] if spans.last[back] == NONE else spans.last[back]
    spans.estimate[span] = min(spans.estimate[front], spans.estimate[back])
    spans.work[span] = min(spans.work[front], spans.work[back])
    spans.allowance[span] = min(spans.allowance[front], spans.allowance[back])
    spans.barred[span] = min(spans.barred[front], spans.barred[back])
    spans.open_work[span] = min(spans.open_work[front], spans.open_work[back])
    spans.is_stale[span] = spans.is_stale[front] | spans.is_stale[back]


@inline
def trim(trees: Trees, machine: int) -> None:
    """Cut off the front of a renewed tree once its probes have left, so that it stays shallow."""
    spans, root = trees.spans, int(trees.root[machine])
    while spans.front[root] != NONE and spans.last[spans.front[root]] == NONE:
        hand_down(spans, root)
        root = int(spans.back[root])
    trees.root[machine], spans.parent[root] = root, NONE
