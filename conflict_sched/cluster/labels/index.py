"""Sets of labels, indexed so that a selector is answered for all of them at once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from conflict_sched.compiled.state import Flags, Ints
from conflict_sched.workload.model.selectors import Requirement, Selector


class LabelIndex:
    def __init__(self, labels: Sequence[Mapping[str, str]]) -> None:
        self._count = len(labels)
        self._carrying: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for place, own in enumerate(labels):
            for key, value in own.items():
                self._carrying[key][value].append(place)
        self._codes: dict[str, Ints] = {}

    def codes(self, key: str) -> Ints:
        """A number from 0 for each value of the label, and -1 where it is absent."""
        if key not in self._codes:
            codes = self._codes[key] = np.full(self._count, -1)
            for code, places in enumerate(self._carrying[key].values()):
                codes[places] = code
        return self._codes[key]

    def selected(self, selector: Selector) -> Flags:
        flags = np.ones(self._count, bool)
        for requirement in selector:
            flags &= self._meeting(requirement)
        return flags

    def _meeting(self, requirement: Requirement) -> Flags:
        carrying, codes = self._carrying[requirement.key], self.codes(requirement.key)
        if requirement.operator not in ("In", "NotIn"):
            return np.array([*map(requirement.allows, carrying), requirement.allows(None)])[codes]
        # Thousands of jobs may each name one of thousands of hosts, so the values are looked up.
        named = np.zeros(len(carrying) + 1, bool)
        named[[codes[carrying[value][0]] for value in requirement.values if value in carrying]] = 1
        return named[codes] == (requirement.operator == "In")
