"""Doubly linked lists in arrays: each list has a first item, and each item its two neighbours."""

from conflict_sched.compiled.kernels import inline
from conflict_sched.compiled.state import Ints

_END = -1


@inline
def unlink(first: Ints, before: Ints, after: Ints, owner: int, item: int) -> None:
    """Take an item out of its owner's list."""
    earlier, later = before[item], after[item]
    if earlier == _END:
        first[owner] = later
    else:
        after[earlier] = later
    if later != _END:
        before[later] = earlier
