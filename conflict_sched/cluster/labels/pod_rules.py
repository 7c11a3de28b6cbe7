"""Anti-affinity and topology spread, as limits on counts of running containers by domain."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from conflict_sched.cluster.labels.filters import Filters
from conflict_sched.cluster.labels.index import LabelIndex
from conflict_sched.cluster.rows import DistinctRows, check_size, distinct, has_text, parse_labels
from conflict_sched.compiled.state import Int32Grid, Ints
from conflict_sched.workload.model import rules
from conflict_sched.workload.model.selectors import Requirement, Selector

#: No label can have this key, so the namespace is indexed among a pod's labels.
_NAMESPACE = "=namespace"
_FOR_SPREAD = ("labels", "node_affinity", "tolerations")


class PodRules(NamedTuple):
    """A tally counts running containers by domain. Jobs of one kind count and are limited alike."""

    #: Rows by machines: the machine's domain, from 0 and without gaps, or -1 if it is not counted.
    domains: Int32Grid
    #: For each tally, its row of `domains`.
    tallies: Ints
    #: For each job. Kind 0 is counted in no tally and has no rules.
    kind: Ints
    #: For each kind, the tallies to which each of its containers adds 1.
    counted_in: list[list[int]]
    #: For each kind: (tally, max_skew, min_domains). With a max_skew of 0 the tally must be 0 in
    #: the machine's domain, and a machine in none passes. Otherwise the domain's count, with the
    #: new container if its kind is counted, may exceed the least count by max_skew. That least is
    #: taken as 0 if there are fewer domains than min_domains.
    rules: list[list[tuple[int, int, int]]]


def pod_rules(jobs: pd.DataFrame, machines: pd.DataFrame) -> PodRules | None:
    """None if no job has `anti_affinity` or `spread`."""
    if not (has_text(jobs, "anti_affinity") or has_text(jobs, "spread")):
        return None
    groups, group_of_job = _groups(jobs)
    tallies = _Tallies(groups, machines)
    carriers: dict[rules.AntiAffinity, list[int]] = defaultdict(list)
    for group, job in enumerate(groups):
        for term in rules.anti_affinity(job["anti_affinity"]):
            namespaces = term.namespaces or frozenset([job["namespace"]])
            carriers[term._replace(namespaces=namespaces)].append(group)
        for rule in rules.spread(job["spread"]):
            tallies.spread(group, job, rule)
    for term, own in carriers.items():
        tallies.keep_apart(term, np.unique(own))

    kinds: dict[tuple[Any, Any], int] = {((), ()): 0}
    kind_of_group = [
        kinds.setdefault((tuple(counted), tuple(sorted(limits))), len(kinds))
        for counted, limits in zip(tallies.counted_in, tallies.limits, strict=True)
    ]
    return PodRules(
        domains=tallies.domains.grid(),
        tallies=np.array([row for row, _ in tallies.known], np.int64),
        kind=np.array(kind_of_group, np.int64)[group_of_job],
        counted_in=[list(counted) for counted, _ in kinds],
        rules=[list(limits) for _, limits in kinds],
    )


def _groups(jobs: pd.DataFrame) -> tuple[list[dict[str, str]], Ints]:
    """The jobs that differ in something that the rules read, and each job's place among them."""
    names = ["namespace", "anti_affinity", "spread", *_FOR_SPREAD]
    table = jobs.reindex(columns=names, fill_value="").fillna("")
    for name in _FOR_SPREAD:
        table[name] = table[name].where(table["spread"] != "", "")
    read = {
        requirement.key
        for name in ("anti_affinity", "spread")
        for text in table[name].unique()
        for rule in rules.OF_JOBS[name](text)
        for requirement in rule.pods
    }
    # Each pod of a StatefulSet has a label of its own, which hardly any selector reads.
    texts, own = distinct(jobs, "pod_labels")
    kept = [";".join(p for p in text.split(";") if p.partition("=")[0] in read) for text in texts]
    table["pod_labels"] = pd.array(kept, dtype="str").take(own)
    group = table.groupby(list(table), sort=False).ngroup().to_numpy()
    return table.iloc[np.unique(group, return_index=True)[1]].to_dict("records"), group


class _Tallies:
    def __init__(self, groups: list[dict[str, str]], machines: pd.DataFrame) -> None:
        self._filters, self._machines = Filters(machines), len(machines)
        self._pods = LabelIndex(
            [parse_labels(job["pod_labels"]) | {_NAMESPACE: job["namespace"]} for job in groups]
        )
        self.domains = DistinctRows("sets of domains")
        self._rows: dict[tuple[str, ...], int] = {}
        self.known: dict[tuple[int, bytes], int] = {}
        self.counted_in: list[list[int]] = [[] for _ in groups]
        self.limits: list[set[tuple[int, int, int]]] = [set() for _ in groups]

    def keep_apart(self, term: rules.AntiAffinity, carriers: Ints) -> None:
        """It binds both ways: a pod that matches the term keeps away from those that carry it."""
        row, matching = self._row(term.topology_key), self._matching(term.pods, term.namespaces)
        for limited, counted in ((carriers, matching), (matching, carriers)):
            tally = self._tally(row, counted)
            for group in limited.tolist():
                self.limits[group].add((tally, 0, 0))

    def spread(self, group: int, job: dict[str, str], rule: rules.Spread) -> None:
        keys = sorted({one.topology_key for one in rules.spread(job["spread"])})
        selects = (job["labels"], job["node_affinity"]) if rule.honours_affinity else ("", "")
        tolerations = job["tolerations"] if rule.honours_taints else "*"
        row = self._row(rule.topology_key, ";".join(keys), *selects, tolerations)
        tally = self._tally(row, self._matching(rule.pods, frozenset([job["namespace"]])))
        self.limits[group].add((tally, rule.max_skew, rule.min_domains))

    def _matching(self, pods: Selector, namespaces: frozenset[str]) -> Ints:
        among = () if "*" in namespaces else (Requirement(_NAMESPACE, "In", namespaces),)
        return np.flatnonzero(self._pods.selected(pods + among))

    def _row(
        self, key: str, keys: str = "", labels: str = "", affinity: str = "", tolerations: str = "*"
    ) -> int:
        """The domains of a label, over the machines that have all `keys` and suit the rest."""
        if (asked := (key, keys, labels, affinity, tolerations)) not in self._rows:
            filters = self._filters
            counts = filters.selected(labels) & filters.affine(affinity)
            counts &= filters.tolerated(tolerations)
            for needed in (keys or key).split(";"):
                counts &= filters.index.codes(needed) >= 0
            domains = np.full(self._machines, -1, np.int32)
            domains[counts] = np.unique(filters.index.codes(key)[counts], return_inverse=True)[1]
            self._rows[asked] = self.domains.place(domains)
        return self._rows[asked]

    def _tally(self, row: int, groups: Ints) -> int:
        if (key := (row, groups.tobytes())) not in self.known:
            check_size("anti-affinities and spreads", len(self.known) + 1, self._machines, 4)
            self.known[key] = len(self.known)
            for group in groups.tolist():
                self.counted_in[group].append(self.known[key])
        return self.known[key]
