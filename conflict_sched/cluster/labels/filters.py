"""Kubernetes' filters that do not depend on what is running: taints, selectors and affinity."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conflict_sched.cluster.labels.index import LabelIndex
from conflict_sched.cluster.labels.wishes import job_wish
from conflict_sched.cluster.rows import distinct, parse_labels
from conflict_sched.compiled.state import Flags
from conflict_sched.workload.model import rules
from conflict_sched.workload.model.labels import DATASET
from conflict_sched.workload.model.rules import BARRING, CORDON, DISCOURAGING, Taint
from conflict_sched.workload.model.selectors import NAME, Requirement, node_labels

#: The columns of a job that these filters read.
COLUMNS = ("tolerations", "labels", "node_affinity", "spread")


class Filters:
    """Each method takes a job's cell of the column that it names, and answers for every machine."""

    def __init__(self, machines: pd.DataFrame) -> None:
        self._machines = machines
        texts, self._taints_of_machine = distinct(machines, "taints")
        self._taints = [rules.taints(text) for text in texts]

    @cached_property
    def index(self) -> LabelIndex:
        texts, own = distinct(self._machines, "labels")
        labels = [parse_labels(text) for text in texts]
        names = self._machines["machine"].tolist()
        return LabelIndex([node_labels(n, labels[i]) for n, i in zip(names, own, strict=True)])

    def tolerated(self, tolerations: str) -> Flags:
        return self._untolerated(tolerations, lambda taint: taint.effect in BARRING) == 0

    def discouraged(self, tolerations: str) -> NDArray[np.int32]:
        return self._untolerated(tolerations, lambda taint: taint.effect == DISCOURAGING)

    def _untolerated(self, tolerations: str, counts: Callable[[Taint], bool]) -> NDArray[np.int32]:
        given = rules.tolerations(tolerations)
        found = [
            sum(counts(t) and not rules.tolerates(given, t) for t in ts) for ts in self._taints
        ]
        return np.array(found, np.int32)[self._taints_of_machine]

    def affine(self, node_affinity: str) -> Flags:
        return np.any([self.index.selected(t) for t in rules.node_affinity(node_affinity)], axis=0)

    def selected(self, labels: str) -> Flags:
        """By the plain labels, which are a pod's node selector."""
        asked = job_wish(parse_labels(labels)).labels
        return self.index.selected(
            tuple(Requirement(k, "In", frozenset([v])) for k, v in asked if k != DATASET)
        )

    def keyed(self, spread: str) -> Flags:
        """The machines that have every label over which the job is spread."""
        flags = np.ones(len(self._machines), bool)
        for rule in rules.spread(spread):
            flags &= self.index.codes(rule.topology_key) >= 0
        return flags

    def preferred(self, preferred_nodes: str) -> NDArray[np.int32]:
        weights = np.zeros(len(self._machines), np.int32)
        for weight, term in rules.preferred_nodes(preferred_nodes):
            weights[self.index.selected(term)] += weight
        return weights

    def refusals(self, job: Mapping[str, Any]) -> dict[str, Flags]:
        """The machines that each filter is the first to refuse, in kube-scheduler's order."""
        tolerations, labels, affinity, _ = (job.get(name, "") for name in COLUMNS)
        # It sets aside the machines that a pod does not name before it runs any filter.
        terms = [
            tuple(r for r in term if r[:2] == (NAME, "In"))
            for term in rules.node_affinity(affinity)
        ]
        named = np.any([self.index.selected(term) for term in terms], axis=0)
        cordon = named & (self._untolerated(tolerations, _is_cordon) > 0)
        taints = named & ~cordon & ~self.tolerated(tolerations)
        elsewhere = ~(cordon | taints | (self.selected(labels) & self.affine(affinity)))
        return {"cordon": cordon, "taints": taints, "node_affinity": elsewhere}


def _is_cordon(taint: Taint) -> bool:
    return taint.key == CORDON and taint.effect in BARRING
