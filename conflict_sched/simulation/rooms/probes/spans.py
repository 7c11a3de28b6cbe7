"""A tree over each of Eagle's long queues, so that a choice can skip most of the probes.

A span is a stretch of consecutive probes, and knows the least estimate, work and allowance among
them. Leaves cover the front of a queue, and its last few probes are in no span, so a short queue
has no tree. A change only marks the spans above it as stale, and the next choice renews them.
"""

import math

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import Flags, Floats, Int32s, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.simulation.core.job_state import NONE

UNWATCHED = -2


class Spans(Table):
    parent: Int32s
    front: Int32s  # its two halves, or NONE in a leaf
    back: Int32s
    leaves: Int32s
    overtaken: Floats  # counted in its own allowance, but not yet in its halves or its probes
    is_stale: Flags  # then so are the spans above it, and the columns below mean nothing

    last: Int32s  # probe, or NONE if all have left
    estimate: Floats
    work: Floats  # no more than the least
    allowance: Floats
    #: The least work may belong to a probe whose estimate is too great to overtake. While the
    #: allowance ahead of the span is below `barred`, none that may has less work than `open_work`.
    barred: Floats
    open_work: Floats


class Members(Table):
    """A row for each claim."""

    overtaken: Floats
    span: Int32s  # its leaf, or NONE
    next_watched: Int32s  # of the same job, or else NONE or UNWATCHED


class Trees(State):
    spans: Spans
    members: Members
    leaf_size: int
    root: Int32s  # of each machine, or NONE
    #: Of each job, the first of the probes whose leaves count on its work being as it was.
    watched: Int32s


@kernel
def add_leaf(trees: Trees, machine: int) -> int:
    """A new last leaf. It is paired with the last full subtree, which keeps the tree balanced."""
    spans, span = trees.spans, int(trees.root[machine])
    leaf = _new_span(spans, NONE, NONE, 1)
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
def watch(trees: Trees, job: int, probe: int) -> None:
    if trees.members.next_watched[probe] == UNWATCHED:
        trees.members.next_watched[probe], trees.watched[job] = trees.watched[job], probe


@inline
def note_less_work(trees: Trees, job: int) -> None:
    members = trees.members
    while trees.watched[job] != NONE:
        probe = trees.watched[job]
        trees.watched[job], members.next_watched[probe] = members.next_watched[probe], UNWATCHED
        make_stale(trees.spans, int(members.span[probe]))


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
def overtake_spans(trees: Trees, machine: int, leaf: int, estimate: float) -> None:
    """Charge all that is ahead of a leaf, or with NONE all that is in the machine's tree."""
    spans, span = trees.spans, leaf
    if leaf == NONE:
        _overtake(spans, int(trees.root[machine]), estimate)
        return
    make_stale(spans, leaf)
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
    spans.is_stale[span] = False


@inline
def trim(trees: Trees, machine: int) -> None:
    """Cut off the front of a renewed tree once its probes have left, so that it stays shallow."""
    spans, root = trees.spans, int(trees.root[machine])
    while spans.front[root] != NONE and spans.last[spans.front[root]] == NONE:
        hand_down(spans, root)
        root = int(spans.back[root])
    trees.root[machine], spans.parent[root] = root, NONE
