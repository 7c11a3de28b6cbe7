"""Which jobs must finish before which, and the workflows that they form."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from conflict_sched.compiled.kernels import entry
from conflict_sched.compiled.state import Floats, Ints


@dataclass(frozen=True, eq=False)
class Graph:
    """Jobs are named by their position in the jobs table. Every method takes linear time.

    The parents of job `j` are `parents[first_parent[j] : first_parent[j + 1]]`, ascending and
    each once. Its children are found likewise.
    """

    first_parent: Ints
    parents: Ints
    first_child: Ints
    children: Ints
    #: Each job's workflow, numbered from 0 in the order of their first jobs. No edge joins two.
    workflow: Ints
    #: For each workflow, its first job in the table, which has its earliest `submit_time`.
    first_job: Ints
    #: Every job after all its parents. It lacks the jobs that are in a cycle, or follow one.
    order: Ints

    @classmethod
    def of(cls, count: int, parent: Ints, child: Ints, *ties: Ints) -> "Graph":
        """From the two ends of each edge. A tie gives each job another one of its workflow."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import connected_components

        def matrix(rows: Ints, columns: Ints) -> csr_array:
            return csr_array((np.ones(len(rows), bool), (rows, columns)), (count, count))

        up = matrix(child, parent)
        down = up.T.tocsr()
        joined = sum((matrix(np.arange(count), tie) for tie in ties), up)
        workflows, part = connected_components(joined, directed=False)
        first = np.full(workflows, count)
        np.minimum.at(first, part, np.arange(count))
        is_first = first[part] == np.arange(count)
        workflow = (np.cumsum(is_first) - 1)[first[part]]
        first_parent, parents, first_child, children = (
            array.astype(np.int64) for array in (up.indptr, up.indices, down.indptr, down.indices)
        )
        order = np.empty(count, np.int64)
        order = order[: entry(_sort_stages)(first_child, children, np.diff(first_parent), order)]
        edges = (first_parent, parents, first_child, children)
        return cls(*edges, workflow, np.flatnonzero(is_first), order)

    @property
    def workflows(self) -> int:
        return len(self.first_job)

    def parents_of(self, job: int) -> Ints:
        return self.parents[self.first_parent[job] : self.first_parent[job + 1]]

    def edges(self) -> tuple[Ints, Ints]:
        """The parent and the child of each edge."""
        return self.parents, np.arange(len(self.workflow)).repeat(np.diff(self.first_parent))

    def longest_paths(self, lengths: ArrayLike) -> tuple[Floats, Floats]:
        """The longest path before each job, and that after it. Neither has the job's own length."""
        lengths = self._per_job(lengths)
        after = np.zeros(len(lengths))
        entry(_extend_paths)(
            self.order[::-1].copy(), self.first_child, self.children, lengths, after
        )
        return self.earliest_starts(lengths, 0.0), after

    def earliest_starts(self, lengths: ArrayLike, submit_time: ArrayLike) -> Floats:
        """When each job is ready, if each takes its length from the moment that it is."""
        starts, lengths = self._per_job(submit_time), self._per_job(lengths)
        entry(_extend_paths)(self.order, self.first_parent, self.parents, lengths, starts)
        return starts

    def arrivals(self, submit_time: ArrayLike) -> Floats:
        """For each job, when its workflow was submitted."""
        return self._per_job(submit_time)[self.first_job][self.workflow]

    def largest(self, amounts: ArrayLike) -> Floats:
        """For each workflow, the largest of its jobs' amounts, and NaN if any is."""
        largest = np.full(self.workflows, -np.inf)
        with np.errstate(invalid="ignore"):
            np.maximum.at(largest, self.workflow, self._per_job(amounts))
        return largest

    def critical_paths(self, lengths: ArrayLike, submit_time: ArrayLike = 0.0) -> Floats:
        """For each workflow, the least time from its submission to its end."""
        offsets = self._per_job(submit_time) - self.arrivals(submit_time)
        return self.largest(self.earliest_starts(lengths, offsets) + self._per_job(lengths))

    def _per_job(self, amounts: ArrayLike) -> Floats:
        """A fresh array of the right length, since kernels check no bounds."""
        return np.full(len(self.workflow), np.asarray(amounts, np.float64))


def _sort_stages(first_child: Ints, children: Ints, waiting: Ints, order: Ints) -> int:
    """Kahn's algorithm, with `order` as its queue. It returns how many jobs it could order."""
    size = 0
    for job in range(len(waiting)):
        if waiting[job] == 0:
            order[size] = job
            size += 1
    done = 0
    while done < size:
        for edge in range(first_child[order[done]], first_child[order[done] + 1]):
            child = children[edge]
            waiting[child] -= 1
            if waiting[child] == 0:
                order[size] = child
                size += 1
        done += 1
    return size


def _extend_paths(order: Ints, first: Ints, earlier: Ints, lengths: Floats, paths: Floats) -> int:
    for job in order:
        for edge in range(first[job], first[job + 1]):
            paths[job] = max(paths[job], paths[earlier[edge]] + lengths[earlier[edge]])
    return 0
