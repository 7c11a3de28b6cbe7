"""The machines that a job may use under every placement: by labels, taints, affinity and GPUs."""

import warnings
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from conflict_sched.cluster.affinity import model_matches
from conflict_sched.cluster.labels.filters import Filters
from conflict_sched.cluster.labels.registry import Node, NodeRegistry
from conflict_sched.cluster.labels.wishes import Wish, job_wish
from conflict_sched.cluster.rows import (
    check_size,
    distinct,
    has_text,
    narrowed,
    parse_labels,
    rows_by,
)
from conflict_sched.compiled.state import FlagGrid, Ints
from conflict_sched.errors import InputError
from conflict_sched.scenario.loading import Scenario
from conflict_sched.scenario.tables.ranking import RankingSettings
from conflict_sched.workload.model.labels import DATASET
from conflict_sched.workload.model.selectors import HOSTNAME

#: The tier of a machine that is in none.
OUTSIDE = 6


def has_constraints(jobs: pd.DataFrame, machines: pd.DataFrame) -> bool:
    """Whether the tables have a column by which `allowed_machines` could bar a machine."""
    of_jobs = ("labels", "gpu_required", "node_affinity", "spread")
    return "taints" in machines or any(name in jobs for name in of_jobs)


def allowed_machines(
    jobs: pd.DataFrame, machines: pd.DataFrame, scenario: Scenario
) -> tuple[FlagGrid, Ints] | None:
    """Sets of machines as rows of flags, and each job's row. Row 0 allows every machine."""
    by_labels = _filtered(_by_labels(jobs, machines, scenario), jobs, machines)
    if "gpu_required" not in jobs or not jobs["gpu_required"].any():
        return by_labels
    allowed, row = by_labels or (np.ones((1, len(machines)), bool), np.zeros(len(jobs), np.int64))
    suited, models = model_matches(jobs, machines, required=True)
    if (stranded := suited.sum(axis=1)[models] == 0).any():
        warnings.warn(
            f"No machine has a GPU model that {stranded.sum():,} of the jobs require, such as "
            f"{jobs['gpu_models'][stranded].iloc[0]!r}. They are unschedulable.",
            stacklevel=1,
        )
    return narrowed(allowed, row, suited, models, "labels and GPU models")


def _filtered(
    found: tuple[FlagGrid, Ints] | None, jobs: pd.DataFrame, machines: pd.DataFrame
) -> tuple[FlagGrid, Ints] | None:
    filters, every = Filters(machines), np.ones(len(machines), bool)
    for column, passing, applies in (
        ("tolerations", filters.tolerated, has_text(machines, "taints")),
        ("spread", filters.keyed, has_text(jobs, "spread")),
        ("node_affinity", filters.affine, has_text(jobs, "node_affinity")),
    ):
        if applies:
            more = rows_by(jobs, column, passing, every)
            found = more if found is None else narrowed(*found, *more)
    return found


def _by_labels(
    jobs: pd.DataFrame, machines: pd.DataFrame, scenario: Scenario
) -> tuple[FlagGrid, Ints] | None:
    wishes, wish_of_job = job_wishes(jobs)
    binding = [place for place, wish in enumerate(wishes) if wish.required or wish.labels]
    if not binding:
        return None
    check_size("labels", len(binding), len(machines))
    labelled = LabelledMachines(machines, scenario.ranking)
    allowed = np.ones((1 + len(binding), len(machines)), bool)
    row_of_wish = np.zeros(len(wishes), np.int64)
    for row, place in enumerate(binding, 1):
        allowed[row], row_of_wish[place] = labelled.allowed(wishes[place]), row
    return allowed, row_of_wish[wish_of_job]


def job_wishes(jobs: pd.DataFrame) -> tuple[list[Wish], Ints]:
    """The distinct wishes, and each job's place among them."""
    texts, text_of_job = distinct(jobs, "labels")
    wishes: dict[Wish, int] = {}
    wish_of_text = np.zeros(len(texts), np.int64)
    for place, text in enumerate(texts):
        labels = parse_labels(text)
        labels.pop(DATASET, None)
        try:
            wish_of_text[place] = wishes.setdefault(job_wish(labels), len(wishes))
        except InputError as error:
            job = jobs["job_id"].iloc[int(np.argmax(text_of_job == place))]
            raise InputError(f"Job {job}: {error}") from None
    return list(wishes), wish_of_text[text_of_job]


class LabelledMachines:
    """A cell's machines in a registry, where those with the same labels count as one node."""

    def __init__(self, machines: pd.DataFrame, settings: RankingSettings) -> None:
        texts, self._node_of_machine = distinct(machines, "labels")
        self._count = len(texts)
        self._carrying: dict[tuple[str, str], set[int]] = defaultdict(set)
        self._filters = Filters(machines)
        self.registry = NodeRegistry(require_node_label=settings.require_node_label)
        for node, text in enumerate(texts):
            labels = parse_labels(text)
            self.registry.add(Node(str(node), labels))
            for label in labels.items():
                self._carrying[label].add(node)

    def tiers(self, wish: Wish) -> NDArray[np.int8]:
        """Each machine's best tier, from 0."""
        tiers = np.full(self._count, OUTSIDE, np.int8)
        for tier, names in reversed(list(enumerate(self.registry._tiers(wish)))):
            tiers[list(map(int, names))] = tier
        return tiers[self._node_of_machine]

    def allowed(self, wish: Wish) -> NDArray[np.bool_]:
        allowed = (
            self.tiers(wish) < OUTSIDE
            if wish.required
            else np.ones(len(self._node_of_machine), bool)
        )
        for label in wish.labels:
            if label[0] == HOSTNAME:  # which a machine has without saying so
                allowed &= self._filters.selected("=".join(label))
                continue
            if label not in self._carrying:
                warnings.warn(
                    f"No machine has the label {'='.join(label)}, so the jobs that have it are "
                    "unschedulable. Add it to a machine, or remove it from the jobs.",
                    stacklevel=1,
                )
            allowed &= self._among(self._carrying.get(label, ()))
        return allowed

    def _among(self, nodes: Iterable[int]) -> NDArray[np.bool_]:
        among = np.zeros(self._count, bool)
        among[list(nodes)] = True
        return among[self._node_of_machine]
