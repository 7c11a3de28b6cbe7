"""The shapes of synthetic workflows: how they are fitted, and how they are drawn.

A stage's level is the number of edges on the longest path to it, and a workflow's depth is its
number of levels.
"""

from itertools import pairwise
from typing import TYPE_CHECKING, Annotated

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from conflict_sched.settings import Settings
from conflict_sched.workload.limits import MAX_JOBS
from conflict_sched.workload.model.workload import Workload

if TYPE_CHECKING:
    from conflict_sched.workload.model.graph import Graph

Rows = NDArray[np.int64]
Share = Annotated[float, Field(ge=0, le=1)]
Counts = Annotated[list[Annotated[int, Field(ge=1, le=MAX_JOBS)]], Field(min_length=1)]

#: Each quantile is from the middle of a slice of the sample, and stands for that slice.
_SLICES = (np.arange(20) + 0.5) / 20
_MIN_WORKFLOWS_PER_CLASS = 40


class ShapeClass(Settings):
    """The workflows with about the same number of stages. Lists are quantiles."""

    workflows: int = Field(ge=1)
    stages: Counts
    depth: Counts
    #: Each as a share of the depth, and without the one stage that every level must have.
    levels: list[Share] = Field(min_length=1)
    #: Of the stages before the last level, the share that has a child.
    continued: Share
    edges_per_stage: float = Field(ge=0, le=MAX_JOBS)
    #: The normal scores of a stage's work: the mean, and the spread between and within workflows.
    work: tuple[float, float, float]


def fit_shapes(workload: Workload, graph: "Graph") -> list[ShapeClass]:
    from scipy.special import ndtri

    level, code = graph.longest_paths(1.0)[0], graph.workflow
    size, depth = np.bincount(code), graph.largest(level) + 1
    rank = pd.Series(_work(workload.jobs["tasks"], workload.jobs["duration"])).rank()
    stages = pd.DataFrame(
        {
            "workflow": code,
            "level": (level + 0.5) / depth[code],
            "parents": np.diff(graph.first_parent),
            "continued": np.where(level + 1 < depth[code], np.diff(graph.first_child) > 0, np.nan),
            "score": ndtri((rank - 0.5) / len(rank)),
        }
    )
    shapes = []
    for low, high in pairwise(class_edges(size, _MIN_WORKFLOWS_PER_CLASS)):
        is_member = (low <= size) & (size < high)
        own = stages[is_member[code]]
        further = own["level"][own.duplicated(["workflow", "level"])]
        scores = own.groupby("workflow")["score"]
        within = np.nan_to_num(scores.var().mean())
        between = max(scores.mean().var(ddof=0) - (within / scores.size()).mean(), 0)
        shapes.append(
            ShapeClass(
                workflows=is_member.sum(),
                stages=_quantiles(size[is_member]),
                depth=_quantiles(depth[is_member]),
                levels=_quantiles(further) if len(further) else [0.0],
                continued=round(np.nan_to_num(own["continued"].mean()), 3),
                edges_per_stage=round(own["parents"].mean(), 3),
                work=np.round([scores.mean().mean(), between**0.5, within**0.5], 3).tolist(),
            )
        )
    return shapes


def class_edges(sizes: np.ndarray, fewest: int) -> list[float]:
    """Sizes double from class to class, unless that leaves too few to take figures from."""
    edges = [1.0]
    for edge in 2.0 ** np.arange(1, 24):
        below, above = ((sizes >= edges[-1]) & (sizes < edge)).sum(), (sizes >= edge).sum()
        if min(below, above) >= fewest:
            edges.append(edge)
    return [*edges, np.inf]


def _quantiles(sample: ArrayLike) -> list:
    return np.quantile(np.asarray(sample), _SLICES, method="inverted_cdf").round(3).tolist()


def _work(tasks: ArrayLike, duration: ArrayLike) -> NDArray[np.float64]:
    """With a second more for each task, since traces round short ones to nothing."""
    return np.asarray(tasks) * (np.asarray(duration) + 1.0)


def mean_stages(shapes: list[ShapeClass]) -> float:
    means = [np.mean(one.stages) for one in shapes]
    return float(np.average(means, weights=[one.workflows for one in shapes]))


class DrawnShapes:
    """The stages of some workflows, by workflow and then by level, and the edges between them."""

    def __init__(self, shapes: list[ShapeClass], counts: Rows, random: Generator) -> None:
        self._shapes, self._random = shapes, random
        kind = random.permutation(np.arange(len(shapes)).repeat(counts))
        size = self._draw("stages", kind).astype(np.int64)
        depth = np.minimum(self._draw("depth", kind).astype(np.int64), size)
        self.workflow = workflow = np.arange(len(kind)).repeat(size)
        self._kind, first = kind[workflow], (size.cumsum() - size)[workflow]
        place, depth = np.arange(len(workflow)) - first, depth[workflow]
        further = np.minimum(self._draw("levels", self._kind) * depth, depth - 1).astype(np.int64)
        level = np.where(place < depth, place, further)
        level = level[np.lexsort((level, workflow))]
        self.parent, self.child = self._edges(first, level, depth)

    def _draw(self, name: str, kind: Rows) -> NDArray[np.float64]:
        """A stratified sample, so that even a few workflows have the usual mix."""
        drawn = np.empty(len(kind))
        for index, shape in enumerate(self._shapes):
            count, quantiles = (kind == index).sum(), np.array(getattr(shape, name))
            levels = (self._random.permutation(count) + self._random.random(count)) / max(count, 1)
            drawn[kind == index] = quantiles[(levels * len(quantiles)).astype(int)]
        return drawn

    def _per_stage(self, name: str) -> NDArray[np.float64]:
        return np.array([getattr(shape, name) for shape in self._shapes])[self._kind]

    def _edges(self, first: Rows, level: Rows, depth: Rows) -> tuple[Rows, Rows]:
        """No edge changes a level: each goes to a later one, and every stage has a parent above."""
        random, stage, key = self._random, np.arange(len(level)), first + level

        def at_level(rows: Rows, step: int, turn: Rows) -> Rows:
            low, high = (key.searchsorted(key[rows] + step, side) for side in ("left", "right"))
            return low + turn % (high - low)

        later = stage[level > 0]
        above = at_level(later, -1, later)
        goes_on = random.random(len(level)) < self._per_stage("continued")
        loose = stage[(level + 1 < depth) & goes_on & ~np.isin(stage, above)]
        parent, child = [above, loose], [later, at_level(loose, 1, loose)]
        lacking = round(self._per_stage("edges_per_stage").sum()) - len(later) - len(loose)
        if lacking > 0 and len(later):
            child.append(more := random.choice(later, lacking))
            parent.append(random.integers(first[more], key.searchsorted(key[more])))
        return np.concatenate(parent), np.concatenate(child)

    def deal(self, tasks: ArrayLike, duration: ArrayLike) -> Rows:
        """Which of these jobs each stage is. The stages of a workflow tend to be alike in work."""
        mean, between, within = self._per_stage("work").reshape(-1, 3).T
        shared, own = self._random.standard_normal((2, len(mean)))
        score = mean + between * shared[self.workflow] + within * own
        return _work(tasks, duration).argsort(kind="stable")[score.argsort().argsort()]
