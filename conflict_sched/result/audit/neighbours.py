"""Which jobs an anti-affinity or a spread is about, and which machines it counts as one domain."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from conflict_sched.result.audit import labels
from conflict_sched.result.record import Record
from conflict_sched.workload.model import rules
from conflict_sched.workload.model.selectors import Selector, matches


class Rule(NamedTuple):
    #: Rows of the jobs that have the rule, and of those that it selects.
    carriers: np.ndarray
    selected: np.ndarray
    #: For each machine, a number from 0, or -1 if it is in none.
    domain: np.ndarray
    #: 0 for an anti-affinity.
    max_skew: int = 0
    min_domains: int = 0


class Neighbours:
    def __init__(self, record: Record) -> None:
        self._jobs, self._machines = record.jobs, record.machines
        self._domains: dict[tuple[str, ...], np.ndarray] = {}

    def anti_affinities(self) -> Iterator[Rule]:
        for (text, namespace), rows in self._having("anti_affinity", "namespace"):
            for term in rules.anti_affinity(text):
                selected = self._selected(term.pods, term.namespaces or frozenset([namespace]))
                yield Rule(rows, selected, self._domain(term.topology_key))

    def spreads(self) -> Iterator[Rule]:
        told = ("spread", "namespace", "labels", "node_affinity", "tolerations")
        for (text, namespace, asked, affinity, tolerations), rows in self._having(*told):
            keys = ";".join(f"* per {rule.topology_key}" for rule in rules.spread(text))
            for rule in rules.spread(text):
                domain = self._domain(
                    rule.topology_key,
                    keys,
                    *((asked, affinity) if rule.honours_affinity else ("", "")),
                    tolerations if rule.honours_taints else "*",
                )
                selected = self._selected(rule.pods, frozenset([namespace]))
                yield Rule(rows, selected, domain, rule.max_skew, rule.min_domains)

    def limited(self) -> np.ndarray:
        """For each job, whether its machines depend on which other containers are running."""
        limited = np.array(labels.texts(self._jobs, "spread"), object) != ""
        for rule in self.anti_affinities():
            limited[rule.carriers] = limited[rule.selected] = True
        return limited

    def _having(self, *columns: str) -> list[tuple[tuple[str, ...], np.ndarray]]:
        """The jobs that have text in the first column, by their cells of them all."""
        groups = defaultdict(list)
        if columns[0] in self._jobs:
            cells = zip(*(labels.texts(self._jobs, name) for name in columns), strict=True)
            for row, own in enumerate(cells):
                if own[0]:
                    groups[own].append(row)
        return [(own, np.array(rows)) for own, rows in groups.items()]

    @cached_property
    def _pods(self) -> list[tuple[str, labels.Labels, list[int]]]:
        groups = defaultdict(list)
        cells = (labels.texts(self._jobs, name) for name in ("namespace", "pod_labels"))
        for row, own in enumerate(zip(*cells, strict=True)):
            groups[own].append(row)
        return [(namespace, labels.parse(text), rows) for (namespace, text), rows in groups.items()]

    @cached_property
    def _carrying(self) -> dict[tuple[str, str], list[int]]:
        carrying = defaultdict(list)
        for place, (_, own, _) in enumerate(self._pods):
            for label in own.items():
                carrying[label].append(place)
        return carrying

    def _selected(self, selector: Selector, namespaces: frozenset[str]) -> np.ndarray:
        # Only the pods with a label that the selector names need to be asked.
        named = [
            [place for value in one.values for place in self._carrying.get((one.key, value), ())]
            for one in selector
            if one.operator == "In"
        ]
        pods = (self._pods[place] for place in min(named, key=len, default=range(len(self._pods))))
        chosen = (
            rows
            for namespace, own, rows in pods
            if namespaces & {namespace, "*"} and matches(selector, own)
        )
        return np.array([row for rows in chosen for row in rows], int)

    @cached_property
    def _nodes(self) -> list[tuple[labels.Labels, str]]:
        machines = self._machines
        return list(zip(labels.nodes_of(machines), labels.texts(machines, "taints"), strict=True))

    def _domain(
        self,
        key: str,
        spread: str = "",
        asked: str = "",
        affinity: str = "",
        tolerations: str = "*",
    ) -> np.ndarray:
        if (told := (key, spread, asked, affinity, tolerations)) not in self._domains:
            values = [
                node.get(key)
                if labels.keyed(spread, node)
                and labels.carries(labels.parse(asked), node)
                and labels.affine(affinity, node)
                and labels.tolerated(tolerations, taints)
                else None
                for node, taints in self._nodes
            ]
            self._domains[told] = pd.factorize(np.array(values, object))[0]
        return self._domains[told]
