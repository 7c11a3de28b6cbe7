"""Estimates from a predictor, which learns from a job only once that job has finished."""

import math
from typing import Any

import numpy as np

from conflict_sched.compiled.state import Ints
from conflict_sched.result.record import Tables
from conflict_sched.schedulers.estimates.durations import SHORTEST
from conflict_sched.schedulers.estimates.predictor import Predictor, features
from conflict_sched.schedulers.jobs import FINISHED
from conflict_sched.schedulers.order.keys import keys_per_second, sortable
from conflict_sched.simulation.core.job_state import BLOCKED
from conflict_sched.simulation.core.notices import ARRIVED, CLOSED, in_python, observe
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.record.tables import granted_shapes
from conflict_sched.simulation.setup import Draft, Setup
from conflict_sched.simulation.shapes import speedups

# Learning again whenever the finished jobs have grown by half keeps its cost linear in them.
_FIRST_LESSON, _GROWTH = 10, 1.5
# One call for many jobs is far quicker. An estimate that is made ahead is redone after a lesson.
_AHEAD = 1024
#: Is published: the number of lessons so far, for whatever is worked out from the estimates.
LESSONS = "lessons"


def extend(draft: Draft) -> Extension | None:
    return None if draft.scenario.predictor.model is None else _Estimates(draft)


class _Estimates(Extension):
    def __init__(self, draft: Draft) -> None:
        self._features = features(draft.workload)
        self._estimate = np.zeros(len(self._features))
        self._lessons = np.zeros(1, np.int64)
        self.published = {"estimate": self._estimate, LESSONS: self._lessons}
        # A workflow is known whole from its first stage, and the others may be in any later row.
        self._ahead = _AHEAD if draft.workload.graph is None else len(self._estimate)
        self._predictor = Predictor(draft.scenario, list(self._features))
        self._finished: list[int] = []
        self._next_lesson = _FIRST_LESSON
        self._per_second = keys_per_second(draft.scenario.pods.queue, draft.workload)
        self._ties = np.zeros(len(self._estimate), np.int64)
        self._predict_from(0)

    def install(self, run: Run, setup: Setup) -> None:
        if self._per_second is not None:  # the order of `pods.queue` follows the predictions too
            run.ranks.tie[:] = self._ties
            self._ties = run.ranks.tie
        # Every arrival is followed by one of the two, before the next.
        heard = {
            ARRIVED: lambda job: self._stay_ahead(run),
            CLOSED: lambda job: self._closed(run, setup, job),
        }
        observe(run, heard, in_python(heard))

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        jobs = tables["jobs"] = tables["jobs"].assign(estimate=self._estimate)
        told, true = (np.maximum(jobs[name], SHORTEST) for name in ("estimate", "duration"))
        errors = np.maximum(told / true, true / told)[jobs["measured"]]
        summary["median_estimate_error"] = float(errors.median()) if len(errors) else None
        summary["predictor_lessons"] = self._lessons.item()

    def _predict_from(self, job: int) -> None:
        self._predicted = job + self._ahead
        self._predict(slice(job, self._predicted))

    def _predict(self, rows: slice | Ints) -> None:
        self._estimate[rows] = self._predictor.predict(self._features.iloc[rows])
        if self._per_second is not None:
            jobs = np.arange(len(self._ties))[rows]
            self._ties[rows] = sortable(self._estimate[rows] * self._per_second[rows], jobs)

    def _stay_ahead(self, run: Run) -> int:
        if run.arrived == self._predicted:
            self._predict_from(run.arrived)
        return 0

    def _closed(self, run: Run, setup: Setup, job: int) -> int:
        if self._predictor.online and run.progress.status[job] == FINISHED:
            self._finished.append(job)
            if len(self._finished) == self._next_lesson:
                self._revise(run, setup)
        return self._stay_ahead(run)

    def _revise(self, run: Run, setup: Setup) -> None:
        """A job that is ready keeps its estimate, by which it has been queued and charged."""
        blocked = np.flatnonzero(run.progress.awaited[: run.arrived])
        blocked = blocked[run.progress.state[blocked] == BLOCKED]
        if len(blocked) or run.arrived < len(self._estimate):
            self._learn(run, setup)
            self._predict(blocked)
            self._predict_from(run.arrived)

    def _learn(self, run: Run, setup: Setup) -> None:
        # A moldable job shows only how long it took on the cores that it was given.
        done = self._finished
        cpu = {setup.resources[0]: granted_shapes(run, setup)[done, 0]}
        seen = self._features.iloc[done].assign(**cpu)
        self._predictor.learn(seen, (run.work.duration / speedups(run))[done])
        self._lessons += 1
        self._next_lesson = math.ceil(_GROWTH * self._next_lesson)
