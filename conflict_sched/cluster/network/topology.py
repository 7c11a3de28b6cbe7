"""Data-centre networks: fat-tree, BCube and DCell.

With size n and level l, a fat-tree has n^3 / 4 hosts, for an even n, and a BCube n^(l + 1). A DCell
has n at level 0, and t (t + 1) at a level whose predecessor has t.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from conflict_sched.compiled.state import IntGrid
from conflict_sched.errors import InputError
from conflict_sched.scenario.tables.pods import topology_name

MAX_HOSTS = 250_000
MAX_LEVEL = 16
_USUAL_SIZE = 10


@dataclass(frozen=True, eq=False)
class Network:
    """An undirected graph. The first vertices are the slots for hosts, and the rest switches."""

    slots: int
    switches: int
    edges: IntGrid  # (edges, 2)

    @property
    def vertices(self) -> int:
        return self.slots + self.switches


def _fat_tree(k: int, _: int) -> Network:
    half = k // 2
    slots, tier = k * half * half, k * half
    edge, aggregation, core = slots, slots + tier, slots + 2 * tier
    hosts = np.arange(slots)
    switch, port = np.divmod(np.arange(tier * half), half)
    return _joined(
        slots,
        (hosts, edge + hosts // half),
        (edge + switch, aggregation + switch // half * half + port),
        (aggregation + switch, core + switch % half * half + port),
    )


def _bcube(n: int, level: int) -> Network:
    slots = n ** (level + 1)
    hosts = np.arange(slots)
    tiers = []
    for digit in range(level + 1):
        other_digits = hosts // n ** (digit + 1) * n**digit + hosts % n**digit
        tiers.append((hosts, slots + digit * n**level + other_digits))
    return _joined(slots, *tiers)


def _dcell(n: int, level: int) -> Network:
    slots = _dcell_slots(n, level)
    hosts = np.arange(slots)
    tiers = [(hosts, slots + hosts // n)]
    for below in range(level):
        size = _dcell_slots(n, below)
        i, j = np.triu_indices(size + 1, 1)
        cells = np.arange(0, slots, size * (size + 1))[:, None]
        tiers.append(((cells + i * size + j - 1).ravel(), (cells + j * size + i).ravel()))
    return _joined(slots, *tiers)


def _dcell_slots(n: int, level: int) -> int:
    for _ in range(level):
        n = min(n * (n + 1), MAX_HOSTS + 1)  # it squares at each level
    return n


def _joined(slots: int, *tiers: tuple[np.ndarray, np.ndarray]) -> Network:
    edges = np.concatenate([np.column_stack(tier) for tier in tiers]).astype(np.int64)
    return Network(slots, int(edges.max()) + 1 - slots, edges)


class _Kind(NamedTuple):
    build: Callable[[int, int], Network]
    slots: Callable[[int, int], int]
    step: int  # between the sizes that exist


_KINDS = {
    "fat-tree": _Kind(_fat_tree, lambda k, _: k**3 // 4, 2),
    "bcube": _Kind(_bcube, lambda n, level: n ** (level + 1), 1),
    "dcell": _Kind(_dcell, _dcell_slots, 1),
}


def build_network(topology: str, size: int | None, level: int | None, hosts: int) -> Network:
    """A network with a slot for each host. Without a size it is 10, or the least that will do."""
    name = topology_name(topology)
    kind = _KINDS[name]
    level = _checked_level(name, level)
    if hosts > MAX_HOSTS:
        raise InputError(f"A network holds at most {MAX_HOSTS:,} machines, not {hosts:,}.")
    least = next(n for n in count(2, kind.step) if kind.slots(n, level) >= hosts)
    size = max(least, _USUAL_SIZE) if size is None else size
    title = f"A {name} of size {size}" + ("" if name == "fat-tree" else f" and level {level}")
    if size < 2 or size % kind.step:
        rule = "even, and at least 2" if kind.step == 2 else "at least 2"
        raise InputError(f"{title} cannot be built: the size must be {rule}. Size {least} will do.")
    if (slots := kind.slots(size, level)) > MAX_HOSTS:
        raise InputError(
            f"{title} has more than the limit of {MAX_HOSTS:,} hosts. Lower the size or the level."
        )
    if slots < hosts:
        raise InputError(
            f"{title} has room for {slots:,} hosts, but there are {hosts:,} machines. "
            f"Raise the size to {least}, or use fewer machines."
        )
    return kind.build(size, level)


def _checked_level(name: str, level: int | None) -> int:
    if name == "fat-tree":
        if level:
            raise InputError("A fat-tree has no level. Remove it, or choose bcube or dcell.")
        return 0
    if level is not None and not 0 <= level <= MAX_LEVEL:
        raise InputError(f"The level of a {name} must be from 0 to {MAX_LEVEL}, not {level}.")
    return 1 if level is None else level
