"""Slurm's lists of hosts, such as a[01-03,7],b2."""

import math
import re
from itertools import product

from conflict_sched.workload.limits import MAX_MACHINES, MAX_NODE_NAME

_NAME = r"(?:[^,\[\]\s]|\[\d{1,18}(?:-\d{1,18})?(?:,\d{1,18}(?:-\d{1,18})?)*\])+"


def _parts(text: str) -> list[list[str]]:
    """For each name, its fixed text and its ranges in turn."""
    if not re.fullmatch(rf"(?:(?>{_NAME})(?:,(?>{_NAME}))*)?", text):
        raise ValueError("It must be a list of nodes such as n[1-4],gpu7.")
    names = [re.split(r"\[(.*?)\]", name) for name in re.findall(_NAME, text)]
    if any(_longest(parts) > MAX_NODE_NAME for parts in names):
        raise ValueError(f"A node's name has at most {MAX_NODE_NAME} characters.")
    return names


def _longest(parts: list[str]) -> int:
    digits = (max(map(len, re.split("[,-]", ranges))) for ranges in parts[1::2])
    return sum(map(len, parts[::2])) + sum(digits)


def _ranges(text: str) -> list[tuple[range, int]]:
    """The numbers, and the digits to which they are padded."""
    spans = re.findall(r"(\d+)(?:-(\d+))?", text)
    if any(int(last or first) < int(first) for first, last in spans):
        raise ValueError("A range of nodes must run upwards.")
    return [(range(int(first), int(last or first) + 1), len(first)) for first, last in spans]


def count_hosts(text: str) -> int:
    def size(ranges: str) -> int:
        return sum(len(numbers) for numbers, _ in _ranges(ranges))

    return sum(math.prod(map(size, parts[1::2])) for parts in _parts(text))


def expand_hosts(text: str) -> list[str]:
    """A faulty list is a ValueError."""
    if count_hosts(text) > MAX_MACHINES:
        raise ValueError(f"The limit is {MAX_MACHINES:,} nodes.")

    def choices(place: int, part: str) -> list[str]:
        if place % 2 == 0:
            return [part]
        return [f"{number:0{width}}" for numbers, width in _ranges(part) for number in numbers]

    names = (product(*(choices(*one) for one in enumerate(parts))) for parts in _parts(text))
    return ["".join(name) for alike in names for name in alike]
