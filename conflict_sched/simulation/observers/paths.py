"""What is left of each workflow, by the estimates: its work, its paths, and each stage's slack.

A workflow's whole graph is known from when its first stage arrives.
"""

import math

import numpy as np

from conflict_sched.compiled.kernels import hook, inline, kernel
from conflict_sched.compiled.linked import unlink
from conflict_sched.compiled.state import Flags, Floats, Ints, State
from conflict_sched.game.stage.run_time import run_length
from conflict_sched.schedulers.decision import Decision
from conflict_sched.schedulers.jobs import FINISHED, PATH_LEFT, WORK_LEFT
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.notices import (
    ARRIVED,
    ASKED,
    CLOSED,
    COMMITTED,
    ENQUEUED,
    observe,
)
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.observers.estimates import LESSONS
from conflict_sched.simulation.setup import Draft, Setup

#: A path's length is taken to be uncertain by this share of the longest that is left.
_DOUBT = 0.25
#: Of a workflow's open stages, so many stand for all when one is sized.
_SAMPLE = 32
#: Averages are over about so many stages of a size.
_REMEMBERED = 64


class _Paths(State):
    run: Run
    startup: float
    first_child: Ints
    children: Ints
    workflow: Ints
    first_member: Ints  # of each workflow
    members: Ints  # children before their parents
    is_surveyed: Flags
    work_left: Floats
    lessons: Ints  # one number, which rises when a predictor has revised its estimates
    lessons_heeded: int

    # For each job:
    work: Floats
    path_left: Floats  # from its start to its workflow's end, if every stage ran in one wave
    after: Floats  # from its end, if stages take as long as like ones have
    end: Floats  # as expected, while it is open
    #: Every path that is left begins at an open stage: one whose parents have all finished.
    is_open: Flags
    is_closed: Flags
    before: Ints
    following: Ints
    # For each workflow:
    first_open: Ints
    open_count: Ints

    # For each power of two of tasks, recent sums over finished stages:
    taken: Floats  # seconds from ready to finished
    estimated: Floats  # seconds of one wave


def extend(draft: Draft) -> Extension | None:
    return None if draft.workload.graph is None else _Workflows(draft)


class _Workflows(Extension):
    def __init__(self, draft: Draft) -> None:
        assert draft.workload.graph is not None
        self._graph = graph = draft.workload.graph
        self.published = {
            PATH_LEFT: np.zeros(len(graph.workflow)),
            WORK_LEFT: np.zeros(graph.workflows),
        }

    def install(self, run: Run, setup: Setup) -> None:
        graph, jobs, backwards = self._graph, len(run.jobs.submit), self._graph.order[::-1]
        paths = _Paths(
            run=run,
            startup=setup.scenario.jobs.startup,
            first_child=graph.first_child,
            children=graph.children,
            workflow=graph.workflow,
            first_member=np.cumsum([0, *np.bincount(graph.workflow)]),
            members=backwards[np.argsort(graph.workflow[backwards], kind="stable")],
            is_surveyed=np.zeros(graph.workflows, bool),
            work_left=setup.published[WORK_LEFT],
            path_left=setup.published[PATH_LEFT],
            lessons=setup.published.get(LESSONS, np.zeros(1, np.int64)),
            is_open=np.zeros(jobs, bool),
            is_closed=np.zeros(jobs, bool),
            first_open=np.full(graph.workflows, NONE),
            open_count=np.zeros(graph.workflows, np.int64),
            **{name: np.zeros(jobs) for name in ("work", "after", "end")},
            **{name: np.empty(jobs, np.int64) for name in ("before", "following")},
            **{name: np.zeros(64) for name in ("taken", "estimated")},
        )
        for_sizing = (ASKED, COMMITTED) if run.board.detailed else ()
        observe(run, (ARRIVED, ENQUEUED, CLOSED, *for_sizing), hook(_hear, paths))


def _hear(paths: _Paths, kind: int, subject: int) -> int:
    if paths.lessons_heeded != paths.lessons[0]:
        _measure_again(paths)
    if kind == ASKED:
        _find_slack(paths, paths.run.decisions[subject])
    elif kind == COMMITTED:
        _expect_end(paths, paths.run.decisions[subject].job)
    elif not paths.is_surveyed[paths.workflow[subject]]:
        _survey(paths, paths.workflow[subject])
    if kind == ENQUEUED:
        _open(paths, subject)
    elif kind == CLOSED:
        _close(paths, subject)
    return 0


@inline
def _one_wave(paths: _Paths, job: int) -> float:
    return paths.startup + paths.run.jobs.estimate[job]


@inline
def _size_class(paths: _Paths, job: int) -> int:
    return math.frexp(paths.run.jobs.tasks[job])[1]


@inline
def _usual_length(paths: _Paths, job: int) -> float:
    size = _size_class(paths, job)
    stretch = paths.taken[size] / paths.estimated[size] if paths.estimated[size] > 0 else 1.0
    return stretch * _one_wave(paths, job)


@kernel
def _survey(paths: _Paths, workflow: int) -> None:
    run, paths.is_surveyed[workflow] = paths.run, True
    _measure(paths, workflow)
    for job in paths.members[paths.first_member[workflow] : paths.first_member[workflow + 1]]:
        if run.progress.awaited.size == 0 or run.progress.awaited[job] == 0:
            _open(paths, job)


@kernel
def _measure_again(paths: _Paths) -> None:
    paths.lessons_heeded = paths.lessons[0]
    for workflow in range(paths.is_surveyed.size):
        if paths.is_surveyed[workflow]:
            _measure(paths, workflow)


@kernel
def _measure(paths: _Paths, workflow: int) -> None:
    jobs, paths.work_left[workflow] = paths.run.jobs, 0.0
    for job in paths.members[paths.first_member[workflow] : paths.first_member[workflow + 1]]:
        longest, paths.after[job] = 0.0, 0.0
        for child in paths.children[paths.first_child[job] : paths.first_child[job + 1]]:
            longest = max(longest, paths.path_left[child])
            usual = _usual_length(paths, child) + paths.after[child]
            paths.after[job] = max(paths.after[job], usual)
        paths.path_left[job] = longest + _one_wave(paths, job)
        paths.work[job] = jobs.estimate[job] * jobs.tasks[job]
        if not paths.is_closed[job]:
            paths.work_left[workflow] += paths.work[job]


@kernel
def _open(paths: _Paths, job: int) -> None:
    if paths.is_open[job]:
        return
    run, workflow, paths.is_open[job] = paths.run, paths.workflow[job], True
    paths.end[job] = max(run.now, run.jobs.submit[job]) + _usual_length(paths, job)
    first, paths.first_open[workflow] = paths.first_open[workflow], job
    paths.before[job], paths.following[job] = NONE, first
    if first != NONE:
        paths.before[first] = job
    paths.open_count[workflow] += 1


@kernel
def _close(paths: _Paths, job: int) -> None:
    run, workflow, paths.is_closed[job] = paths.run, paths.workflow[job], True
    paths.work_left[workflow] = max(paths.work_left[workflow] - paths.work[job], 0.0)
    if not paths.is_open[job]:
        return
    unlink(paths.first_open, paths.before, paths.following, workflow, job)
    paths.open_count[workflow] -= 1
    if run.progress.status[job] == FINISHED:
        size, kept = _size_class(paths, job), 1 - 1 / _REMEMBERED
        paths.taken[size] = kept * paths.taken[size] + run.now - run.progress.ready[job]
        paths.estimated[size] = kept * paths.estimated[size] + _one_wave(paths, job)


@kernel
def _expect_end(paths: _Paths, job: int) -> None:
    run, board = paths.run, paths.run.board
    containers = float(run.progress.target[job])
    waves = run_length(run.jobs.tasks[job], containers, board.dispersion, run.work.pull)
    began = run.progress.started[job] if run.work.pull else run.now
    began = run.now if math.isnan(began) else began
    paths.end[job] = began + paths.startup + board.bias * run.jobs.estimate[job] * waves


@inline
def _left_through(paths: _Paths, job: int) -> float:
    return max(paths.end[job] - paths.run.now, 0.0) + paths.after[job]


@kernel
def _find_slack(paths: _Paths, decision: Decision) -> None:
    """The workflow ends with the longest of its paths, of which a soft maximum is taken.

    Then each of several like stages answers for its share of a delay, and none for all or nothing.
    """
    job, workflow = decision.job, paths.workflow[decision.job]
    others = paths.open_count[workflow] - 1
    longest, other, seen = _left_through(paths, job), paths.first_open[workflow], 0
    while other != NONE and seen <= _SAMPLE:
        longest = max(longest, _left_through(paths, other))
        other, seen = paths.following[other], seen + 1
    decision.workflow_slack, decision.doubt = 0.0, _DOUBT * longest * (others > 0)
    if decision.doubt == 0:
        return
    weight, other, seen = 0.0, paths.first_open[workflow], 0
    while other != NONE and seen < _SAMPLE:
        if other != job:
            weight += math.exp((_left_through(paths, other) - longest) / decision.doubt)
            seen += 1
        other = paths.following[other]
    rest = longest + decision.doubt * math.log(weight * others / seen)
    decision.workflow_slack = rest - paths.after[job]
