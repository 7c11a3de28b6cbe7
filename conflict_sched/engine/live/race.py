"""A run whose decisions and containers end when the outside world says so.

All else follows from those times, so a race that is told the same again ends the same.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.compiled.kernels import entry, python_hook
from conflict_sched.engine.actors.messages import PLAN_ARRAYS, write_answer
from conflict_sched.engine.live.containers import Launch, RealContainers
from conflict_sched.result.result import Result
from conflict_sched.scenario.tables.live import SIMULATED
from conflict_sched.simulation.attempt import begin_attempt
from conflict_sched.simulation.events import COMMIT, DECIDE, handle, schedule
from conflict_sched.simulation.loop import advance
from conflict_sched.simulation.setup import Setup
from conflict_sched.simulation.state import Run

_ALL_EVENTS = 1 << 62


class Race:
    def __init__(self, run: Run, setup: Setup, ask: Callable[[int], None], launch: Launch) -> None:
        """`ask` is told of each scheduler that begins a decision, and `launch` of each task."""
        self._run, self._setup, self._ask = run, setup, ask
        self._advance, self._begin, self._submit = entry(advance), entry(_begin), entry(_submit)
        real = setup.scenario.live.containers != SIMULATED
        self.containers = RealContainers(run, setup, launch) if real else None
        self._times: list[float] = []
        self._answers: list[Any] = []
        handle(run, DECIDE, python_hook(self._decide))

    def advance(self, until: float) -> float:
        """Handle all events up to a time. Returns the next one's time, or infinity."""
        if self.containers:
            return self.containers.advance(until)
        return self._advance(self._run, until, _ALL_EVENTS)

    def submit(self, scheduler: int, time: float) -> None:
        """The scheduler's decision holds an answer, which has reached the cell at this time."""
        self._times.append(time)
        self._answers.append(write_answer(self._run.desks[scheduler].scheduler.decision))
        self._submit(self._run, scheduler, time)

    def report(self, result: Result) -> None:
        result.tables["commits"] = self._log(result.attempts)
        jobs, attempts = self._run.jobs, self._run.attempts.columns()
        job = attempts["job"]
        planned = jobs.job_time[job] + jobs.container_time[job] * attempts["requested"]
        overrun = attempts["decided"] - attempts["start"] - planned
        result.summary["mean_decision_overrun"] = float(overrun.mean()) if len(job) else None
        if self.containers:
            self.containers.report(result)

    def _decide(self, scheduler: int) -> int:
        if self._begin(self._run, scheduler):
            self._ask(scheduler)
        return 0

    def _log(self, attempts: pd.DataFrame) -> pd.DataFrame:
        answers = self._answers
        rows = np.array([answer.attempt for answer in answers], np.int64)
        log = attempts[["job_id", "scheduler", "containers", "requested"]].take(rows)
        lists = {
            name: pd.Series([np.frombuffer(getattr(a, name), kind) for a in answers], dtype=object)
            for name, kind in PLAN_ARRAYS.items()
        }
        return log.reset_index(drop=True).assign(
            time=np.array(self._times),
            attempt=rows,
            whole=np.array([answer.whole for answer in answers], np.bool_),
            **lists,
        )


def _begin(run: Run, scheduler: int) -> bool:
    desk = run.desks[scheduler]
    desk.busy = begin_attempt(run, scheduler)
    return desk.busy


def _submit(run: Run, scheduler: int, time: float) -> None:
    job = run.desks[scheduler].scheduler.decision.job
    schedule(run, time, COMMIT, scheduler, job, scheduler)
